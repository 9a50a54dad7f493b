// Any-order attention. A first pass keeps the scores and finds where the weights are cut, and a second adds
// up.
#include <array>
#include <optional>

#include "kernels/attention/any_order_rules.hpp"
#include "kernels/attention/cpu/any_order_kernels.hpp"
#include "kernels/attention/cpu/attention.hpp"
#include "kernels/attention/cpu/padded_rows.hpp"

#include "kernels/attention/cpu/row_scores.hpp"
#include "kernels/attention/cpu/worker_maker.hpp"

namespace repro::cpu {
namespace {

// Takes one part of a block's keys.
class AnyOrderWorker {
  static constexpr int kKeys = kAnyOrderKeys;

 public:
  static constexpr int kLeastPart = 4 * kKeys;

  AnyOrderWorker(const AttentionProblem& problem, Target target, int rows, int most_keys, int parts,
                 Pieces& memory)
      : problem_(problem),
        target_(target),
        kernels_(kernels_for<AnyOrderWeightKernels>(target)),
        integers_(kernels_for<IntegerKernels>(target)),
        to_exponent_(static_cast<float>(problem.factors.to_exponent)),
        parts_(parts),
        finder_(problem, target, rows, most_keys, memory),
        key_pairs_(arith::round_up(problem.key_width, kStripRows) / 2),
        queries_(memory.take<Pair>(2 * arith::round_up(rows, 2) * key_pairs_)),
        rounded_(memory.take<Pair>(std::max(rows, kKeys) * key_pairs_)),
        keys_(memory.take<Pair>(kKeys * key_pairs_)),
        values_(kKeys / 2, problem.value_width, memory),
        byte_sums_(rows * kWeightBytes, problem.value_width, memory),
        outputs_(1, problem.value_width, memory),
        numerators_(rows, problem.value_width, memory),
        scores_(memory.take<float>(static_cast<std::size_t>(rows) * part_length(most_keys))),
        value_exponents_(memory.take<int>(part_length(most_keys))),
        query_units_(memory.take<float>(rows)),
        greatest_(memory.take<GreatestExponents>(rows)),
        totals_(memory.take<arith::AnyOrderTotal>(rows)) {}

  void score(const RowBlock& block, int part) {
    const RowTile& tile = tile_.emplace(finder_.as_one_tile(block));
    const int length = part_length(tile.end - tile.first);
    first_ = tile.first + part * length;
    end_ = std::min(first_ + length, tile.end);
    load_queries();
    for (int row = 0; row < block.count; ++row) {
      greatest_[row] = {arith::kNoCut, arith::kNoCut, false};
      if (!has_sinks() || part > 0) continue;
      const Sink sink(problem_, tile.rows[row]);
      kernels_.survey(sink.scores, kStripRows, Sink::kToExponent, sink.no_values, greatest_[row]);
      greatest_[row].of_terms = arith::kNoCut;
    }
    for (int position = first_; position < end_; position += kKeys) score_span(span_at(position));
  }

  // `team` has a worker for each part, which has scored it.
  void add_up(std::span<const AnyOrderWorker> team) {
    const std::size_t count = tile_->rows.size();
    for (std::size_t row = 0; row < count; ++row) {
      arith::AnyOrderTotal& total = totals_[row] = {};
      for (const AnyOrderWorker& worker : team) {
        const GreatestExponents& found = worker.greatest_[row];
        total.denominator_cut = std::max(total.denominator_cut, arith::cut_for(found.of_weights));
        total.numerator_cut = std::max(total.numerator_cut, arith::cut_for(found.of_terms));
        total.is_nan |= found.is_nan;
      }
    }
    numerators_.clear(count);
    for (int start = first_; start < end_; start += kMostIntegerTerms) {
      byte_sums_.clear(count * kWeightBytes);
      for (int position = start; position < std::min(start + kMostIntegerTerms, end_); position += kKeys) {
        add_span(span_at(position));
      }
      integers_.carry(byte_sums_.from(0), static_cast<int>(count), numerators_[0]);
    }
  }

  // This is the team's first worker.
  void finish(std::span<const AnyOrderWorker> team) {
    for (int index = 0; index < std::ssize(tile_->rows); ++index) {
      for (const AnyOrderWorker& other : team.subspan(1)) {
        totals_[index].denominator += other.totals_[index].denominator;
        for (int col = 0; col < problem_.value_width; ++col)
          numerators_[index][col] += other.numerators_[index][col];
      }
      store(index);
    }
  }

