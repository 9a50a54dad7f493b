// repro-check compute attention, run as a user runs it.
#include "src/dumps/named_tensors.hpp"
#include "tests/attention/attention_testing.hpp"
#include "tests/check/stored_tensors.hpp"
#include "tests/support/files.hpp"

namespace repro::tests {
namespace {

// Its rows are in the order of the file's axes. What no call has written becomes zero.
Stored stored_heads(const std::string& name, const HostHeads& heads, bool by_head) {
  const HeadsView& shape = heads.shape();
  HostMatrix rows = heads.matrix;
  const std::uint64_t blank = UINT64_MAX >> (64 - 8 * size_of(shape.dtype));
  for (std::int64_t row = 0; row < rows.all_rows(); ++row) {
    for (std::int64_t col = 0; col < shape.width; ++col) {
      if (rows.bits(row, col) == blank) rows.set_bits(row, col, 0);
    }
  }
  return tensor_of(
      name, rows,
      {shape.batch, by_head ? shape.heads : shape.tokens, by_head ? shape.tokens : shape.heads, shape.width});
}

class ComputeAttention : public OnEachDevice<DeviceTest> {
 protected:
  void take(AttentionSpec spec, bool by_head) {
    spec.queries.by_head = spec.cache.by_head = spec.outputs.by_head = by_head;
    spec.scores.by_head = true;
    const AttentionSample& from = sample.emplace(pinned(spec, arithmetic()));
    tensors = {stored_heads("queries", from.queries, by_head), stored_heads("keys", from.keys, by_head),
               stored_heads("values", from.values, by_head)};
    if (spec.pass == AttentionPass::backward)
      tensors.push_back(stored_heads("out_gradient", from.gradient_of_out, by_head));
    for (const auto& [name, scores] :
         {std::pair{"mask", &from.mask}, {"bias", &from.bias}, {"kept", &from.kept}}) {
      if (*scores) tensors.push_back(stored_heads(name, **scores, true));
    }
    for (const auto& [name, row] : {std::pair{"query_starts", &from.query_starts},
                                    {"key_starts", &from.key_starts},
                                    {"key_lengths", &from.key_lengths},
                                    {"dropped_keys", &from.dropped_keys},
                                    {"alibi_slopes", &from.alibi_slopes},
                                    {"sinks", &from.sinks}}) {
      if (*row) tensors.push_back(tensor_of(name, **row, {(*row)->view().cols}));
    }
    if (const auto& table = from.page_table)
      tensors.push_back(tensor_of("page_table", *table, {table->all_rows(), table->view().cols}));
  }

  Stored& tensor(const std::string& name) { return *std::ranges::find(tensors, name, &Stored::name); }

  Outcome compute(std::vector<std::string> flags) {
    write_tensors(input, tensors);
    flags.insert(flags.begin(), {"compute", "attention", input, "-o", output, "--device",
                                 device() == Device::cpu ? "cpu" : "cuda"});
    return run_program("repro-check", flags);
  }

  void expect_models(const std::vector<std::pair<std::string, cases::AttentionResult>>& results,
                     const std::vector<std::string>& flags) {
    const Outcome outcome = compute(flags);
    ASSERT_EQ(outcome.status, 0) << outcome.output;
    const AttentionResults expected = model_results(*sample);
    const dumps::NamedTensors file(output);
    EXPECT_EQ(file.tensors().size(), results.size());
    for (const auto& [name, which] : results) {
      Stored wanted = stored_heads(name, expected[which], sample->spec.outputs.by_head);
      if (tensor("queries").shape.size() == 3) wanted.shape.erase(wanted.shape.begin());
      EXPECT_EQ(file.info(name).shape, wanted.shape) << name;
      EXPECT_TRUE(file.read(name) == wanted.bytes) << name;
    }
  }

  void expect_refusal(const std::vector<std::string>& flags, const std::string& cause) {
    write_text(output, "old");
    const Outcome outcome = compute(flags);
    EXPECT_EQ(outcome.status, 2) << cause;
    EXPECT_THAT(outcome.output, ::testing::HasSubstr(cause));
    EXPECT_EQ(read_text(output), "old");
  }

