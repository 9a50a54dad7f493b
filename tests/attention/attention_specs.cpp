#include "tests/attention/attention_specs.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <numbers>

#include "tests/attention/attention_testing.hpp"

namespace repro::tests {
namespace {

constexpr std::array kHidings{Hiding::flag, Hiding::minus_infinity, Hiding::lowest, Hiding::minus_10000};

bool is_specified(const AttentionSpec& spec) {
  if (spec.pass == AttentionPass::any_order) return !spec.dropout && spec.input != DType::f64;
  if (spec.value_type || (spec.key_type && (spec.key_type != DType::e4m3 || size_of(spec.input) != 2))) {
    return false;
  }
  if (spec.pass == AttentionPass::ordered) return true;
  // Gradients are specified where everything stays finite.
  const auto is_tame = [](Values values) {
    return values == Values::normal || values == Values::sparse || values == Values::tiny;
  };
  return !spec.key_type && spec.key_layout != KeyLayout::paged && spec.oddity == Oddity::none &&
         is_tame(spec.scored) && (is_tame(spec.summed) || spec.summed == Values::spread) &&
         std::abs(spec.scale.value_or(1)) < 100;
}

class Variants {
 public:
  explicit Variants(const std::vector<AttentionSpec>& bases) : bases_(bases) {}

  AttentionSpec& add() {
    AttentionSpec& spec = all.emplace_back(bases_[all.size() % bases_.size()]);
    spec.seed = all.size();
    return spec;
  }

  AttentionSpec& add(std::vector<cases::SequenceSize> sequences, bool causal) {
    AttentionSpec& spec = add();
    spec.sequences = std::move(sequences);
    spec.causal = causal;
    return spec;
  }

  std::vector<AttentionSpec> all;