 private:
  // A span of its own, with one key.
  struct Sink {
    static constexpr float kToExponent = arith::Constants<float>::kLog2E;

    Sink(const AttentionProblem& problem, const QueryRow& row) {
      std::ranges::fill(scores, -INFINITY);
      scores[0] = arith::load_real<float>(problem.sinks, row.head);
    }

    float scores[kStripRows];
    int no_values[kStripRows] = {};
  };

  [[nodiscard]] bool has_sinks() const { return problem_.sinks.data != nullptr; }
  [[nodiscard]] int part_length(int keys) const {
    return arith::round_up(arith::ceil_div(keys, parts_), kKeys);
  }
  [[nodiscard]] KeySpan span_at(int position) const {
    return {*tile_, position, 0, std::min(kKeys, end_ - position)};
  }

  [[nodiscard]] float* scores_of(const KeySpan& span, std::ptrdiff_t row) const {
    return scores_ + (span.start - first_) * std::ssize(tile_->rows) + row * kKeys;
  }

  // The lanes from the heads' count up to `end` count as zeros.
  void find_exponents(const Heads& heads, int end, int* exponents) const {
    std::uint32_t magnitudes[kSpanKeys] = {};
    integers_.find_magnitudes(heads, magnitudes);
    for (int i = 0; i < end; ++i) exponents[i] = arith::SharedExponent::of(magnitudes[i]).exponent;
  }

  static std::array<float, kSpanKeys> factors_for(const int* exponents, int count) {
    std::array<float, kSpanKeys> factors;
    for (int i = 0; i < count; ++i) factors[i] = arith::SharedExponent{exponents[i]}.to_integers();
    return factors;
  }

  void load_queries() {
    Heads heads;
    heads.fetched_bytes = heads.count = 0;
    for (const QueryRow& row : tile_->rows) {
      heads.shape = row_line(problem_.queries, tile_->sequence, row, problem_.key_width);
      heads.starts[heads.count++] = static_cast<const char*>(heads.shape.data);
    }
    int exponents[kSpanKeys];
    find_exponents(heads, heads.count, exponents);
    integers_.round_along(heads, factors_for(exponents, heads.count).data(), {rounded_, key_pairs_});
    integers_.split_queries({rounded_, key_pairs_}, heads.count, queries_);
    for (int row = 0; row < heads.count; ++row)
      query_units_[row] = arith::SharedExponent{exponents[row]}.unit();
  }

  void score_span(const KeySpan& span) {
    const std::span<QueryRow> rows = span.rows();
    if (rows.empty()) return;
    const std::ptrdiff_t first = rows.data() - tile_->rows.data();
    const auto count = static_cast<int>(rows.size());
    int* value_exponents = value_exponents_ + (span.start - first_);
    find_exponents(find_heads(problem_, problem_.values, problem_.value_width, span), span.lanes(),
                   value_exponents);
    const Heads keys = find_heads(problem_, problem_.keys, problem_.key_width, span);
    int key_exponents[kKeys];
    find_exponents(keys, span.lanes(), key_exponents);
    integers_.round_along(keys, factors_for(key_exponents, span.end).data(), {rounded_, key_pairs_});
    integers_.transpose_keys({rounded_, key_pairs_}, span.lanes(), keys_);
    // A value that is not finite reaches the rows that see it through its key's score.
    float key_units[kKeys];
    for (int lane = 0; lane < span.lanes(); ++lane) {
      const bool is_finite = arith::SharedExponent{value_exponents[lane]}.is_finite();
      key_units[lane] = is_finite ? arith::SharedExponent{key_exponents[lane]}.unit() : NAN;
    }
    integers_.find_dots({queries_ + 2 * first * key_pairs_, query_units_ + first, count},
                        {keys_, key_units, span.lanes()}, key_pairs_, scores_of(span, first));
    RowScores<float> seen(problem_, target_, span);
    for (int row = 0; row < count; ++row) {
      float* scores = scores_of(span, first + row);
      seen.select(rows[row]);
      seen.score(scores);
      seen.hide(scores, -INFINITY);
      kernels_.survey(scores, span.lanes(), to_exponent_, value_exponents, greatest_[first + row]);
    }
  }

