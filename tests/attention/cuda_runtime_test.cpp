// Attention in graphs, and past 32-bit offsets.
#include "src/support/cuda_handles.hpp"
#include "tests/attention/shared_cache.hpp"

namespace repro::tests {
namespace {

using support::check_cuda;

class AttentionRuntime : public OnGpu<DeviceTest> {
 protected:
  // Each replay shares the queries out anew, if they are packed, and gives each sequence another length.
  void replay_with_other_lengths(const AttentionSpec& spec) const {
    const support::Stream stream = support::make_stream();
    const Context gpu = Context::cuda(stream.get());
    AttentionSample sample(pinned(spec, arithmetic()));
    PlacedAttention placed(sample, Device::cuda);
    const support::Graph graph = support::capture(stream.get(), [&] { placed.call(gpu); });
    std::mt19937_64 random(1);
    for (int replay = 0; replay < 6; ++replay) {
      placed.reset();
      check_cuda(cudaGraphLaunch(graph.get(), stream.get()));
      ASSERT_TRUE(same_results(placed.read(), cpu_results(sample)))
          << "replay " << replay << " of " << describe(spec);
      const std::int64_t count = std::ssize(spec.sequences);
      for (std::int64_t i = 0; i < count; ++i) {
        sample.key_lengths->set_bits(0, i, random() % (spec.sequences[i].keys + 1));
        if (!sample.query_starts || i == 0) continue;
        const std::uint64_t first = sample.query_starts->bits(0, i - 1);
        const std::uint64_t room = sample.query_starts->bits(0, count) - first;
        sample.query_starts->set_bits(
            0, i, first + (random() % 2 == 0 ? std::min<std::uint64_t>(1, room) : random() % (room + 1)));
      }
    }
  }
};

TEST_F(AttentionRuntime, AGraphOfDecodingReplaysWithOtherLengths) {
  for (const AttentionPass pass : {AttentionPass::ordered, AttentionPass::any_order}) {
    replay_with_other_lengths({.pass = pass,
                               .sequences = {{1, 5300}, {1, 900}},
                               .group = 4,
                               .key_width = 128,
                               .key_layout = KeyLayout::paged,
                               .causal = true});
  }
}

TEST_F(AttentionRuntime, AGraphOfAMixedBatchReplaysWithOtherLengths) {
  for (const AttentionPass pass :
       {AttentionPass::ordered, AttentionPass::any_order, AttentionPass::backward}) {
    replay_with_other_lengths(
        {.pass = pass,
         .sequences = {{1, 1100}, {200, 700}, {1, 300}, {90, 600}},
         .group = 2,
         .key_layout = pass == AttentionPass::backward ? KeyLayout::dense : KeyLayout::paged,
         .causal = true});
  }
}

// Attention may start while the write before it still runs.
TEST_F(AttentionRuntime, AGraphReadsWhatItHasJustWrittenToTheCache) {
  const support::Stream stream = support::make_stream();
  const Context gpu = Context::cuda(stream.get());
  for (const std::int64_t queries : {1, 130}) {
    AttentionSpec spec =
        pinned({.sequences = {{queries, 2048}}, .key_heads = 2, .causal = true}, arithmetic());
    AttentionSample sample(spec);
    SharedCache cache(sample, Device::cuda, 200, SharedCache::Turns::by_page);
    const support::Graph graph = support::capture(stream.get(), [&] { cache.write_and_attend(gpu); });
    for (int replay = 0; replay < 4; ++replay) {
      sample.keys.matrix.fill(Values::normal, 2 * replay);
      sample.values.matrix.fill(Values::normal, 2 * replay + 1);
      cache.dense.reset();
      check_cuda(cudaGraphLaunch(graph.get(), stream.get()));
      ASSERT_TRUE(same_results(cache.dense.read(), cpu_results(sample))) << describe(spec);
    }
  }
}

TEST_F(AttentionRuntime, OffsetsIntoACachePass32Bits) {
  constexpr std::int64_t kPages = (1 << 20) + 20;
  for (const AttentionPass pass : {AttentionPass::ordered, AttentionPass::any_order}) {
    for (const std::int64_t queries : {1, 130}) {
      const AttentionSample sample(
          pinned({.pass = pass, .sequences = {{queries, 640}}, .key_heads = 2}, arithmetic()));
      std::size_t free_bytes = 0;
      std::size_t all_bytes = 0;
      check_cuda(cudaMemGetInfo(&free_bytes, &all_bytes));
      if (free_bytes < SharedCache::bytes(sample.spec, kPages) * 3 / 2)
        GTEST_SKIP() << "this needs 12 GiB on the GPU";
      const SharedCache cache(sample, Device::cuda, kPages, SharedCache::Turns::by_page);
      cache.write_and_attend(context());
      EXPECT_TRUE(same_results(cache.dense.read(), cpu_results(sample))) << describe(sample.spec);
    }
  }
}

}  // namespace
}  // namespace repro::tests
