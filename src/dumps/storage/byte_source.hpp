// Files are read, not mapped: a mapped file that shrinks ends the program with a signal.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>

namespace repro::dumps {

// As much as stays in the cache between being read and being used.
inline constexpr std::size_t kPieceBytes = 128 << 10;

class ByteSource {
 public:
  ByteSource() = default;
  ByteSource(const ByteSource&) = delete;
  ByteSource& operator=(const ByteSource&) = delete;
  virtual ~ByteSource() = default;

  // Fills all of `bytes`, or throws.
  virtual void read(std::uint64_t offset, std::span<std::byte> bytes) = 0;

  // Called after the last read, to throw any fault that only the whole shows.
  virtual void finish() {}

  std::string read_string(std::uint64_t offset, std::size_t size);
  // Of a source that has this size. It calls `finish`.
  std::string read_whole(std::size_t size);
};

// A regular file as it was first seen. It holds no descriptor, so any number may be kept.
class InputFile {
 public:
  explicit InputFile(std::filesystem::path path);

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  [[nodiscard]] std::uint64_t size() const { return version_.size; }

  // Offsets count from `start`. This, and the source's `finish`, throw if the file has changed.
  [[nodiscard]] std::unique_ptr<ByteSource> open(std::uint64_t start = 0) const;

  struct Version {
    std::uint64_t size, inode;
    std::int64_t seconds, nanoseconds;
    bool operator==(const Version&) const = default;
  };

  [[nodiscard]] const Version& version() const { return version_; }

 private:
  std::filesystem::path path_;
  Version version_{};
};

// Reads `source` once, in order, into a copy that can be read in any order. A large one goes to a nameless
// temporary file.
std::unique_ptr<ByteSource> copy_of(ByteSource& source, std::uint64_t size);

// All of a file, as it was at one moment. A large one is mapped from a nameless temporary copy, which nobody
// can shorten.
class Snapshot {
 public:
  explicit Snapshot(const InputFile& file);
  Snapshot(const Snapshot&) = delete;
  Snapshot& operator=(const Snapshot&) = delete;
  ~Snapshot();

  [[nodiscard]] std::string_view bytes() const { return bytes_; }

 private:
  std::string small_;
  void* mapping_ = nullptr;
  std::string_view bytes_;
};

}  // namespace repro::dumps
