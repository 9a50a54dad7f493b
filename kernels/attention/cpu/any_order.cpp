// Any-order attention. A first pass keeps the scores and finds where the weights are cut, and a second adds
// up.
//
// The integers are multiplied by GEMM's chains, within the range in which f64 or f32 is exact. 16-bit
// multiplications would take as many instructions, because they must split their factors into bytes.
#include "kernels/attention/any_order_rules.hpp"
#include "kernels/attention/cpu/attention.hpp"
#include "kernels/attention/cpu/products.hpp"
#include "kernels/attention/cpu/row_scores.hpp"
#include "kernels/attention/cpu/worker_maker.hpp"

namespace repro::cpu {
namespace {

// Takes one part of a block's keys.
class AnyOrderWorker {
  static constexpr int kKeys = 64;
  // A term is rest * n + low byte * (n's high byte). f32 holds the sum of so many of the latter.
  static constexpr int kExactKeys = (1 << 24) / (256 * 128);

 public:
  static constexpr int kLeastPart = 4 * kKeys;

  AnyOrderWorker(const AttentionProblem& problem, Target target, int rows, int most_keys, int parts,
                 Pieces& memory)
      : problem_(problem),
        target_(target),
        kernels_(kernels_for<AnyOrderKernels>(target)),
        to_exponent_(static_cast<float>(problem.factors.to_exponent)),
        parts_(parts),
        finder_(problem, rows, most_keys, memory),
        wide_products_(problem, target, rows, memory),
        narrow_products_(problem, target, rows, memory),
        queries_(rows, problem.key_width, memory),
        keys_(kKeys, problem.key_width, memory),
        values_(kKeys, problem.value_width, memory),
        high_bytes_(kKeys, problem.value_width, memory),
        dots_(rows, kKeys, memory),
        low_bytes_(rows, kKeys, memory),
        rests_(rows, kKeys, memory),
        high_sums_(rows, problem.value_width, memory),
        low_sums_(rows, problem.value_width, memory),
        numerators_(rows, problem.value_width, memory),
        scores_(memory.take<float>(static_cast<std::size_t>(rows) * part_length(most_keys))),
        value_exponents_(memory.take<int>(part_length(most_keys))),
        query_exponents_(memory.take<int>(rows)),
        greatest_(memory.take<GreatestExponents>(rows)),
        totals_(memory.take<arith::AnyOrderTotal>(rows)) {}

