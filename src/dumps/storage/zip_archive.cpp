#include "src/dumps/storage/zip_archive.hpp"

#include <minizip/unzip.h>
#include <zlib.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "src/dumps/faults.hpp"
#include "src/dumps/quoting.hpp"
#include "src/dumps/storage/binary_dump.hpp"

namespace repro::dumps {
namespace {

constexpr std::string_view kMemberMark = "PK\3\4";
constexpr std::string_view kEntryMark = "PK\1\2";
constexpr std::string_view kEndMark = "PK\5\6";
constexpr std::uint64_t kMemberHeaderBytes = 30;
constexpr std::uint64_t kEntryBytes = 46;
constexpr std::uint64_t kEndBytes = 22;
// PyTorch adds a few records of its own.
constexpr std::uint64_t kMaxMembers = kMaxTensors + 100;

template <class Number>
std::uint64_t field_at(std::string_view bytes, std::size_t offset) {
  Number number = 0;
  if (offset + sizeof number > bytes.size()) reject("an entry of its zip directory is cut short");
  std::memcpy(&number, bytes.data() + offset, sizeof number);
  return number;
}

// An entry's size, stored size and header offset. Debian 12's minizip ignores their zip64 forms on 64-bit
// machines, and so misreads archives of more than 2 GB.
std::array<std::uint64_t, 3> wide_fields(std::string_view entry, std::string_view extra) {
  constexpr std::uint64_t kZip64Tag = 1;
  while (extra.size() >= 4 && field_at<std::uint16_t>(extra, 0) != kZip64Tag) {
    extra.remove_prefix(std::min(extra.size(), 4 + field_at<std::uint16_t>(extra, 2)));
  }
  std::array fields = {field_at<std::uint32_t>(entry, 24), field_at<std::uint32_t>(entry, 20),
                       field_at<std::uint32_t>(entry, 42)};
  std::size_t used = 0;
  for (std::uint64_t& field : fields) {
    if (field == UINT32_MAX && !extra.empty()) field = field_at<std::uint64_t>(extra, 4 + 8 * used++);
  }
  return fields;
}

// `entry` is the bytes that minizip described as `info`.
ZipMember locate_member(const unz_file_info64& info, std::string_view entry, ByteSource& file,
                        std::uint64_t file_bytes) {
  std::string name(entry.substr(kEntryBytes, info.size_filename));
  if ((info.flag & 1) != 0) refuse("member {} is encrypted", in_quotes(name));
  if (info.compression_method != 0 && info.compression_method != Z_DEFLATED) {
    refuse("member {} is compressed by method {}; only deflate is read", in_quotes(name),
           info.compression_method);
  }
  const auto [size, stored_size, start] =
      wide_fields(entry, entry.substr(kEntryBytes + name.size(), info.size_file_extra));
  const std::uint64_t header_bytes = kMemberHeaderBytes + name.size();
  const std::string header = start <= file_bytes - header_bytes ? file.read_string(start, header_bytes) : "";
  if (!header.starts_with(kMemberMark) || !header.ends_with(name)) {
    reject("member {} is not where the zip directory says", in_quotes(name));
  }
  const std::uint64_t offset = start + header_bytes + field_at<std::uint16_t>(header, 28);
  return {std::move(name),
          offset,
          stored_size,
          size,
          static_cast<std::uint32_t>(info.crc),
          info.compression_method == Z_DEFLATED};
}

std::vector<ZipMember> list_members(const InputFile& file) {
  const std::unique_ptr<ByteSource> source = file.open();
  // minizip does not open an empty archive.
  if (file.size() == kEndBytes && source->read_string(0, kEndMark.size()) == kEndMark) return {};
  const auto close = [](unzFile opened) { unzClose(opened); };
  const std::unique_ptr<void, decltype(close)> zip(unzOpen64(file.path().c_str()));
  unz_global_info64 directory{};
  if (!zip || unzGetGlobalInfo64(zip.get(), &directory) != UNZ_OK) {
    reject("it does not end in a zip directory, so it may be cut short");
  }
  if (directory.number_entry > kMaxMembers) {
    refuse("it claims {} members (the limit is {})", directory.number_entry, kMaxMembers);
  }
  std::vector<ZipMember> members;
  std::uint64_t name_bytes = 0;
  std::uint64_t entries_end = 0;
  for (std::uint64_t i = 0; i < directory.number_entry; ++i) {
    unz_file_info64 entry{};
    if ((i > 0 && unzGoToNextFile(zip.get()) != UNZ_OK) ||
        unzGetCurrentFileInfo64(zip.get(), &entry, nullptr, 0, nullptr, 0, nullptr, 0) != UNZ_OK) {
      reject("entry {} of its zip directory cannot be read", i + 1);
    }
    name_bytes += entry.size_filename;
    if (name_bytes > kMaxNameBytesInAll)
      refuse("its members' names pass the limit of {} bytes in all", kMaxNameBytesInAll);
    const std::uint64_t entry_start = unzGetOffset64(zip.get());
    entries_end =
        entry_start + kEntryBytes + entry.size_filename + entry.size_file_extra + entry.size_file_comment;
    if (entries_end > file.size() - kEndBytes) reject("entry {} of its zip directory is too long", i + 1);
    members.push_back(locate_member(entry, source->read_string(entry_start, entries_end - entry_start),
                                    *source, file.size()));
  }
  // A count that is too low would hide tensors.
  if (members.empty() || source->read_string(entries_end, kEntryMark.size()) == kEntryMark) {
    reject("its zip directory does not have the {} entries that it claims", members.size());
  }
  return members;
}

void check_extents(const std::vector<ZipMember>& members, std::uint64_t file_bytes) {
  std::vector<const ZipMember*> sorted;
  sorted.reserve(members.size());
  for (const ZipMember& member : members) {
    if (member.offset > file_bytes || member.stored_size > file_bytes - member.offset) {
      reject("member {} runs past the end of the file", in_quotes(member.name));
    }
    if (member.is_deflated ? member.size / kMaxDeflateRatio > member.stored_size
                           : member.size != member.stored_size) {
      reject("member {} claims {} bytes, which its {} stored bytes cannot hold", in_quotes(member.name),
             member.size, member.stored_size);
    }
    sorted.push_back(&member);
  }
  std::ranges::sort(sorted, {}, &ZipMember::offset);
  const auto overlap =
      std::ranges::adjacent_find(sorted, [](const ZipMember* first, const ZipMember* second) {
        return first->offset + first->stored_size >= second->offset;
      });
  if (overlap != sorted.end()) {
    reject("members {} and {} overlap", in_quotes(overlap[0]->name), in_quotes(overlap[1]->name));
  }
}

// Each read must start where the last one ended.
class InflatedBytes : public ByteSource {
 public:
  InflatedBytes(const InputFile& file, const ZipMember& member)
      : stored_(file.open(member.offset)),
        member_(member),
        input_(std::min<std::uint64_t>(member.stored_size, 32 << 10)) {
    if (inflateInit2(&stream_, -MAX_WBITS) != Z_OK) throw std::bad_alloc();
  }
  ~InflatedBytes() override { inflateEnd(&stream_); }

