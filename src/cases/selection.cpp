#include "src/cases/selection.hpp"

#include <array>
#include <cmath>

#include "src/core/fail.hpp"

namespace repro::cases {
namespace {

template <class... Functions>
struct ForEachFunction : Functions... {
  using Functions::operator()...;
};
template <class... Functions>
ForEachFunction(Functions...) -> ForEachFunction<Functions...>;

// Low indices are the most common, so that groups have every size. A few name nothing.
void draw_indices(HostMatrix& row, std::uint64_t limit, std::mt19937_64& random) {
  const std::array<std::uint64_t, 3> outside{~std::uint64_t{0}, limit, std::uint64_t{0xFFFFFFFF} << 31};
  for (std::int64_t i = 0; i < row.view().cols; ++i) {
    const std::uint64_t range = (limit >> random() % 8) + 1;
    row.set_bits(0, i, i % 13 == 12 ? outside[i / 13 % outside.size()] : random() % range);
  }
}

// The seeds, positions, temperatures, top-ks, top-ps and min-ps.
void draw_requests(std::span<HostMatrix> rows, std::mt19937_64& random) {
  const auto pick = [&](auto... choices) { return std::array{choices...}[random() % sizeof...(choices)]; };
  const double nan = NAN;
  const double infinity = INFINITY;
  for (std::int64_t i = 0; i < rows[0].view().cols; ++i) {
    rows[0].set_bits(0, i, random());
    rows[1].set_bits(0, i, random());
    rows[2].set(0, i,
                random() % 4 != 0 ? pick(1.0, 0.7, 0.1, 3.0) : pick(0.0, -1.0, 1e-44, 1e9, infinity, nan));
    rows[3].set_bits(0, i, pick(0, 0, 0, -1, 1, 5, 50, 1024, 1025, 3000, 20000, INT32_MAX));
    rows[4].set(0, i, pick(1.0, 1.0, 1.0, 0.95, 0.9, 0.5, 0.1, 0.0, -1.0, nan));
    rows[5].set(0, i, pick(0.0, 0.0, 0.0, 0.0, 1e-6, 0.02, 0.3, 1.0, 2.0, nan));
  }
}

}  // namespace

std::string describe(const SelectionSpec& spec) {
  using core::concatenate;
  const ForEachFunction title{
      [](PrefixSums sums) { return concatenate("prefix_sum", sums.in_place ? " in place" : ""); },
      [](Variances kind) {
        return concatenate(kind.root ? "root of " : "", "variance less ", kind.correction);
      },
      [](Norms kind) {
        return concatenate("vector_norm ", std::array{"l1", "l2", "max"}[static_cast<int>(kind.norm)]);
      },
      [](TopK top) {
        return concatenate(top.order == SortOrder::descending ? "greatest " : "least ", top.k);
      },
      [](Draws) { return concatenate("sample"); },
      [](Scattering table) { return concatenate("scatter_add into ", table.table_rows, " rows"); },
      [](ExpertSort sort) { return concatenate("sort_by_expert for ", sort.experts, " experts"); }};
  return concatenate(std::visit(title, spec.function), " of ", spec.rows, "x", spec.cols, " ",
                     name(spec.input), " to ", name(spec.output), ", ", name(spec.values), " values in ",
                     name(spec.storage), spec.indices == IndexType::i32 ? ", i32" : ", i64",
                     " indices, seed ", spec.seed);
}

PlacedCase place(const SelectionSpec& spec, Device device) {
  const auto owned = std::make_shared<Owned<SelectionSample, PlacedSelection>>(spec, device);
  return {describe(spec),
          [=](const Context& context) { owned->placed.call(SelectionFunctions::on(context)); },
          [=] { return owned->placed.read(); }};
}

SelectionFunctions SelectionFunctions::on(const Context& context) {
  const auto bound = [&](auto* function) {
    return [&context, function](const auto&... arguments) { function(context, arguments...); };
  };
  return {bound(repro::prefix_sum),    bound(repro::variance), bound(repro::vector_norm),
          bound(repro::top_k),         bound(repro::sample),   bound(repro::scatter_add),
          bound(repro::sort_by_expert)};
}

IndexView indices_in(const MatrixView& row) {
  return {row.data, row.dtype == DType::i32 ? IndexType::i32 : IndexType::i64, row.cols, row.col_stride};
}

SelectionSample::SelectionSample(const SelectionSpec& description) : spec(description) {
  const DType index = spec.indices == IndexType::i32 ? DType::i32 : DType::f64;
  const auto matrix = [&](DType dtype, std::int64_t rows, std::int64_t cols) {
    return HostMatrix(dtype, rows, cols, spec.storage);
  };
  const auto each_row = [&](DType dtype) { return matrix(dtype, 1, spec.rows); };
  std::mt19937_64 random(spec.seed);
  inputs.push_back(matrix(spec.input, spec.rows, spec.cols));
  inputs[0].fill(spec.values, spec.seed);
  const ForEachFunction add_operands{
      [&](PrefixSums sums) {
        outputs = {sums.in_place ? inputs[0] : matrix(spec.output, spec.rows, spec.cols)};
      },
      [&](Variances) { outputs = {each_row(spec.output), each_row(spec.input)}; },
      [&](Norms) { outputs = {each_row(spec.output)}; },
      [&](TopK top) {
        outputs = {matrix(spec.input, spec.rows, top.k), matrix(index, 1, spec.rows * top.k)};
      },
      [&](Draws) {
        for (const DType dtype : {index, index, DType::f32, index, spec.output, DType::f32}) {
          inputs.push_back(each_row(dtype));
        }
        draw_requests(std::span(inputs).subspan(1), random);
        outputs = {each_row(index), each_row(spec.output)};
      },
      [&](Scattering table) {
        draw_indices(inputs.emplace_back(each_row(index)), table.table_rows, random);
        outputs = {matrix(spec.output, table.table_rows, spec.cols)};
        outputs[0].fill(spec.values, ~spec.seed);
      },
      [&](ExpertSort sort) {
        draw_indices(inputs.emplace_back(matrix(index, 1, spec.rows * spec.cols)), sort.experts, random);
        outputs = {matrix(index, 1, spec.rows * spec.cols), matrix(DType::i32, 1, sort.experts),
                   matrix(DType::i32, spec.rows, spec.cols)};
      }};
  std::visit(add_operands, spec.function);
}

PlacedSelection::PlacedSelection(const SelectionSample& sample, Device device) : spec_(sample.spec) {
  for (const HostMatrix& input : sample.inputs) inputs_.emplace_back(input, device);
  for (const HostMatrix& output : sample.outputs) outputs_.emplace_back(output, device);
}

void PlacedSelection::call(const SelectionFunctions& functions) const {
  const MatrixView x = inputs_[0].view();
  const MatrixView out = outputs_[0].view();
  const auto floats = [](const PlacedMatrix& row) { return support::first_row(row.view()); };
  const auto indices = [](const PlacedMatrix& row) { return indices_in(row.view()); };
  const ForEachFunction apply{
      [&](PrefixSums sums) { functions.prefix_sum(sums.in_place ? out : x, out); },
      [&](Variances kind) {
        functions.variance(x, floats(outputs_[0]), {kind.correction, kind.root, floats(outputs_[1])});
      },
      [&](Norms kind) { functions.vector_norm(kind.norm, x, floats(outputs_[0])); },
      [&](TopK top) { functions.top_k(x, out, indices(outputs_[1]), top.order); },
      [&](Draws) {
        functions.sample(x, indices(inputs_[1]), indices(inputs_[2]), indices(outputs_[0]),
                         {.temperatures = floats(inputs_[3]),
                          .top_ks = indices(inputs_[4]),
                          .top_ps = floats(inputs_[5]),
                          .min_ps = floats(inputs_[6]),
                          .logprobs = floats(outputs_[1])});
      },
      [&](Scattering) { functions.scatter_add(x, indices(inputs_[1]), out); },
      [&](ExpertSort) {
        functions.sort_by_expert(indices(inputs_[1]),
                                 {indices(outputs_[0]), floats(outputs_[1]), outputs_[2].view()});
      }};
  std::visit(apply, spec_.function);
}

void PlacedSelection::reset() {
  for (PlacedMatrix& input : inputs_) input.reset();
  for (PlacedMatrix& output : outputs_) output.reset();
}

Outputs PlacedSelection::read() const {
  Outputs results;
  for (const PlacedMatrix& output : outputs_) results.push_back(output.read());
  return results;
}

std::vector<Golden<SelectionSpec>> golden_selections() {
  using enum DType;
  using enum Storage;
  using enum Values;
  return {
      {{PrefixSums{}, 2, 20001}, 0x9fcb3ab8bdfa23b8},
      {{PrefixSums{}, 33, 77, bf16, bf16, special, misaligned_rows}, 0x323a2c18a938405d},
      {{PrefixSums{}, 5, 1000, f64, f64, spread, columns}, 0xeac1c59998734d30},
      {{Variances{}, 3, 12345}, 0x54563ec85a2e82a0},
      {{Variances{0, true}, 20, 130, f16, f64}, 0xb0f718ea5aad4cf8},
      {{Norms{VectorNorm::l1}, 9, 3000, bf16}, 0x3d7334f2a34c4a3c},
      {{Norms{VectorNorm::l2}, 2, 30000}, 0x6043c6869b0674fc},
      {{Norms{VectorNorm::max}, 40, 50, f16, f16, special}, 0xbff959d6aaf940f2},
      {{TopK{8}, 65, 128, bf16}, 0x99105d57276a20b0},
      {{TopK{50}, 2, 32000, bf16}, 0xd1ccfbb53577a0ce},
      {{TopK{5000, SortOrder::ascending}, 2, 5000, f32, f32, special}, 0x08941c1546ed6497},
      {{TopK{20}, 7, 100, f64, f64, sparse, strided, IndexType::i32}, 0xa1ad1ee108cd3b3d},
      {{Draws{}, 64, 1000}, 0x207680a7c283d471},
      {{Draws{}, 8, 32000, bf16}, 0xd8b511c0c00588b8},
      {{Draws{}, 64, 20, f16, f32, special, misaligned_rows, IndexType::i32}, 0xcd0899a8ba3cc315},
      {{Scattering{300}, 3000, 24, f32, f32, spread}, 0xf0b450c16d4717f1},
      {{Scattering{200}, 150, 100, bf16, bf16, special}, 0x837d920db8761f6f},
      {{Scattering{20}, 400, 3, f64, f64, least, columns, IndexType::i32}, 0xe0e360a43fd89713},
      {{ExpertSort{128}, 300, 8}, 0x4ba724181aa20f8f},
  };
}

}  // namespace repro::cases
