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
  constexpr std::array kExtensions = {"",      ".pt",  ".npz", ".npy",       ".safetensors",
                                      ".csv",  ".txt", ".bin", ".json",      ".jsonl",
                                      ".gguf", ".pb",  ".pth", ".index.json"};
  constexpr std::array kTypes = {f32, bf16, f16, e4m3, i64, u8, c64};
  const unsigned choice = data[size - 1];
  const std::string_view extension = kExtensions.at(choice % 16 % kExtensions.size());
  dumps::ReadOptions options;
  if (const unsigned type = choice / 16 % 8; type > 0) options.type = kTypes.at(type - 1);
  if (choice >= 128) options.shape = {2, 3};

  std::string contents(data, data + size - 1);
  if (extension == ".pt" && !contents.starts_with("PK")) contents = tests::torch_file_of(contents);
  if (extension == ".npz" && !contents.starts_with("PK"))
    contents = tests::zip_of({{"x.npy", contents, choice >= 128}});

  // An index names its shards from its own folder.
  const auto folder = std::filesystem::temp_directory_path() / ("repro-fuzz-" + std::to_string(getpid()));
  std::filesystem::create_directory(folder);
  std::ofstream(folder / "shard.csv") << "1.5\n";
  const auto path = folder / std::string("input").append(extension);
  std::ofstream(path, std::ios::binary) << contents;
  tests::read_or_refuse(path, options);
  std::filesystem::remove_all(folder);
  return 0;
}
