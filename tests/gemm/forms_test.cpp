// Batches, groups, and the combining of experts.
#include "reference/formats.hpp"
#include "tests/support/gemm_testing.hpp"

namespace repro::tests {
namespace {

class GemmForms : public OnEachDevice<GemmTest> {
 protected:
  // With a bias, and the finest scales that the types take.
  static SampleSpec with_extras(const Pairing& pairing, SampleSpec spec) {
    spec = pairing.in(spec);
    spec.values = Values::fine_normal;
    spec.bias = spec.output;
    spec.scale_b = pairing.scalings().back();
    spec.scale_a = spec.is_fp8() ? Scaling::block_1x128 : spec.scale_b;
    return spec;
  }

  static Sample with_ends(const SampleSpec& spec, const std::vector<std::int32_t>& ends) {
    Sample sample(spec);
    for (std::int64_t group = 0; group < spec.products; ++group)
      sample.group_ends.set(0, group, ends.at(group));
    return sample;
  }
};
REPRO_RUN_ON_EACH_DEVICE(GemmForms);

TEST_P(GemmForms, HoldForEveryType) {
  for (const Pairing& pairing : pairings()) {
    for (const Form form : std::span(kAllForms).subspan(1)) {
      for (const bool per_product : {true, false}) {
        expect_models_bits(with_extras(pairing, {.m = is_grouped(form) ? 19 : 3,
                                                 .n = 11,
                                                 .k = 140,
                                                 .split_k = per_product ? 1 : 2,
                                                 .beta = per_product ? 0 : 0.5,
                                                 .form = form,
                                                 .products = 5,
                                                 .per_product = per_product}));
      }
    }
  }
}

TEST_P(GemmForms, HoldForEveryLayout) {
  std::uint64_t turn = 0;
  const std::vector<Pairing> offered = pairings();
  for (const Form form : std::span(kAllForms).subspan(1)) {
    for (const Storage a : kAllStorages) {
      for (const Storage b : kAllStorages) {
        ++turn;
        expect_models_bits(
            with_extras(offered[turn % 17 % offered.size()], {.m = 9,
                                                              .n = 11,
                                                              .k = 40,
                                                              .a = a,
                                                              .b = b,
                                                              .c = static_cast<Storage>(turn % 11 % 8),
                                                              .seed = turn,
                                                              .form = form,
                                                              .products = 3}));
      }
    }
  }
}

TEST_P(GemmForms, LetAMatrixServeSeveralProducts) {
  for (const Pairing& pairing : pairings()) {
    for (const Form form : {Form::interleaved, Form::pointers}) {
      for (const auto& [repeat_a, repeat_b] : {std::pair{1, 3}, {6, 1}, {2, 3}, {6, 6}}) {
        expect_models_bits(with_extras(pairing, {.m = 2,
                                                 .n = 9,
                                                 .k = 40,
                                                 .form = form,
                                                 .products = 6,
                                                 .repeat_a = repeat_a,
                                                 .repeat_b = repeat_b}));
      }
    }
  }
}

TEST_P(GemmForms, HoldForEmptyBatchesAndMatrices) {
  for (const Form form : std::span(kAllForms).subspan(1)) {
    for (const auto& [products, m, n, k] :
         {std::array{0, 3, 4, 5}, {3, 0, 4, 5}, {3, 3, 0, 5}, {3, 3, 4, 0}, {1, 3, 4, 5}, {700, 1, 1, 1}}) {
      expect_models_bits({.m = m, .n = n, .k = k, .bias = DType::f32, .form = form, .products = products});
    }
  }
}

TEST_P(GemmForms, HoldForEveryWayToGroupRows) {
  for (const Pairing& pairing : pairings()) {
    if (pairing.a != pairing.b || pairing.a == DType::f16 || pairing.a == DType::e5m2) continue;
    SampleSpec spec =
        with_extras(pairing, {.m = 270, .n = 3, .k = 130, .form = Form::grouped, .products = 4});
    // Its blocks count from a's first row, wherever a group starts.
    if (spec.is_fp8()) spec.scale_a = Scaling::block_128x128;
    for (const std::vector<std::int32_t>& ends : std::vector<std::vector<std::int32_t>>{{0, 0, 0, 0},
                                                                                        {270, 270, 270, 270},
                                                                                        {0, 0, 0, 270},
                                                                                        {1, 2, 3, 4},
                                                                                        {128, 128, 256, 257},
                                                                                        {1, 130, 259, 270}}) {
      expect_models_bits(with_ends(spec, ends));
    }
  }
}

// Dense, the rows of all the products share one b. The other forms must then give the same matrix.
TEST_P(GemmForms, GiveARowTheSameBits) {
  constexpr std::int64_t kProducts = 4;
  constexpr std::int64_t kRows = 35;
  for (const Pairing& pairing : pairings()) {
    const Sample sample(with_extras(pairing, {.m = kProducts * kRows, .n = 136, .k = 400, .split_k = 2}));
    PlacedSample placed(sample, device());
    const HostMatrix dense = placed.run(context());

    const auto in_pieces = [](MatrixView whole) {
      whole.rows = kRows;
      return strided_batch(whole, kProducts, kRows * whole.row_stride);
    };
    GemmOptions options = placed.options();
    if (options.scale_a) {
      options.scale_a->factors.rows = kRows;
      options.scale_a->batch_stride = kRows * options.scale_a->factors.row_stride;
    }
    placed.reset_c();
    gemm(context(), in_pieces(placed.a()), placed.b_batch(), in_pieces(placed.c()), options);
    EXPECT_TRUE(same_bits(placed.read_c(), dense)) << "batched " << describe(sample.spec);

    const std::array<std::int32_t, 4> ends{1, 1, 131, kProducts * kRows};
    const Buffer placed_ends(device(), std::as_bytes(std::span(ends)));
    placed.reset_c();
    gemm(context(), placed.a(), strided_batch(placed.b(), ends.size(), 0), placed.c(),
         {placed_ends.data(), DType::i32, ends.size()}, placed.options());
    EXPECT_TRUE(same_bits(placed.read_c(), dense)) << "grouped " << describe(sample.spec);
  }
}

TEST_P(GemmForms, RefuseOrClampEndsThatAreOutOfOrder) {
  const SampleSpec spec{.m = 40, .n = 24, .k = 32, .form = Form::grouped, .products = 3};
  for (const auto& [ends, cause] : std::vector<std::pair<std::vector<std::int32_t>, std::string>>{
           {{-1, 5, 9}, "group_ends[0] is -1, but must be from 0 to M = 40"},
           {{9, 5, 30}, "group_ends[1] is 5, but must be from 9"},
           {{9, INT32_MAX, 41}, "group_ends[1] is 2147483647"}}) {
    const Sample sample = with_ends(spec, ends);
    if (device() == Device::cuda) {
      expect_models_bits(sample);
      continue;
    }
    PlacedSample placed(sample, device());
    EXPECT_THAT([&] { placed.run(context()); }, fails_with(Status::invalid_argument, cause));
    EXPECT_TRUE(same_bits(placed.read_c(), sample.c));
  }
}

class CombineExperts : public OnEachDevice<DeviceTest> {
 protected:
  void expect_models_bits(const ExpertsSpec& spec) const {
    const ExpertsSample sample(spec);
    EXPECT_TRUE(same_bits(sample.run(context(), device()), model_result(sample))) << describe(spec);
  }
};
REPRO_RUN_ON_EACH_DEVICE(CombineExperts);

TEST_P(CombineExperts, HoldsForEveryTypeAndKindOfValue) {
  constexpr std::array kFloats{DType::bf16, DType::f16, DType::f32};
  for (const DType outputs : kFloats) {
    for (const DType weights : kFloats) {
      for (const DType out : kFloats) {
        for (const Values values : kAllValues) expect_models_bits({3, 4, 72, outputs, weights, out, values});
      }
    }
  }
}

TEST_P(CombineExperts, HoldsForEveryShapeAndLayout) {
  for (const Storage storage : kAllStorages) {
    for (const auto& [tokens, slots, width] : {std::array{0, 2, 5},
                                               {3, 0, 5},
                                               {3, 2, 0},
                                               {1, 1, 1},
                                               {300, 2, 9},
                                               {2, 40, 33},
                                               {5, 19, 40},
                                               {2, 3, 2055}}) {
      expect_models_bits({.tokens = tokens, .slots = slots, .width = width, .storage = storage});
    }
  }
}

// In bf16, 256 + 1 is 256. And in f32 only one order of the second token's slots keeps the 1.
TEST_P(CombineExperts, AddsInSlotOrderAndRoundsOnce) {
  ExpertsSample sample({2, 3, 1, DType::bf16, DType::bf16, DType::bf16});
  constexpr std::array kOutputs{256.0, 1.0, 1.0, 1.0, 0x1p30, -0x1p30};
  constexpr std::array kRows{0, 1, 2, 5, 4, 3};
  for (int i = 0; i < 6; ++i) {
    sample.outputs.set(i, 0, kOutputs[i]);
    sample.rows.set(i / 3, i % 3, kRows[i]);
  }
  sample.weights.fill(1);
  for (int repeat = 0; repeat < 20; ++repeat) {
    const HostMatrix out = sample.run(context(), device());
    ASSERT_EQ(reference::element(out.view(), 0, 0), 258);
    ASSERT_EQ(reference::element(out.view(), 1, 0), 1);
  }
}

TEST_P(CombineExperts, IgnoresTheCallersFloatingPointEnvironment) {
  const ExpertsSample sample({20, 4, 300, DType::f32, DType::f32, DType::f32, Values::tiny});
  const HostMatrix expected = model_result(sample);
  in_each_float_environment([&] { EXPECT_TRUE(same_bits(sample.run(context(), device()), expected)); });
}

TEST_P(CombineExperts, RefusesWhatDoesNotFit) {
  struct Views {
    MatrixView outputs, rows, weights, out;
  };
  const ExpertsSample sample({4, 2, 8});
  const auto expect_refusal = [&](const std::string& text, const std::function<void(Views&)>& spoil) {
    const support::PlacedMatrix outputs(sample.outputs, device());
    const support::PlacedMatrix rows(sample.rows, device());
    const support::PlacedMatrix weights(sample.weights, device());
    const support::PlacedMatrix out(sample.out, device());
    Views call{outputs.view(), rows.view(), weights.view(), out.view()};
    spoil(call);
    EXPECT_THAT([&] { combine_experts(context(), call.outputs, call.rows, call.weights, call.out); },
                fails_with(Status::invalid_argument, "combine_experts: " + text));
    EXPECT_TRUE(same_bits(out.read(), sample.out)) << text;
  };
  expect_refusal("rows is f32 but must be i32", [](Views& call) { call.rows.dtype = DType::f32; });
  expect_refusal("outputs is e4m3 but must be bf16, f16 or f32",
                 [](Views& call) { call.outputs.dtype = DType::e4m3; });
  expect_refusal("weights is f64 but must be", [](Views& call) { call.weights.dtype = DType::f64; });
  expect_refusal("out is i32 but must be", [](Views& call) { call.out.dtype = DType::i32; });
  expect_refusal("rows is 4x2 but weights is 4x1", [](Views& call) { call.weights.cols = 1; });
  expect_refusal("rows is 4x2 and outputs is 8x8, so out must be 4x8",
                 [](Views& call) { call.out.rows = 3; });
  expect_refusal("outputs is -1x8", [](Views& call) { call.outputs.rows = -1; });
  expect_refusal("rows is null", [](Views& call) { call.rows.data = nullptr; });
  expect_refusal("out (4x8", [](Views& call) { call.outputs.data = call.out.data; });
  expect_refusal("out is 4x8 with strides 0 and 1", [](Views& call) { call.out.row_stride = 0; });
}

}  // namespace
}  // namespace repro::tests
