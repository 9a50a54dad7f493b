// Puts a tensor that is stored with any strides into row-major order, a slab at a time.
#pragma once

#include <vector>

#include "src/compare/tensor.hpp"
#include "src/dumps/storage/byte_source.hpp"

namespace repro::dumps {

// In elements, and never negative.
using Strides = std::vector<std::int64_t>;

bool is_row_major(const compare::Shape& shape, const Strides& strides);

struct GatherSizes {
  // A transposed matrix costs one read for each column of each slab, so slabs are large.
  std::int64_t slab_bytes = 32 << 20;
  // What is read and then rearranged in the cache.
  std::int64_t stage_bytes = 512 << 10;
  // Reading past a gap of this size costs about as much as another read.
  std::int64_t gap_bytes = 2048;
};

class StridedReader {
 public:
  // The tensor must have elements, and all of them must lie within `source`.
  StridedReader(ByteSource& source, std::uint64_t offset, const compare::TensorInfo& tensor,
                const Strides& strides, GatherSizes sizes = {});

  // Valid until the next call. Empty at the end.
  std::span<std::byte> next_slab();

  // Steps are in bytes.
  struct Axis {
    std::int64_t size, from_step, to_step;
  };

 private:
  void gather(std::vector<Axis>& box, std::uint64_t from, std::byte* to);
  std::byte* stage(std::span<const Axis> axes, std::int64_t run_bytes, std::uint64_t from, std::byte* to);

  ByteSource& source_;
  std::uint64_t offset_;
  std::int64_t element_bytes_;
  GatherSizes sizes_;
  std::vector<Axis> axes_;  // outermost first
  std::int64_t total_bytes_;
  std::int64_t done_bytes_ = 0;
  std::vector<std::byte> slab_, stage_;
};

}  // namespace repro::dumps