  void read(std::uint64_t /*offset*/, std::span<std::byte> bytes) override {
    if (!fill(bytes))
      reject("member {} holds less than the {} bytes that it claims", in_quotes(member_.name), member_.size);
  }

  void finish() override {
    std::byte extra{};
    if (stream_.total_out == member_.size && fill({&extra, 1})) {
      reject("member {} holds more than the {} bytes that it claims", in_quotes(member_.name), member_.size);
    }
    stored_->finish();
  }

 private:
  bool fill(std::span<std::byte> bytes) {
    stream_.next_out = reinterpret_cast<Bytef*>(bytes.data());
    stream_.avail_out = bytes.size();
    while (stream_.avail_out > 0) {
      if (stream_.avail_in == 0) {
        const auto input = std::span(input_).first(
            std::min<std::uint64_t>(input_.size(), member_.stored_size - stream_.total_in));
        stored_->read(stream_.total_in, input);
        stream_.next_in = reinterpret_cast<Bytef*>(input.data());
        stream_.avail_in = input.size();
      }
      const int status = inflate(&stream_, Z_NO_FLUSH);
      if (status == Z_STREAM_END) break;
      if (status != Z_OK) {
        reject("member {} cannot be inflated: {}", in_quotes(member_.name),
               stream_.msg != nullptr ? stream_.msg : "it ends too soon");
      }
    }
    return stream_.avail_out == 0;
  }

