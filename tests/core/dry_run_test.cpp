// A dry run answers as the context would, writes nothing, and never goes by the number of rows.
#include "repro/partials.hpp"
#include "tests/support/gemm_testing.hpp"

namespace repro::tests {
namespace {

using DryRun = OnEachDevice<GemmTest>;
REPRO_RUN_ON_EACH_DEVICE(DryRun);

std::optional<Status> refusal_of(const std::function<void()>& call) {
  try {
    call();
    return std::nullopt;
  } catch (const Error& error) {
    return error.status();
  }
}

// One call of each operation, on `rows` rows of 8. The views lie in `memory`, which may be null.
std::vector<std::function<void(const Context&)>> every_call(std::byte* memory, std::int64_t rows, DType input,
                                                            DType output, Mode mode) {
  const auto at = [memory](int slot) -> void* { return memory == nullptr ? nullptr : memory + 4096 * slot; };
  const MatrixView x = row_major(at(0), input, rows, 8);
  const MatrixView w = row_major(at(1), input, 8, 8);
  const MatrixView out = row_major(at(2), output, rows, 8);
  const MatrixView slots = row_major(at(3), DType::i32, rows, 8);
  const VectorView line{at(1), input, 8};
  const VectorView all{at(0), input, 8 * rows};
  const VectorView results{at(2), output, rows};
  const ScalarView result{at(2), output};
  const auto heads = [](void* data, DType dtype, std::int64_t count, std::int64_t width = 8) {
    return HeadsView{data, dtype, 1, 1, count, width, 0, 0, width};
  };
  const HeadsView queries = heads(at(0), input, rows);
  const HeadsView key = heads(at(1), input, 1);
  const HeadsView attended = heads(at(2), output, rows);
  const AttentionGradients gradients{queries, attended, heads(at(4), output, 1), heads(at(5), output, 1)};
  const AttentionOptions with_logsumexp{.logsumexp = heads(at(3), DType::f32, rows, 1)};
  const auto indices = [at](int slot, std::int64_t size) {
    return IndexView{at(slot), IndexType::i64, size};
  };
  const MatrixView wide = row_major(at(0), input, rows, 32);
  const PackedWeights int4{at(4), {WeightFormat::int4, 8, 32}};
  const PackedWeights q8_0{at(4), {WeightFormat::q8_0, 8, 32}};
  using C = const Context&;
  return {
      [=](C c) { gemm(c, x, w, out, {mode}); },
      [=](C c) {
        gemm(c, strided_batch(x, 2, 0), strided_batch(w, 2, 0), strided_batch(out, 2, 8 * rows), {mode});
      },
      [=](C c) { gemm(c, x, strided_batch(w, 1, 0), out, ConstVectorView{at(3), DType::i32, 1}, {mode}); },
      [=](C c) { gemv(c, x, line, results, {mode}); },
      [=](C c) { gemm_partial(c, x, w, out, {.k = 8}, {mode}); },
      [=](C c) { combine_partials(c, strided_batch(x, 2, 0), out, {mode}); },
      [=](C c) { combine_experts(c, w, slots, x, out); },
      [=](C c) { sum(c, x, 1, results, {mode}); },
      [=](C c) { dot(c, all, all, result, {mode}); },
      [=](C c) { nrm2(c, all, result); },
      [=](C c) { Accumulator().add(c, all); },
      [=](C c) { mean(c, x, results); },
      [=](C c) { rms_norm(c, x, out); },
      [=](C c) { softmax(c, x, out); },
      [=](C c) { activate(c, Activation::silu, x, out); },
      [=](C c) { prefix_sum(c, x, out); },
      [=](C c) { variance(c, x, results); },
      [=](C c) { vector_norm(c, VectorNorm::max, x, results); },
      [=](C c) { top_k(c, x, out, indices(4, 8 * rows)); },
      [=](C c) { sample(c, x, indices(3, rows), indices(3, rows), indices(4, rows), {.logprobs = results}); },
      [=](C c) { scatter_add(c, x, indices(3, rows), out); },
      [=](C c) {
        sort_by_expert(c, indices(3, 8 * rows), {indices(4, 8 * rows), {at(5), DType::i32, 4}, out});
      },
      [=](C c) { cast(c, tensor_view(x), tensor_view(out)); },
      [=](C c) { unary(c, Unary::exp, tensor_view(x), tensor_view(out)); },
      [=](C c) { binary(c, Binary::add, tensor_view(x), tensor_view(line), tensor_view(out)); },
      [=](C c) { gated_activation(c, Activation::silu, tensor_view(x), tensor_view(x), tensor_view(out)); },
      [=](C c) {
        rope(c, tensor_view(at(0), input, {rows, 1, 8}), indices(3, rows), {at(1), input, 4},
             tensor_view(at(2), output, {rows, 1, 8}));
      },
      [=](C c) { gather_rows(c, w, indices(3, rows), out, {.zero_outside = true}); },
      [=](C c) {
        quantise_q8_0(c, row_major(at(0), input, rows, 32), row_major(at(2), DType::i8, rows, 34));
      },
      [=](C c) {
        dequantise_q8_0(c, row_major(at(0), DType::i8, rows, 34), row_major(at(2), output, rows, 32));
      },
      [=](C c) {
        const Codes codes{{1, row_major(at(0), DType::i8, rows, 16)}};
        pack_weights(
            c, {WeightFormat::int4, rows, 32, codes, ConstMatrixBatch{1, row_major(at(1), input, rows, 1)}},
            at(4));
      },
      [=](C c) { decode_weights(c, q8_0, row_major(at(2), output, 8, 32)); },
      [=](C c) {
        gather_rows(c, int4, indices(3, rows), row_major(at(2), output, rows, 32), {.zero_outside = true});
      },
      [=](C c) { gemm(c, wide, int4, out, {mode}); },
      [=](C c) { gemm(c, wide, q8_0, out, ConstVectorView{at(3), DType::i32, 1}, {mode}); },
      [=](C c) { attention(c, queries, key, key, attended, {.any_order = mode == Mode::exact}); },
      [=](C c) { attention_backward(c, queries, key, key, queries, gradients, with_logsumexp); },
      [=](C c) {
        write_cache(c, queries, queries, attended, heads(at(4), output, rows), {at(3), DType::i32, 1});
      }};
}

TEST_P(DryRun, AnswersAsTheContextDoesAtAnyBatchSize) {
  const Context dry = context().dry_run();
  const std::vector<std::byte> zeros(6 * 4096);
  const Buffer memory(device(), zeros);
  int taken = 0;
  int refused = 0;
  // The last type does not exist.
  for (int types = 0; types < 9 * 9; ++types) {
    const auto input = static_cast<DType>(types / 9);
    const auto output = static_cast<DType>(types % 9);
    for (const Mode mode : {Mode::ordered, Mode::exact}) {
      const auto real_calls = every_call(memory.data(), 3, input, output, mode);
      for (std::size_t i = 0; i < real_calls.size(); ++i) {
        const std::optional<Status> real = refusal_of([&] { real_calls[i](context()); });
        ++(real ? refused : taken);
        for (const std::int64_t rows : {0, 1, 1 << 24}) {
          ASSERT_EQ(refusal_of([&] { every_call(nullptr, rows, input, output, mode)[i](dry); }), real)
              << "call " << i << " on " << rows << " rows of " << name(input) << " into " << name(output);
        }
      }
    }
  }
  EXPECT_GT(taken, 300);
  EXPECT_GT(refused, 300);
}

TEST_P(DryRun, WritesNothingAndNeedsNoLivingContext) {
  const Context dry = support::make_context(device()).dry_run();
  const Sample sample({.m = 3, .n = 5, .k = 70, .split_k = 2});
  PlacedSample placed(sample, device());
  EXPECT_TRUE(same_bits(placed.run(dry), sample.c));
  EXPECT_EQ(dry.default_arithmetic(DType::bf16), arithmetic());
  EXPECT_EQ(placed.scratch_size(dry).preferred_bytes, placed.scratch_size(context()).preferred_bytes);
  EXPECT_THAT([&] { gemm(dry, placed.a(), placed.a(), placed.c()); },
              fails_with(Status::invalid_argument, "must match"));
}

}  // namespace
}  // namespace repro::tests
