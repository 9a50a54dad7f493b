// Zip archives, as npz and PyTorch files use them.
#pragma once

#include <atomic>
#include <vector>

#include "src/dumps/storage/byte_source.hpp"

namespace repro::dumps {

// Deflate cannot do better than 258 bytes in 2 bits.
inline constexpr std::uint64_t kMaxDeflateRatio = 1032;

bool has_zip_mark(std::string_view start);

struct ZipMember {
  std::string name;
  std::uint64_t offset, stored_size, size;
  std::uint32_t crc;
  bool is_deflated;
};

enum class Access : std::uint8_t { forward, any_order };

class ZipArchive {
 public:
  // Checks that the members lie within the file, apart from each other, and claim no impossible size.
  explicit ZipArchive(InputFile file);

  [[nodiscard]] const std::vector<ZipMember>& members() const { return members_; }

  // The member's checksum is tested by `finish` at the latest. The source must not outlive the archive.
  [[nodiscard]] std::unique_ptr<ByteSource> open(std::size_t member, Access access) const;

  // For a writer that can be told to leave its checksums 0.
  void waive_absent_checksums();

 private:
  InputFile file_;
  std::vector<ZipMember> members_;
  // So that many views of one member do not each read all of it.
  mutable std::vector<std::atomic<bool>> is_checked_;
};

}  // namespace repro::dumps
