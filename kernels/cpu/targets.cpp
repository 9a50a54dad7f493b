#include "kernels/cpu/targets.hpp"

namespace repro::cpu {

std::vector<const Target*> supported_targets() {
  std::vector<const Target*> targets;
#ifdef __x86_64__
  // A context may be made before the constructor that would do this has run.
  __builtin_cpu_init();
  if (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq")) {
    targets.push_back(&kAvx512Target);
  }
  // Every CPU with these two has F16C.
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) targets.push_back(&kAvx2Target);
#endif
  targets.push_back(&kPortableTarget);
  return targets;
}

}  // namespace repro::cpu
