// Attention's gradients, in two passes that each compute the weights again: one over blocks of rows, and one
// over ranges of keys. So no two threads add to one sum.
#include "kernels/attention/cpu/attention.hpp"
#include "kernels/attention/cpu/padded_rows.hpp"
#include "kernels/attention/cpu/products.hpp"
#include "kernels/attention/cpu/row_scores.hpp"
#include "kernels/attention/cpu/worker_maker.hpp"
#include "kernels/attention/rules.hpp"

namespace repro::cpu {
namespace {

// A multiple of every tensor-core block's length.
constexpr int kBackwardRows = 96;

// What the first pass finds out about a row.
template <class Real>
struct BackwardRow {
  QueryRow among_all_keys;
  Real maximum;
  Real delta;
};

template <class Real>
struct BackwardJob {
  [[nodiscard]] BackwardRow<Real>& row(const arith::Sequence& sequence, int query, int head) {
    return rows[(std::int64_t{sequence.query_batch} * problem.heads + head) * problem.query_tokens +
                sequence.first_query + query];
  }

  const AttentionProblem& problem;
  const GradientViews& gradients;
  Target target;
  int most_keys;
  int range_keys;
  std::vector<BackwardRow<Real>> rows;
};

template <class Real>
class BackwardWorker {
  using Rules = arith::AttentionRules<Real>;

 public:
  BackwardWorker(BackwardJob<Real>& job, Pieces& memory)
      : job_(job),
        problem_(job.problem),
        target_(job.target),
        kernels_(kernels_for<SoftmaxKernels<Real>>(target_)),
        lines_(kernels_for<LineKernels<Real>>(target_)),
        finder_(problem_, target_, kBackwardRows, job.most_keys, memory),
        products_(problem_, target_, kSpanKeys, memory),
        queries_(kBackwardRows, problem_.key_width, memory),
        out_gradients_(kBackwardRows, problem_.value_width, memory),
        keys_(kSpanKeys, problem_.key_width, memory),
        values_(kSpanKeys, problem_.value_width, memory),
        weights_(kBackwardRows, kSpanKeys, memory),
        dot_gradients_(kBackwardRows, kSpanKeys, memory),
        key_sums_(job.range_keys, problem_.key_width, memory),
        value_sums_(job.range_keys, problem_.value_width, memory) {}

  void differentiate_queries(const RowBlock& block) {
    // It has room, and is not in use.
    const PaddedRows<Real>& sums = key_sums_;
    finder_.for_each_tile(block, [&](const RowTile& tile, int) {
      load_rows(tile);
      for (std::ptrdiff_t row = 0; row < std::ssize(tile.rows); ++row) prepare_row(tile, row);
      sums.clear(tile.rows.size());
      for_each_step(tile, kSpanKeys, 0, kMaxAttentionLength, [&](const KeySpan& span) {
        const std::span<QueryRow> rows = span.rows();
        if (rows.empty()) return;
        const Slab keys = differentiate_dots(span, rows, job_.gradients.bias);
        products_.add(dot_gradients_.slab(0, rows.size(), span.end), transposed(keys),
                      sums.from(rows.data() - tile.rows.data()));
      });
      for (std::ptrdiff_t row = 0; row < std::ssize(tile.rows); ++row) {
        store(sums[row], problem_.factors.scale,
              row_line(job_.gradients.queries, tile.sequence, tile.rows[row], problem_.key_width));
      }
    });
  }

  void differentiate_keys(const arith::Sequence& sequence, int key_head, int first_key) {
    const int count = std::min(job_.range_keys, sequence.keys - first_key);
    key_sums_.clear(arith::round_up(count, kDepthUnit));
    value_sums_.clear(arith::round_up(count, kDepthUnit));
    for (int head = key_head * problem_.group(); head < (key_head + 1) * problem_.group(); ++head) {
      for (int query = 0; query < sequence.queries;) {
        QueryRow rows[kBackwardRows];
        const int taken = take_run(sequence, query, head, rows);
        add_rows(RowTile({sequence, key_head, 0, 0}, {rows, rows + taken}, {}), first_key, first_key + count);
        query += taken;
      }
    }
    for (int key = 0; key < count; ++key) {
      const arith::KeySlot slot = arith::find_slot(problem_, sequence, first_key + key);
      store(key_sums_[key], problem_.factors.scale,
            head_line(job_.gradients.keys, slot.batch, slot.token, key_head, problem_.key_width));
      store(value_sums_[key], problem_.factors.value_scale,
            head_line(job_.gradients.values, slot.batch, slot.token, key_head, problem_.value_width));
    }
  }

