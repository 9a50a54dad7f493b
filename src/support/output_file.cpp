#include "src/support/output_file.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <climits>
#include <fstream>
#include <mutex>
#include <system_error>

namespace repro::support {
namespace {

namespace fs = std::filesystem;

// A signal handler may read these at any time, on any thread.
std::array<char, PATH_MAX> partial_path{};
std::atomic<bool> has_partial_file = false;

std::error_code write_pieces(const fs::path& path, const Pieces& pieces, std::ios::openmode mode) {
  std::ofstream file(path, std::ios::binary | mode);
  for (const auto piece : pieces) file.write(reinterpret_cast<const char*>(piece.data()), std::ssize(piece));
  if (file) file.close();
  return file ? std::error_code() : std::error_code(errno, std::generic_category());
}

std::error_code replace(const fs::path& target, const Pieces& pieces) {
  const fs::path partial = target.parent_path() / fmt::format(".repro-{}.partial", getpid());
  static std::mutex one_at_a_time;
  const std::scoped_lock lock(one_at_a_time);
  partial_path.at(partial.native().copy(partial_path.data(), partial_path.size() - 1)) = '\0';
  has_partial_file = true;
  std::error_code ignored;
  const fs::file_status old = fs::status(target, ignored);
  std::error_code error = write_pieces(partial, pieces, std::ios::trunc);
  if (!error && fs::exists(old)) fs::permissions(partial, old.permissions(), error);
  if (!error) fs::rename(partial, target, error);
  if (error) fs::remove(partial, ignored);
  has_partial_file = false;
  return error;
}

// Follows links, also one whose file is still to be made. It stops at a descriptor's, as behind /dev/stdout:
// that names an open stream, not a file to replace.
fs::path resolve(fs::path path) {
  constexpr int kMaxLinks = 40;
  for (int links = 0; links < kMaxLinks && fs::is_symlink(path); ++links) {
    const fs::path folder = fs::canonical(fs::absolute(path).parent_path());
    if (folder.string().starts_with("/proc/")) break;
    path = folder / fs::read_symlink(path);
  }
  return path;
}

}  // namespace

void write_file(const fs::path& path, const Pieces& pieces) {
  const fs::path target = resolve(path);
  const bool is_stream = fs::is_symlink(target) || fs::is_other(target);
  const std::error_code error =
      is_stream ? write_pieces(target, pieces, std::ios::app) : replace(target, pieces);
  if (error) throw std::system_error(error, "cannot write " + path.string());
}

void remove_partial_file() noexcept {
  if (has_partial_file) unlink(partial_path.data());
}

bool is_partial_file(const fs::path& path) {
  return path.filename().native().starts_with(".repro-") && path.extension() == ".partial";
}

void print_report(const std::string& report) {
  if (std::fputs(report.c_str(), stdout) == EOF || std::fflush(stdout) == EOF) {
    throw std::system_error(errno, std::generic_category(), "cannot write the report");
  }
}

}  // namespace repro::support
