#include "src/support/output_file.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <cerrno>
#include <fstream>
#include <system_error>

namespace repro::support {
namespace {

namespace fs = std::filesystem;

std::error_code write_pieces(const fs::path& path, const Pieces& pieces) {
  std::ofstream file(path, std::ios::binary);
  for (const auto piece : pieces) file.write(reinterpret_cast<const char*>(piece.data()), std::ssize(piece));
  if (file) file.close();
  return file ? std::error_code() : std::error_code(errno, std::generic_category());
}

std::error_code replace(const fs::path& path, const Pieces& pieces) {
  std::error_code error;
  const fs::path target = fs::weakly_canonical(path, error);
  if (error) return error;
  const fs::path partial = target.parent_path() / fmt::format(".repro-{}.partial", getpid());
  error = write_pieces(partial, pieces);
  if (!error) fs::rename(partial, target, error);
  std::error_code ignored;
  if (error) fs::remove(partial, ignored);
  return error;
}

}  // namespace

void write_file(const fs::path& path, const Pieces& pieces) {
  std::error_code error;
  error = fs::is_other(path, error) ? write_pieces(path, pieces) : replace(path, pieces);
  if (error) throw std::system_error(error, "cannot write " + path.string());
}

}  // namespace repro::support
