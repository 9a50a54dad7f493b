// Refusals of elementwise calls, from C++ and from C. None writes anything.
#include "repro/repro.h"
#include "tests/support/device_testing.hpp"

namespace repro::tests {
namespace {

class ElementwiseErrors : public ::testing::Test {
 protected:
  void expect_refusal(const std::string& text, const std::function<void()>& call,
                      Status status = Status::invalid_argument) {
    EXPECT_THAT(call, fails_with(status, text));
    EXPECT_THAT(memory, ::testing::Each(1.0F));
  }

  const Context context = Context::cpu({.threads = 1});
  std::vector<float> memory = std::vector(256, 1.0F);
  const TensorView x = tensor_view(memory.data(), {2, 3, 4});
  const TensorView out = tensor_view(memory.data() + 64, {2, 3, 4});
  float* const spare = memory.data() + 128;
};

TEST_F(ElementwiseErrors, OfShapesAndTypes) {
  expect_refusal("add: y has the shape [3], which cannot be broadcast to out's, [2, 3, 4]",
                 [&] { binary(context, Binary::add, x, tensor_view(spare, {3}), out); });
  expect_refusal("cannot be broadcast", [&] { cast(context, x, tensor_view(spare, {3, 4})); });
  expect_refusal("x has 9 dimensions", [&] { cast(context, {spare, DType::f32, 9}, out); });
  expect_refusal("cannot be negative", [&] { cast(context, x, tensor_view(spare, {-1})); });
  expect_refusal("more than 2^56", [&] { cast(context, {spare, DType::f32, 1, {4}, {INT64_MIN}}, out); });
  expect_refusal("no function 15", [&] { unary(context, static_cast<Unary>(15), x, out); });
  expect_refusal("gate is f32 but out is bf16", [&] {
    gated_activation(context, Activation::silu, x, x, tensor_view(spare, DType::bf16, {2, 3, 4}));
  });
  const TensorView wide = tensor_view(spare, DType::f64, {2, 3, 4});
  expect_refusal("exp: x is f64", [&] { unary(context, Unary::exp, wide, out); }, Status::unsupported);
  expect_refusal("pow: out is f64", [&] { binary(context, Binary::pow, x, 2.0, wide); }, Status::unsupported);
  expect_refusal(
      "x is i8", [&] { cast(context, tensor_view(spare, DType::i8, {4}), out); }, Status::unsupported);
}

TEST_F(ElementwiseErrors, OfMemory) {
  expect_refusal("x is null", [&] { cast(context, ConstTensorView{}, out); });
  expect_refusal("its elements may overlap",
                 [&] { cast(context, x, {spare, DType::f32, 3, {2, 3, 4}, {12, 0, 1}}); });
  expect_refusal("overlaps x", [&] { cast(context, x, tensor_view(memory.data() + 23, {2, 3, 4})); });
  expect_refusal("overlaps x", [&] { cast(context, x, tensor_view(memory.data(), DType::bf16, {2, 3, 4})); });
  expect_refusal("overlaps y", [&] { binary(context, Binary::add, x, tensor_view(memory.data(), {4}), x); });
  // Both reach memory[0], from opposite sides, in more dimensions than a footprint has.
  const TensorView backwards{memory.data() + 80, DType::f32, 4, {2, 2, 2, 2}, {-54, -18, -6, -2}};
  expect_refusal("overlaps x", [&] { cast(context, tensor_view(memory.data(), {1}), backwards); });
}

TEST_F(ElementwiseErrors, DoNotIncludeTheHalvesOfOneProjection) {
  const TensorView gate{memory.data(), DType::f32, 3, {2, 3, 4}, {24, 8, 1}};
  TensorView up = gate;
  up.data = memory.data() + 4;
  binary(context, Binary::add, gate, up, gate);
  for (int i = 0; i < 48; ++i) EXPECT_EQ(memory[i], i % 8 < 4 ? 2 : 1);
}

TEST_F(ElementwiseErrors, OfRopeAndGather) {
  const std::array<std::int64_t, 3> numbers{0, 2, 0};
  const ConstIndexView two = index_view(numbers.data(), 2);
  const MatrixView table = row_major(spare, 2, 2);
  expect_refusal("positions is for 3 tokens",
                 [&] { rope(context, x, index_view(numbers.data(), 3), vector_view(spare, 2), out); });
  expect_refusal("has 3 pairs, but a head has 4", [&] { rope(context, x, two, vector_view(spare, 3), out); });
  expect_refusal("but out has", [&] { rope(context, x, {table, table}, tensor_view(spare, {2, 3, 5})); });
  expect_refusal("cos is 2x2 but sin is 2x1",
                 [&] { rope(context, x, {table, row_major(spare, 2, 1)}, out); });
  expect_refusal("positions[1] is 2, but the table has 2 rows",
                 [&] { rope(context, x, {table, table, two}, out); });
  const TensorView wide = tensor_view(spare, {2, 1, 2050});
  expect_refusal(
      "at most 1024", [&] { rope(context.dry_run(), wide, two, vector_view(spare, 1025), wide); },
      Status::unsupported);
  expect_refusal("indices[1] is 2",
                 [&] { gather_rows(context, table, two, row_major(memory.data(), 2, 2)); });
  expect_refusal("out must be 2x2",
                 [&] { gather_rows(context, table, two, row_major(memory.data(), 3, 2)); });
  expect_refusal("overlaps table", [&] { gather_rows(context, table, two, table); });
}

TEST_F(ElementwiseErrors, FromC) {
  repro_context* from_c = nullptr;
  ASSERT_EQ(repro_context_create_cpu(nullptr, &from_c), REPRO_OK);
  const auto expect_c_refusal = [](repro_status status, const char* text) {
    EXPECT_EQ(status, REPRO_INVALID_ARGUMENT);
    EXPECT_THAT(repro_last_error(), ::testing::HasSubstr(text));
  };
  const repro_tensor tensor{memory.data(), REPRO_F32, 3, {1, 1, 2}, {2, 2, 1}};
  repro_binary_args sum{sizeof sum, {}, {}, tensor, REPRO_BINARY_SUBTRACT, 5};
  expect_c_refusal(repro_binary(from_c, &sum), "both absent");
  sum.x = sum.y = tensor;
  expect_c_refusal(repro_binary(from_c, &sum), "number is set");
  sum.x.dimensions = (std::int64_t{1} << 32) + 3;
  sum.number = 0;
  expect_c_refusal(repro_binary(from_c, &sum), "dimensions");
  const repro_rope_args both{
      sizeof both, tensor, tensor, {}, {spare, REPRO_F32, 1, 1}, {spare, REPRO_F32, 1, 1, 1, 1}, {}, 0, 0, 0};
  expect_c_refusal(repro_rope(from_c, &both), "so is frequencies");

  sum.x = {};
  sum.number = 5;
  EXPECT_EQ(repro_binary(from_c, &sum), REPRO_OK);
  EXPECT_THAT(std::vector(memory.begin(), memory.begin() + 3), ::testing::ElementsAre(4, 4, 1));
  repro_context_destroy(from_c);
}

}  // namespace
}  // namespace repro::tests
