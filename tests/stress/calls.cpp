#include "tests/stress/calls.hpp"

#include <latch>
#include <thread>

#include "tests/attention/attention_specs.hpp"
#include "tests/attention/attention_testing.hpp"
#include "tests/elementwise/elementwise_testing.hpp"
#include "tests/ranks/sharding.hpp"
#include "tests/selection/selection_testing.hpp"
#include "tests/weights/weights_testing.hpp"

namespace repro::tests {
namespace {

using cases::Owned;

class Draws {
 public:
  // The specs draw from the seed itself.
  explicit Draws(std::uint64_t seed) : engine_(~seed) {}

  std::int64_t below(std::int64_t limit) { return static_cast<std::int64_t>(engine_() % limit); }
  auto pick(const auto& choices) { return choices[below(std::ssize(choices))]; }

 private:
  std::mt19937_64 engine_;
};

PlacedCase place_on_ranks(SampleSpec spec, int ranks, Device device) {
  spec.form = Form::dense;
  spec.products = spec.repeat_a = spec.repeat_b = 1;
  spec.split_k = std::max<std::int64_t>(spec.split_k, ranks);
  const auto whole = std::make_shared<Owned<Sample, PlacedSample>>(spec, device);
  const auto partials = std::make_shared<Owned<HostMatrix, support::PlacedMatrix>>(
      HostMatrix(partial_dtype(spec.input), spec.m, spec.n, spec.c, 0, {ranks}), device);
  return {describe(spec) + ", on " + std::to_string(ranks) + " ranks",
          [=](const Context& context) {
            for (int rank = 0; rank < ranks; ++rank) {
              const Share share(whole->placed, rank, ranks);
              gemm_partial(context, share.a, share.b, partials->placed.view(rank), share.shard,
                           share.options);
            }
            combine_partials(context, partials->placed.batch(), whole->placed.c(),
                             Share(whole->placed, 0, ranks).options);
          },
          [=] { return Outputs{whole->placed.read_c()}; }};
}

PlacedCase place_in_accumulator(ReductionSpec spec, Device device) {
  spec.operation = Reduction::dot;
  spec.length *= std::exchange(spec.results, 1);
  const auto terms = std::make_shared<Owned<ReductionSample, PlacedReduction>>(spec, device);
  const auto total = std::make_shared<Accumulator>();
  return {"an accumulator, as " + describe(spec),
          [=](const Context& context) {
            if (spec.seed % 2 == 0) return total->add(context, terms->placed.x());
            total->add_products(context, terms->placed.x(), terms->placed.y());
          },
          [=] {
            const std::vector<std::byte> saved = total->save();
            HostMatrix bytes(DType::i8, 1, std::ssize(saved), Storage::rows);
            std::ranges::copy(saved, static_cast<std::byte*>(bytes.view().data));
            return Outputs{bytes};
          }};
}

// It is one call, so the backward pass finds the results of the forward pass there already.
PlacedCase place_attention(const AttentionSpec& spec, Device device) {
  if (spec.pass != AttentionPass::backward) return place(spec, device);
  AttentionSample sample(spec);
  const PlacedAttention forward(sample, Device::cpu);
  forward.call_forward(Context::cpu({.threads = 1}));
  sample.blank = forward.read();
  const auto owned = std::make_shared<Owned<AttentionSample, PlacedAttention>>(sample, device);
  return {describe(spec), [=](const Context& context) { owned->placed.call_backward(context); },
          [=] { return cases::outputs_of(owned->placed.read()); }};
}

}  // namespace

PlacedCase place_as_partials(ReductionSpec spec, Mode mode, Device device) {
  spec.operation = Reduction::column_sums;
  const auto terms = std::make_shared<Owned<ReductionSample, PlacedReduction>>(spec, device);
  return {std::string(name(mode)) + " partials, as " + describe(spec),
          [=](const Context& context) {
            const MatrixView x = terms->placed.matrix();
            const VectorView out = terms->placed.out();
            combine_partials(
                context,
                strided_batch(MatrixView{x.data, x.dtype, 1, x.rows, 0, x.row_stride}, x.cols, x.col_stride),
                {out.data, out.dtype, 1, out.size, 0, out.stride}, {mode});
          },
          [=] { return Outputs{terms->placed.read_out()}; }};
}

PlacedCase random_call(std::uint64_t seed, std::int64_t size, const Context& model, Device device) {
  Draws draws(seed);
  const Arithmetic tensor_cores = model.default_arithmetic(DType::bf16);
  const std::int64_t elements = 4 * size * size;
  const Mode mode = draws.pick(kModes);
  const auto product = [&](Mode of_product) {
    const SampleSpec spec = pinned(random_spec(seed, size, tensor_cores, of_product), tensor_cores);
    return offers(model, spec) ? spec : cases::pinned({spec.m, spec.n, spec.k}, tensor_cores);
  };
  constexpr std::array kNarrow{DType::f16, DType::bf16, DType::f32};
  const std::int64_t percent = draws.below(100);
  if (percent < 1) {
    return place(cases::CacheSpec{.tokens = 1 + draws.below(size),
                                  .key_width = 1 + draws.below(size),
                                  .input = draws.pick(kNarrow),
                                  .stored = draws.pick(kNarrow),
                                  .seed = seed},
                 device);
  }
  if (percent < 10) {
    const AttentionSpec base{.pass = static_cast<AttentionPass>(draws.below(3)),
                             .input = draws.pick(kNarrow)};
    const AttentionSpec spec =
        within(random_attention_spec(base, seed), static_cast<double>(elements * size));
    return place_attention(pinned(spec, tensor_cores), device);
  }
  if (percent < 16) return place(random_weights_spec(seed, size / 2, tensor_cores), device);
  if (percent < 32) return place(product(Mode::ordered), device);
  if (percent < 45) return place(product(Mode::exact), device);
  if (percent < 50) return place_on_ranks(product(Mode::ordered), 1 << draws.below(4), device);
  if (percent < 57) return place(random_selection_spec(seed, elements), device);
  if (percent < 61) return place(random_elementwise_spec(seed, size), device);
  if (percent < 62) return place(random_rope_spec(seed), device);
  if (percent < 63) return place(random_gather_spec(seed, size), device);
  if (percent < 64) return place(random_q8_rows_spec(seed, size), device);
  if (percent < 70) return place(random_rows_spec(seed, elements), device);
  if (percent < 73) {
    return place(ExpertsSpec{1 + draws.below(size), 1 + draws.below(8), 1 + draws.below(size),
                             draws.pick(kNarrow), draws.pick(kNarrow), draws.pick(kNarrow),
                             draws.pick(kAllValues), draws.pick(kAllStorages), seed},
                 device);
  }
  ReductionSpec spec = random_reduction(seed, elements);
  if (percent < 75) return place_in_accumulator(spec, device);
  if (percent < 78) {
    spec.length = 1 + draws.below(17);
    spec.results = 1 + draws.below(elements / 16);
    spec.output = spec.input;
    return place_as_partials(spec, mode, device);
  }
  ReductionCase reduction{spec, is_offered(spec, mode) ? mode : Mode::exact};
  if (size_of(spec.input) == 2) reduction.arithmetic = tensor_cores;
  return place(reduction, device);
}

std::vector<PlacedCase> calls_for_many_threads() {
  using enum DType;
  constexpr Device kCpu = Device::cpu;
  constexpr std::int64_t kLong = 1 << 18;
  return {
      place(SampleSpec{.m = 140, .n = 270, .k = 130, .split_k = 2, .beta = 1}, kCpu),
      place(SampleSpec{.m = 70, .n = 70, .k = 70, .input = f32, .form = Form::pointers, .products = 6}, kCpu),
      place(SampleSpec{.m = 300, .n = 70, .k = 70, .form = Form::grouped, .products = 5, .mode = Mode::exact},
            kCpu),
      place(ReductionCase{{Reduction::row_sums, kLong, 2}, Mode::ordered}, kCpu),
      place(ReductionCase{{Reduction::row_sums, 100, 1000}, Mode::exact}, kCpu),
      place(ReductionCase{{.operation = Reduction::gemv,
                           .length = kLong,
                           .results = 2,
                           .values = Values::half_range,
                           .cancel = true,
                           .beta = 1},
                          Mode::exact},
            kCpu),
      place(RowsSpec{.function = RowFunction::layer_norm, .rows = 2, .length = kLong / 2, .in_place = true},
            kCpu),
      place(RowsSpec{.function = RowFunction::softmax, .rows = 300, .length = 200}, kCpu),
      place(SelectionSpec{cases::Variances{}, 1, kLong}, kCpu),
      place(SelectionSpec{cases::TopK{40}, 30, 2000}, kCpu),
      place(SelectionSpec{cases::Draws{}, 30, 2000}, kCpu),
      place(SelectionSpec{cases::Scattering{100}, 300, 600}, kCpu),
      place(ExpertsSpec{100, 4, 1000}, kCpu),
      place(ElementwiseSpec{.function = Unary::exp, .rows = 100, .cols = 1000}, kCpu),
      place(RopeSpec{.tokens = 200}, kCpu),
      place(GatherSpec{.count = 100, .width = 1000}, kCpu),
      place(Q8RowsSpec{.rows = 200, .blocks = 64}, kCpu),
      place(usual_product(WeightFormat::int4, 20, 300, 512), kCpu),
      place(usual_product(WeightFormat::q4_k, 40, 300, 1024), kCpu),
      place(WeightsSpec{.format = WeightFormat::q8_0, .n = 200, .k = 512, .use = WeightsUse::decode}, kCpu),
      place_attention({.sequences = {{70, 150}, {1, 150}}, .key_heads = 2, .key_width = 16, .causal = true},
                      kCpu),
      place_attention({.sequences = {{1, 5000}}, .group = 4, .key_width = 16}, kCpu),
      place_attention(
          {.pass = AttentionPass::any_order, .sequences = {{20, 600}}, .key_heads = 2, .key_width = 16},
          kCpu),
      place_attention(
          {.pass = AttentionPass::backward, .sequences = {{70, 150}}, .key_heads = 2, .key_width = 16}, kCpu),
      place(cases::CacheSpec{.tokens = 500, .heads = 2}, kCpu),
      place_as_partials({.length = 2, .results = kLong / 2}, Mode::exact, kCpu),
      place_in_accumulator({.length = kLong}, kCpu)};
}

Outputs outputs_alone(const PlacedCase& on_cpu) {
  on_cpu.run(Context::cpu({.threads = 1}));
  return on_cpu.read();
}

void on_threads(int threads, int count, const std::function<void(int, int)>& body) {
  std::latch ready(threads);
  std::vector<std::jthread> running(threads);
  for (int thread = 0; thread < threads; ++thread) {
    running[thread] = std::jthread([&, thread] {
      ready.arrive_and_wait();
      for (int index = thread; index < count; index += threads) {
        EXPECT_NO_THROW(body(index, thread)) << "at index " << index;
      }
    });
  }
}

}  // namespace repro::tests
