// libFuzzer's entry to every dump parser. The input's last byte chooses the file's name and the options, so
// any dump with one byte added is a seed.
#include <unistd.h>

#include <array>
#include <fstream>

#include "tests/dumps/dump_testing.hpp"

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace repro;
  using enum compare::ElementType;
  if (size == 0) return 0;
  constexpr std::array kExtensions = {"", ".pt", ".npz", ".npy", ".safetensors", ".csv", ".txt", ".bin"};
  constexpr std::array kTypes = {f32, bf16, f16, e4m3, i64, u8, c64};
  const unsigned choice = data[size - 1];
  const std::string_view extension = kExtensions.at(choice % 8);
  dumps::ReadOptions options;
  if (const unsigned type = choice / 8 % 8; type > 0) options.type = kTypes.at(type - 1);
  if ((choice & 64) != 0) options.shape = {2, 3};

  std::string contents(data, data + size - 1);
  if (extension == ".pt" && !contents.starts_with("PK")) contents = tests::torch_file_of(contents);
  if (extension == ".npz" && !contents.starts_with("PK"))
    contents = tests::zip_of({{"x.npy", contents, choice >= 128}});

  const auto path =
      std::filesystem::temp_directory_path() / ("repro-fuzz-" + std::to_string(getpid())).append(extension);
  std::ofstream(path, std::ios::binary) << contents;
  tests::read_or_refuse(path, options);
  std::filesystem::remove(path);
  return 0;
}
