#include "src/dumps/storage/byte_source.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <vector>

#include "src/dumps/faults.hpp"

namespace repro::dumps {
namespace {

std::string last_error() { return std::generic_category().message(errno); }

InputFile::Version version_of(const struct stat& status) {
  return {static_cast<std::uint64_t>(status.st_size), status.st_ino, status.st_mtim.tv_sec,
          status.st_mtim.tv_nsec};
}

std::atomic<int> open_files = 0;

class OpenFile : public ByteSource {
 public:
  explicit OpenFile(int opened) : descriptor(opened) { ++open_files; }
  ~OpenFile() override {
    close(descriptor);
    --open_files;
  }

  void read(std::uint64_t offset, std::span<std::byte> bytes) override {
    while (!bytes.empty()) {
      const ssize_t count = pread(descriptor, bytes.data(), bytes.size(), static_cast<off_t>(offset));
      if (count < 0 && errno == EINTR) continue;
      if (count < 0) refuse("{}", last_error());
      if (count == 0) refuse("it shrank while it was being read");
      offset += count;
      bytes = bytes.subspan(count);
    }
  }

  const int descriptor;
};

// Past the first few, it holds a descriptor only while it reads, so that thousands of shards can be read side
// by side.
class UnchangedFile : public ByteSource {
 public:
  UnchangedFile(InputFile file, std::uint64_t start) : file_(std::move(file)), start_(start) {
    constexpr int kMostOpenFiles = 32;
    if (open_files < kMostOpenFiles) held_ = reopened();
  }

  void read(std::uint64_t offset, std::span<std::byte> bytes) override {
    (held_ ? *held_ : *reopened()).read(start_ + offset, bytes);
  }
  void finish() override { require_unchanged(held_ ? *held_ : *reopened()); }

 private:
  [[nodiscard]] std::unique_ptr<OpenFile> reopened() const {
    // Without O_NONBLOCK, a pipe put in the file's place would wait for a writer.
    const int descriptor = open(file_.path().c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0) refuse("{}", last_error());
    auto opened = std::make_unique<OpenFile>(descriptor);
    require_unchanged(*opened);
    return opened;
  }

  void require_unchanged(const OpenFile& opened) const {
    struct stat status{};
    if (fstat(opened.descriptor, &status) != 0) refuse("{}", last_error());
    if (version_of(status) != file_.version()) refuse("it changed while it was being read");
  }

  InputFile file_;
  std::uint64_t start_;
  std::unique_ptr<OpenFile> held_;
};

class MemoryCopy : public ByteSource {
 public:
  explicit MemoryCopy(std::string bytes) : bytes_(std::move(bytes)) {}

  void read(std::uint64_t offset, std::span<std::byte> bytes) override {
    std::ranges::copy(std::as_bytes(std::span(bytes_)).subspan(offset, bytes.size()), bytes.begin());
  }

 private:
  std::string bytes_;
};

std::unique_ptr<OpenFile> temporary_copy(ByteSource& source, std::uint64_t size) {
  const std::filesystem::path folder = std::filesystem::temp_directory_path();
  const auto fail = [&] { refuse("no temporary copy fits in {}: {}", folder.string(), last_error()); };
  std::string name = folder / "repro-XXXXXX";
  const int descriptor = mkostemp(name.data(), O_CLOEXEC);
  if (descriptor < 0) fail();
  auto copy = std::make_unique<OpenFile>(descriptor);
  unlink(name.c_str());
  std::vector<std::byte> buffer(kPieceBytes);
  for (std::uint64_t done = 0; done < size;) {
    std::span<std::byte> piece(buffer.data(), std::min<std::uint64_t>(buffer.size(), size - done));
    source.read(done, piece);
    done += piece.size();
    while (!piece.empty()) {
      const ssize_t count = write(descriptor, piece.data(), piece.size());
      if (count < 0) fail();
      piece = piece.subspan(count);
    }
  }
  source.finish();
  return copy;
}

}  // namespace

std::string ByteSource::read_string(std::uint64_t offset, std::size_t size) {
  std::string text(size, '\0');
  read(offset, std::as_writable_bytes(std::span(text)));
  return text;
}

std::string ByteSource::read_whole(std::size_t size) {
  std::string text = read_string(0, size);
  finish();
  return text;
}

InputFile::InputFile(std::filesystem::path path) : path_(std::move(path)) {
  struct stat status{};
  if (stat(path_.c_str(), &status) != 0) refuse("{}", last_error());
  if (S_ISDIR(status.st_mode)) refuse("{}", std::generic_category().message(EISDIR));
  if (!S_ISREG(status.st_mode)) refuse("it must be a regular file, not a pipe or a device");
  version_ = version_of(status);
}

std::unique_ptr<ByteSource> InputFile::open(std::uint64_t start) const {
  return std::make_unique<UnchangedFile>(*this, start);
}

Snapshot::Snapshot(const InputFile& file) {
  constexpr std::uint64_t kMostInMemory = 16 << 20;
  const std::unique_ptr<ByteSource> source = file.open();
  if (file.size() <= kMostInMemory) {
    bytes_ = small_ = source->read_whole(file.size());
    return;
  }
  const std::unique_ptr<OpenFile> copy = temporary_copy(*source, file.size());
  mapping_ = mmap(nullptr, file.size(), PROT_READ, MAP_SHARED, copy->descriptor, 0);
  if (mapping_ == MAP_FAILED) refuse("{}", last_error());
  bytes_ = {static_cast<const char*>(mapping_), file.size()};
}

Snapshot::~Snapshot() {
  if (mapping_ != nullptr) munmap(mapping_, bytes_.size());
}

std::unique_ptr<ByteSource> copy_of(ByteSource& source, std::uint64_t size) {
  constexpr std::uint64_t kMostInMemory = 4 << 20;
  if (size <= kMostInMemory) return std::make_unique<MemoryCopy>(source.read_whole(size));
  return temporary_copy(source, size);
}

}  // namespace repro::dumps
