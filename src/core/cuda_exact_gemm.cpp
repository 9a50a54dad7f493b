#include "src/core/cuda_exact_gemm.hpp"

#include <vector>

#include "kernels/cuda/exact_gemm.hpp"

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

class ResidueGemm {
 public:
  ResidueGemm(const GemmProblem& problem, const ExactPlan& plan, const ExactGemmSite& site)
      : problem_(problem),
        plan_(plan),
        site_(site),
        basis_(basis_of(plan.moduli)),
        planes_{plan.chunks, plan.depth} {}

  cudaError_t queue(const Window& window) {
    const GemmProblem part = problem_.within(window);
    const ExactPlan::Offsets& offsets = plan_.offsets;
    const cuda::ResidueOperand a{at<std::int8_t>(offsets.a_residues), at<arith::RowScale>(offsets.a_scales),
                                 matrices_for(part.a, window.products), window.rows};
    const cuda::ResidueOperand b{at<std::int8_t>(offsets.b_residues), at<arith::RowScale>(offsets.b_scales),
                                 matrices_for(part.b, window.products), window.cols};
    const cuda::ResidueProducts sums{at<std::int32_t>(offsets.sums), sums_pitch(window.cols)};
    const cuda::Doubts doubts{at<std::uint32_t>(offsets.count), at<std::uint32_t>(offsets.doubts)};

    cudaError_t status = cudaSuccess;
    if (a_held_.move_to(problem_.a, window.product, window.row)) {
      status = cuda::launch_residues(part.a, part.k, basis_, planes_, a, site_.queue);
    }
    if (status == cudaSuccess && b_held_.move_to(problem_.b, window.product, window.col)) {
      status = cuda::launch_residues(part.b, part.k, basis_, planes_, b, site_.queue);
    }
    if (status == cudaSuccess) status = multiply(part, a, b, sums);
    if (status == cudaSuccess)
      status = cuda::launch_reconstruction(part, basis_, planes_, a, b, sums, doubts, site_.queue);
    return status != cudaSuccess
               ? status
               : cuda::launch_exact_dots(part, doubts, site_.recomputed, site_.gpu.sms, site_.queue);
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
    const int planes = plan_.moduli * plan_.chunks;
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
          part.out.rows, part.out.cols, {sums.sums + call * matrix_sums, DType::i32, sums.pitch, 1}, {}, {}};
      out.batch.stride_bytes = grouped ? 0 : 4 * matrix_sums;
      const GemmProblem integers{Family::int8,
                                 Arithmetic::integer,
                                 plan_.depth,
                                 arith::cut_leaves(plan_.depth, 1, 1),
                                 operand_of(a),
                                 operand_of(b),
                                 out,
                                 false,
                                 part.products * planes / calls,
                                 part.groups};
      status = cuda::launch_gemm(integers, site_.plans.find_or_choose(shape_of(integers), site_.gpu, 0),
                                 nullptr, site_.queue);
    }
    return status;
  }

  const GemmProblem& problem_;
  const ExactPlan& plan_;
  const ExactGemmSite& site_;
  const arith::ResidueBasis& basis_;
  cuda::ResiduePlanes planes_;
  HeldRows a_held_;
  HeldRows b_held_;
};

}  // namespace

cudaError_t queue_exact_gemm(const GemmProblem& problem, const ExactPlan& plan, const ExactGemmSite& site) {
  if (plan.moduli == 0)
    return cuda::launch_exact_dots(problem, {}, site.recomputed, site.gpu.sms, site.queue);
  ResidueGemm gemm(problem, plan, site);
  cudaError_t status = cudaSuccess;
  for_each_window(problem, plan.window, [&](const Window& window) {
    if (status == cudaSuccess) status = gemm.queue(window);
  });
  return status;
}

}  // namespace repro::core
