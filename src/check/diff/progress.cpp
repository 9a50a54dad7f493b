#include "src/check/diff/progress.hpp"

#include <unistd.h>

#include <cinttypes>
#include <cstdio>
#include <cstdlib>

namespace repro::check {

class Progress::WatchedStream final : public compare::ElementStream {
 public:
  WatchedStream(std::unique_ptr<compare::ElementStream> stream, Progress& progress)
      : stream_(std::move(stream)), progress_(progress) {}

  std::span<const std::byte> next() override {
    const std::span<const std::byte> piece = stream_->next();
    progress_.add(piece.size());
    return piece;
  }

 private:
  std::unique_ptr<compare::ElementStream> stream_;
  Progress& progress_;
};

Progress::Progress(std::size_t tensors) : tensors_(tensors), on_terminal_(is_terminal(STDERR_FILENO)) {}

Progress::~Progress() {
  if (shown_) std::fputs("\r\x1b[K", stderr);
}

std::unique_ptr<compare::ElementStream> Progress::watch(std::unique_ptr<compare::ElementStream> stream) {
  if (!on_terminal_) return stream;
  return std::make_unique<WatchedStream>(std::move(stream), *this);
}

void Progress::add(std::size_t bytes) {
  bytes_ += bytes;
  const auto now = std::chrono::steady_clock::now();
  if (now - last_update_ < std::chrono::milliseconds(250)) return;
  last_update_ = now;
  shown_ = true;
  std::fprintf(stderr, "\rComparing tensor %zu of %zu; %" PRIu64 " MB read", tensor_, tensors_,
               bytes_ / 1'000'000);
}

bool is_terminal(int descriptor) {
  const char* kind = std::getenv("TERM");
  return isatty(descriptor) != 0 && (kind == nullptr || std::string_view(kind) != "dumb");
}

}  // namespace repro::check
