// Packing reads every kind of checkpoint, and decoding gives its values back.
#include "src/cases/embeddings.hpp"
#include "tests/weights/weights_fixture.hpp"

namespace repro::tests {
namespace {

using WeightsPacking = WeightsTest;
REPRO_RUN_ON_EACH_DEVICE_AND_KIND(WeightsPacking);

// Every way in which a checkpoint of that format may lay out its codes.
std::vector<cases::CodeStyle> styles_of(WeightFormat format) {
  using enum CodeOrder;
  using enum Storage;
  if (weights::traits(format).is_gguf()) return {{}, {.storage = misaligned_rows}, {.storage = packed_rows}};
  std::vector<cases::CodeStyle> styles{cases::kGptqCodes, cases::kCompressedTensorsCodes};
  if (weights::traits(format).code_bits == 4) styles.push_back(cases::kAwqCodes);
  if (format == WeightFormat::fp8) styles.push_back({one_each, DType::e4m3, columns});
  constexpr std::array kStorages{rows, misaligned_columns, strided, reversed, packed_rows};
  for (const CodeOrder order : {along_rows, along_cols, one_each}) {
    for (const DType element : {DType::i8, DType::i32}) {
      for (const bool is_signed : {false, true}) {
        if (is_signed && format > WeightFormat::int8) continue;
        const std::size_t turn = styles.size();
        styles.push_back({order, element, kStorages.at(turn % kStorages.size()), is_signed, turn % 3 == 0});
      }
    }
  }
  return styles;
}

TEST_P(WeightsPacking, ReadsEveryOrderOfCodes) {
  for (const WeightFormat format : formats()) {
    WeightsSpec spec = usual_product(format, 0, 13, 176);
    std::tie(spec.use, spec.matrices, spec.group) = std::tuple(WeightsUse::decode, 2, 32);
    if (format <= WeightFormat::int8) spec.extra = WeightExtra::zero_points;
    for (const cases::CodeStyle& style : styles_of(format)) {
      spec.codes = style;
      spec.rows_per_scale = of_gguf() || ++spec.seed % 4 != 0 ? 1 : 5;
      expect_models_bits(spec);
    }
  }
}

TEST_P(WeightsPacking, DecodesAnyScaleIntoEveryType) {
  constexpr std::array kStorages{Storage::rows, Storage::misaligned_rows, Storage::columns, Storage::strided};
  for (const WeightFormat format : formats()) {
    for (WeightsSpec spec : typed_products(usual_product(format, 0, 70, 32))) {
      spec.use = WeightsUse::decode;
      spec.group = 16;
      for (const DType output : {spec.input, DType::f32}) {
        for (const Values scales : {Values::any_bits, Values::sparse, Values::full_precision}) {
          std::tie(spec.output, spec.scale_values) = std::tie(output, scales);
          spec.c = kStorages.at(++spec.seed % kStorages.size());
          expect_models_bits(spec);
        }
      }
    }
  }
}

TEST_P(WeightsPacking, GathersRowsOfEveryMatrix) {
  for (const WeightFormat format : formats()) {
    for (const IndexType type : {IndexType::i32, IndexType::i64}) {
      WeightsSpec spec = usual_product(format, 22, 67, 288);
      std::tie(spec.use, spec.matrices, spec.index_type) = std::tuple(WeightsUse::gather, 3, type);
      if (type == IndexType::i32) std::tie(spec.output, spec.c) = std::tuple(DType::bf16, Storage::strided);
      expect_models_bits(spec);
    }
  }
}

TEST_P(WeightsPacking, AnIndexOutsideIsRefusedOrGivesNans) {
  WeightsSpec spec = usual_product(formats().front(), 7, 9, 32);
  spec.use = WeightsUse::gather;
  const WeightsSample sample(spec);
  const PlacedWeights placed(sample, device());
  placed.pack(context());
  const auto gather = [&] {
    gather_rows(context(), placed.packed(), cases::as_index_view(placed.indices), placed.out.view());
  };
  HostMatrix expected = sample.out;
  if (device() == Device::cpu) {
    EXPECT_THAT(gather, fails_with(Status::invalid_argument, "indices[6] is -1, but the table has 9 rows"));
  } else {
    gather();
    expected = model_result(sample);
    for (std::int64_t k = 0; k < spec.k; ++k) expected.set_bits(6, k, 0x7FFFFFFF);
  }
  EXPECT_TRUE(same_bits(placed.out.read(), expected));
}

using WeightsOfOneTensorScale = OnEachDevice<DeviceTest>;
REPRO_RUN_ON_EACH_DEVICE(WeightsOfOneTensorScale);

TEST_P(WeightsOfOneTensorScale, GiveItToEveryRow) {
  WeightsSample sample(usual_product(WeightFormat::nvfp4, 3, 70, 64));
  sample.checkpoint.extras.set(0, 0, 0.3);
  const PlacedWeights placed(sample, device());
  QuantisedWeights weights = placed.checkpoint.weights();
  weights.row_scales->first.row_stride = 0;
  const Buffer memory(device(), packed_size(layout_of(weights)));
  gemm(context(), placed.a.view(), pack_weights(context(), weights, memory.data()), placed.out.view());
  sample.checkpoint.extras.fill(0.3);
  EXPECT_TRUE(same_bits(placed.out.read(), model_result(sample, arithmetic())));
}

// With 16 bytes on each side, which must stay as they were.
std::vector<std::byte> packed_over(std::byte filler, const cases::Checkpoint& checkpoint,
                                   const Context& context, Device device) {
  constexpr std::size_t kGuardBytes = 16;
  const cases::PlacedCheckpoint placed(checkpoint, device);
  std::vector bytes(packed_size(layout_of(placed.weights())) + 2 * kGuardBytes, filler);
  const Buffer memory(device, bytes);
  pack_weights(context, placed.weights(), memory.data() + kGuardBytes);
  memory.read(bytes);
  EXPECT_EQ(std::count(bytes.begin(), bytes.begin() + kGuardBytes, filler), kGuardBytes);
  EXPECT_EQ(std::count(bytes.end() - kGuardBytes, bytes.end(), filler), kGuardBytes);
  return {bytes.begin() + kGuardBytes, bytes.end() - kGuardBytes};
}

TEST_P(WeightsPacking, WritesEveryByteAndTheSameOnEveryDevice) {
  const Context cpu = Context::cpu({.threads = 1});
  for (const WeightFormat format : formats()) {
    const std::vector<cases::CodeStyle> styles = styles_of(format);
    for (WeightsSpec spec : typed_products(usual_product(format, 0, 70, 272))) {
      spec.matrices = 2;
      spec.group = 16 << spec.seed % 5;
      spec.codes = styles[spec.seed % styles.size()];
      const cases::Checkpoint checkpoint(spec);
      const std::vector expected = packed_over(std::byte{0}, checkpoint, cpu, Device::cpu);
      const std::vector actual = packed_over(std::byte{0xFF}, checkpoint, context(), device());
      ASSERT_EQ(std::ranges::mismatch(actual, expected).in1 - actual.begin(), std::ssize(expected))
          << "the first byte that differs, in " << describe(spec);
    }
  }
}

TEST_P(WeightsPacking, OneMatrixOfSeveralWorksAlone) {
  for (const WeightFormat format : formats()) {
    WeightsSpec spec = usual_product(format, 4, 21, 96);
    std::tie(spec.use, spec.matrices) = std::tuple(WeightsUse::grouped, 2);
    WeightsSample sample(spec);
    sample.indices.set_bits(0, 0, 0);
    sample.indices.set_bits(0, 1, spec.m);
    PlacedWeights placed(sample, device());
    PackedWeights second =
        pack_weights(context(), placed.checkpoint.weights(), const_cast<void*>(placed.packed().data));
    second.data = static_cast<const std::byte*>(second.data) + packed_size(second.layout) / 2;
    second.layout.count = 1;
    gemm(context(), placed.a.view(), second, placed.out.view());
    EXPECT_TRUE(same_bits(placed.out.read(), model_result(sample, arithmetic()))) << describe(spec);
  }
}

}  // namespace
}  // namespace repro::tests
