#pragma once

namespace repro::bench {

struct GpuSettings {
  bool overlap_launches = true;
  bool against_every_way = false;  // that cuBLAS has: a row's peer is then the fastest
};

}  // namespace repro::bench
