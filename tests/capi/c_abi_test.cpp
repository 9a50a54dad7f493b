#include <thread>

#include "repro/attention.hpp"
#include "repro/repro.h"
#include "repro/rows.hpp"
#include "repro/weights.hpp"
#include "tests/support/gemm_testing.hpp"

namespace repro::tests {
namespace {

using support::first_row;
using support::PlacedMatrix;
using ::testing::HasSubstr;

// Programs and ctypes rely on these. A struct may only grow, at its end.
static_assert(sizeof(repro_matrix) == 48 && sizeof(repro_vector) == 32 && sizeof(repro_rows) == 64);
static_assert(sizeof(repro_batch) == 24 && sizeof(repro_scale) == 64);
static_assert(offsetof(repro_gemm_args, mode) == 168 && offsetof(repro_gemm_args, scale_b) == 408);
static_assert(offsetof(repro_gemv_args, scale_b) == 256 && offsetof(repro_reduce_args, y) == 64);
static_assert(offsetof(repro_norm_args, sum) == 336 && offsetof(repro_cuda_options, scratch_bytes) == 24);
static_assert(sizeof(repro_heads) == 80 && offsetof(repro_attention_args, grad_sinks) == 1368);
static_assert(sizeof(repro_packed_weights) == 72 && offsetof(repro_pack_weights_args, out_bytes) == 416);
static_assert(offsetof(repro_packed_gemm_args, group_ends) == 256 &&
              offsetof(repro_decode_weights_args, zero_outside) == 160);

std::int64_t code_of(DType dtype) {
  constexpr std::array kCodes{REPRO_F16,  REPRO_BF16, REPRO_F32, REPRO_F64,
                              REPRO_E4M3, REPRO_E5M2, REPRO_I8,  REPRO_I32};
  return kCodes.at(static_cast<std::size_t>(dtype));
}

repro_matrix in_c(const ConstMatrixView& view) {
  return {view.data, code_of(view.dtype), view.rows, view.cols, view.row_stride, view.col_stride};
}

repro_vector in_c(const ConstVectorView& view) {
  return {view.data, code_of(view.dtype), view.size, view.stride};
}
repro_batch in_c(const ConstMatrixBatch& batch) {
  return {batch.count, batch.stride, static_cast<const void*>(batch.pointers)};
}

repro_heads in_c(const HeadsView& view) {
  return {view.data,  code_of(view.dtype), view.batch,        view.tokens,      view.heads,
          view.width, view.batch_stride,   view.token_stride, view.head_stride, view.element_stride};
}

repro_scale in_c(const std::optional<Scale>& scale) {
  constexpr std::array kKinds{REPRO_SCALE_TENSOR, REPRO_SCALE_ROW, REPRO_SCALE_BLOCK_1X128,
                              REPRO_SCALE_BLOCK_128X128};
  if (!scale) return {};
  return {kKinds.at(static_cast<std::size_t>(scale->kind)), in_c(scale->factors), scale->batch_stride};
}

template <class Args>
Args blank() {
  Args args{};
  args.struct_size = sizeof args;
  return args;
}

template <class Args>
Args with_options(const GemmOptions& options) {
  constexpr std::array kCodes{REPRO_HOPPER,  REPRO_AMPERE,     REPRO_IEEE,
                              REPRO_INTEGER, REPRO_HOPPER_F16, REPRO_AMPERE_F16};
  auto args = blank<Args>();
  args.alpha = options.alpha;
  args.beta = options.beta;
  args.mode = options.mode == Mode::exact ? REPRO_EXACT : REPRO_ORDERED;
  if (options.arithmetic) args.arithmetic = kCodes.at(static_cast<std::size_t>(*options.arithmetic));
  args.split_k = options.split_k;
  if (options.bias) args.bias = in_c(*options.bias);
  args.scale_a = in_c(options.scale_a);
  args.scale_b = in_c(options.scale_b);
  return args;
}

repro_gemm_args args_for(const PlacedSample& placed, Form form) {
  auto args = with_options<repro_gemm_args>(placed.options());
  args.a = in_c(placed.a_batch().first);
  args.b = in_c(placed.b_batch().first);
  args.c = in_c(placed.c_batch().first);
  if (form == Form::dense) return args;
  args.bias_batch_stride = placed.options().bias_batch_stride;
  args.b_batch = in_c(placed.b_batch());
  if (is_grouped(form)) {
    args.form = REPRO_GROUPED;
    args.group_ends = in_c(*placed.group_ends());
  } else {
    args.form = REPRO_BATCHED;
    args.a_batch = in_c(placed.a_batch());
    args.c_batch = in_c(placed.c_batch());
  }
  return args;
}

HostMatrix filled(std::int64_t rows, std::int64_t cols, std::uint64_t seed, support::Stack stack = {}) {
  HostMatrix matrix(DType::f32, rows, cols, Storage::strided, 0, stack);
  matrix.fill(Values::fine_normal, seed);
  return matrix;
}

void expect_refusal(repro_status status, repro_status expected, const std::string& text) {
  EXPECT_EQ(status, expected);
  EXPECT_THAT(repro_last_error(), HasSubstr(text));
}

class CAbi : public OnEachDevice<GemmTest> {
 protected:
  void SetUp() override {
    OnEachDevice::SetUp();
    if (IsSkipped() || HasFatalFailure()) return;
    ASSERT_EQ(device() == Device::cpu ? repro_context_create_cpu(nullptr, &handle)
                                      : repro_context_create_cuda(nullptr, &handle),
              REPRO_OK);
  }
  void TearDown() override { repro_context_destroy(handle); }