 private:
  void load_rows(const RowTile& tile) {
    queries_.load_rows(problem_.queries, tile, target_);
    out_gradients_.load_rows(job_.gradients.out, tile, target_);
  }

  void store(Real* sums, double factor, const Line<void>& line) const {
    kernels_.scale(sums, line.count, static_cast<Real>(factor));
    lines_.store(sums, line);
  }

  Real find_delta(const arith::Sequence& sequence, const QueryRow& row) {
    constexpr int kChains = 32;
    static_assert(kStripRows % kChains == 0);
    const int stride = values_.stride();
    const auto out = row_line(problem_.out, sequence, row, problem_.value_width);
    lines_.widen({out.data, out.dtype, out.stride, out.count}, stride, values_[0]);
    lines_.widen(row_line(job_.gradients.out, sequence, row, problem_.value_width), stride, values_[1]);
    Real chains[kChains] = {};
    for (int col = 0; col < problem_.value_width; ++col) {
      chains[col % kChains] = std::fma(values_[0][col], values_[1][col], chains[col % kChains]);
    }
    for (int count = kChains / 2; count > 0; count /= 2) {
      for (int i = 0; i < count; ++i) chains[i] = chains[2 * i] + chains[2 * i + 1];
    }
    return chains[0];
  }

  void prepare_row(const RowTile& tile, std::ptrdiff_t index) {
    const QueryRow& row = tile.rows[index];
    const auto logsumexp = arith::load_real<Real>(problem_.logsumexp.data, problem_.logsumexp.dtype,
                                                  row_index(problem_.logsumexp, tile.sequence, row));
    const Real delta = find_delta(tile.sequence, row);
    job_.row(tile.sequence, row.query, row.head) = {row.among_all_keys(tile.list),
                                                    Rules::backward_maximum(logsumexp), delta};
    if (const auto& view = job_.gradients.sinks; view.data != nullptr) {
      arith::store_real(
          view.data, view.dtype, row_index(view, tile.sequence, row),
          Rules::sink_gradient(arith::load_real<Real>(problem_.sinks, row.head), logsumexp, delta));
    }
  }

  // Fills `weights_` and `dot_gradients_`, and returns the keys.
  Slab differentiate_dots(const KeySpan& span, std::span<QueryRow> rows,
                          const StridedHeads<void>& bias_view) {
    const arith::Sequence& sequence = span.tile.sequence;
    const std::ptrdiff_t first = rows.data() - span.tile.rows.data();
    const Slab keys = keys_.find_span(problem_, problem_.keys, span, target_);
    weights_.clear(rows.size());
    dot_gradients_.clear(rows.size());
    products_.add(queries_.slab(first, rows.size()), keys, weights_.from(0));
    products_.add(out_gradients_.slab(first, rows.size()),
                  values_.find_span(problem_, problem_.values, span, target_), dot_gradients_.from(0));
    RowScores<Real> seen(problem_, target_, span);
    for (std::ptrdiff_t index = 0; index < std::ssize(rows); ++index) {
      QueryRow& row = rows[index];
      const BackwardRow<Real>& known = job_.row(sequence, row.query, row.head);
      Real* weights = weights_[index];
      Real* gradients = dot_gradients_[index];
      Real of_biases[kSpanKeys];
      seen.select(row);
      seen.score(weights);
      seen.drop(gradients);
      kernels_.differentiate(weights, gradients, span.lanes(), weight_rule<Real>(problem_),
                             {known.maximum, known.delta, static_cast<Real>(problem_.factors.value_scale),
                              seen.capped(), of_biases});
      seen.drop(weights);
      seen.hide(weights, 0);
      seen.hide(gradients, 0);
      if (bias_view.data == nullptr) continue;
      const std::int64_t start = row_index(bias_view, sequence, row);
      seen.for_each_visible([&](int lane) {
        arith::store_real(bias_view.data, bias_view.dtype, start + span.key(lane) * bias_view.element_stride,
                          of_biases[lane]);
      });
    }
    return keys;
  }

