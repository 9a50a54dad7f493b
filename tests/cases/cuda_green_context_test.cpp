// A context on a stream that has only some of the GPU's SMs.
#include <cuda.h>

#include "src/cases/catalog.hpp"
#include "src/core/backend.hpp"
#include "src/support/cuda_handles.hpp"
#include "tests/support/device_testing.hpp"

namespace repro::tests {
namespace {

template <class Function>
void call_driver(const char* name, auto... arguments) {
  void* address = nullptr;
  support::check_cuda(cudaGetDriverEntryPointByVersion(name, &address, 12050, cudaEnableDefault));
  if (reinterpret_cast<Function*>(address)(arguments...) != CUDA_SUCCESS) throw std::runtime_error(name);
}
#define REPRO_CALL_DRIVER(NAME, ...) call_driver<decltype(NAME)>(#NAME, __VA_ARGS__)

using GreenContexts = OnGpu<DeviceTest>;

TEST_F(GreenContexts, ArePlannedForAndGiveTheGoldenResults) {
  CUdevResource all{};
  REPRO_CALL_DRIVER(cuDeviceGetDevResource, 0, &all, CU_DEV_RESOURCE_TYPE_SM);
  // The second may have no two SMs that can form a large cluster.
  for (const auto& [least_sms, flags] :
       {std::pair{16U, 0U}, {4U, CU_DEV_SM_RESOURCE_SPLIT_IGNORE_SM_COSCHEDULING}}) {
    CUdevResource part{};
    unsigned parts = 1;
    REPRO_CALL_DRIVER(cuDevSmResourceSplitByCount, &part, &parts, &all, nullptr, flags, least_sms);
    CUdevResourceDesc description = nullptr;
    REPRO_CALL_DRIVER(cuDevResourceGenerateDesc, &description, &part, 1U);
    CUgreenCtx green = nullptr;
    REPRO_CALL_DRIVER(cuGreenCtxCreate, &green, description, 0, CU_GREEN_CTX_DEFAULT_STREAM);
    CUstream stream = nullptr;
    REPRO_CALL_DRIVER(cuGreenCtxStreamCreate, &stream, green, CU_STREAM_NON_BLOCKING, 0);
    {
      const Context gpu = Context::cuda(stream);
      const core::Gpu& planned = *core::Backend::of(gpu).gpu();
      EXPECT_EQ(planned.sms, part.sm.smCount);
      for (const int size : {1, 2, 4, 8}) EXPECT_LE(size * planned.resident_clusters_of(size), planned.sms);
      for (const cases::GoldenSet& set : cases::golden_sets(gpu)) {
        for (const cases::Golden<cases::Case>& golden : set.results) {
          const cases::PlacedCase placed =
              std::visit([](const auto& spec) { return place(spec, Device::cuda); }, golden.spec);
          support::check_cuda(cudaDeviceSynchronize());
          placed.run(gpu);
          support::check_cuda(cudaStreamSynchronize(stream));
          EXPECT_EQ(cases::fingerprint(placed.read()), golden.fingerprint) << describe(golden.spec);
        }
      }
    }
    support::check_cuda(cudaStreamDestroy(stream));
    REPRO_CALL_DRIVER(cuGreenCtxDestroy, green);
  }
}

}  // namespace
}  // namespace repro::tests
