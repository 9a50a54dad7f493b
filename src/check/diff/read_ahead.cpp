#include "src/check/diff/read_ahead.hpp"

#include <array>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <thread>

#include "src/dumps/sizes.hpp"

namespace repro::check {
namespace {

constexpr std::size_t kBufferBytes = 512 << 10;  // at least; enough that waking a thread costs little
constexpr std::size_t kBuffers = 4;
constexpr std::uint64_t kLeastTensorBytes = 16 << 20;

class ReadAhead final : public compare::ElementStream {
 public:
  explicit ReadAhead(std::unique_ptr<compare::ElementStream> source) : source_(std::move(source)) {}

  std::span<const std::byte> next() override {
    std::unique_lock lock(mutex_);
    released_ = taken_;
    changed_.notify_one();
    changed_.wait(lock, [this] { return taken_ < filled_ || ended_; });
    if (taken_ < filled_) return buffers_[taken_++ % kBuffers];
    if (error_) std::rethrow_exception(error_);
    return {};
  }

 private:
  void fill_buffers(const std::stop_token& stop) {
    for (bool more = true; more;) {
      std::vector<std::byte>& buffer = buffers_[filled_ % kBuffers];
      buffer.clear();
      try {
        while (more && buffer.size() < kBufferBytes) {
          const std::span<const std::byte> piece = source_->next();
          buffer.insert(buffer.end(), piece.data(), piece.data() + piece.size());
          more = !piece.empty();
        }
      } catch (...) {
        error_ = std::current_exception();
        more = false;
      }
      std::unique_lock lock(mutex_);
      if (!buffer.empty()) ++filled_;
      ended_ = !more;
      changed_.notify_one();
      more = more && changed_.wait(lock, stop, [this] { return filled_ < released_ + kBuffers; });
    }
  }

  std::unique_ptr<compare::ElementStream> source_;
  std::array<std::vector<std::byte>, kBuffers> buffers_;
  std::mutex mutex_;
  std::condition_variable_any changed_;
  // Counts of buffers since the start. The caller still uses the one that is taken and not released.
  std::uint64_t filled_ = 0;
  std::uint64_t taken_ = 0;
  std::uint64_t released_ = 0;
  bool ended_ = false;
  std::exception_ptr error_;
  // Last, so that it starts after the rest is made and stops before that is destroyed.
  std::jthread thread_{[this](const std::stop_token& stop) { fill_buffers(stop); }};
};

}  // namespace

std::unique_ptr<compare::ElementStream> read_ahead(std::unique_ptr<compare::ElementStream> stream,
                                                   const compare::TensorInfo& tensor) {
  if (dumps::checked_bytes(tensor) < kLeastTensorBytes || std::thread::hardware_concurrency() < 2)
    return stream;
  return std::make_unique<ReadAhead>(std::move(stream));
}

}  // namespace repro::check
