// Bad operations on rows name their cause and write nothing.
#include "src/support/placed_matrix.hpp"
#include "tests/rows/rows_testing.hpp"

namespace repro::tests {
namespace {

struct RowArguments {
  MatrixBatch x;
  MatrixBatch out;
  MatrixView spare;  // of x's shape
  NormOptions options;
};

void move_on(MatrixView& view, std::int64_t bytes) { view.data = static_cast<std::byte*>(view.data) + bytes; }

class RowErrors : public OnEachDevice<RowsTest> {
 protected:
  using Spoil = std::function<void(RowArguments&)>;

  void expect_refusal(RowFunction function, const std::string& text, const Spoil& spoil,
                      Status status = Status::invalid_argument) const {
    const RowsSample sample({function, 4, 96});
    const HostMatrix blank = sample.blank_results().out;
    const support::PlacedMatrix x(sample.x, device());
    const support::PlacedMatrix spare(sample.x, device());
    const support::PlacedMatrix out(blank, device());
    RowArguments call{x.batch(), out.batch(), spare.view(), {}};
    spoil(call);
    EXPECT_THAT([&] { apply(context(), function, call.x, call.out, call.options); },
                fails_with(status, text));
    EXPECT_TRUE(same_bits(out.read(), blank)) << text;
    EXPECT_TRUE(same_bits(spare.read(), sample.x)) << text;
    expect_models_bits(sample);
  }
};
REPRO_RUN_ON_EACH_DEVICE(RowErrors);

TEST_P(RowErrors, EveryFunctionChecksItsViews) {
  for (int index = 0; index < kRowFunctions; ++index) {
    const auto function = static_cast<RowFunction>(index);
    const auto refuses = [&](const std::string& text, const Spoil& spoil,
                             Status status = Status::invalid_argument) {
      expect_refusal(function, text, spoil, status);
    };
    refuses("x is null", [](RowArguments& call) { call.x.first.data = nullptr; });
    refuses("out is null", [](RowArguments& call) { call.out.first.data = nullptr; });
    refuses("a multiple of 4", [](RowArguments& call) { move_on(call.x.first, 2); });
    refuses("a multiple of", [](RowArguments& call) { move_on(call.out.first, 2); });
    refuses("cannot be negative", [](RowArguments& call) { call.x.first.cols = -1; });
    refuses("spans more than", [](RowArguments& call) { call.x.first.row_stride = INT64_MAX; });
    refuses(gives_one_result(function) ? "x has 3 rows but out has 4" : "x is 3x96 but out is 4x96",
            [](RowArguments& call) { call.x.first.rows = 3; });
    refuses("overlaps x",
            [](RowArguments& call) { call.out.first.data = call.x.first.data, move_on(call.out.first, 8); });
    refuses("x is i8", [](RowArguments& call) { call.x.first.dtype = DType::i8; }, Status::unsupported);
    refuses(
        "must be strided", [](RowArguments& call) { call.x.pointers = &call.x.first.data; },
        Status::unsupported);
    if (function != RowFunction::argmax)
      refuses("elements overlap", [](RowArguments& call) { call.out.first.col_stride = 0; });
  }
  expect_refusal(RowFunction::argmax, "no columns", [](RowArguments& call) { call.x.first.cols = 0; });
  expect_refusal(RowFunction::softmax, "overlaps x", [](RowArguments& call) {
    call.out = call.x;
    call.out.first.dtype = DType::bf16;
  });
  const MatrixView none;
  EXPECT_THAT(
      [&] { activate(context(), static_cast<Activation>(9), none, none); },  // NOLINT(clang-analyzer-*)
      fails_with(Status::invalid_argument, "no activation 9"));
}

TEST_P(RowErrors, NormsCheckTheirOptions) {
  const auto refuses = [&](const std::string& text, const Spoil& spoil) {
    expect_refusal(RowFunction::rms_norm, text, spoil);
  };
  const auto start_of = [](const MatrixView& view, std::int64_t size) {
    return VectorView{view.data, view.dtype, size};
  };
  refuses("epsilon is -1", [](RowArguments& call) { call.options.epsilon = -1; });
  refuses("epsilon is nan", [](RowArguments& call) { call.options.epsilon = NAN; });
  refuses("96 columns but weight has 95",
          [&](RowArguments& call) { call.options.weight = start_of(call.spare, 95); });
  refuses("bias is null", [](RowArguments& call) { call.options.bias = ConstVectorView{.size = 96}; });
  refuses("overlaps weight", [&](RowArguments& call) { call.options.weight = start_of(call.out.first, 96); });
  refuses("but residual is 96x4",
          [](RowArguments& call) { call.options.residual = call.spare.transposed(); });
  refuses("no residual", [](RowArguments& call) { call.options.sum = call.spare; });
  refuses("only layer_norm", [&](RowArguments& call) { call.options.mean = start_of(call.spare, 4); });
  refuses("4 rows but rstd has 5", [&](RowArguments& call) { call.options.rstd = start_of(call.spare, 5); });
  refuses("overlaps out", [&](RowArguments& call) { call.options.rstd = start_of(call.out.first, 4); });
  refuses("overlaps out",
          [](RowArguments& call) { call.options = {.residual = call.spare, .sum = call.out}; });
  refuses("residual is f32 but sum is f16", [](RowArguments& call) {
    call.spare.dtype = DType::f16;
    call.options = {.residual = call.x, .sum = call.spare};
  });
}

}  // namespace
}  // namespace repro::tests
