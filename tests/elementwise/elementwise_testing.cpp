#include "tests/elementwise/elementwise_testing.hpp"

#include <numeric>

#include "reference/elementwise/model.hpp"
#include "reference/elementwise/q8_0.hpp"
#include "reference/formats.hpp"
#include "src/core/backend.hpp"

namespace repro::tests {
namespace {

using cases::OtherInput;

class ElementwiseDraws {
 public:
  explicit ElementwiseDraws(std::uint64_t seed) : engine_(seed) {}

  std::int64_t below(std::int64_t limit) { return static_cast<std::int64_t>(engine_() % limit); }
  bool one_in(int count) { return below(count) == 0; }
  template <class Enum>
  Enum up_to(Enum last) {
    return static_cast<Enum>(below(static_cast<int>(last) + 1));
  }
  // Half of these allow whole vectors.
  std::int64_t length(std::int64_t size) { return one_in(2) ? 1 + below(size) : 8 + below(size) / 8 * 8; }
  Storage storage() { return one_in(2) ? Storage::rows : up_to(Storage::packed_columns); }

 private:
  std::mt19937_64 engine_;
};

// With broadcasting.
double element_of(const HostMatrix& matrix, std::int64_t row, std::int64_t col) {
  const ConstMatrixView view = matrix.view();
  return reference::value_of(matrix.bits(row % matrix.all_rows(), col % view.cols), view.dtype);
}

std::int64_t index_of(const HostMatrix& indices, std::int64_t place) {
  const std::uint64_t bits = indices.bits(0, place);
  return indices.view().dtype == DType::i32 ? static_cast<std::int32_t>(bits)
                                            : static_cast<std::int64_t>(bits);
}

double model_element(const ElementwiseSpec& spec, DType out, double x, double y) {
  bool in_f64 = spec.input == DType::f64 || out == DType::f64;
  if (const auto* function = std::get_if<Unary>(&spec.function))
    return in_f64 ? reference::value_in_f64(*function, x) : reference::true_value(*function, x);
  if (const auto* function = std::get_if<Activation>(&spec.function))
    return reference::model_gated(*function, x, y, out);
  const auto* function = std::get_if<Binary>(&spec.function);
  if (function == nullptr) return x;
  if (spec.other < OtherInput::number) {
    in_f64 = in_f64 || spec.other_type == DType::f64;
  } else {
    y = in_f64 ? spec.number : static_cast<float>(spec.number);
    if (spec.other == OtherInput::number_first) std::swap(x, y);
  }
  return in_f64 ? reference::value_in_f64(*function, x, y) : reference::true_value(*function, x, y);
}

}  // namespace

HostMatrix model_result(const ElementwiseSpec& spec) {
  auto [inputs, out] = operands_of(spec);
  const DType dtype = out.view().dtype;
  for (std::int64_t row = 0; row < out.all_rows(); ++row) {
    for (std::int64_t col = 0; col < spec.cols; ++col) {
      const double value =
          model_element(spec, dtype, element_of(inputs[0], row, col), element_of(inputs[1], row, col));
      out.set_bits(row, col, reference::round_to(value, dtype));
    }
  }
  return out;
}

HostMatrix model_result(const RopeSpec& spec) {
  auto [inputs, out] = operands_of(spec);
  for (std::int64_t token = 0; token < spec.batch * spec.tokens; ++token) {
    const std::int64_t entry = spec.shares_positions ? token % spec.tokens : token;
    const std::int64_t position =
        spec.angles == cases::RopeAngles::tables_by_token ? entry : index_of(inputs[1], entry);
    std::vector<reference::Turn> turns(spec.pairs);
    for (std::int64_t pair = 0; pair < spec.pairs; ++pair) {
      turns[pair] =
          spec.angles == cases::RopeAngles::frequencies
              ? reference::turn_at(position, element_of(inputs[2], 0, pair))
              : reference::Turn{element_of(inputs[2], position, pair), element_of(inputs[3], position, pair)};
    }
    for (std::int64_t head = 0; head < spec.heads; ++head) {
      const std::vector<double> turned = reference::model_rope(
          reference::row_values(inputs[0].view(token), head), turns, spec.dtype, spec.options);
      const std::int64_t row = token * spec.heads + head;
      for (std::int64_t col = 0; col < spec.width; ++col) {
        out.set_bits(
            row, col,
            col < 2 * spec.pairs ? reference::round_to(turned[col], spec.dtype) : inputs[0].bits(row, col));
      }
    }
  }
  return out;
}

HostMatrix model_result(const GatherSpec& spec) {
  auto [inputs, out] = operands_of(spec);
  const HostMatrix& table = inputs[0];
  for (std::int64_t place = 0; place < spec.count; ++place) {
    const std::int64_t row = index_of(inputs[1], place);
    for (std::int64_t col = 0; col < spec.width; ++col) {
      out.set_bits(place, col,
                   row < 0 || row >= table.all_rows() ? 0
                   : spec.table == spec.out           ? table.bits(row, col)
                                            : reference::round_to(element_of(table, row, col), spec.out));
    }
  }
  return out;
}

HostMatrix model_result(const Q8RowsSpec& spec) {
  auto [inputs, out] = operands_of(spec);
  if (spec.quantises) {
    std::vector<std::int64_t> rows(spec.rows);
    std::iota(rows.begin(), rows.end(), 0);
    reference::quantise_q8_0(inputs[0].view(), rows, out.view());
  } else {
    reference::dequantise_q8_0(inputs[0].view(), out.view());
  }
  return out;
}

ElementwiseSpec random_elementwise_spec(std::uint64_t seed, std::int64_t size) {
  ElementwiseDraws draws(seed);
  ElementwiseSpec spec{.rows = 1 + draws.below(5), .cols = draws.length(size), .seed = seed};
  const std::int64_t kind = draws.below(10);
  bool takes_f64 = kind == 0;
  if (kind >= 5) {
    const Binary function = draws.up_to(Binary::pow);
    spec.function = function;
    takes_f64 = function != Binary::pow;
  } else if (kind >= 2) {
    const Unary function = draws.up_to(Unary::erf);
    spec.function = function;
    takes_f64 = function < Unary::rsqrt;
  } else if (kind == 1) {
    spec.function = draws.up_to(Activation::gelu_tanh);
  }
  const DType widest = takes_f64 ? DType::f64 : DType::f32;
  spec.out = spec.input = draws.up_to(widest);
  if (kind != 1 && (kind == 0 || draws.one_in(2))) {
    spec.out = draws.up_to(widest);
    spec.other_type = draws.up_to(widest);
  }
  spec.values = draws.up_to(Values::fine_normal);
  spec.input_storage = draws.storage();
  spec.out_storage = draws.one_in(2) ? spec.input_storage : draws.storage();
  spec.other = draws.up_to(kind == 1 ? OtherInput::column : OtherInput::number_first);
  constexpr std::array kNumbers{-1.0, -0.0, 0.1, 0.5, 1.0, 1.5, 2.0, 3.0, 257.0, 1e-40, 1e40};
  spec.number = kNumbers.at(draws.below(kNumbers.size()));
  spec.matrices = 1 + draws.below(3);
  spec.in_place = draws.one_in(4);
  return spec;
}

RopeSpec random_rope_spec(std::uint64_t seed) {
  ElementwiseDraws draws(seed);
  const std::int64_t pairs = draws.length(70);
  return {.tokens = 1 + draws.below(4),
          .heads = 1 + draws.below(draws.one_in(8) ? 50 : 4),
          .width = 2 * pairs + (draws.one_in(2) ? 0 : draws.length(40)),
          .pairs = pairs,
          .dtype = draws.up_to(DType::f32),
          .options = {draws.up_to(Pairing::neighbours), draws.one_in(2), draws.one_in(2) ? 1 : 1.1386},
          .angles = draws.up_to(cases::RopeAngles::tables_by_position),
          .storage = draws.storage(),
          .batch = 1 + draws.below(3),
          .shares_positions = draws.one_in(2),
          .index_type = draws.up_to(IndexType::i32),
          .angle_type = draws.up_to(DType::f32),
          .values = draws.up_to(Values::fine_normal),
          .in_place = draws.one_in(3),
          .seed = seed};
}

GatherSpec random_gather_spec(std::uint64_t seed, std::int64_t size) {
  ElementwiseDraws draws(seed);
  const DType table = draws.up_to(DType::f64);
  return {1 + draws.below(24),
          draws.length(size),
          table,
          draws.one_in(2) ? table : draws.up_to(DType::f64),
          draws.storage(),
          draws.up_to(IndexType::i32),
          seed};
}

Q8RowsSpec random_q8_rows_spec(std::uint64_t seed, std::int64_t size) {
  ElementwiseDraws draws(seed);
  return {draws.one_in(2),
          1 + draws.below(24),
          1 + draws.length(size) / 32,
          draws.up_to(DType::f32),
          draws.up_to(Values::fine_normal),
          draws.storage(),
          seed};
}

void ElementwiseTest::on_each_target(const std::function<void()>& work) const {
  if (device() == Device::cuda) return work();
  for (const cpu::Target target : cpu::supported_targets()) {
    SCOPED_TRACE(name(target));
    core::Backend::of(context()).tuning.cpu_target = target;
    work();
  }
}

}  // namespace repro::tests
