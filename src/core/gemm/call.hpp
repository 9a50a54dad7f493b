// From a caller's arguments, in any of `gemm`'s forms, to a problem that kernels can trust.
#pragma once

#include <array>
#include <optional>

#include "kernels/gemm/problem.hpp"
#include "src/core/view_checks.hpp"

namespace repro::core {

struct GemmArguments {
  GemmArguments(const ConstMatrixView& left, const ConstMatrixView& right, const ConstMatrixView& result)
      : a{1, left}, b{1, right}, c{1, result} {}
  GemmArguments(const ConstMatrixBatch& left, const ConstMatrixBatch& right, const ConstMatrixBatch& result)
      : a(left), b(right), c(result) {}
  GemmArguments(const ConstMatrixView& left, const ConstMatrixBatch& right, const ConstMatrixView& result,
                const ConstVectorView& ends)
      : a{1, left}, b(right), c{1, result}, group_ends(ends) {}

  ConstMatrixBatch a;
  ConstMatrixBatch b;
  ConstMatrixBatch c;
  std::optional<ConstVectorView> group_ends;
};

class GemmCall {
 public:
  static constexpr ViewChecks kChecks{"gemm", Types::of_products};

  // Checks all but the pointers. `tensor_cores` is the device's own arithmetic.
  GemmCall(const GemmArguments& arguments, const GemmOptions& options, Arithmetic tensor_cores);

  // Its output pointers are c's, made writable again.
  [[nodiscard]] const GemmProblem& problem() const { return problem_; }
  // Whatever its types, an exact problem has the family, arithmetic and one run of f64, which all devices
  // offer.
  [[nodiscard]] Mode mode() const { return mode_; }
  [[nodiscard]] bool is_empty() const {
    return problem_.out.rows == 0 || problem_.out.cols == 0 || problem_.products == 0;
  }

  // Of a batch by pointers, only the array is among them.
  [[nodiscard]] Operands operands() const { return {kChecks, inputs_, {&output_, 1}}; }

  // That those are not null, aligned, and clear of c.
  void check_memory() const { kChecks.check_memory(output_, inputs_); }

  // The pointers and the groups' ends, where the host can read them.
  void check_arrays_on_host() const;

  // For a dense product that is one rank's range of K: its leaves are those of the whole.
  void take_leaves_of_whole(std::int64_t whole_k, std::int64_t split_k);
  // Every sum becomes +0, and neither a, b nor their scales are read.
  void drop_products();
  // For a b that is not kept as its view says.
  void replace_memory_of_b(const NamedView& memory) { inputs_[kB] = memory; }
  // That part of a dense product, with its c moved to a dense row-major matrix at `data`.
  [[nodiscard]] GemmCall window_into(const Window& window, void* data) const;

 private:
  enum Input : std::uint8_t { kA, kB, kBias, kScaleA, kScaleB, kGroupEnds, kPointersOfC, kInputs };

  void cut_k(std::int64_t whole_k, std::int64_t split_k);
  void take_products();
  Operand take_operand(Input input, const char* name, const ConstMatrixBatch& rows_by_k);
  Scales take_scales(Input input, const char* name, const Scale& scale, const ConstMatrixBatch& rows_by_k);
  void take_output(const GemmOptions& options);

  GemmArguments arguments_;
  Mode mode_ = Mode::ordered;
  GemmProblem problem_;
  std::array<NamedView, kInputs> inputs_;
  NamedView output_;
};

}  // namespace repro::core
