#include "kernels/cpu/target.hpp"

namespace repro::cpu {

std::string_view name(Target target) {
  switch (target) {
    case Target::portable: return "portable";
    case Target::avx2: return "avx2";
    case Target::avx512: return "avx512";
  }
  return "unknown";
}

std::vector<Target> supported_targets() {
  std::vector<Target> targets;
#ifdef __x86_64__
  // A context may be made before the constructor that would do this has run.
  __builtin_cpu_init();
  if (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq")) {
    targets.push_back(Target::avx512);
  }
  // Every CPU with these two has F16C.
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) targets.push_back(Target::avx2);
#endif
  targets.push_back(Target::portable);
  return targets;
}

}  // namespace repro::cpu