 private:
  const std::vector<AttentionSpec>& bases_;
};

void vary_nothing(Variants& variants) {
  variants.add({{128, 128}}, false).key_heads = 1;
  for (const bool causal : {false, false, true, true, true, false}) variants.add().causal = causal;
}

void vary_lengths(Variants& variants) {
  for (const int length : {1, 15, 17, 64, 65, 127, 129, 257}) variants.add({{length, length}}, true);
  for (const int keys : {1, 63, 128, 511, 512, 513, 1025}) variants.add({{keys % 97, keys}}, keys % 3 == 0);
}

void vary_long_lengths(Variants& variants) {
  for (const int keys : {4096, 4097, 5121, 7300}) variants.add({{130, keys}}, keys % 2 != 0).key_heads = 1;
  variants.add({{1300, 1300}}, true).key_heads = 1;
  // Any order carries its digits every 16,384 keys.
  variants.add({{20, 33'000}}, true).key_heads = 1;
}

void vary_alignment(Variants& variants) {
  for (const auto alignment : {QueryAlignment::last, QueryAlignment::first}) {
    for (const cases::SequenceSize size : {cases::SequenceSize{140, 9}, {14, 5}, {70, 600}}) {
      variants.add({size, size}, true).alignment = alignment;
    }
    AttentionSpec& spec = variants.add({{200, 30}, {14, 3}}, false);
    spec.alignment = alignment;
    spec.window = 6;
    spec.alibi = true;
  }
}

void add_widths(Variants& variants, std::initializer_list<std::pair<int, int>> widths) {
  for (const auto& [of_keys, of_values] : widths) {
    AttentionSpec& spec = variants.add({{140, 540}}, true);
    spec.key_width = of_keys;
    spec.value_width = of_values;
  }
}

void vary_narrow_heads(Variants& variants) {
  add_widths(variants, {{8, 8}, {24, 24}, {64, 64}, {72, 72}, {96, 96}, {128, 128}, {128, 64}, {32, 120}});
}

void vary_wide_heads(Variants& variants) {
  add_widths(variants, {{192, 128}, {256, 256}, {64, 256}, {136, 136}, {256, 8}, {160, 200}});
}

void vary_odd_heads(Variants& variants) {
  add_widths(variants, {{5, 5}, {1, 33}, {100, 100}, {300, 300}, {576, 512}, {129, 7}, {0, 8}, {8, 0}});
}

void vary_groups(Variants& variants) {
  for (const int group : {1, 3, 4, 7, 8, 16, 32, 130}) {
    AttentionSpec& spec = variants.add({{70, group < 16 ? 600 : 140}}, true);
    spec.group = group;
    spec.key_heads = group < 4 ? 3 : 1;
    spec.sinks = group % 2 != 0;
  }
}

void vary_types(Variants& variants) {
  for (const DType input : {DType::bf16, DType::f16, DType::f32, DType::f64}) {
    for (const bool narrow : {false, true}) {
      AttentionSpec& spec = variants.add();
      if (size_of(input) == 2 || spec.arithmetic == Arithmetic::ieee ||
          spec.pass == AttentionPass::any_order) {
        spec.input = input;
      }
      spec.narrow_outputs = narrow;
      spec.logsumexp = !narrow;
    }
  }
  for (const auto& [of_keys, of_values] :
       {std::pair{DType::f16, DType::e4m3}, {DType::f32, DType::bf16}, {DType::e4m3, DType::f32}}) {
    AttentionSpec& spec = variants.add();
    spec.key_type = of_keys;
    spec.value_type = of_values;
  }
}

void vary_e4m3(Variants& variants) {
  for (int turn = 0; turn < 6; ++turn) {
    AttentionSpec& spec = variants.add();
    spec.key_type = DType::e4m3;
    spec.key_layout = static_cast<KeyLayout>(turn / 2);
    spec.spare_keys = 5 * (turn % 2);
    spec.key_scale = 0.37;
    spec.value_scale = 2.9;
    spec.summed = turn % 2 == 0 ? Values::whole_range : Values::tiny;
  }
}

void vary_pages(Variants& variants) {
  for (const int page_size : {1, 3, 16, 256, 64, 48}) {
    for (const bool fills_pages : {false, true}) {
      AttentionSpec& spec =
          fills_pages ? variants.add({{40, 768}}, true) : variants.add({{140, 600}, {140, 145}}, true);
      spec.key_layout = KeyLayout::paged;
      spec.page_size = page_size;
      spec.cache.by_head = fills_pages;
    }
  }
}

void vary_packing(Variants& variants) {
  for (const KeyLayout layout : {KeyLayout::dense, KeyLayout::packed, KeyLayout::paged}) {
    variants.add({{130, 130}, {7, 7}, {65, 65}, {200, 200}}, true).key_layout = layout;
    AttentionSpec& mixed = variants.add({{1, 1100}, {150, 600}, {1, 1}, {3, 520}, {17, 17}, {1, 90}}, true);
    mixed.key_layout = layout;
    mixed.spare_keys = 9;
    AttentionSpec& even = variants.add({{33, 140}, {33, 20}}, false);
    even.key_layout = layout;
    even.packed_queries = layout == KeyLayout::dense;
  }
}

void vary_emptiness(Variants& variants) {
  for (const KeyLayout layout : {KeyLayout::dense, KeyLayout::packed, KeyLayout::paged}) {
    variants.add({{0, 40}, {1, 0}, {0, 0}, {70, 0}, {20, 50}, {0, 0}}, true).key_layout = layout;
    AttentionSpec& keyless = variants.add({{20, 0}, {20, 0}}, false);
    keyless.key_layout = layout;
    keyless.sinks = layout == KeyLayout::packed;
  }
  variants.add({{0, 30}}, true);
  variants.add({}, true);
}

void vary_many_sequences(Variants& variants) {
  for (const KeyLayout layout : {KeyLayout::packed, KeyLayout::paged, KeyLayout::dense}) {
    AttentionSpec& spec = variants.add({}, true);
    for (int i = 0; i < 300; ++i)
      spec.sequences.push_back({layout == KeyLayout::dense ? 2 : i * 7 % 20, i * 13 % 31});
    spec.key_layout = layout;
    spec.key_heads = 1;
  }
}

void vary_strides(Variants& variants) {
  using enum Storage;
  for (const Storage storage : {rows, packed_rows, misaligned_rows, columns, strided, reversed}) {
    for (const bool inputs_too : {false, true}) {
      AttentionSpec& spec = variants.add({{70, 200}, {70, 150}}, true);
      spec.outputs = spec.scores = {storage, !inputs_too};
      if (inputs_too) spec.queries = spec.cache = {storage, true};
      spec.narrow_outputs = spec.seed % 4 < 2;
      spec.random_bias = spec.alibi = spec.seed % 3 == 0;
    }
  }
}

void vary_windows(Variants& variants) {
  for (const int window : {1, 7, 128, 300, 513, 5000}) {
    for (const bool causal : {true, false}) {
      AttentionSpec& spec = variants.add({{150, 900}, {150, 150}}, causal);
      spec.window = window;
      spec.key_layout = window % 2 != 0 && causal ? KeyLayout::paged : KeyLayout::dense;
    }
  }
}

void vary_dropped_keys(Variants& variants) {
  for (const int dropped : {1, 128, 500, 3900, 5000, 1'000'000'003}) {
    AttentionSpec& spec = variants.add({{140, 700}, {140, 300}}, dropped != 128);
    spec.window = 560;
    spec.dropped_keys = dropped;
    spec.mask = dropped == 500 ? MaskPattern::left_padding : MaskPattern::none;
  }
}

void vary_scales(Variants& variants) {
  for (const double scale : {1.0, 7.3, -0.2, 0.0, 1e-12}) variants.add().scale = scale;
  for (const double value_scale : {-3.0, 0.0, 1e-30}) variants.add().value_scale = value_scale;
}

void vary_soft_caps(Variants& variants) {
  for (const double cap : {50.0, 1.5, 0.01, 3000.0}) {
    AttentionSpec& spec = variants.add();
    spec.soft_cap = cap;
    spec.scale = cap > 10 ? 3 : 0.2;
    spec.random_bias = cap < 1;
  }
}

void vary_alibi_and_sinks(Variants& variants) {
  for (int turn = 0; turn < 8; ++turn) {
    AttentionSpec& spec = variants.add();
    spec.alibi = turn < 5;
    spec.sinks = turn > 3;
    spec.causal = turn % 3 != 1;
    spec.mask = turn == 2 || turn == 7 ? MaskPattern::holes : MaskPattern::none;
    spec.bias_type = std::array{DType::f32, DType::bf16, DType::f16}[turn % 3];
  }
}

void vary_biases(Variants& variants) {
  for (int turn = 0; turn < 6; ++turn) {
    AttentionSpec& spec = variants.add();
    spec.random_bias = true;
    spec.axes = static_cast<ScoreAxes>(turn % 4);
    spec.bias_type = std::array{spec.working_type(), DType::bf16, DType::f16}[turn % 3];
    spec.causal = turn % 2 == 0;
  }
}

void vary_dropout(Variants& variants) {
  for (const ScoreAxes axes : {ScoreAxes::all, ScoreAxes::rows, ScoreAxes::entries}) {
    AttentionSpec& spec = variants.add();
    spec.dropout = true;
    spec.value_scale = 4.0 / 3;
    spec.axes = axes;
    spec.mask = axes == ScoreAxes::rows ? MaskPattern::gaps : MaskPattern::none;
  }
}

template <MaskPattern kPattern>
void vary_mask(Variants& variants) {
  for (int turn = 0; turn < 9; ++turn) {
    AttentionSpec& spec = variants.add({{200, 200}, {200, 760}}, turn % 3 == 0);
    spec.mask = kPattern;
    spec.causal_mask = turn % 3 == 1;
    spec.hiding = kHidings[turn % 4];
    spec.bias_type = std::array{DType::f32, DType::bf16, DType::f16}[turn / 3];
    spec.axes = turn < 5 ? ScoreAxes::rows : static_cast<ScoreAxes>(turn % 4);
    spec.window = turn == 4 ? 90 : 0;
    spec.key_layout = turn < 7 ? KeyLayout::dense : static_cast<KeyLayout>(turn - 6);
    spec.random_bias = turn == 8;
  }
}

void vary_long_masks(Variants& variants) {
  for (const MaskPattern pattern : {MaskPattern::left_padding, MaskPattern::gaps, MaskPattern::sliding}) {
    AttentionSpec& spec = variants.add({{70, 7500}}, true);
    spec.mask = pattern;
    spec.key_heads = 1;
  }
}

void vary_masked_nan(Variants& variants) {
  using enum MaskPattern;
  for (const MaskPattern pattern : {left_padding, right_padding, packing, gaps, holes, sliding}) {
    AttentionSpec& spec = variants.add({{100, 700}, {100, 250}}, pattern != right_padding);
    spec.mask = pattern;
    spec.hiding = kHidings[spec.seed % 4];
    spec.oddity = Oddity::nan_in_masked_keys;
  }
}

void vary_late_nan(Variants& variants) {
  for (int turn = 0; turn < 6; ++turn) {
    AttentionSpec& spec = variants.add({{150, 150}, {150, 600}}, turn % 3 != 2);
    spec.causal_mask = !spec.causal;
    spec.window = turn % 2 == 0 ? 0 : 40;
    spec.oddity = Oddity::nan_in_late_keys;
  }
}

void vary_huge_scores(Variants& variants) {
  for (const double scale : {300.0, 1e5, 4e5, 1e9, 1e30, 1e38}) variants.add().scale = scale;
  for (const Values values : {Values::spread, Values::huge}) variants.add().scored = values;
  for (const double cap : {0.0, 0.0, 30.0}) {
    AttentionSpec& spec = variants.add();
    spec.oddity = Oddity::infinite_scores;
    spec.soft_cap = cap;
  }
  variants.add({{3, 1}, {3, 1}}, false).oddity = Oddity::infinite_scores;
}

void vary_values(Variants& variants) {
  using enum Values;
  for (const Values values : {spread, tiny, sparse, least, greatest, whole_range, near_two}) {
    variants.add().summed = values;
  }
  for (const Values values : {tiny, sparse, near_two}) variants.add().scored = values;
  variants.add({{40, 40}}, true).summed = special;
}

void vary_weight_grid(Variants& variants) {
  for (const DType input : {DType::bf16, DType::f16}) {
    AttentionSpec& spec =
        variants.add(std::vector<cases::SequenceSize>(input == DType::f16 ? 64 : 256, {16, 2}), false);
    spec.input = input;
    spec.key_heads = 1;
    spec.group = 32;
    spec.key_width = spec.value_width = 8;
    spec.scale = std::numbers::ln2;
    spec.oddity = Oddity::weight_grid;
  }
}

template <int kRound>
void vary_everything(Variants& variants) {
  constexpr int kCount = 15;
  for (int turn = 0; turn < kCount; ++turn) {
    AttentionSpec& spec = variants.add();
    spec = random_attention_spec(spec, kRound * kCount + turn);
  }
}

const std::map<std::string, void (*)(Variants&)>& feature_table() {
  static const std::map<std::string, void (*)(Variants&)> table{
      {"Plain", vary_nothing},
      {"Lengths", vary_lengths},
      {"LongLengths", vary_long_lengths},
      {"Alignment", vary_alignment},
      {"NarrowHeads", vary_narrow_heads},
      {"WideHeads", vary_wide_heads},
      {"OddHeads", vary_odd_heads},
      {"Groups", vary_groups},
      {"Types", vary_types},
      {"E4m3", vary_e4m3},
      {"Pages", vary_pages},
      {"Packing", vary_packing},
      {"Emptiness", vary_emptiness},
      {"ManySequences", vary_many_sequences},
      {"Strides", vary_strides},
      {"Windows", vary_windows},
      {"DroppedKeys", vary_dropped_keys},
      {"Scales", vary_scales},
      {"SoftCaps", vary_soft_caps},
      {"AlibiAndSinks", vary_alibi_and_sinks},
      {"Biases", vary_biases},
      {"Dropout", vary_dropout},
      {"MaskOfLeftPadding", vary_mask<MaskPattern::left_padding>},
      {"MaskOfRightPadding", vary_mask<MaskPattern::right_padding>},
      {"MaskOfPacking", vary_mask<MaskPattern::packing>},
      {"MaskOfGaps", vary_mask<MaskPattern::gaps>},
      {"MaskOfHoles", vary_mask<MaskPattern::holes>},
      {"MaskThatSlides", vary_mask<MaskPattern::sliding>},
      {"MaskOfLongRows", vary_long_masks},
      {"NanInMaskedKeys", vary_masked_nan},
      {"NanInLateKeys", vary_late_nan},
      {"HugeScores", vary_huge_scores},
      {"Values", vary_values},
      {"WeightGrid", vary_weight_grid},
      {"Random1", vary_everything<0>},
      {"Random2", vary_everything<1>},
      {"Random3", vary_everything<2>}};
  return table;
}

class AttentionDraws {
 public:
  explicit AttentionDraws(std::uint64_t seed) : engine_(seed) {}

  AttentionSpec draw(const AttentionSpec& base) {
    AttentionSpec spec{.pass = base.pass, .input = base.input, .arithmetic = base.arithmetic};
    draw_sizes(spec);
    draw_layouts(spec);
    draw_options(spec);
    draw_contents(spec);
    return spec;
  }

 private:
  std::int64_t below(std::int64_t limit) { return static_cast<std::int64_t>(engine_() % limit); }
  bool one_in(int count) { return below(count) == 0; }
  template <class Choice>
  Choice pick(std::initializer_list<Choice> choices) {
    return choices.begin()[below(std::ssize(choices))];
  }

  void draw_sizes(AttentionSpec& spec) {
    const bool is_even = one_in(2);
    spec.sequences.resize(1 + below(3));
    for (cases::SequenceSize& size : spec.sequences) {
      size.queries = one_in(4) ? 1 : below(pick({6, 40, 300}));
      size.keys = one_in(4) ? size.queries : below(pick({40, 300, 700, 1500}));
      if (is_even) size.queries = spec.sequences[0].queries;
    }
    spec.key_heads = 1 + below(2);
    spec.group = pick({1, 1, 2, 3, 4, 8});
    spec.key_width = one_in(8) ? 1 + below(140) : one_in(2) ? pick({64, 128}) : 8 + 8 * below(pick({16, 32}));
    spec.value_width = one_in(5) ? 8 + 8 * below(32) : spec.key_width;
  }

  void draw_layouts(AttentionSpec& spec) {
    spec.packed_queries = one_in(4);
    spec.key_layout = static_cast<KeyLayout>(below(3));
    spec.page_size = pick({1, 3, 16, 16, 32, 100, 256});
    spec.spare_keys = one_in(3) ? below(70) : 0;
    for (cases::HeadsLayout* layout : {&spec.queries, &spec.cache, &spec.outputs, &spec.scores}) {
      layout->storage =
          one_in(8) ? static_cast<Storage>(below(8)) : pick({Storage::rows, Storage::packed_rows});
      layout->by_head = one_in(2);
    }
    if (one_in(6)) spec.key_type = DType::e4m3;
    spec.narrow_outputs = one_in(4);
    spec.logsumexp = !one_in(4);
  }

  void draw_options(AttentionSpec& spec) {
    if (one_in(3)) spec.scale = pick({0.01, 0.7, 3.0, -0.3, 2e5});
    spec.causal = !one_in(3);
    spec.alignment = one_in(5) ? QueryAlignment::first : QueryAlignment::last;
    spec.window = one_in(3) ? 1 + below(pick({20, 700})) : 0;
    spec.dropped_keys = spec.window != 0 && one_in(2) ? below(6000) : 0;
    spec.soft_cap = one_in(6) ? pick({2.0, 50.0}) : 0;
    spec.alibi = one_in(6);
    spec.sinks = one_in(4);
    spec.dropout = one_in(12);
    spec.key_scale = one_in(6) ? 0.6 : 1;
    spec.value_scale = one_in(6) ? 1.7 : 1;
  }

  void draw_contents(AttentionSpec& spec) {
    if (one_in(3)) {
      spec.mask = static_cast<MaskPattern>(below(7));
      spec.causal_mask = one_in(3);
      spec.hiding = kHidings[below(4)];
    }
    spec.random_bias = one_in(8);
    spec.bias_type = pick({DType::f16, DType::bf16, DType::f32, spec.working_type()});
    spec.axes = one_in(2) ? ScoreAxes::rows : static_cast<ScoreAxes>(below(4));
    if (one_in(8)) spec.scored = pick({Values::sparse, Values::tiny, Values::spread});
    if (one_in(3)) spec.summed = pick({Values::sparse, Values::tiny, Values::spread, Values::greatest});
    if (one_in(4)) spec.oddity = static_cast<Oddity>(1 + below(3));
  }

  std::mt19937_64 engine_;
};

}  // namespace

std::vector<std::string> attention_features() {
  std::vector<std::string> names;
  for (const auto& [name, vary] : feature_table()) names.push_back(name);
  return names;
}

std::vector<AttentionSpec> specs_of_feature(const std::string& feature,
                                            const std::vector<AttentionSpec>& bases) {
  Variants variants(bases);
  feature_table().at(feature)(variants);
  std::erase_if(variants.all, std::not_fn(is_specified));
  return variants.all;
}

AttentionSpec random_attention_spec(const AttentionSpec& base, std::uint64_t seed) {
  AttentionDraws draws(seed);
  AttentionSpec spec = draws.draw(base);
  while (!is_specified(spec)) spec = draws.draw(base);
  spec.seed = seed;
  return spec;
}

AttentionSpec within(AttentionSpec spec, double operations) {
  // One could not tell a query from the next.
  constexpr int kFewestQueries = 2;
  while (cost(spec).operations > operations) {
    const std::int64_t most = std::ranges::max(spec.sequences, {}, &cases::SequenceSize::queries).queries;
    if (most <= kFewestQueries) break;
    for (cases::SequenceSize& size : spec.sequences) size.queries = std::min(size.queries, most * 3 / 4);
  }
  while (cost(spec).operations > 6 * operations && spec.oddity != Oddity::weight_grid) {
    for (cases::SequenceSize& size : spec.sequences) size.keys = size.keys * 3 / 4;
  }
  return spec;
}

}  // namespace repro::tests
