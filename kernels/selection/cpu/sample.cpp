#include <algorithm>
#include <array>

#include "kernels/cpu/thread_memory.hpp"
#include "kernels/rows/cpu/kernels.hpp"
#include "kernels/selection/cpu/selection.hpp"
#include "kernels/selection/sampling_rules.hpp"

namespace repro::cpu {
namespace {

// Counts a row's tokens in buckets, and sorts only a bucket in which a goal is met.
class RowSampler {
 public:
  RowSampler(const SampleProblem& problem, Target target, Pieces& memory)
      : problem_(problem),
        steps_(kernels_for<RowKernels<float>>(target)),
        lines_(kernels_for<LineKernels<float>>(target)),
        padded_length_(arith::round_up(problem.length, kStripRows)),
        logits_(memory.take<float>(padded_length_)),
        shares_(memory.take<float>(padded_length_)),
        buckets_(memory.take<std::int16_t>(problem.length)),
        items_(memory.take<std::uint64_t>(problem.length)) {}

  void run(std::int64_t row) {
    lines_.widen(line_of<const void>(problem_.logits, row, 0, problem_.length), padded_length_, logits_);
    const float greatest = steps_.greatest(logits_, problem_.length);
    int col = 0;
    while (!arith::RowRules<float>::attains(logits_[col], greatest)) ++col;
    const auto [token, logprob] =
        SampleRequest(problem_, row).draw(rank_item(greatest, true, col), -INFINITY, *this);
    store_index(problem_.tokens, row, token);
    problem_.logprobs.store(row, logprob);
  }

  Mass survey(const Weighing weighing) {
    const int length = problem_.length;
    std::copy_n(logits_, padded_length_, shares_);
    steps_.rescale(shares_, length, weighing.greatest, weighing.scale);
    steps_.exp(shares_, length, 0);
    masses_.fill({});
    for (int col = 0; col < length; ++col) {
      const int bucket = weighing.bucket(logits_[col]);
      buckets_[col] = static_cast<std::int16_t>(bucket);
      if (bucket >= 0) masses_[bucket] = masses_[bucket] + mass_of(col);
    }
    Mass all;
    for (const Mass& mass : masses_) all = all + mass;
    return all;
  }

  RankedToken find(const MassGoal& goal) {
    Mass through;
    int bucket = 0;
    for (; !goal.is_met_by(through + masses_[bucket]); ++bucket) through = through + masses_[bucket];
    std::uint64_t* end = items_;
    for (int col = 0; end != items_ + masses_[bucket].count; ++col) {
      if (buckets_[col] == bucket) *end++ = rank_item(logits_[col], true, col);
    }
    std::sort(items_, end);
    for (const std::uint64_t* item = items_;; ++item) {
      through = through + mass_of(column_of(*item));
      if (goal.is_met_by(through)) return {*item, through};
    }
  }

 private:
  [[nodiscard]] Mass mass_of(int col) const { return {Weighing::weight_of_share(shares_[col]), 1}; }

  const SampleProblem& problem_;
  const RowKernels<float>& steps_;
  const LineKernels<float>& lines_;
  int padded_length_;
  float* logits_;
  float* shares_;
  std::int16_t* buckets_;
  std::uint64_t* items_;
  std::array<Mass, kRankBuckets> masses_;
};

}  // namespace

void run_sample(const SampleProblem& problem, Target target, ThreadPool& pool) {
  const std::int64_t task_rows = rows_to_rank_at_once(problem.length + kRankBuckets);
  const std::int64_t tasks = arith::ceil_div(problem.rows, task_rows);
  Pieces counted;
  const RowSampler counting(problem, target, counted);
  const ThreadMemory memory(pool, tasks, counted.bytes());
  pool.run(tasks, [&](std::int64_t task, int thread) {
    Pieces pieces(memory.of(thread));
    RowSampler sampler(problem, target, pieces);
    for (std::int64_t row = task * task_rows; row < std::min((task + 1) * task_rows, problem.rows); ++row) {
      sampler.run(row);
    }
  });
}

}  // namespace repro::cpu
