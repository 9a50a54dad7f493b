#include <climits>

#include "kernels/rows/cuda/launch.hpp"
#include "src/core/cuda_backend.hpp"
#include "src/core/rows/call.hpp"
#include "src/core/rows/plan.hpp"

namespace repro::core {

void queue_on_gpu(const RowsCall& call, CudaBackend& gpu) {
  const auto forced = gpu.tuning.forced<cuda::RowsPlan>();
  const cuda::RowsPlan plan = forced ? *forced : plan_rows(call.problem, gpu.properties);
  if (plan.all_blocks(call.problem.rows) >= INT_MAX) {
    fail(Status::unsupported, call.checks.operation, ": x is ", call.inputs().front().shape(),
         ", which is too large for one call on a GPU");
  }
  check(cuda::launch_rows(call.problem, plan, gpu.queue()), "queue an operation on rows");
}

void load_rows(CudaBackend& /*gpu*/) { check(cuda::prepare_rows(), "load the kernels"); }

}  // namespace repro::core
