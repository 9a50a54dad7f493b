// Ordered attention: tiles of rows go through their steps, and fold their segments.
#include "kernels/attention/cpu/attention.hpp"
#include "kernels/attention/cpu/padded_rows.hpp"
#include "kernels/attention/cpu/products.hpp"
#include "kernels/attention/cpu/row_scores.hpp"
#include "kernels/attention/cpu/worker_maker.hpp"
#include "kernels/attention/rules.hpp"

namespace repro::cpu {

template <class Real>
Real raise_maximum(Softmax<Real>& softmax, Real exponent) {
  using Rules = arith::AttentionRules<Real>;
  const Real raised = Rules::raised(softmax.maximum, exponent);
  const Real factor = Rules::power_of_two(softmax.maximum - raised);
  softmax.maximum = raised;
  for (Real& denominator : softmax.denominators) denominator *= factor;
  return factor;
}

template float raise_maximum(Softmax<float>&, float);
template double raise_maximum(Softmax<double>&, double);

namespace {

// Where threads that share a block leave its segments.
template <class Real>
struct SavedSegments {
  SavedSegments(const AttentionProblem& problem, std::int64_t blocks, int block_rows, int most_keys)
      : per_row(arith::segment_of(most_keys) + 2),
        rows(block_rows),
        stride(arith::round_up(problem.value_width, kStripRows)),
        states(blocks * rows * per_row),
        sums(std::make_unique_for_overwrite<Real[]>(states.size() * stride)) {}

  // `segment` counts from the tile's first.
  [[nodiscard]] std::int64_t index(std::int64_t block, int row, int segment) const {
    return (block * per_row + segment) * rows + row;
  }

  int per_row;
  int rows;
  int stride;
  std::vector<Softmax<Real>> states;
  std::unique_ptr<Real[]> sums;
};

template <class Real>
class ForwardWorker {
  using Rules = arith::AttentionRules<Real>;
  using Total = typename Rules::Total;

 public:
  ForwardWorker(const AttentionProblem& problem, Target target, int rows, int most_keys, Pieces& memory)
      : problem_(problem),
        target_(target),
        kernels_(kernels_for<SoftmaxKernels<Real>>(target)),
        step_(arith::step_length(problem)),
        finder_(problem, target, rows, most_keys, memory),
        products_(problem, target, rows, memory),
        queries_(rows, problem.key_width, memory),
        keys_(step_, problem.key_width, memory),
        values_(step_, problem.value_width, memory),
        scores_(rows, step_, memory),
        sums_(rows, problem.value_width, memory),
        total_sums_(rows, problem.value_width, memory),
        states_(memory.take<Softmax<Real>>(rows)),
        totals_(memory.take<Total>(rows)),
        in_doubt_(memory.take<bool>(rows)) {}

  void attend(const RowBlock& block) {
    finder_.for_each_tile(block, [&](const RowTile& tile, int) {
      run_segments(tile);
      finish(block, tile);
    });
  }

  // Runs one in every `parts` of the segments.
  void save_segments(const RowBlock& block, std::int64_t index, int part, int parts,
                     SavedSegments<Real>& saved) {
    finder_.for_each_tile(block, [&](const RowTile& tile, int first_row) {
      queries_.load_rows(problem_.queries, tile, target_);
      for (int segment = part; segment < segments_of(tile); segment += parts) {
        run_segment(tile, segment);
        const std::int64_t place = saved.index(index, first_row, segment);
        std::copy_n(states_, tile.rows.size(), &saved.states[place]);
        std::copy_n(sums_[0], tile.rows.size() * saved.stride, saved.sums.get() + place * saved.stride);
      }
    });
  }

  void fold_saved(const RowBlock& block, std::int64_t index, const SavedSegments<Real>& saved) {
    finder_.for_each_tile(block, [&](const RowTile& tile, int first_row) {
      clear_totals(tile);
      for (int segment = 0; segment < segments_of(tile); ++segment) {
        const std::int64_t place = saved.index(index, first_row, segment);
        fold(tile, &saved.states[place], saved.sums.get() + place * saved.stride);
      }
      finish(block, tile);
    });
  }

 private:
  static int first_segment(const RowTile& tile) {
    return arith::segment_of(tile.sequence.first_place + tile.first);
  }

  static int segments_of(const RowTile& tile) {
    if (tile.end == 0) return 0;
    return arith::segment_of(tile.sequence.first_place + tile.end - 1) + 1 - first_segment(tile);
  }

  void clear_totals(const RowTile& tile) {
    std::fill_n(totals_, tile.rows.size(), Total{});
    total_sums_.clear(tile.rows.size());
  }

  void run_segments(const RowTile& tile) {
    queries_.load_rows(problem_.queries, tile, target_);
    clear_totals(tile);
    for (int segment = 0; segment < segments_of(tile); ++segment) {
      run_segment(tile, segment);
      fold(tile, states_, sums_[0]);
    }
  }

  void run_segment(const RowTile& tile, int segment) {
    std::fill_n(states_, tile.rows.size(), Softmax<Real>{Rules::kLowest, {}});
    sums_.clear(tile.rows.size());
    const int number = first_segment(tile) + segment;
    for_each_step(tile, step_, arith::segment_start(number), arith::segment_start(number + 1),
                  [this](const KeySpan& span) { run_step(span); });
  }

