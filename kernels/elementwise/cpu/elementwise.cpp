// Elements are taken in the order of the output's memory, a chunk at a time: load, compute, store.
#include "kernels/elementwise/cpu/elementwise.hpp"

#include "kernels/elementwise/cpu/steps.hpp"
#include "kernels/elementwise/math/settle.hpp"
#include "kernels/rows/cpu/kernels.hpp"

namespace repro::cpu {
namespace {

using elementwise::Formula;

constexpr int kChunkElements = 512;

class ElementCursor {
 public:
  ElementCursor(const ElementwiseProblem& problem, std::int64_t element) : problem_(&problem) {
    for (int axis = 0; axis < problem.axis_count; ++axis) {
      move(axis, element % problem.axes[axis].size);
      element /= problem.axes[axis].size;
    }
  }

  // Passes over `count` elements. For each piece of a row, it calls visit(the elements before it, its
  // length).
  void walk(int count, const auto& visit) {
    for (int done = 0; done < count;) {
      const auto length =
          static_cast<int>(std::min<std::int64_t>(count - done, problem_->axes[0].size - index_[0]));
      visit(done, length);
      done += length;
      move(0, length);
      for (int axis = 0; axis + 1 < problem_->axis_count && index_[axis] == problem_->axes[axis].size;
           ++axis) {
        move(axis, -index_[axis]);
        move(axis + 1, 1);
      }
    }
  }

  template <class Void>
  [[nodiscard]] Line<Void> line(int operand, int length) const {
    const ElementwiseProblem::Operand& whole = problem_->operands[operand];
    const int size = size_of(whole.dtype);
    return {const_cast<Void*>(moved_by(whole.data, offsets_[operand] * size)), whole.dtype,
            problem_->axes[0].strides[operand] * size, length};
  }

 private:
  void move(int axis, std::int64_t steps) {
    index_[axis] += steps;
    for (int i = 0; i < ElementwiseProblem::kOperands; ++i)
      offsets_[i] += steps * problem_->axes[axis].strides[i];
  }

  const ElementwiseProblem* problem_;
  std::array<std::int64_t, kMaxDimensions> index_{};
  std::array<std::int64_t, ElementwiseProblem::kOperands> offsets_{};
};

// These two give the array that holds the results. The gated activation overwrites x.
const double* compute_chunk(const ElementwiseProblem& problem, const ElementSteps& steps, const double* x,
                            const double* y, double* results, int count) {
  steps.arithmetic(problem.formula, x, y, results, count);
  return results;
}

const float* compute_chunk(const ElementwiseProblem& problem, const ElementSteps& steps, float* x,
                           const float* y, float* results, int count) {
  const Formula formula = problem.formula;
  const DType out = problem.operands[ElementwiseProblem::kOut].dtype;
  if (formula == Formula::copy) return x;
  if (formula == Formula::gated) {
    kernels_for<RowKernels<float>>(steps.target()).activate(x, count, problem.activation);
    steps.round(x, count, out);
    steps.arithmetic(Formula::multiply, x, y, results, count);
  } else if (is_arithmetic(formula) && !problem.may_round_twice) {
    steps.arithmetic(formula, x, y, results, count);
  } else if (out == DType::f32) {
    steps.function_in_f32(formula, x, y, results, count);
  } else if (formula == Formula::pow) {
    // The estimate passes through f32, so the margin is one of f32's last places.
    kernels_for<ElementwiseKernels<double>>(steps.target())
        .round_correctly(formula, x, y, results, count, out,
                         elementwise::Boundaries<double>::of(out, 1 << 29));
  } else {
    kernels_for<ElementwiseKernels<float>>(steps.target())
        .round_correctly(formula, x, y, results, count, out, problem.boundaries_in_f32());
  }
  return results;
}

template <class Real>
void compute_elements(const ElementwiseProblem& problem, const ElementSteps& steps, std::int64_t first,
                      std::int64_t end) {
  std::array<StepValues<Real, kChunkElements>, ElementwiseProblem::kOperands> values;
  for (int i = 0; i < ElementwiseProblem::kOperands; ++i)
    values[i].fill(static_cast<Real>(problem.operands[i].number));
  auto& [room, x, y] = values;
  ElementCursor reading(problem, first);
  ElementCursor writing = reading;
  for (; first < end; first += kChunkElements) {
    const auto count = static_cast<int>(std::min<std::int64_t>(end - first, kChunkElements));
    reading.walk(count, [&](int done, int length) {
      for (const int input : {ElementwiseProblem::kX, ElementwiseProblem::kY}) {
        if (problem.operands[input].data == nullptr) continue;
        steps.load(reading.line<const void>(input, length), values[input].data() + done);
      }
    });
    const Real* results = compute_chunk(problem, steps, x.data(), y.data(), room.data(), count);
    writing.walk(count, [&](int done, int length) {
      steps.store(results + done, writing.line<void>(ElementwiseProblem::kOut, length));
    });
  }
}

}  // namespace

float settle(Formula formula, float x, float y, DType out) {
  if (is_arithmetic(formula)) return elementwise::settle_arithmetic(formula, x, y, out);
  return formula == Formula::pow ? elementwise::settle_pow(x, y, out)
                                 : elementwise::settle_function(formula, x, out);
}

void compute_elementwise(const ElementwiseProblem& problem, Target target, ThreadPool& pool) {
  const ElementSteps steps(target);
  const std::int64_t elements = problem.elements();
  pool.run(arith::ceil_div(elements, kElementsPerTask), [&](std::int64_t task, int /*thread*/) {
    const std::int64_t first = task * kElementsPerTask;
    const std::int64_t end = std::min(first + kElementsPerTask, elements);
    problem.in_f64 ? compute_elements<double>(problem, steps, first, end)
                   : compute_elements<float>(problem, steps, first, end);
  });
}

}  // namespace repro::cpu
