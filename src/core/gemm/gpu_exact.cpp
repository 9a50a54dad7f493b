#include "src/core/gemm/gpu_exact.hpp"

#include <vector>

#include "kernels/gemm/cuda/exact/launch.hpp"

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

// Tries one window after another, by the plan's way.
class FirstTry {
 public:
  FirstTry(const GemmProblem& problem, const ExactPlan& plan, const ExactGemmSite& site)
      : problem_(problem), plan_(plan), site_(site) {}

  cudaError_t queue(const GemmProblem& part, const Window& window, const cuda::Doubts& doubts) {
    if (plan_.way.kind == ExactWay::Kind::f64_cores)
      return cuda::launch_on_f64_cores(part, doubts, site_.queue);
    const arith::ResidueBasis& basis = basis_of(plan_.way.moduli);
    const cuda::ResiduePlanes planes{plan_.chunks, plan_.depth};
    const ExactPlan::Offsets& offsets = plan_.offsets;
    const cuda::ResidueOperand a{at<std::int8_t>(offsets.a_residues), at<arith::RowScale>(offsets.a_scales),
                                 matrices_for(part.a, window.products), window.rows};
    const cuda::ResidueOperand b{at<std::int8_t>(offsets.b_residues), at<arith::RowScale>(offsets.b_scales),
                                 matrices_for(part.b, window.products), window.cols};
    const cuda::ResidueProducts sums{at<std::uint8_t>(offsets.sums), sums_pitch(window.cols)};

    cudaError_t status = cudaSuccess;
    if (a_held_.move_to(problem_.a, window.product, window.row)) {
      status = cuda::launch_residues(part.a, part.k, basis, planes, a, site_.queue);
    }
    if (status == cudaSuccess && b_held_.move_to(problem_.b, window.product, window.col)) {
      status = cuda::launch_residues(part.b, part.k, basis, planes, b, site_.queue);
    }
    if (status == cudaSuccess) status = multiply(part, a, b, sums);
    return status != cudaSuccess
               ? status
               : cuda::launch_reconstruction(part, basis, planes, a, b, sums, doubts, site_.queue);
  }

 private:
  template <class Element>
  [[nodiscard]] Element* at(std::int64_t offset) const {
    return static_cast<Element*>(moved_by(site_.scratch, offset));
  }

  // The planes make one batch. With groups they cannot, and each is a call of its own.
  [[nodiscard]] cudaError_t multiply(const GemmProblem& part, const cuda::ResidueOperand& a,
                                     const cuda::ResidueOperand& b, const cuda::ResidueProducts& sums) const {
    const bool grouped = part.groups.exist();
    const int planes = plan_.way.moduli * plan_.chunks;
    const int calls = grouped ? planes : 1;
    cudaError_t status = cudaSuccess;
    for (std::int64_t call = 0; call < calls && status == cudaSuccess; ++call) {
      const auto operand_of = [&](const cuda::ResidueOperand& residues) {
        const std::int64_t matrix_bytes = residues.rows * plan_.depth;
        return Operand{residues.residues + call * residues.matrices * matrix_bytes,
                       DType::i8,
                       plan_.depth,
                       1,
                       {matrix_bytes},
                       part.products / residues.matrices};
      };
      const std::int64_t matrix_sums = part.out.rows * sums.pitch;
      Output out{
          part.out.rows, sums.pitch, {sums.sums + call * matrix_sums, DType::i8, sums.pitch, 1}, {}, {}};
      out.batch.stride_bytes = grouped ? 0 : matrix_sums;
      const GemmProblem integers{Family::int8,
                                 Arithmetic::integer,
                                 plan_.depth,
                                 arith::one_run(plan_.depth),
                                 operand_of(a),
                                 operand_of(b),
                                 out,
                                 false,
                                 part.products * planes / calls,
                                 part.groups,
                                 {static_cast<std::uint32_t>(call / plan_.chunks),
                                  static_cast<std::uint32_t>(part.products * plan_.chunks)}};
      status = cuda::launch_gemm(integers, site_.plans.find_or_choose(shape_of(integers), site_.gpu, 0),
                                 nullptr, site_.queue);
    }
    return status;
  }

  const GemmProblem& problem_;
  const ExactPlan& plan_;
  const ExactGemmSite& site_;
  HeldRows a_held_;
  HeldRows b_held_;
};

}  // namespace

cudaError_t queue_exact_gemm(const GemmProblem& problem, const ExactPlan& plan, const ExactGemmSite& site) {
  if (plan.way.kind == ExactWay::Kind::rows)
    return cuda::launch_exact_dots(problem, {}, site.recomputed, site.gpu.sms, site.queue);
  const cuda::Doubts doubts{static_cast<std::uint32_t*>(moved_by(site.scratch, plan.offsets.count)),
                            static_cast<std::uint32_t*>(moved_by(site.scratch, plan.offsets.doubts))};
  FirstTry first_try(problem, plan, site);
  cudaError_t status = cudaSuccess;
  for_each_window(problem, plan.window, [&](const Window& window) {
    const GemmProblem part = problem.within(window);
    if (status == cudaSuccess) status = cuda::launch_clear(doubts, site.queue);
    if (status == cudaSuccess) status = first_try.queue(part, window, doubts);
    if (status == cudaSuccess)
      status = cuda::launch_exact_dots(part, doubts, site.recomputed, site.gpu.sms, site.queue);
  });
  return status;
}

}  // namespace repro::core