  // A score of minus infinity raises no maximum and has no weight, so it stands for a key that is not seen.
  void run_step(const KeySpan& span) {
    const std::span<QueryRow> rows = span.rows();
    if (rows.empty()) return;
    const std::ptrdiff_t first = rows.data() - span.tile.rows.data();
    const auto count = static_cast<int>(rows.size());
    scores_.clear(count);
    products_.add(queries_.slab(first, count), keys_.find_span(problem_, problem_.keys, span, target_),
                  scores_.from(0));
    RowScores<Real> seen(problem_, target_, span);
    for (int row = 0; row < count; ++row) {
      seen.select(rows[row]);
      seen.score(scores_[row]);
      seen.hide(scores_[row], -INFINITY);
    }
    kernels_.weigh(scores_.from(0), count, span.lanes(), weight_rule<Real>(problem_), states_ + first,
                   sums_.from(first));
    for (int row = 0; problem_.kept.data != nullptr && row < count; ++row) {
      seen.select(rows[row]);
      seen.drop(scores_[row]);
    }
    products_.add(scores_.slab(0, count, span.end),
                  transposed(values_.find_span(problem_, problem_.values, span, target_)), sums_.from(first));
  }

  void fold(const RowTile& tile, const Softmax<Real>* states, const Real* sums) {
    const int stride = sums_.stride();
    for (std::ptrdiff_t row = 0; row < std::ssize(tile.rows); ++row) {
      const Real* parts = states[row].denominators;
      const auto factors =
          totals_[row].join(states[row].maximum, (parts[0] + parts[1]) + (parts[2] + parts[3]));
      kernels_.fold(total_sums_[row], factors.of_total, sums + row * stride, factors.of_segment, stride);
    }
  }

  // A value that is not finite makes NaN of a weight of zero too. So a row that may have met one that only
  // its neighbours see is done again alone.
  void finish(const RowBlock& block, const RowTile& tile) {
    const auto count = static_cast<int>(tile.rows.size());
    for (int row = 0; row < count; ++row) in_doubt_[row] = !store(tile, row);
    for (int row = 0; row < count; ++row) {
      const RowTile alone(block, tile.rows.subspan(row, 1), tile.list);
      if (!in_doubt_[row] || (alone.first == tile.first && alone.end == tile.end)) continue;
      run_segments(alone);
      store(alone, 0);
    }
  }

  // Returns false if an output is NaN, though the denominator is not.
  bool store(const RowTile& tile, int index) {
    const QueryRow& row = tile.rows[index];
    Total& total = totals_[index];
    Real* sums = total_sums_[index];
    const int width = problem_.value_width;
    if (problem_.sinks.data != nullptr) {
      kernels_.scale(sums, width, total.join_sink(arith::load_real<Real>(problem_.sinks, row.head)));
    }
    const bool has_nan = kernels_.scale(sums, width, total.output_factor(problem_.factors));
    kernels_for<LineKernels<Real>>(target_).store(sums, row_line(problem_.out, tile.sequence, row, width));
    if (const auto& view = problem_.logsumexp; view.data != nullptr) {
      arith::store_real(view.data, view.dtype, row_index(view, tile.sequence, row), total.logsumexp());
    }
    return !has_nan || std::isnan(total.denominator);
  }

  const AttentionProblem& problem_;
  Target target_;
  const SoftmaxKernels<Real>& kernels_;
  int step_;
  RowFinder finder_;
  Products<Real> products_;
  PaddedRows<Real> queries_;
  PaddedRows<Real> keys_;
  PaddedRows<Real> values_;
  PaddedRows<Real> scores_;
  PaddedRows<Real> sums_;  // of the segment in hand
  PaddedRows<Real> total_sums_;
  Softmax<Real>* states_;
  Total* totals_;
  bool* in_doubt_;
};

template <class Real>
void run_forward(const AttentionProblem& problem, Target target, ThreadPool& pool) {
  constexpr int kBlockRows = 192;
  const RowBlocks blocks(problem, kBlockRows);
  const int most_keys = longest_sequence(problem);
  const int parts = blocks.parts_for(pool.threads(), arith::ceil_div(most_keys, arith::kShortSegment));
  const WorkerMaker worker_in([&](Pieces& memory) {
    return ForwardWorker<Real>(problem, target, blocks.most_rows(), most_keys, memory);
  });
  const ThreadMemory threads(pool, blocks.count() * parts, worker_in.bytes());
  if (parts == 1) {
    return pool.run(blocks.count(), [&](std::int64_t block, int thread) {
      worker_in(threads.of(thread)).attend(blocks[block]);
    });
  }
  SavedSegments<Real> saved(problem, blocks.count(), blocks.most_rows(), most_keys);
  pool.run(blocks.count() * parts, [&](std::int64_t task, int thread) {
    const std::int64_t block = task / parts;
    worker_in(threads.of(thread))
        .save_segments(blocks[block], block, static_cast<int>(task % parts), parts, saved);
  });
  pool.run(blocks.count(), [&](std::int64_t block, int thread) {
    worker_in(threads.of(thread)).fold_saved(blocks[block], block, saved);
  });
}

}  // namespace

void ordered_attention(const AttentionProblem& problem, Target target, ThreadPool& pool) {
  (problem.queries.dtype == DType::f64 ? run_forward<double> : run_forward<float>)(problem, target, pool);
}

}  // namespace repro::cpu