  void score(const RowBlock& block, int part) {
    const RowTile& tile = tile_.emplace(finder_.as_one_tile(block));
    const int length = part_length(tile.end - tile.first);
    first_ = tile.first + part * length;
    end_ = std::min(first_ + length, tile.end);
    queries_.load_rows(problem_.queries, tile, target_);
    find_exponents(queries_, block.count, query_exponents_);
    round(queries_, block.count, query_exponents_, nullptr);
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
    for (int start = first_; start < end_; start += kExactKeys) {
      high_sums_.clear(count);
      low_sums_.clear(count);
      for (int position = start; position < std::min(start + kExactKeys, end_); position += kKeys) {
        add_span(span_at(position));
      }
      for (std::size_t i = 0; i < count * numerators_.stride(); ++i) {
        numerators_[0][i] += static_cast<std::int64_t>(high_sums_[0][i] + low_sums_[0][i]);
      }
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

  void find_exponents(const PaddedRows<float>& elements, int count, int* exponents) const {
    auto* magnitudes = reinterpret_cast<std::uint32_t*>(exponents);
    kernels_.find_magnitudes(elements.from(0), count, magnitudes);
    for (int i = 0; i < count; ++i) exponents[i] = arith::SharedExponent::of(magnitudes[i]).exponent;
  }

  void round(const PaddedRows<float>& elements, int count, const int* exponents, float* high_bytes) const {
    float factors[kSpanKeys];
    for (int i = 0; i < count; ++i) factors[i] = arith::SharedExponent{exponents[i]}.to_integers();
    kernels_.round(elements.from(0), count, factors, high_bytes);
  }

  void score_span(const KeySpan& span) {
    const std::span<QueryRow> rows = span.rows();
    if (rows.empty()) return;
    const std::ptrdiff_t first = rows.data() - tile_->rows.data();
    int* value_exponents = value_exponents_ + (span.start - first_);
    int key_exponents[kKeys];
    float key_units[kKeys];
    static_cast<void>(values_.load_span(problem_, problem_.values, span, target_));
    find_exponents(values_, span.lanes(), value_exponents);
    const Slab keys = keys_.load_span(problem_, problem_.keys, span, target_);
    find_exponents(keys_, span.lanes(), key_exponents);
    round(keys_, span.end, key_exponents, nullptr);
    // A value that is not finite reaches the rows that see it through its key's score.
    for (int lane = 0; lane < span.lanes(); ++lane) {
      const bool is_finite = arith::SharedExponent{value_exponents[lane]}.is_finite();
      key_units[lane] = is_finite ? arith::SharedExponent{key_exponents[lane]}.unit() : NAN;
    }
    dots_.clear(rows.size());
    wide_products_.add(queries_.slab(first, rows.size()), keys, dots_.from(0));
    for (std::ptrdiff_t row = 0; row < std::ssize(rows); ++row) {
      float* scores = scores_of(span, first + row);
      kernels_.scale_dots(dots_[row], span.lanes(),
                          arith::SharedExponent{query_exponents_[first + row]}.unit(), key_units, scores);
      RowScores<float> seen(problem_, span, rows[row]);
      seen.score(kernels_for<SoftmaxKernels<float>>(target_), target_, scores);
      seen.hide(scores, -INFINITY);
      kernels_.survey(scores, span.lanes(), to_exponent_, value_exponents, greatest_[first + row]);
    }
  }

  void add_span(const KeySpan& span) {
    const std::span<QueryRow> rows = span.rows();
    if (rows.empty()) return;
    const std::ptrdiff_t first = rows.data() - tile_->rows.data();
    const int* value_exponents = value_exponents_ + (span.start - first_);
    const Slab values = values_.load_span(problem_, problem_.values, span, target_);
    round(values_, values.rows, value_exponents, high_bytes_[0]);
    for (std::ptrdiff_t row = 0; row < std::ssize(rows); ++row) {
      arith::AnyOrderTotal& total = totals_[first + row];
      total.denominator +=
          kernels_.weigh(scores_of(span, first + row), span.lanes(), to_exponent_, value_exponents,
                         total.denominator_cut, total.numerator_cut, low_bytes_[row], rests_[row]);
    }
    wide_products_.add(rests_.slab(0, rows.size(), span.end), transposed(values), high_sums_.from(first));
    narrow_products_.add(low_bytes_.slab(0, rows.size(), span.end),
                         transposed(high_bytes_.slab(0, values.rows)), low_sums_.from(first));
  }

  void store(int index) {
    const QueryRow& row = tile_->rows[index];
    arith::AnyOrderTotal& total = totals_[index];
    if (has_sinks()) {
      const Sink sink(problem_, row);
      total.denominator += kernels_.weigh(sink.scores, kStripRows, Sink::kToExponent, sink.no_values,
                                          total.denominator_cut, 0, low_bytes_[0], rests_[0]);
    }
    const double factor = total.output_factor(problem_.factors);
    float* outputs = low_sums_[0];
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
  const AnyOrderKernels& kernels_;
  float to_exponent_;
  int parts_;
  RowFinder finder_;
  Products<double> wide_products_;
  Products<float> narrow_products_;
  PaddedRows<float> queries_;
  PaddedRows<float> keys_;
  PaddedRows<float> values_;
  PaddedRows<float> high_bytes_;  // of the values
  PaddedRows<double> dots_;
  PaddedRows<float> low_bytes_;  // of the weights
  PaddedRows<float> rests_;
  PaddedRows<double> high_sums_;
  PaddedRows<float> low_sums_;
  PaddedRows<std::int64_t> numerators_;
  float* scores_;  // [span][row][lane]
  int* value_exponents_;
  int* query_exponents_;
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
