// A kernel as `repro-bench power` knows it: a description, from which its calls, costs and checks all follow.
#pragma once

#include <functional>
#include <string>
#include <variant>
#include <vector>

#include "bench/call.hpp"
#include "bench/reduce_workload.hpp"
#include "src/support/rows_sample.hpp"

namespace repro::bench::power {

// Output (i, j) comes from row i of a, which is m x k, and row j of b, which is n x k. A reduction's n is 1,
// and so is its m unless it reduces a matrix. A function of rows may give k outputs for each.
struct Shape {
  std::int64_t m;
  std::int64_t n;
  std::int64_t k;

  auto operator<=>(const Shape&) const = default;
};

// All three are dense and row-major. Of several products, they are the first's.
struct Operands {
  ConstMatrixView a;
  ConstMatrixView b;
  MatrixView out;
  const ScaleFactors* factors = nullptr;
  const Routing* routing = nullptr;
};

struct Reduce {
  support::Reduction operation;
  Mode mode;
};

struct RowWise {
  support::RowFunction function;
  Mode mode = Mode::ordered;
};

struct Kernel {
  std::string name;
  std::variant<GemmOptions, Reduce, RowWise> options;
  DType input;
  DType output;
  Shape shape;  // on a GPU, until a study puts the one that it uses here
  Shape cpu_shape;
  bool quick = false;  // whether a quick run has it
  // What plots call its data type, where the input's name is not enough.
  std::string type = std::string(repro::name(input));
  std::optional<Scaling> scaling = std::nullopt;  // as ScaleFactors takes it
  std::int64_t products = 1;                      // each with its own b
  bool grouped = false;                           // the m rows are dealt out to the products; else each has m

  [[nodiscard]] bool is_gemm() const { return std::holds_alternative<GemmOptions>(options); }
  [[nodiscard]] bool is_row_wise() const { return std::holds_alternative<RowWise>(options); }
  [[nodiscard]] bool is(support::Reduction operation) const;
  // Whether m may be above 1, so that it has a batch size.
  [[nodiscard]] bool has_rows() const;
  [[nodiscard]] bool reads_b() const;

  // The rows of a and of the output, in all products together.
  [[nodiscard]] std::int64_t all_rows(std::int64_t m) const { return grouped ? m : products * m; }

  [[nodiscard]] std::int64_t output_cols() const;

  // "gemm", "dot" and so on.
  [[nodiscard]] std::string family() const;
  [[nodiscard]] Mode mode() const;
  // "ordered gemm, bf16 to f32, M=1 N=4096 K=4096". Kernels with one description do the same work.
  [[nodiscard]] std::string description() const;

  // Of one call. Each operand crosses memory once.
  [[nodiscard]] double operations() const;
  [[nodiscard]] double bytes() const;

  [[nodiscard]] Call gemm_call(const Operands& operands) const;
  [[nodiscard]] ReduceArguments reduce_arguments(const Operands& operands) const;
};

// One call, on a GPU only queued.
using Work = std::function<void()>;

struct Contender {
  std::string name;
  std::function<Work(const Operands&)> bind;
  bool needs_f32 = false;  // it gets the same values widened, and gives f32
};

// The context must outlive it.
Contender our_contender(const Kernel& kernel, const Context& context);

// Every kernel that `repro-bench power` measures.
std::vector<Kernel> kernel_table();

}  // namespace repro::bench::power
