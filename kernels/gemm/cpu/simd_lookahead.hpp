// Fetches what later tiles need while earlier ones compute.
#pragma once

#include "kernels/gemm/cpu/kernels.hpp"

namespace repro::cpu {

// Cache lines for one tile to prefetch between its products: all at once, they would stall it. They may lie
// outside any array, so they are not pointers. Isa keeps each target's copy apart.
template <class Isa>
struct WantedLines {
  static constexpr int kCapacity = kIeeeDepth / 2;

  // Lines that find no room are left to be fetched on demand.
  void add_run(std::intptr_t first, int bytes) {
    const int needed = (static_cast<int>(first & (kCacheLine - 1)) + bytes + kCacheLine - 1) / kCacheLine;
    const int taken = needed < kCapacity - count ? needed : kCapacity - count;
    std::intptr_t* added = lines + count;
#pragma GCC unroll 1
    for (int i = 0; i < taken; ++i, first += kCacheLine) added[i] = first;
    count += taken;
  }

  int count = 0;
  std::intptr_t lines[kCapacity];
};

// Deals the memory of a slab out to `turns` tiles. The last ones get it, so that it is still in L2 when used.
template <class Isa>
class Lookahead {
 public:
  Lookahead(const Slab& slab, std::int64_t offset_bytes, int turns)
      : next_(reinterpret_cast<std::intptr_t>(slab.data) + offset_bytes), turns_(turns) {
    const bool by_rows = slab.k_stride == slab.element_bytes;
    stride_ = by_rows ? slab.row_stride : slab.k_stride;
    run_bytes_ = (by_rows ? slab.depth : slab.rows) * slab.element_bytes;
    runs_ = by_rows ? slab.rows : slab.row_stride == slab.element_bytes ? slab.depth : 0;
    share_ = (runs_ + turns - 1) / turns;
  }

  void take_turn(WantedLines<Isa>& wanted) {
    --turns_;
    for (; runs_ > turns_ * share_; --runs_, next_ += stride_) wanted.add_run(next_, run_bytes_);
  }

 private:
  std::intptr_t next_;
  std::int64_t stride_;
  int run_bytes_;
  int runs_;
  int turns_;
  int share_;
};

}  // namespace repro::cpu
