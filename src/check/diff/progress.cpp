#include "src/check/diff/progress.hpp"

#include <unistd.h>

#include <cinttypes>
#include <cstdio>
#include <cstdlib>

#include "src/compare/streams.hpp"

namespace repro::check {

Progress::Progress(std::size_t tensors) : tensors_(tensors), on_terminal_(is_terminal(STDERR_FILENO)) {}

Progress::~Progress() {
  if (shown_) std::fputs("\r\x1b[K", stderr);
}

std::unique_ptr<compare::ElementStream> Progress::watch(std::unique_ptr<compare::ElementStream> stream) {
  if (!on_terminal_) return stream;
  return compare::stream_of([this, watched = std::move(stream)] {
    const std::span<const std::byte> piece = watched->next();
    add(piece.size());
    return piece;
  });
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
