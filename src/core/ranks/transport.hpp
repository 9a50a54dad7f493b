// What the collectives need of MPI or NCCL. It moves bytes and adds integers, and never looks at a float.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>

namespace repro::core {

// A range for each rank: up to `length` from every `pitch`, and nothing from `end` on.
struct Slices {
  std::int64_t pitch;
  std::int64_t length;
  std::int64_t end;

  [[nodiscard]] std::int64_t offset(int rank) const { return std::min(rank * pitch, end); }
  [[nodiscard]] std::int64_t size(int rank) const { return std::min(end - offset(rank), length); }
  [[nodiscard]] Slices in_bytes(int element_bytes) const {
    return {pitch * element_bytes, length * element_bytes, end * element_bytes};
  }
};

// Sizes and offsets within the buffer then fit an int.
inline constexpr std::size_t kMaxBufferBytes = std::size_t{1} << 30;

inline constexpr std::size_t kRecordBytes = 512;

// Every function is collective, and throws `transport_error`. Slices count bytes.
class Transport {
 public:
  Transport() = default;
  Transport(const Transport&) = delete;
  Transport& operator=(const Transport&) = delete;
  virtual ~Transport() = default;

  // In the context's kind of memory, aligned to 256 bytes. It is called once, and is not collective.
  virtual std::byte* allocate_buffer(std::size_t bytes) = 0;

  // These two work in the context's kind of memory, and in the order of its stream.
  // Sends each other rank its slice of `data`. What rank r sends lands at `inbox + r * inbox_pitch`.
  virtual void all_to_all(const std::byte* data, const Slices& slices, std::byte* inbox,
                          std::int64_t inbox_pitch) = 0;
  // Each rank's slice of `data` replaces that slice on the others. They adjoin, and span at most a buffer.
  virtual void all_gather(std::byte* data, const Slices& slices) = 0;

  // These two work in host memory, and return when they are done.
  // `records` has one for each rank, and only this rank's is filled in. The buffer's contents are kept.
  virtual void gather_records(std::span<std::byte> records) = 0;
  // At most a buffer's bytes. They may pass through it.
  virtual void add_integers(std::span<std::int64_t> values) = 0;

  virtual void wait() = 0;

  int rank = 0;
  int ranks = 1;
  // What suits the transport best.
  std::size_t default_buffer_bytes = 0;
  std::int64_t best_message_bytes = INT64_MAX;
};

}  // namespace repro::core
