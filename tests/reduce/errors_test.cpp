// Bad calls of reductions and gemv name their cause and write nothing.
#include <bit>

#include "tests/support/reduce_testing.hpp"

// A namespace of its own keeps `using enum` from hiding the functions of those names in other files.
namespace repro::tests::reduce_errors {
namespace {

// The arguments of any operation. Those on vectors take the first row of x and the first element of out.
struct Call {
  MatrixView x;
  VectorView y;
  VectorView out;
  GemmOptions options;
  int axis = 1;

  void make(const Context& context, Reduction operation) const {
    const ConstVectorView row = support::first_row(x);
    const ScalarView scalar(out.data, out.dtype);
    switch (operation) {
      case Reduction::sum: return sum(context, row, scalar, {options.mode});
      case Reduction::asum: return asum(context, row, scalar, {options.mode});
      case Reduction::dot: return dot(context, row, y, scalar, {options.mode});
      case Reduction::nrm2: return nrm2(context, row, scalar, {options.mode});
      case Reduction::gemv: return gemv(context, x, y, out, options);
      default: return sum(context, x, axis, out, {options.mode});
    }
  }
};

using enum Reduction;
constexpr std::array kOperations{sum, asum, dot, nrm2, row_sums, gemv};

void* moved(void* data, std::int64_t bytes) { return static_cast<std::byte*>(data) + bytes; }

class ReduceErrors : public OnEachDevice<ReductionTest> {
 protected:
  void expect_refusal(Reduction operation, const std::string& text, const std::function<void(Call&)>& spoil,
                      Status status = Status::invalid_argument) {
    const ReductionSample sample(
        {.operation = gemv, .length = 96, .results = 4, .beta = 1, .bias = DType::f32});
    const PlacedReduction placed(sample, device());
    Call call{placed.matrix(), placed.y(), placed.out(), placed.gemv_options(Mode::exact)};
    spoil(call);
    EXPECT_THAT([&] { call.make(context(), operation); }, fails_with(status, text));
    EXPECT_TRUE(same_bits(placed.read_out(), sample.out)) << text;
    expect_references_bits(sample);
  }
};
REPRO_RUN_ON_EACH_DEVICE(ReduceErrors);

TEST_P(ReduceErrors, ForShapes) {
  for (const Reduction operation : kOperations) {
    expect_refusal(operation, "cannot be negative", [](Call& call) { call.x.cols = call.y.size = -1; });
    expect_refusal(operation, "spans more than 2^56", [](Call& call) { call.x.col_stride = INT64_MIN; });
    expect_refusal(operation, "spans more than 2^56",
                   [](Call& call) { call.x.cols = call.y.size = INT64_MAX; });
  }
  expect_refusal(dot, "dot: x has 96 elements but y has 95", [](Call& call) { call.y.size = 95; });
  expect_refusal(row_sums, "axis is 2", [](Call& call) { call.axis = 2; });
  expect_refusal(row_sums, "axis is -1", [](Call& call) { call.axis = -1; });
  expect_refusal(row_sums, "gives 96 sums, but out has 4", [](Call& call) { call.axis = 0; });
  expect_refusal(row_sums, "gives 4 sums, but out has 0", [](Call& call) { call.out.size = 0; });
  expect_refusal(gemv, "a is 4x96 but x has 95", [](Call& call) { call.y.size = 95; });
  expect_refusal(gemv, "a is 4x96 but y has 3", [](Call& call) { call.out.size = 3; });
  expect_refusal(gemv, "a is 4x96 but the bias has 5", [](Call& call) { call.options.bias->size = 5; });
}

TEST_P(ReduceErrors, ForTypes) {
  constexpr auto kNoType = std::bit_cast<DType>(std::uint8_t{9});
  for (const Reduction operation : kOperations) {
    expect_refusal(operation, "has type 9", [](Call& call) { call.x.dtype = call.y.dtype = kNoType; });
    expect_refusal(operation, "has type 9", [](Call& call) { call.out.dtype = kNoType; });
  }
  expect_refusal(dot, "x is f32 but y is f16", [](Call& call) { call.y.dtype = DType::f16; });
  expect_refusal(gemv, "is f64 but b is f32", [](Call& call) { call.y.dtype = DType::f64; });
  expect_refusal(gemv, "is f16 but must be bf16", [](Call& call) {
    call.options.mode = Mode::ordered;
    call.x.dtype = call.y.dtype = DType::bf16;
    call.out.dtype = DType::f16;
  });
}

TEST_P(ReduceErrors, ForTypesThatOnlyProductsTake) {
  for (const DType dtype : {DType::e4m3, DType::e5m2, DType::i8, DType::i32}) {
    const std::string text = "is " + std::string(name(dtype)) + ", but must be f16, bf16, f32 or f64";
    for (const Reduction operation : kOperations) {
      if (operation == gemv) continue;  // It is a product.
      expect_refusal(
          operation, text, [&](Call& call) { call.x.dtype = call.y.dtype = dtype; }, Status::unsupported);
      expect_refusal(operation, text, [&](Call& call) { call.out.dtype = dtype; }, Status::unsupported);
    }
    std::int32_t element = 0;
    const ConstVectorView values{&element, dtype, 1};
    Accumulator total;
    const auto is_refused = fails_with(Status::unsupported, text);
    EXPECT_THAT([&] { total.add(context(), values); }, is_refused);
    EXPECT_THAT([&] { total.add_products(context(), values, values); }, is_refused);
    EXPECT_THAT([&] { total.round({&element, dtype}); }, is_refused);
  }
  expect_refusal(
      gemv, "exact mode takes no scales; the nearest is ordered mode",
      [](Call& call) { call.options.scale_a = Scale{}; }, Status::unsupported);
}

TEST_P(ReduceErrors, ForOptions) {
  for (const Reduction operation : kOperations) {
    expect_refusal(operation, "no mode 9",
                   [](Call& call) { call.options.mode = std::bit_cast<Mode>(std::uint8_t{9}); });
  }
  expect_refusal(gemv, "split_k is 3", [](Call& call) { call.options.split_k = 3; });
}

TEST_P(ReduceErrors, ForPointers) {
  for (const Reduction operation : kOperations) {
    expect_refusal(operation, "is null", [](Call& call) { call.x.data = nullptr; });
    expect_refusal(operation, "is null", [](Call& call) { call.out.data = nullptr; });
    expect_refusal(operation, "f32 needs a multiple of 4",
                   [](Call& call) { call.x.data = moved(call.x.data, 2); });
    expect_refusal(operation, "f64 needs a multiple of 8",
                   [](Call& call) { call.out = {moved(call.out.data, 4), DType::f64, 4}; });
  }
  expect_refusal(dot, "y is null", [](Call& call) { call.y.data = nullptr; });
  expect_refusal(gemv, "x is null", [](Call& call) { call.y.data = nullptr; });
  expect_refusal(gemv, "the bias is null", [](Call& call) { call.options.bias->data = nullptr; });
}

TEST_P(ReduceErrors, ForOverlaps) {
  for (const Reduction operation : kOperations) {
    expect_refusal(operation, "overlaps", [](Call& call) { call.out.data = moved(call.x.data, 4 * 95); });
  }
  expect_refusal(dot, "overlaps y", [](Call& call) { call.out.data = moved(call.y.data, 4 * 95); });
  expect_refusal(gemv, "overlaps x", [](Call& call) { call.out.data = moved(call.y.data, -4 * 3); });
  expect_refusal(gemv, "overlaps the bias", [](Call& call) { call.options.bias->data = call.out.data; });
  for (const Reduction operation : {row_sums, gemv}) {
    expect_refusal(operation, "its elements overlap", [](Call& call) { call.out.stride = 0; });
  }
}

TEST_P(ReduceErrors, NotForEmptyInputsThatAreNull) {
  const ReductionSample sample({.operation = row_sums, .length = 0, .results = 1});
  for (const Reduction operation : kOperations) {
    const PlacedReduction placed(sample, device());
    Call{{nullptr, DType::f32, 1, 0}, {}, placed.out(), {.mode = Mode::exact}}.make(context(), operation);
    EXPECT_EQ(placed.read_out().bits(0, 0), 0U);
  }
}

TEST_P(ReduceErrors, NotForRowSumsIntoASpareColumn) {
  const ReductionSample sample({.operation = row_sums, .length = 24, .results = 5});
  for (const Mode mode : kModes) {
    HostMatrix both(DType::f32, 5, 25, Storage::packed_rows);
    for (int i = 0; i < 5 * 24; ++i) both.set_bits(i / 24, i % 24, sample.x.bits(i / 24, i % 24));
    const Buffer buffer(device(), both.bytes());
    MatrixView x = both.view_in(buffer.data());
    x.cols = 24;
    repro::sum(context(), x, 1, {moved(x.data, 4 * 24), DType::f32, 5, 25}, {mode});

    const HostMatrix sums = expected_result(sample, mode);
    HostMatrix expected = both;
    for (int row = 0; row < 5; ++row) expected.set_bits(row, 24, sums.bits(0, row));
    buffer.read(both.bytes());
    EXPECT_TRUE(same_bits(both, expected));
  }
}

}  // namespace
}  // namespace repro::tests::reduce_errors
