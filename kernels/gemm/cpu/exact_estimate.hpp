// The first try at a tile of an exact GEMM: f64 chains, and a bound on their error.
#pragma once

#include "kernels/cpu/thread_memory.hpp"
#include "kernels/gemm/cpu/exact_kernels.hpp"
#include "kernels/gemm/cpu/tiling.hpp"

namespace repro::cpu {

// Results of 53 bits need sums of more.
inline bool needs_two_words(const GemmProblem& problem) { return problem.out.c.dtype == DType::f64; }

class TileEstimate {
 public:
  // With room for any tile of the problem.
  TileEstimate(const GemmProblem& problem, const Tiling& tiling, Target target, Pieces& memory);

  void compute(const GemmProblem& tile);
  [[nodiscard]] EstimatedRow row(int index) const;

 private:
  // An operand's lines, and their elements in the slab in hand.
  struct Side {
    Side(int most_lines, bool splits, Pieces& memory);

    void start(const Operand& of, std::int64_t count);
    void find_sizes(std::int64_t k) const;
    [[nodiscard]] double greatest_span() const;
    [[nodiscard]] Slab slab_in(const double* buffer, int depth) const;

    const Operand* operand = nullptr;
    int lines = 0;
    LineSurvey* surveys;
    LineSizes sizes;
    double* whole;
    double* high;
    double* low;
  };

  // A tile of sums that takes its products in parts, each from zero, so that none is rounded often.
  struct PartedSums {
    double* totals;
    int part_depth;
    int depth = 0;  // of the part in hand
    std::int64_t parts = 0;
  };

  template <class Work>
  void for_each_slab(const Work& work);
  template <class Work>
  void for_each_widened_slab(const Work& work);
  [[nodiscard]] Slab readable_slab(const Side& side, std::int64_t k, int depth, bool surveys) const;
  void add_whole_products(bool surveys);
  void add_split_products();
  void add_magnitudes();
  [[nodiscard]] bool has_many_zeros() const;

  void clear(double* sums) const;
  void advance(const Slab& a, const Slab& b, double* sums) const;
  void advance(const Slab& a, const Slab& b, PartedSums& sums) const;
  void end_part(PartedSums& sums) const;
  void finish(PartedSums& sums);

  Target target_;
  std::int64_t k_;
  Side a_;
  Side b_;
  int stride_;
  double* heads_;
  double* tails_;
  double* part_;  // in the end, the magnitudes
  double* panels_;
  bool is_split_ = false;
  bool has_magnitudes_ = false;
  double relative_error_ = 0;
};

}  // namespace repro::cpu
