// Bad arguments are refused with nothing written. Bad lengths and pages are too, or on a GPU are harmless.
#include "tests/attention/attention_testing.hpp"

namespace repro::tests {
namespace {

class AttentionErrors : public OnEachDevice<DeviceTest> {
 protected:
  struct Fault {
    std::string message;
    std::function<void(PlacedAttention&)> make;
    Status status = Status::invalid_argument;
  };

  // A dry run must refuse them too, unless it takes an address to notice.
  void expect_refused(const AttentionSpec& spec, const std::vector<Fault>& faults, bool by_dry_run = true) {
    const AttentionSample sample(spec);
    for (const Fault& fault : faults) {
      PlacedAttention placed(sample, device());
      fault.make(placed);
      const auto call = [&](const Context& on) {
        spec.pass == AttentionPass::backward ? placed.call_backward(on) : placed.call_forward(on);
      };
      EXPECT_THAT([&] { call(context()); }, fails_with(fault.status, fault.message));
      EXPECT_TRUE(same_results(placed.read(), sample.blank)) << fault.message;
      if (by_dry_run) {
        EXPECT_THAT([&] { call(context().dry_run()); }, fails_with(fault.status, fault.message));
      }
    }
  }

  static AttentionSpec small() {
    return {.sequences = {{5, 9}, {5, 7}},
            .key_heads = 2,
            .group = 2,
            .key_width = 16,
            .alibi = true,
            .sinks = true,
            .mask = MaskPattern::gaps,
            .random_bias = true};
  }
};

REPRO_RUN_ON_EACH_DEVICE(AttentionErrors);

TEST_P(AttentionErrors, ShapesMustFitTogether) {
  using P = PlacedAttention&;
  expect_refused(small(),
                 {{"keys is 2x9x2x8 but must be 2x9x2x16", [](P p) { p.keys.width = 8; }},
                  {"values is 2x8x2x16", [](P p) { p.values.tokens = 8; }},
                  {"out is 2x5x4x15", [](P p) { p.out.width = 15; }},
                  {"2 key heads do not divide the 3", [](P p) { p.queries.heads = 3; }},
                  {"0 key heads do not divide", [](P p) { p.keys.heads = p.values.heads = 0; }},
                  {"sizes must be from 0", [](P p) { p.queries.tokens = -1; }},
                  {"sizes must be from 0", [](P p) { p.keys.tokens = std::int64_t{1} << 31; }},
                  {"spans more than 2^54", [](P p) { p.keys.token_stride = INT64_MIN; }},
                  {"the batch of keys is 1", [](P p) { p.keys.batch = p.values.batch = 1; }},
                  {"logsumexp is 2x5x4x2", [](P p) { p.options.logsumexp->width = 2; }},
                  {"mask is 2x4x1x9", [](P p) { p.options.mask->tokens = 4; }},
                  {"bias is 2x5x2x9", [](P p) { p.options.bias->heads = 2; }},
                  {"sinks has 2 elements", [](P p) { p.options.sinks->size = 2; }},
                  {"alibi_slopes has 5 elements", [](P p) { p.options.alibi_slopes->size = 5; }},
                  {"key_lengths has 1 elements", [](P p) { p.options.sequences.key_lengths->size = 1; }},
                  {"may overlap", [](P p) { p.out.head_stride = 8; }},
                  {"may overlap", [](P p) { p.out.batch_stride = 0; }}});
}

TEST_P(AttentionErrors, TypesMustFitTogether) {
  using P = PlacedAttention&;
  using enum DType;
  expect_refused(small(),
                 {{"queries is e4m3", [](P p) { p.queries.dtype = e4m3; }},
                  {"keys is f16 but must be bf16 or e4m3", [](P p) { p.keys.dtype = f16; }},
                  {"values is e4m3", [](P p) { p.values.dtype = e4m3; }},
                  {"out is f16", [](P p) { p.out.dtype = f16; }},
                  {"logsumexp is bf16", [](P p) { p.options.logsumexp->dtype = bf16; }},
                  {"mask is i32", [](P p) { p.options.mask->dtype = i32; }},
                  {"bias is f64", [](P p) { p.options.bias->dtype = f64; }},
                  {"sinks is i8", [](P p) { p.options.sinks->dtype = i8; }},
                  {"key_lengths is f32", [](P p) { p.options.sequences.key_lengths->dtype = f32; }}});
}

TEST_P(AttentionErrors, OptionsMustMakeSense) {
  using P = PlacedAttention&;
  const auto lengths = [](P p) { return p.options.sequences.key_lengths; };
  expect_refused(
      small(),
      {{"must be finite", [](P p) { p.options.scale = NAN; }},
       {"must be finite", [](P p) { p.options.key_scale = INFINITY; }},
       {"value_scale", [](P p) { p.options.value_scale = NAN; }},
       {"soft_cap is -1", [](P p) { p.options.soft_cap = -1; }},
       {"window is -1", [](P p) { p.options.window = -1; }},
       {"no alignment 2", [](P p) { p.options.alignment = static_cast<QueryAlignment>(2); }},
       {"no arithmetic 9", [](P p) { p.options.arithmetic = static_cast<Arithmetic>(9); }},
       {"there is no window", [&](P p) { p.options.sequences.dropped_keys = lengths(p); }},
       {"the batch of queries must be 1", [&](P p) { p.options.sequences.query_starts = lengths(p); }},
       {"the batch of keys must be 1", [&](P p) { p.options.sequences.key_starts = lengths(p); }},
       {"integer arithmetic", [](P p) { p.options.arithmetic = Arithmetic::integer; }, Status::unsupported}});
  expect_refused(
      {.sequences = {{2, 3}}, .input = DType::f32},
      {{"the nearest is ieee", [](P p) { p.options.arithmetic = Arithmetic::hopper; }, Status::unsupported}});
  expect_refused({.pass = AttentionPass::any_order, .sequences = {{2, 3}}, .dropout = true},
                 {{"no kept", [](P) {}, Status::unsupported}});
  expect_refused({.pass = AttentionPass::any_order, .sequences = {{2, 3}}, .key_width = 1025},
                 {{"up to 1024 elements", [](P) {}, Status::unsupported}});
  expect_refused({.sequences = {{2, 30}, {2, 9}}, .key_layout = KeyLayout::paged},
                 {{"page_table has 1 rows", [](P p) { p.options.sequences.page_table->rows = 1; }},
                  {"the cache has none", [](P p) { p.keys.batch = p.values.batch = 0; }},
                  {"cannot both be set", [&](P p) { p.options.sequences.key_starts = lengths(p); }}});
  if (device() == Device::cpu) return;
  const Arithmetic other = arithmetic() == Arithmetic::hopper ? Arithmetic::ampere : Arithmetic::hopper;
  expect_refused(small(), {{" has the ", [&](P p) { p.options.arithmetic = other; }, Status::unsupported}});
}

TEST_P(AttentionErrors, OutputsMustLieApart) {
  using P = PlacedAttention&;
  expect_refused(small(),
                 {{"queries is null", [](P p) { p.queries.data = nullptr; }},
                  {"mask is null", [](P p) { p.options.mask->data = nullptr; }},
                  {"key_lengths is null", [](P p) { p.options.sequences.key_lengths->data = nullptr; }},
                  {"needs a multiple of 2", [](P p) { p.keys.data = static_cast<char*>(p.keys.data) + 1; }},
                  {"overlaps queries", [](P p) { p.queries.data = p.out.data; }},
                  {"overlaps values", [](P p) { p.values.data = p.out.data; }},
                  {"overlaps logsumexp", [](P p) { p.options.logsumexp->data = p.out.data; }},
                  {"overlaps sinks", [](P p) { p.options.sinks->data = p.options.logsumexp->data; }},
                  {"overlaps key_lengths", [](P p) { p.options.sequences.key_lengths->data = p.out.data; }}},
                 false);
}

TEST_P(AttentionErrors, GradientsMustFitTheCall) {
  using P = PlacedAttention&;
  AttentionSpec spec = small();
  spec.pass = AttentionPass::backward;
  expect_refused(spec, {{"logsumexp is not set", [](P p) { p.options.logsumexp.reset(); }},
                        {"the gradient of out is f32", [](P p) { p.gradients.out.dtype = DType::f32; }},
                        {"the gradient of keys is 2x9x1x16", [](P p) { p.gradients.keys.heads = 1; }},
                        {"the gradient of bias is 2x5x1x9", [](P p) { p.gradients.bias->heads = 1; }},
                        {"the bias has a gradient", [](P p) { p.options.bias.reset(); }},
                        {"the sinks have a gradient", [](P p) { p.options.sinks.reset(); }},
                        {"no gradients", [](P p) { p.options.any_order = true; }, Status::unsupported},
                        {"no gradients", [](P p) { p.keys.dtype = p.values.dtype = DType::e4m3; },
                         Status::unsupported}});
  expect_refused(
      spec, {{"overlaps the gradient of values", [](P p) { p.gradients.values = p.gradients.keys; }}}, false);
  spec.key_layout = KeyLayout::paged;
  expect_refused(spec, {{"no gradients", [](P) {}, Status::unsupported}});
}

AttentionSpec spec_with_every_array(AttentionPass pass, KeyLayout layout) {
  return {.pass = pass,
          .sequences = {{70, 200}, {1, 200}},
          .group = 2,
          .key_layout = layout,
          .spare_keys = layout == KeyLayout::dense ? 8 : 0,
          .causal = true,
          .window = 1000,
          .dropped_keys = 5};
}

TEST_P(AttentionErrors, AnEntryOutOfRangeIsRefusedOrMovedIntoRange) {
  struct BadEntry {
    const char* name;
    std::optional<HostMatrix> AttentionSample::* array;
    KeyLayout layout;
    int index;
    int given;
    int nearest;
  };
  using enum KeyLayout;
  using S = AttentionSample;
  const std::vector<BadEntry> entries{
      {"key_lengths[0]", &S::key_lengths, dense, 0, -5, 0},
      {"key_lengths[1]", &S::key_lengths, dense, 1, INT32_MAX, 208},
      {"key_lengths[1]", &S::key_lengths, paged, 1, 209, 208},
      {"query_starts[0]", &S::query_starts, dense, 0, INT32_MIN, 0},
      {"query_starts[2]", &S::query_starts, paged, 2, INT32_MAX, 77},
      {"query_starts[2]", &S::query_starts, packed, 2, 10, 73},
      {"key_starts[0]", &S::key_starts, packed, 0, -1, 0},
      {"key_starts[2]", &S::key_starts, packed, 2, 407, 406},
      {"dropped_keys[0]", &S::dropped_keys, dense, 0, -4, 0},
      {"dropped_keys[1]", &S::dropped_keys, paged, 1, INT32_MAX, (1 << 30) - 201},
      {"page_table[0][12]", &S::page_table, paged, 12, -1, 0},
      {"page_table[0][11]", &S::page_table, paged, 11, INT32_MAX, 27}};
  for (const AttentionPass pass : {AttentionPass::ordered, AttentionPass::any_order}) {
    for (const BadEntry& entry : entries) {
      SCOPED_TRACE(std::string(entry.name) + " = " + std::to_string(entry.given));
      AttentionSample sample(pinned(spec_with_every_array(pass, entry.layout), arithmetic()));
      (sample.*entry.array)->set(0, entry.index, entry.nearest);
      const AttentionResults in_range = cpu_results(sample);
      (sample.*entry.array)->set(0, entry.index, entry.given);
      const PlacedAttention placed(sample, device());
      if (device() == Device::cpu) {
        EXPECT_THAT([&] { placed.call(context()); }, fails_with(Status::invalid_argument, entry.name));
      } else {
        placed.call(context());
      }
      EXPECT_TRUE(same_results(placed.read(), device() == Device::cpu ? sample.blank : in_range))
          << describe(sample.spec);
    }
  }
}

using AttentionGuards = OnGpu<DeviceTest>;

// Sequences may then overlap, so only what lies around the results is known. Under compute-sanitizer, this
// checks the reads too.
TEST_F(AttentionGuards, NoArraysMakeAGpuWriteOutsideTheResults) {
  std::mt19937_64 random(1);
  for (int trial = 0; trial < 36; ++trial) {
    AttentionSpec spec =
        spec_with_every_array(static_cast<AttentionPass>(trial % 3), static_cast<KeyLayout>(trial / 3 % 3));
    if (spec.pass == AttentionPass::backward && spec.key_layout == KeyLayout::paged) continue;
    spec.sequences.insert(spec.sequences.end(), {{1, 30}, {140, 140}});
    spec.mask = trial % 2 == 0 ? MaskPattern::none : MaskPattern::left_padding;
    spec.input = trial % 5 == 4 ? DType::f32 : DType::bf16;
    AttentionSample sample(spec);
    for (std::optional<HostMatrix>* array : {&sample.query_starts, &sample.key_starts, &sample.key_lengths,
                                             &sample.dropped_keys, &sample.page_table}) {
      for (std::int64_t row = 0; *array && row < (*array)->all_rows(); ++row) {
        for (std::int64_t col = 0; col < (*array)->view().cols; ++col) {
          // Zeros after the first sequence, as a graph's unused entries may be, hide some queries from the
          // survey.
          const bool ends_early = trial % 4 == 1 && array == &sample.query_starts;
          const std::uint64_t any = random() % 4 == 0 ? random() : random() % 300 - 20;
          (*array)->set_bits(row, col, !ends_early ? any : row + col == 1 ? 1000 : 0);
        }
      }
    }
    AttentionResults results;
    const Buffer junk(device(), std::vector(std::size_t{4} << 20, std::byte{0x7F}));
    const Context gpu = Context::cuda(nullptr, {.scratch = Scratch{junk.data(), junk.size()}});
    ASSERT_NO_THROW(results = sample.run(gpu, device())) << describe(spec);
    for (HostHeads& result : results) {
      for (std::int64_t row = 0; row < result.matrix.all_rows(); ++row) {
        for (std::int64_t col = 0; col < result.shape().width; ++col)
          result.matrix.set_bits(row, col, UINT64_MAX);
      }
    }
    EXPECT_TRUE(same_results(results, sample.blank)) << describe(spec);
  }
}

}  // namespace
}  // namespace repro::tests
