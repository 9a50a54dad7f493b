#include "repro/testing/dump.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <mutex>

#include "src/dumps/safetensors_writer.hpp"
#include "src/support/output_file.hpp"
#include "src/testing/tensor_info.hpp"

namespace repro {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kSuffix = ".repro.safetensors";
constexpr std::string_view kDigits = "0123456789";
constexpr std::size_t kLeastDigits = 6;

// The whole name is inside the file. This part of it is for people who list the folder.
std::string file_name(std::uint64_t position, std::string_view name) {
  constexpr std::size_t kMaxLength = 100;
  constexpr std::string_view kSafe = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-";
  std::string label(name.substr(0, kMaxLength));
  std::ranges::replace_if(
      label, [&](char letter) { return kSafe.find(letter) == std::string_view::npos; }, '_');
  return fmt::format("{:0{}}-{}{}", position, kLeastDigits, label, kSuffix);
}

bool is_our_dump(const fs::directory_entry& entry) {
  const std::string name = entry.path().filename();
  const std::size_t digits = name.find_first_not_of(kDigits);
  return name.ends_with(kSuffix) && digits >= kLeastDigits && name[digits] == '-' && !entry.is_directory();
}

// A shorter run would otherwise end with the tensors of the one before it.
void remove_old_dumps(const fs::path& folder) {
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    if (is_our_dump(entry) || support::is_partial_file(entry)) fs::remove(entry);
  }
}

}  // namespace

void dump(const fs::path& folder, std::string_view name, const HostTensor& tensor) {
  static std::mutex mutex;
  static std::map<fs::path, std::uint64_t> written_by_folder;
  const std::scoped_lock lock(mutex);

  fs::create_directories(folder);
  std::uint64_t& written = written_by_folder[fs::canonical(folder)];
  // The caller has cleared the folder for another run.
  if (fs::is_empty(folder)) written = 0;
  if (written == 0) remove_old_dumps(folder);
  const compare::TensorInfo info = detail::info_of(tensor, name);
  dumps::write_safetensors(folder / file_name(written, name),
                           {{info.name, info.type, info.shape, tensor.bytes()}},
                           dumps::TensorOrder::recorded);
  ++written;
}

}  // namespace repro