  // Takes rows up to the end of their run. A chain of `ieee` has no blocks, and so no need of runs.
  int take_run(const arith::Sequence& sequence, int query, int head, QueryRow* rows) {
    const auto origin = [](const QueryRow& row) {
      return row.unmasked.count == 0 ? -1 : row.unmasked.origin;
    };
    const int most = std::min(kBackwardRows, sequence.queries - query);
    for (int count = 0; count < most; ++count) {
      rows[count] = job_.row(sequence, query + count, head).among_all_keys;
      if (problem_.uses_tensor_cores() && origin(rows[count]) != origin(rows[0])) return count;
    }
    return most;
  }

  void add_rows(const RowTile& tile, int first_key, int end_key) {
    if (tile.end <= first_key || tile.first >= end_key) return;
    load_rows(tile);
    const std::size_t count = tile.rows.size();
    const int from = std::max(first_key, tile.first / kSpanKeys * kSpanKeys);
    for (int key = from; key < std::min(end_key, tile.end); key += kSpanKeys) {
      const KeySpan span{tile, key, 0,
                         std::min({kSpanKeys, arith::round_up(tile.end - key, kDepthUnit), end_key - key})};
      differentiate_dots(span, tile.rows, {});
      products_.add(transposed(dot_gradients_.slab(0, count, span.end)), transposed(queries_.slab(0, count)),
                    key_sums_.from(key - first_key));
      products_.add(transposed(weights_.slab(0, count, span.end)), transposed(out_gradients_.slab(0, count)),
                    value_sums_.from(key - first_key));
    }
  }

  BackwardJob<Real>& job_;
  const AttentionProblem& problem_;
  Target target_;
  const SoftmaxKernels<Real>& kernels_;
  const LineKernels<Real>& lines_;
  RowFinder finder_;
  Products<Real> products_;
  PaddedRows<Real> queries_;
  PaddedRows<Real> out_gradients_;
  PaddedRows<Real> keys_;
  PaddedRows<Real> values_;
  PaddedRows<Real> weights_;
  PaddedRows<Real> dot_gradients_;
  PaddedRows<Real> key_sums_;
  PaddedRows<Real> value_sums_;
};

template <class Real>
void run_backward(const AttentionProblem& problem, const GradientViews& gradients, Target target,
                  ThreadPool& pool) {
  // Each range of keys looks at every row, so there are only so many.
  constexpr int kMostRanges = 64;
  static_assert(kBackwardRows <= kSpanKeys);
  const RowBlocks blocks(problem, kBackwardRows);
  const int most_keys = longest_sequence(problem);
  const int range_keys = arith::round_up(std::max(most_keys / kMostRanges, 1), kSpanKeys);
  const int ranges = arith::ceil_div(most_keys, range_keys);
  const std::int64_t key_tasks = std::int64_t{problem.sequences} * problem.key_heads * ranges;
  const std::size_t rows =
      static_cast<std::size_t>(problem.query_batch) * problem.query_tokens * problem.heads;
  BackwardJob<Real> job{problem,   gradients,  target,
                        most_keys, range_keys, std::vector<BackwardRow<Real>>(rows)};
  const WorkerMaker worker_in([&](Pieces& memory) { return BackwardWorker<Real>(job, memory); });
  const ThreadMemory threads(pool, std::max(blocks.count(), key_tasks), worker_in.bytes());
  pool.run(blocks.count(), [&](std::int64_t block, int thread) {
    worker_in(threads.of(thread)).differentiate_queries(blocks[block]);
  });
  pool.run(key_tasks, [&](std::int64_t task, int thread) {
    const std::int64_t head = task / ranges;
    const arith::Sequence sequence =
        arith::find_sequence(problem, static_cast<int>(head / problem.key_heads));
    const int first_key = static_cast<int>(task % ranges) * range_keys;
    if (first_key >= sequence.keys) return;
    worker_in(threads.of(thread))
        .differentiate_keys(sequence, static_cast<int>(head % problem.key_heads), first_key);
  });
}

}  // namespace

void attention_backward(const AttentionProblem& problem, const GradientViews& gradients, Target target,
                        ThreadPool& pool) {
  const auto run = problem.queries.dtype == DType::f64 ? run_backward<double> : run_backward<float>;
  run(problem, gradients, target, pool);
}

}  // namespace repro::cpu