  TemporaryFolder folder;
  std::string input = folder / "step.safetensors";
  std::string output = folder / "out.safetensors";
  std::optional<AttentionSample> sample;
  std::vector<Stored> tensors;
};

REPRO_RUN_ON_EACH_DEVICE(ComputeAttention);

TEST_P(ComputeAttention, ReplaysPyTorchsTensorsWithTheirGradients) {
  take({.pass = AttentionPass::backward,
        .sequences = {{9, 40}, {9, 40}},
        .key_heads = 2,
        .group = 2,
        .key_width = 16,
        .value_width = 8,
        .narrow_outputs = true,
        .causal = true,
        .alignment = QueryAlignment::first,
        .dropout = true,
        .value_scale = 1.25,
        .mask = MaskPattern::gaps,
        .axes = ScoreAxes::tokens},
       true);
  tensor("mask").in_file = compare::ElementType::u8;
  tensor("mask").shape = {9, 40};
  expect_models({{"out", cases::kOut},
                 {"queries_gradient", cases::kOfQueries},
                 {"keys_gradient", cases::kOfKeys},
                 {"values_gradient", cases::kOfValues}},
                {"--layout", "heads-first", "--causal", "--alignment", "first", "--value-scale", "1.25"});
}

TEST_P(ComputeAttention, ReplaysAnEnginesPagedStep) {
  for (const AttentionPass pass : {AttentionPass::ordered, AttentionPass::any_order}) {
    take({.pass = pass,
          .sequences = {{1, 90}, {7, 30}},
          .group = 3,
          .key_width = 16,
          .key_type = DType::e4m3,
          .key_layout = KeyLayout::paged,
          .scale = 0.3,
          .causal = true,
          .window = 50,
          .dropped_keys = 450,
          .soft_cap = 4,
          .alibi = true,
          .sinks = true,
          .key_scale = 0.7,
          .random_bias = true,
          .axes = ScoreAxes::all},
         false);
    tensor("queries").shape.erase(tensor("queries").shape.begin());
    // As PyTorch would hold them.
    const std::array<std::int64_t, 2> lengths{90, 30};
    const std::span bytes = std::as_bytes(std::span(lengths));
    tensor("key_lengths") = {
        "key_lengths", DType::f64, {2}, {bytes.begin(), bytes.end()}, compare::ElementType::i64};
    std::vector<std::string> flags{"--layout", "tokens-first", "--causal",   "--scale",    "0.3",
                                   "--window", "50",           "--soft-cap", "4",          "--key-scale",
                                   "0.7",      "--out-dtype",  "f32",        "--logsumexp"};
    if (pass == AttentionPass::any_order) flags.emplace_back("--any-order");
    expect_models({{"out", cases::kOut}, {"logsumexp", cases::kLogsumexp}}, flags);
  }
}

TEST_P(ComputeAttention, RefusesWhatDoesNotFit) {
  const std::vector<std::string> flags{"--layout", "tokens-first"};
  const auto refused = [&](const std::string& cause, const std::function<void()>& make_fault) {
    take({.sequences = {{2, 20}, {2, 9}},
          .key_width = 8,
          .key_layout = KeyLayout::paged,
          .mask = MaskPattern::gaps},
         false);
    make_fault();
    expect_refusal(flags, cause);
  };
  refused("key_lengths[0] is 99", [&] { tensor("key_lengths").bytes[0] = std::byte{99}; });
  refused("page_table[0][0] is 77", [&] { tensor("page_table").bytes[0] = std::byte{77}; });
  refused("must be i32 or i64", [&] { tensor("page_table").dtype = DType::f32; });
  refused("must be [sequences, pages]", [&] { tensor("page_table").shape = {4}; });
  refused("must be [tokens, heads, width]", [&] { tensor("queries").shape = {4, 8}; });
  refused("is named bias", [&] { tensor("mask").dtype = DType::f16; });
  refused("values", [&] { tensor("values").name = "v"; });
  expect_refusal({}, "--layout is required");
}

}  // namespace
}  // namespace repro::tests