  // Both calls write `outputs`, which start alike.
  void expect_same(std::vector<PlacedMatrix*> outputs, const std::function<repro_status()>& in_c_abi,
                   const std::function<void()>& in_cpp) {
    std::vector<HostMatrix> expected;
    in_cpp();
    for (PlacedMatrix* output : outputs) {
      expected.push_back(output->read());
      output->reset();
    }
    ASSERT_EQ(in_c_abi(), REPRO_OK) << repro_last_error();
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      EXPECT_TRUE(same_bits(outputs[i]->read(), expected[i]));
      outputs[i]->reset();
    }
  }

  repro_context* handle = nullptr;
};

REPRO_RUN_ON_EACH_DEVICE(CAbi);

TEST_P(CAbi, GemmHasEveryFormAndOption) {
  for (std::uint64_t seed = 0; seed < 200; ++seed) {
    const SampleSpec spec = random_spec(seed, 140, arithmetic(), seed % 5 == 0 ? Mode::exact : Mode::ordered);
    if (!offers(spec)) continue;
    const Sample sample(spec);
    const PlacedSample placed(sample, device());
    const repro_gemm_args args = args_for(placed, spec.form);
    ASSERT_EQ(repro_gemm(handle, &args), REPRO_OK) << repro_last_error();
    ASSERT_TRUE(same_bits(placed.read_c(), run(sample))) << describe(spec);
    std::uint64_t minimum = 1;
    std::uint64_t preferred = 1;
    ASSERT_EQ(repro_gemm_scratch_size(handle, &args, &minimum, &preferred), REPRO_OK);
    EXPECT_EQ(minimum, placed.scratch_size(context()).minimum_bytes);
    EXPECT_EQ(preferred, placed.scratch_size(context()).preferred_bytes);
  }
}

TEST_P(CAbi, PacksDecodesAndMultipliesWeights) {
  // Any bits serve as codes: two experts of 6 x 64, in groups of 32.
  const HostMatrix inputs[] = {filled(12, 8, 1), filled(12, 2, 2), filled(12, 1, 3), filled(5, 32, 4),
                               filled(1, 6, 5),  filled(5, 6, 6),  filled(12, 64, 7)};
  const PlacedMatrix codes(inputs[0], device());
  const PlacedMatrix scales(inputs[1], device());
  const PlacedMatrix points(inputs[2], device());
  const PlacedMatrix activations(inputs[3], device());
  const PlacedMatrix bias(inputs[4], device());
  PlacedMatrix c(inputs[5], device());
  PlacedMatrix values(inputs[6], device());
  const auto experts = [](const PlacedMatrix& matrix, DType dtype) {
    MatrixView first = matrix.view();
    first.dtype = dtype;
    first.rows = 6;
    return strided_batch(first, 2, 6 * first.row_stride);
  };
  const auto rows_in_c = [](const ConstMatrixBatch& batch) {
    return repro_rows{in_c(batch.first), 2, batch.stride};
  };
  const QuantisedWeights given{.rows = 6,
                               .cols = 64,
                               .codes = {experts(codes, DType::i32), CodeOrder::along_rows, true},
                               .scales = experts(scales, DType::f32),
                               .group = 32,
                               .zero_points = Codes{experts(points, DType::i32), CodeOrder::along_rows, true},
                               .zero_points_less_one = true};
  const Buffer cpp_bytes(device(), packed_size(layout_of(given)));
  const PackedWeights packed = pack_weights(context(), given, cpp_bytes.data());

  auto pack = blank<repro_pack_weights_args>();
  pack.format = REPRO_WEIGHTS_INT4;
  pack.rows = 6;
  pack.cols = 64;
  pack.codes = rows_in_c(given.codes.elements);
  pack.scales = rows_in_c(experts(scales, DType::f32));
  pack.zero_points = rows_in_c(experts(points, DType::i32));
  pack.group = 32;
  pack.signed_codes = pack.zero_points_less_one = 1;
  repro_packed_weights weights{};
  ASSERT_EQ(repro_layout_of(&pack, &weights.layout), REPRO_OK) << repro_last_error();
  ASSERT_EQ(repro_packed_size(&weights.layout, &weights.bytes), REPRO_OK);
  const Buffer c_bytes(device(), weights.bytes);
  weights.data = pack.out = c_bytes.data();
  expect_refusal(repro_pack_weights(handle, &pack), REPRO_INVALID_ARGUMENT, "out_bytes is 0");
  pack.out_bytes = weights.bytes;
  ASSERT_EQ(repro_pack_weights(handle, &pack), REPRO_OK) << repro_last_error();

  repro_decode_weights_args decode{
      offsetof(repro_decode_weights_args, indices), weights, in_c(values.view()), {}, 1};
  expect_same(
      {&values}, [&] { return repro_decode_weights(handle, &decode); },
      [&] { decode_weights(context(), packed, values.view()); });
  decode.struct_size = sizeof decode;
  expect_refusal(repro_decode_weights(handle, &decode), REPRO_INVALID_ARGUMENT, "there are no indices");

  const std::array<std::int32_t, 2> ends{2, 5};
  const Buffer placed_ends(device(), std::as_bytes(std::span(ends)));
  const ConstVectorView group_ends{placed_ends.data(), DType::i32, 2};
  // The upper half of each f32 is a finite bf16.
  const ConstMatrixView a{
      static_cast<const std::uint16_t*>(activations.view().data) + 1, DType::bf16, 5, 64, 2, 2};
  const GemmOptions options{.split_k = 2, .alpha = 0.5, .beta = 3, .bias = first_row(bias.view())};
  repro_packed_gemm_args product{sizeof product,
                                 in_c(a),
                                 weights,
                                 in_c(c.view()),
                                 0.5,
                                 3,
                                 REPRO_ORDERED,
                                 0,
                                 2,
                                 in_c(first_row(bias.view())),
                                 0,
                                 in_c(group_ends)};
  expect_same(
      {&c}, [&] { return repro_packed_gemm(handle, &product); },
      [&] { gemm(context(), a, packed, c.view(), group_ends, options); });
  product.weights.layout.count = 1;
  expect_refusal(repro_packed_gemm(handle, &product), REPRO_INVALID_ARGUMENT, "weights.bytes is");

  product.weights.layout.format = REPRO_WEIGHTS_Q8_0;
  std::uint64_t minimum = 1;
  std::uint64_t preferred = 1;
  ASSERT_EQ(repro_packed_gemm_scratch_size(handle, &product, &minimum, &preferred), REPRO_OK);
  const ScratchSize scratch = gemm_scratch_size(context(), 5, {WeightFormat::q8_0, 6, 64});
  EXPECT_EQ(minimum, scratch.minimum_bytes);
  EXPECT_EQ(preferred, scratch.preferred_bytes);
  product.weights.layout.format = 0;
  expect_refusal(repro_packed_gemm(handle, &product), REPRO_INVALID_ARGUMENT, "format is 0");
}

TEST_P(CAbi, GemvAndReductions) {
  const HostMatrix inputs[] = {filled(5, 999, 1), filled(1, 999, 2), filled(1, 5, 3), filled(1, 5, 4)};
  const PlacedMatrix a(inputs[0], device());
  const PlacedMatrix vector(inputs[1], device());
  const PlacedMatrix bias(inputs[2], device());
  PlacedMatrix out(inputs[3], device());
  const VectorView x = first_row(a.view());
  const VectorView y = first_row(vector.view());
  const VectorView results = first_row(out.view());
  const ScalarView result{results.data, DType::f32};
  for (const Mode mode : {Mode::ordered, Mode::exact}) {
    const GemmOptions options{
        .mode = mode, .split_k = 4, .alpha = 0.5, .beta = 3, .bias = first_row(bias.view())};
    auto product = with_options<repro_gemv_args>(options);
    product.a = in_c(a.view());
    product.x = in_c(y);
    product.y = in_c(results);
    expect_same(
        {&out}, [&] { return repro_gemv(handle, &product); },
        [&] { gemv(context(), a.view(), y, results, options); });

    repro_reduce_args args{sizeof args, in_c(x), results.data, REPRO_F32, product.mode, {}};
    expect_same({&out}, [&] { return repro_sum(handle, &args); }, [&] { sum(context(), x, result, {mode}); });
    expect_same(
        {&out}, [&] { return repro_asum(handle, &args); }, [&] { asum(context(), x, result, {mode}); });
    expect_same(
        {&out}, [&] { return repro_nrm2(handle, &args); }, [&] { nrm2(context(), x, result, {mode}); });
    args.y = in_c(y);
    expect_same(
        {&out}, [&] { return repro_dot(handle, &args); }, [&] { dot(context(), x, y, result, {mode}); });
    expect_refusal(repro_sum(handle, &args), REPRO_INVALID_ARGUMENT, "only repro_dot takes it");

    const repro_sum_axis_args along{sizeof along, in_c(a.view()), in_c(results), 1, product.mode};
    expect_same(
        {&out}, [&] { return repro_sum_axis(handle, &along); },
        [&] { sum(context(), a.view(), 1, results, {mode}); });
  }
}

TEST_P(CAbi, CombinesExperts) {
  const ExpertsSample sample({.tokens = 9, .slots = 3, .width = 20});
  const PlacedMatrix placed[] = {{sample.outputs, device()},
                                 {sample.rows, device()},
                                 {sample.weights, device()},
                                 {sample.out, device()}};
  const repro_combine_experts_args args{sizeof args, in_c(placed[0].view()), in_c(placed[1].view()),
                                        in_c(placed[2].view()), in_c(placed[3].view())};
  ASSERT_EQ(repro_combine_experts(handle, &args), REPRO_OK);
  EXPECT_TRUE(same_bits(placed[3].read(), model_result(sample)));
}

TEST_P(CAbi, SamplesWithAShortStruct) {
  const HostMatrix values = filled(4, 50, 1);
  const PlacedMatrix logits(values, device());
  HostMatrix integers(DType::i32, 1, 4, Storage::rows);
  integers.fill(Values::any_bits, 1);
  const PlacedMatrix keys(integers, device());
  const PlacedMatrix tokens(integers, device());
  const PlacedMatrix expected(integers, device());
  const auto indices = [](const PlacedMatrix& row) { return IndexView{row.view().data, IndexType::i32, 4}; };
  sample(context(), logits.view(), indices(keys), indices(keys), indices(expected),
         {.top_k = 9, .top_p = 0.5});

  repro_sample_args args{};
  args.struct_size = offsetof(repro_sample_args, temperatures);
  args.logits = in_c(logits.view());
  args.seeds = args.positions = {keys.view().data, REPRO_I32, 4, 1};
  args.tokens = {tokens.view().data, REPRO_I32, 4, 1};
  args.temperature = 1;
  args.top_k = 9;
  EXPECT_EQ(repro_sample(handle, &args), REPRO_INVALID_ARGUMENT) << "a forgotten top_p";
  args.top_p = 0.5;
  ASSERT_EQ(repro_sample(handle, &args), REPRO_OK);
  EXPECT_TRUE(same_bits(tokens.read(), expected.read()));
  args.seeds.dtype = REPRO_F32;
  EXPECT_EQ(repro_sample(handle, &args), REPRO_INVALID_ARGUMENT);
}

TEST_P(CAbi, RowReductionsAndActivations) {
  HostMatrix matrices = filled(3, 50, 1, {2});
  const HostMatrix others[] = {filled(3, 50, 2, {2}), filled(1, 50, 3), filled(1, 50, 4), filled(1, 6, 5)};
  for (int col = 0; col < 50; ++col) matrices.set(4, col, -HUGE_VAL);
  const PlacedMatrix x(matrices, device());
  const PlacedMatrix residual(others[0], device());
  const PlacedMatrix weight(others[1], device());
  const PlacedMatrix bias(others[2], device());
  PlacedMatrix out(others[0], device());
  PlacedMatrix total(others[0], device());
  PlacedMatrix means(others[3], device());
  PlacedMatrix rstds(others[3], device());
  const auto rows = [](const PlacedMatrix& placed) {
    return repro_rows{in_c(placed.view()), placed.batch().count, placed.batch().stride};
  };
  const auto line = [](const PlacedMatrix& placed) { return first_row(placed.view()); };

  repro_row_reduce_args each{sizeof each, rows(x), in_c(line(means))};
  expect_same(
      {&means}, [&] { return repro_mean(handle, &each); }, [&] { mean(context(), x.batch(), line(means)); });
  expect_same(
      {&means}, [&] { return repro_logsumexp(handle, &each); },
      [&] { logsumexp(context(), x.batch(), line(means)); });
  each.x.count = 0;
  expect_refusal(repro_mean(handle, &each), REPRO_INVALID_ARGUMENT, "x.count is 0");

  const HostMatrix room(DType::f64, 1, 6, Storage::rows);
  PlacedMatrix columns(room, device());
  const repro_argmax_args greatest{sizeof greatest, rows(x), static_cast<std::int64_t*>(columns.view().data),
                                   6};
  expect_same(
      {&columns}, [&] { return repro_argmax(handle, &greatest); },
      [&] { argmax(context(), x.batch(), {greatest.out, 6}); });

  NormOptions options{0.25,          line(weight), line(bias), residual.batch(),
                      total.batch(), line(means),  line(rstds)};
  repro_norm_args norm{sizeof norm,
                       rows(x),
                       rows(out),
                       0.25,
                       in_c(line(weight)),
                       in_c(line(bias)),
                       in_c(line(means)),
                       in_c(line(rstds)),
                       rows(residual),
                       rows(total),
                       0};
  expect_same(
      {&out, &total, &means, &rstds}, [&] { return repro_layer_norm(handle, &norm); },
      [&] { layer_norm(context(), x.batch(), out.batch(), options); });
  norm.struct_size = offsetof(repro_norm_args, bias);
  options = {0.25, line(weight)};
  expect_same(
      {&out, &total}, [&] { return repro_rms_norm(handle, &norm); },
      [&] { rms_norm(context(), x.batch(), out.batch(), options); });

  repro_softmax_args shares{sizeof shares, rows(x), rows(out), 0};
  expect_same(
      {&out}, [&] { return repro_log_softmax(handle, &shares); },
      [&] { log_softmax(context(), x.batch(), out.batch()); });
  for (const bool zeros : {false, true}) {
    shares.zero_masked_rows = zeros;
    expect_same(
        {&out}, [&] { return repro_softmax(handle, &shares); },
        [&] { softmax(context(), x.batch(), out.batch(), {zeros}); });
  }
  for (const auto& codes : {std::pair{REPRO_SIGMOID, Activation::sigmoid},
                            {REPRO_SILU, Activation::silu},
                            {REPRO_GELU, Activation::gelu},
                            {REPRO_GELU_TANH, Activation::gelu_tanh}}) {
    const repro_activate_args args{sizeof args, rows(x), rows(out), codes.first};
    expect_same(
        {&out}, [&] { return repro_activate(handle, &args); },
        [&] { activate(context(), codes.second, x.batch(), out.batch()); });
  }
}

// The Python package's tests pass every other field.
TEST_P(CAbi, AttentionHasDefaultsAndScratchSizes) {
  const HostMatrix inputs[] = {filled(20, 16, 1), filled(20, 16, 2), filled(20, 16, 3), filled(20, 2, 4)};
  const PlacedMatrix q(inputs[0], device());
  const PlacedMatrix k(inputs[1], device());
  const PlacedMatrix v(inputs[2], device());
  PlacedMatrix out(inputs[0], device());
  const auto heads = [](const PlacedMatrix& placed) {
    const MatrixView view = placed.view();
    const std::int64_t width = view.cols / 2;
    return HeadsView{
        view.data,      view.dtype, 1, view.rows, 2, width, 0, view.row_stride, width * view.col_stride,
        view.col_stride};
  };
  auto args = blank<repro_attention_args>();
  args.queries = in_c(heads(q));
  args.keys = in_c(heads(k));
  args.values = in_c(heads(v));
  args.out = in_c(heads(out));
  const auto in_c_abi = [&] { return repro_attention(handle, &args); };
  args.struct_size = offsetof(repro_attention_args, scale);
  args.zero_scale = 1;
  expect_same({&out}, in_c_abi, [&] { attention(context(), heads(q), heads(k), heads(v), heads(out)); });
  args.struct_size = sizeof args;
  expect_same({&out}, in_c_abi,
              [&] { attention(context(), heads(q), heads(k), heads(v), heads(out), {.scale = 0}); });
  args.scale = 1;
  expect_refusal(in_c_abi(), REPRO_INVALID_ARGUMENT, "zero_scale is set");
  args.scale = 0;

  std::uint64_t bytes = 1;
  ASSERT_EQ(repro_attention_scratch_size(handle, &args, nullptr, &bytes), REPRO_OK);
  EXPECT_EQ(bytes,
            attention_scratch_size(context(), heads(q), heads(k), heads(v), heads(out)).preferred_bytes);

  const PlacedMatrix logsumexp(inputs[3], device());
  args.logsumexp = in_c(heads(logsumexp));
  args.grad_out = args.grad_queries = args.grad_keys = args.grad_values = args.out;
  expect_refusal(in_c_abi(), REPRO_INVALID_ARGUMENT, "only the backward pass");
  bytes = 1;
  ASSERT_EQ(repro_attention_backward_scratch_size(handle, &args, &bytes, nullptr), REPRO_OK);
  const AttentionGradients gradients{heads(out), heads(out), heads(out), heads(out)};
  EXPECT_EQ(bytes, attention_backward_scratch_size(context(), heads(q), heads(k), heads(v), heads(out),
                                                   gradients, {.logsumexp = heads(logsumexp)})
                       .minimum_bytes);
}

TEST_P(CAbi, AccumulatorsAddMergeAndTravel) {
  const HostMatrix values = filled(1, 300, 1);
  const PlacedMatrix placed(values, device());
  const repro_vector x = in_c(first_row(placed.view()));
  Accumulator expected;
  expected.add(0.1);
  expected.add_product(1e-200, 3e-200);
  expected.add(context(), first_row(placed.view()));
  expected.add_products(context(), first_row(placed.view()), first_row(placed.view()));

  std::array<repro_accumulator*, 2> sums{};
  for (repro_accumulator*& made : sums) ASSERT_EQ(repro_accumulator_create(&made), REPRO_OK);
  EXPECT_EQ(repro_accumulator_add(sums[0], 0.1), REPRO_OK);
  EXPECT_EQ(repro_accumulator_add_product(sums[0], 1e-200, 3e-200), REPRO_OK);
  EXPECT_EQ(repro_accumulator_add_vector(sums[1], handle, &x), REPRO_OK);
  EXPECT_EQ(repro_accumulator_add_products(sums[1], handle, &x, &x), REPRO_OK);
  EXPECT_EQ(repro_accumulator_merge(sums[0], sums[1]), REPRO_OK);
  double rounded = 0;
  EXPECT_EQ(repro_accumulator_round(sums[0], &rounded, REPRO_F64), REPRO_OK);
  EXPECT_EQ(rounded, expected.round<double>());

  std::uint64_t size = 0;
  EXPECT_EQ(repro_accumulator_save(sums[0], nullptr, 0, &size), REPRO_OK);
  std::vector<std::byte> saved(size);
  expect_refusal(repro_accumulator_save(sums[0], saved.data(), size - 1, &size), REPRO_INVALID_ARGUMENT,
                 "capacity");
  EXPECT_EQ(repro_accumulator_save(sums[0], saved.data(), size, &size), REPRO_OK);
  EXPECT_EQ(saved, expected.save());
  for (const std::uint64_t missing : {1, 0}) {
    EXPECT_EQ(repro_accumulator_load(sums[1], saved.data(), size - missing),
              missing == 0 ? REPRO_OK : REPRO_INVALID_ARGUMENT);
    std::int32_t equal = -1;
    EXPECT_EQ(repro_accumulator_equal(sums[0], sums[1], &equal), REPRO_OK);
    EXPECT_EQ(equal, missing == 0);
  }
  for (repro_accumulator* made : sums) repro_accumulator_destroy(made);
}

TEST_P(CAbi, StructsMayBeOlderOrNewer) {
  const Sample sample({.m = 3, .n = 4, .k = 50});
  PlacedSample placed(sample, device());
  struct {
    repro_gemm_args known;
    std::array<std::int64_t, 2> later;
  } newer{args_for(placed, Form::dense), {0, 1}};
  newer.known.struct_size = sizeof newer;
  expect_refusal(repro_gemm(handle, &newer.known), REPRO_UNSUPPORTED, "sets a field beyond");
  EXPECT_TRUE(same_bits(placed.read_c(), sample.c));
  newer.later[1] = 0;
  EXPECT_EQ(repro_gemm(handle, &newer.known), REPRO_OK);
  EXPECT_TRUE(same_bits(placed.read_c(), run(sample)));

  // What follows an older struct is not its own.
  constexpr std::size_t kOldest = offsetof(repro_gemm_args, mode);
  placed.reset_c();
  std::memset(reinterpret_cast<char*>(&newer) + kOldest, 0xFF, sizeof newer - kOldest);
  newer.known.struct_size = kOldest;
  EXPECT_EQ(repro_gemm(handle, &newer.known), REPRO_OK);
  EXPECT_TRUE(same_bits(placed.read_c(), run(sample)));

  for (const std::uint64_t size : {std::size_t{0}, kOldest - 8, kOldest + 1, SIZE_MAX - 7}) {
    newer.known.struct_size = size;
    expect_refusal(repro_gemm(handle, &newer.known), REPRO_INVALID_ARGUMENT, "struct_size is");
  }
}

TEST_P(CAbi, BadFieldsAreNamed) {
  const Sample sample({.m = 3, .n = 4, .k = 50});
  const PlacedSample placed(sample, device());
  const auto refused = [&](void (*spoil)(repro_gemm_args&), const char* text,
                           repro_status status = REPRO_INVALID_ARGUMENT) {
    repro_gemm_args args = args_for(placed, Form::dense);
    spoil(args);
    expect_refusal(repro_gemm(handle, &args), status, text);
  };
  refused([](repro_gemm_args& args) { args.b.dtype = 0; }, "b has the dtype 0");
  refused([](repro_gemm_args& args) { args.a.dtype += 256; }, "a has the dtype 258");
  refused([](repro_gemm_args& args) { args.mode = 256; }, "mode is 256");
  refused([](repro_gemm_args& args) { args.arithmetic = -1; }, "arithmetic is -1");
  refused([](repro_gemm_args& args) { args.form = 3; }, "form is 3");
  refused([](repro_gemm_args& args) { args.scale_b.kind = 5; }, "scale_b.kind is 5");
  refused([](repro_gemm_args& args) { args.scale_a.factors = args.c; }, "the scale has no kind");
  refused([](repro_gemm_args& args) { args.bias.data = args.a.data; }, "bias has the dtype 0");
  refused([](repro_gemm_args& args) { args.c_batch.count = 2; }, "c_batch is set");
  refused([](repro_gemm_args& args) { args.a.cols = 49; }, "a is 3x49");
  refused([](repro_gemm_args& args) { args.arithmetic = REPRO_INTEGER; }, "integer", REPRO_UNSUPPORTED);
  const repro_gemm_args args = args_for(placed, Form::dense);
  expect_refusal(repro_gemm(nullptr, &args), REPRO_INVALID_ARGUMENT, "context is null");
  expect_refusal(repro_gemm(handle, nullptr), REPRO_INVALID_ARGUMENT, "args is null");
  EXPECT_TRUE(same_bits(placed.read_c(), sample.c));
}

TEST_P(CAbi, ContextsTakeTheirOptions) {
  const char* description = nullptr;
  EXPECT_EQ(repro_context_description(handle, &description), REPRO_OK);
  EXPECT_EQ(description, context().description());
  std::int64_t chosen = 0;
  EXPECT_EQ(repro_context_default_arithmetic(handle, REPRO_F32, &chosen), REPRO_OK);
  EXPECT_EQ(chosen, REPRO_IEEE);

  repro_context* other = nullptr;
  if (device() == Device::cpu) {
    auto options = blank<repro_cpu_options>();
    options.threads = (std::int64_t{1} << 32) + 3;
    expect_refusal(repro_context_create_cpu(&options, &other), REPRO_INVALID_ARGUMENT,
                   "threads is 4294967299");
    if (!support::has_gpu())
      expect_refusal(repro_context_create_cuda(nullptr, &other), REPRO_NO_DEVICE, "no GPU");
    EXPECT_EQ(other, nullptr);
    options.threads = 3;
    ASSERT_EQ(repro_context_create_cpu(&options, &other), REPRO_OK);
    repro_context_description(other, &description);
    EXPECT_THAT(description, HasSubstr("3 threads"));
  } else {
    const Buffer scratch(device(), 16);
    auto options = blank<repro_cuda_options>();
    options.scratch = scratch.data();
    options.scratch_bytes = scratch.size();
    ASSERT_EQ(repro_context_create_cuda(&options, &other), REPRO_OK);
    const Sample sample({.m = 64, .n = 64, .k = 64, .input = DType::i8, .b = Storage::rows});
    const PlacedSample placed(sample, device());
    const repro_gemm_args args = args_for(placed, Form::dense);
    expect_refusal(repro_gemm(other, &args), REPRO_SCRATCH_TOO_SMALL, "the context has 16");
    repro_context_destroy(other);

    Buffer pool(device(), 1 << 20);
    options = blank<repro_cuda_options>();
    options.allocator = &pool;
    options.allocate_scratch = [](std::uint64_t bytes, void** data, void* allocator) {
      *data = static_cast<Buffer*>(allocator)->data();
      return bytes <= static_cast<Buffer*>(allocator)->size() ? 0 : 1;
    };
    options.release_scratch = [](void* /*data*/, void* /*allocator*/) { return 0; };
    ASSERT_EQ(repro_context_create_cuda(&options, &other), REPRO_OK);
    EXPECT_EQ(repro_gemm(other, &args), REPRO_OK);
    EXPECT_TRUE(same_bits(placed.read_c(), cpu_result(sample, arithmetic())));
  }
  repro_context_destroy(other);
}

TEST(CAbiErrors, BelongToTheirThreadAndOutliveSuccesses) {
  EXPECT_EQ(repro_accumulator_create(nullptr), REPRO_INVALID_ARGUMENT);
  std::jthread([] {
    EXPECT_STREQ(repro_last_error(), "");
    expect_refusal(repro_context_create_cpu(nullptr, nullptr), REPRO_INVALID_ARGUMENT, "context is null");
  }).join();
  repro_accumulator* made = nullptr;
  EXPECT_EQ(repro_accumulator_create(&made), REPRO_OK);
  repro_accumulator_destroy(made);
  EXPECT_STREQ(repro_last_error(), "accumulator is null");
}

}  // namespace
}  // namespace repro::tests
