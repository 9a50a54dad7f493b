#include "src/core/gemm/gpu_exact.hpp"

#include <vector>

#include "kernels/gemm/cuda/common/launch.hpp"
#include "kernels/gemm/cuda/exact/launch.hpp"
#include "src/core/gemm/plan/plan.hpp"

namespace repro::core {
namespace {

const arith::ResidueBasis& basis_of(int moduli) {
  static const std::vector<arith::ResidueBasis> bases = [] {
    std::vector<arith::ResidueBasis> all;
    while (all.size() < arith::kMaxModuli) all.emplace_back(static_cast<int>(all.size()) + 1);
    return all;
  }();
  return bases.at(moduli - 1);
}

void check_launch(cudaError_t status) { check(status, "queue gemm"); }

// The planes make one batch. With groups they cannot, and each is a call of its own.
void multiply_residues(const GemmProblem& part, const ExactPlan& plan, const cuda::ResidueOperand& a,
                       const cuda::ResidueOperand& b, const cuda::ResidueProducts& sums, CudaBackend& gpu) {
  const bool grouped = part.groups.exist();
  const int planes = plan.way.moduli * plan.chunks;
  const int calls = grouped ? planes : 1;
  for (std::int64_t call = 0; call < calls; ++call) {
    const auto operand_of = [&](const cuda::ResidueOperand& residues) {
      const std::int64_t matrix_bytes = residues.rows * plan.depth;
      return Operand{residues.residues + call * residues.matrices * matrix_bytes,
                     DType::i8,
                     plan.depth,
                     1,
                     {matrix_bytes},
                     part.products / residues.matrices};
    };
    const std::int64_t matrix_sums = part.out.rows * sums.pitch;
    Output out{part.out.rows, sums.pitch, {sums.sums + call * matrix_sums, DType::i8, sums.pitch, 1}, {}, {}};
    out.batch.stride_bytes = grouped ? 0 : matrix_sums;
    const GemmProblem integers{Family::int8,
                               Arithmetic::integer,
                               plan.depth,
                               arith::one_run(plan.depth),
                               operand_of(a),
                               operand_of(b),
                               out,
                               false,
                               part.products * planes / calls,
                               part.groups,
                               {static_cast<std::uint32_t>(call / plan.chunks),
                                static_cast<std::uint32_t>(part.products * plan.chunks)}};
    const cuda::GemmPlan& tiles = gpu.kept<PlanCache>().find_or_choose(shape_of(integers), gpu.properties, 0);
    check_launch(cuda::launch_gemm(integers, tiles, nullptr, gpu.queue()));
  }
}

template <class Element>
Element* array_at(void* scratch, std::int64_t offset) {
  return static_cast<Element*>(moved_by(scratch, offset));
}

}  // namespace

void queue_exact_gemm(const GemmProblem& problem, const ExactPlan& plan, void* scratch, CudaBackend& gpu) {
  const cuda::Queue queue = gpu.queue();
  const auto recompute = [&](const GemmProblem& part, const cuda::Doubts& doubts) {
    check_launch(cuda::launch_exact_dots(part, doubts, gpu.tuning.recomputed, gpu.properties.sms, queue));
  };
  if (plan.way.kind == ExactWay::Kind::rows) return recompute(problem, {});

  const ExactPlan::Offsets& offsets = plan.offsets;
  const cuda::Doubts doubts{array_at<std::uint32_t>(scratch, offsets.count),
                            array_at<std::uint32_t>(scratch, offsets.doubts)};
  HeldRows a_held;
  HeldRows b_held;
  for_each_window(problem, plan.window, [&](const Window& window) {
    const GemmProblem part = problem.within(window);
    check_launch(cuda::launch_clear(doubts, queue));
    if (plan.way.kind == ExactWay::Kind::f64_cores) {
      check_launch(cuda::launch_on_f64_cores(part, doubts, queue));
      return recompute(part, doubts);
    }
    const arith::ResidueBasis& basis = basis_of(plan.way.moduli);
    const cuda::ResiduePlanes planes{plan.chunks, plan.depth};
    const cuda::ResidueOperand a{array_at<std::int8_t>(scratch, offsets.a_residues),
                                 array_at<arith::RowScale>(scratch, offsets.a_scales),
                                 matrices_for(part.a, window.products), window.rows};
    const cuda::ResidueOperand b{array_at<std::int8_t>(scratch, offsets.b_residues),
                                 array_at<arith::RowScale>(scratch, offsets.b_scales),
                                 matrices_for(part.b, window.products), window.cols};
    const cuda::ResidueProducts sums{array_at<std::uint8_t>(scratch, offsets.sums), sums_pitch(window.cols)};
    if (a_held.move_to(problem.a, window.product, window.row))
      check_launch(cuda::launch_residues(part.a, part.k, basis, planes, a, queue));
    if (b_held.move_to(problem.b, window.product, window.col))
      check_launch(cuda::launch_residues(part.b, part.k, basis, planes, b, queue));
    multiply_residues(part, plan, a, b, sums, gpu);
    check_launch(cuda::launch_reconstruction(part, basis, planes, a, b, sums, doubts, queue));
    recompute(part, doubts);
  });
}

}  // namespace repro::core
