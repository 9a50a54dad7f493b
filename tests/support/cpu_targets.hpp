#pragma once

#include <gtest/gtest.h>

#include "kernels/cpu/target.hpp"
#include "src/core/backend.hpp"

namespace repro::tests {

// A CPU context that is held to one SIMD target. Skips where the CPU lacks it.
class CpuTargetTest : public ::testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    core::Tuning& tuning = core::Backend::of(context).tuning;
    for (const cpu::Target target : cpu::supported_targets()) {
      if (name(target) == GetParam()) tuning.cpu_target = target;
    }
    if (!tuning.cpu_target) GTEST_SKIP() << "this CPU lacks " << GetParam();
  }

  Context context = Context::cpu();
};

#define REPRO_RUN_ON_EACH_CPU_TARGET(Suite)                                              \
  INSTANTIATE_TEST_SUITE_P(Each, Suite, ::testing::Values("portable", "avx2", "avx512"), \
                           [](const auto& instance) { return instance.param; })

}  // namespace repro::tests