  std::unique_ptr<ByteSource> stored_;
  const ZipMember& member_;
  std::vector<std::byte> input_;
  z_stream stream_{};
};

// Passes over all of a member once, whichever parts are asked for, and tests its checksum.
class CheckedPass : public ByteSource {
 public:
  CheckedPass(std::unique_ptr<ByteSource> bytes, const ZipMember& member, std::atomic<bool>& is_checked)
      : bytes_(std::move(bytes)), member_(member), is_checked_(is_checked) {}

  void read(std::uint64_t offset, std::span<std::byte> bytes) override {
    skip_to(offset);
    take(bytes);
  }

  void finish() override {
    if (!is_checked_) skip_to(member_.size);
    bytes_->finish();
    if (!is_checked_ && crc_ != member_.crc) reject("member {} fails its CRC check", in_quotes(member_.name));
    is_checked_ = true;
  }

 private:
  void take(std::span<std::byte> bytes) {
    if (bytes.empty()) return;  // zlib takes a null pointer as a request to start again
    bytes_->read(position_, bytes);
    position_ += bytes.size();
    if (!is_checked_) crc_ = crc32_z(crc_, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
  }

  void skip_to(std::uint64_t offset) {
    std::vector<std::byte> skipped;
    while (position_ < offset) {
      skipped.resize(std::min<std::uint64_t>(kPieceBytes, offset - position_));
      take(skipped);
    }
  }

  std::unique_ptr<ByteSource> bytes_;
  const ZipMember& member_;
  std::atomic<bool>& is_checked_;
  std::uint64_t position_ = 0;
  uLong crc_ = 0;
};

}  // namespace

bool has_zip_mark(std::string_view start) {
  return start.starts_with(kMemberMark) || start.starts_with(kEndMark);
}

ZipArchive::ZipArchive(InputFile file)
    : file_(std::move(file)), members_(list_members(file_)), is_checked_(members_.size()) {
  check_extents(members_, file_.size());
}

std::unique_ptr<ByteSource> ZipArchive::open(std::size_t member, Access access) const {
  const ZipMember& entry = members_.at(member);
  const auto checked = [&](std::unique_ptr<ByteSource> bytes) -> std::unique_ptr<ByteSource> {
    return std::make_unique<CheckedPass>(std::move(bytes), entry, is_checked_[member]);
  };
  if (entry.is_deflated) {
    auto pass = checked(std::make_unique<InflatedBytes>(file_, entry));
    return access == Access::forward ? std::move(pass) : copy_of(*pass, entry.size);
  }
  if (!is_checked_[member]) {
    auto pass = checked(file_.open(entry.offset));
    if (access == Access::forward) return pass;
    pass->finish();
  }
  return file_.open(entry.offset);
}

void ZipArchive::waive_absent_checksums() {
  if (std::ranges::any_of(members_, [](const ZipMember& member) { return member.crc != 0; })) return;
  for (std::atomic<bool>& is_checked : is_checked_) is_checked = true;
}

}  // namespace repro::dumps
