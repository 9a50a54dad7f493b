// A kernel as `repro-bench power` knows it: a description, from which its calls, costs and checks all follow.
#pragma once

#include <functional>
#include <string>
#include <variant>
#include <vector>

#include "bench/gemm/call.hpp"
#include "bench/reduce/workload.hpp"
#include "src/cases/attention.hpp"
#include "src/cases/rows.hpp"
#include "src/cases/weights/spec.hpp"

namespace repro::bench::power {

// Output (i, j) comes from row i of a, which is m x k, and row j of b, which is n x k. A reduction's n is 1,
// and so is its m unless it reduces a matrix. A function of rows may give k outputs for each.
//
// Attention has m sequences of n keys, and heads of k elements. A row of a or of the output holds a
// sequence's queries, head by head. A row of b holds its keys, and then its values.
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
  PackedWeights packed = {};  // if the kernel's weights are quantised; b then holds them decoded
};

struct AttentionLayer {
  bool decodes = false;  // If not, each key has a query.
  bool causal = false;
  std::int64_t key_heads = 8;
  std::int64_t group = 4;
  DType input = DType::bf16;
  DType output = DType::bf16;
  std::optional<Arithmetic> arithmetic = std::nullopt;

  [[nodiscard]] std::int64_t queries(const Shape& shape) const { return decodes ? 1 : shape.n; }
};

struct AttentionViews {
  ConstHeadsView queries;
  ConstHeadsView keys;
  ConstHeadsView values;
  HeadsView out;
};

struct Kernel {
  std::string name;
  // The operation, with its types and options. A product's is as a `Layer`'s. Its sizes are unused.
  std::variant<cases::SampleSpec, cases::ReductionCase, cases::RowsSpec, AttentionLayer> spec;
  Shape shape;  // on a GPU, until a study puts the one that it uses here
  Shape cpu_shape;
  bool quick = false;  // whether a quick run has it
  // A product's weights may be quantised. Its peers then get them decoded.
  std::optional<WeightFormat> format = std::nullopt;

  [[nodiscard]] bool is_gemm() const { return std::holds_alternative<cases::SampleSpec>(spec); }
  [[nodiscard]] bool is_row_wise() const { return std::holds_alternative<cases::RowsSpec>(spec); }
  [[nodiscard]] bool is_attention() const { return std::holds_alternative<AttentionLayer>(spec); }
  // Whether its rates count operations, rather than bytes.
  [[nodiscard]] bool counts_operations() const { return is_gemm() || is_attention(); }
  [[nodiscard]] bool is(cases::Reduction operation) const;
  // Whether m may be above 1, so that it has a batch size.
  [[nodiscard]] bool has_rows() const;
  [[nodiscard]] bool reads_b() const;
  [[nodiscard]] bool takes_patterns_in_b() const { return reads_b() && !format; }

  [[nodiscard]] DType input() const;
  [[nodiscard]] DType output() const;
  // What plots call its data type.
  [[nodiscard]] std::string type() const;
  // Any other operation counts as one plain product.
  [[nodiscard]] cases::SampleSpec product() const;
  [[nodiscard]] cases::WeightsSpec quantised_product() const {
    return {
        .format = *format, .m = shape.m, .n = shape.n, .k = shape.k, .input = input(), .output = output()};
  }
  [[nodiscard]] cases::RowFunction row_function() const { return std::get<cases::RowsSpec>(spec).function; }
  [[nodiscard]] const AttentionLayer& layer() const { return std::get<AttentionLayer>(spec); }

  // Rounds k up to whole blocks, if the weights are quantised.
  void set_shape(const Shape& wanted);

  // The rows of a and of the output, in all products together.
  [[nodiscard]] std::int64_t all_rows(std::int64_t m) const;
  [[nodiscard]] std::int64_t output_cols() const;
  [[nodiscard]] std::int64_t a_cols() const;
  // Of one product.
  [[nodiscard]] std::int64_t b_rows(std::int64_t m) const { return is_attention() ? m : shape.n; }
  [[nodiscard]] std::int64_t b_cols() const;

  // "gemm", "dot" and so on.
  [[nodiscard]] std::string family() const;
  [[nodiscard]] Mode mode() const;
  // "ordered gemm, bf16 to f32, M=1 N=4096 K=4096". Kernels with one description do the same work.
  [[nodiscard]] std::string description() const;

  [[nodiscard]] cases::Cost cost() const;
  [[nodiscard]] double operations() const { return cost().operations; }
  [[nodiscard]] double bytes() const { return cost().bytes_read + cost().bytes_written; }

  [[nodiscard]] Call gemm_call(const Operands& operands) const;
  [[nodiscard]] ReduceArguments reduce_arguments(const Operands& operands) const;
  [[nodiscard]] AttentionViews attention_views(const Operands& operands) const;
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