  void add_span(const KeySpan& span) {
    const std::span<QueryRow> rows = span.rows();
    if (rows.empty()) return;
    const std::ptrdiff_t first = rows.data() - tile_->rows.data();
    const int* value_exponents = value_exponents_ + (span.start - first_);
    integers_.round_across(find_heads(problem_, problem_.values, problem_.value_width, span),
                           factors_for(value_exponents, span.end).data(), values_.from(0));
    for (std::ptrdiff_t row = first; row < first + std::ssize(rows); ++row) {
      arith::AnyOrderTotal& total = totals_[row];
      std::uint32_t weights[kKeys];
      total.denominator += kernels_.weigh(scores_of(span, row), span.lanes(), to_exponent_, value_exponents,
                                          total.denominator_cut, total.numerator_cut, weights);
      integers_.add_values(weights, span.lanes(), values_.from(0), byte_sums_[row * kWeightBytes]);
    }
  }

  void store(int index) {
    const QueryRow& row = tile_->rows[index];
    arith::AnyOrderTotal& total = totals_[index];
    if (has_sinks()) {
      const Sink sink(problem_, row);
      std::uint32_t unused[kStripRows];
      total.denominator += kernels_.weigh(sink.scores, kStripRows, Sink::kToExponent, sink.no_values,
                                          total.denominator_cut, 0, unused);
    }
    const double factor = total.output_factor(problem_.factors);
    float* outputs = outputs_[0];
    for (int col = 0; col < problem_.value_width; ++col) {
      outputs[col] = static_cast<float>(std::fma(static_cast<double>(numerators_[index][col]), factor, 0.0));
    }
    kernels_for<LineKernels<float>>(target_).store(
        outputs, row_line(problem_.out, tile_->sequence, row, problem_.value_width));
    if (const auto& view = problem_.logsumexp; view.data != nullptr) {
      arith::store_real(view.data, view.dtype, row_index(view, tile_->sequence, row), total.logsumexp());
    }
  }

  const AttentionProblem& problem_;
  Target target_;
  const AnyOrderWeightKernels& kernels_;
  const IntegerKernels& integers_;
  float to_exponent_;
  int parts_;
  RowFinder finder_;
  int key_pairs_;  // in a query or key
  Pair* queries_;
  Pair* rounded_;  // queries or keys on their way there
  Pair* keys_;
  PaddedRows<Pair> values_;
  PaddedRows<std::uint32_t> byte_sums_;
  PaddedRows<float> outputs_;
  PaddedRows<std::int64_t> numerators_;
  float* scores_;  // [span][row][lane]
  int* value_exponents_;
  float* query_units_;
  GreatestExponents* greatest_;
  arith::AnyOrderTotal* totals_;
  std::optional<RowTile> tile_;
  int first_ = 0;  // of this part's positions
  int end_ = 0;
};

}  // namespace

void any_order_attention(const AttentionProblem& problem, Target target, ThreadPool& pool) {
  constexpr int kMostScores = 1 << 21;
  constexpr int kBlockRows = 96;
  static_assert(kBlockRows <= kSpanKeys);
  const int most_keys = longest_sequence(problem);
  const RowBlocks blocks(problem, std::clamp(kMostScores / std::max(most_keys, 1), kThinRows, kBlockRows));
  const int parts = blocks.parts_for(pool.threads(), most_keys / AnyOrderWorker::kLeastPart);
  const WorkerMaker worker_in([&](Pieces& memory) {
    return AnyOrderWorker(problem, target, blocks.most_rows(), most_keys, parts, memory);
  });
  const std::size_t bytes = worker_in.bytes();
  if (parts == 1) {
    const ThreadMemory threads(pool, blocks.count(), bytes);
    return pool.run(blocks.count(), [&](std::int64_t block, int thread) {
      AnyOrderWorker worker = worker_in(threads.of(thread));
      worker.score(blocks[block], 0);
      worker.add_up({&worker, 1});
      worker.finish({&worker, 1});
    });
  }
  // Each task keeps its memory from one pass to the next.
  const std::int64_t tasks = blocks.count() * parts;
  const ThreadMemory memory(pool, 1, tasks * bytes);
  std::vector<AnyOrderWorker> workers;
  workers.reserve(tasks);
  for (std::int64_t task = 0; task < tasks; ++task) workers.push_back(worker_in(memory.of(0) + task * bytes));
  const auto team_of = [&](std::int64_t block) { return std::span(workers).subspan(block * parts, parts); };
  pool.run(tasks, [&](std::int64_t task, int) {
    workers[task].score(blocks[task / parts], static_cast<int>(task % parts));
  });
  pool.run(tasks, [&](std::int64_t task, int) { workers[task].add_up(team_of(task / parts)); });
  pool.run(blocks.count(), [&](std::int64_t block, int) { workers[block * parts].finish(team_of(block)); });
}

}  // namespace repro::cpu
