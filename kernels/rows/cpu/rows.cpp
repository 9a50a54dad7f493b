#include "kernels/rows/cpu/rows.hpp"

#include "kernels/arith/pairwise_sum.hpp"
#include "kernels/cpu/thread_memory.hpp"
#include "kernels/rows/cpu/row_piece.hpp"

namespace repro::cpu {
namespace {

// Waking a thread takes about as long as this many pieces.
constexpr std::int64_t kTaskPieces = 8;

// Takes a row through its passes. A row of one piece is read once, and keeps what each pass did to it. A
// longer one is read again for each pass, by the pool's threads if there is a pool.
template <class Real>
class RowWorker {
  using Piece = RowPiece<Real>;
  using Rules = arith::RowRules<Real>;

 public:
  RowWorker(const RowsProblem& problem, Target target, ThreadPool* pool)
      : problem_(problem),
        target_(target),
        pool_(pool),
        pieces_(arith::ceil_div<std::int64_t>(problem.length, kPieceLength)),
        piece_(problem, target) {}

  void run(std::int64_t row) {
    place_ = problem_.place_of(row);
    if (is_kept()) piece_.load(place_, 0);
    switch (problem_.operation) {
      case RowOperation::mean: return problem_.results.store(row, mean());
      case RowOperation::argmax: return find_greatest(row);
      case RowOperation::rms_norm:
      case RowOperation::layer_norm: return normalise(row);
      case RowOperation::activate: return write([](Piece& piece) { piece.activate(); });
      case RowOperation::softmax:
      case RowOperation::log_softmax:
      case RowOperation::logsumexp: return exponentiate(row);
      case RowOperation::prefix_sum: return add_up_prefixes();
      case RowOperation::variance:
      case RowOperation::l1_norm:
      case RowOperation::l2_norm: return find_spread(row);
      case RowOperation::max_norm: return find_greatest_magnitude(row);
    }
  }

 private:
  struct Greatest {
    Real value;
    std::int64_t col;
  };

  [[nodiscard]] bool is_kept() const { return pieces_ == 1; }

  Real mean() {
    return Rules::mean(sum([](Piece& piece) { return piece.sum(Terms::values); }), problem_.length);
  }

  void find_greatest(std::int64_t row) {
    Greatest best{Rules::kMasked, 0};
    pass(
        [](Piece& piece) {
          const Real value = piece.greatest();
          return Greatest{value, piece.find(value)};
        },
        [&](const Greatest& found) {
          if (!Rules::attains(best.value, Rules::Lane::greater(best.value, found.value))) best = found;
        });
    problem_.indices[row] = best.col;
  }

  void normalise(std::int64_t row) {
    const bool centres = problem_.operation == RowOperation::layer_norm;
    if (is_kept()) piece_.store(problem_.sum);
    const Real centre = centres ? mean() : 0;
    const Real squares = sum([&](Piece& piece) {
      if (centres) piece.rescale(centre);
      return piece.sum(Terms::products);
    });
    const auto shrunk_squares = [&](const Piece& piece) {
      Piece copy = piece;
      copy.rescale(is_kept() ? 0 : centre, Rules::kShrink);
      return copy.sum(Terms::products);
    };
    const Real rstd = Rules::overflowed(squares)
                          ? Rules::rstd_of_shrunk(sum(shrunk_squares), problem_.length, problem_.epsilon)
                          : Rules::rstd(squares, problem_.length, problem_.epsilon);
    problem_.results.store(row, centre);
    problem_.rstd.store(row, rstd);
    write([&](Piece& piece) {
      if (!is_kept()) piece.store(problem_.sum);
      piece.rescale(is_kept() ? 0 : centre, rstd);
      if (problem_.rounds_before_weight) piece.round_into(problem_.out.dtype);
      piece.multiply(problem_.weight);
      piece.add(problem_.bias);
    });
  }

  void exponentiate(std::int64_t row) {
    Real greatest = Rules::kMasked;
    pass([](Piece& piece) { return piece.greatest(); },
         [&](Real found) { greatest = Rules::Lane::greater(greatest, found); });
    const Real shift = Rules::shift(greatest, problem_.zero_masked_rows);
    const Real total = sum([&](Piece& piece) {
      piece.exp(shift);
      return piece.sum(Terms::values);
    });
    if (problem_.operation == RowOperation::logsumexp) {
      problem_.results.store(row, Rules::logsumexp(greatest, total));
    } else if (problem_.operation == RowOperation::softmax) {
      write([&, factor = Rules::softmax_factor(total)](Piece& piece) {
        if (!is_kept()) piece.exp(shift);
        piece.rescale(0, factor);
      });
    } else {
      if (is_kept()) piece_.load(place_, 0);
      write([&, log = Rules::log(total)](Piece& piece) {
        piece.rescale(shift);
        piece.rescale(log);
      });
    }
  }

  void add_up_prefixes() {
    LowerHalves<Real> earlier_pieces;
    for (std::int64_t i = 0; i < pieces_; ++i) {
      if (!is_kept()) piece_.load(place_, i);
      earlier_pieces.pass(i, piece_.add_up_prefixes(), [&](Real lower) { piece_.rescale(-lower); });
      piece_.rescale(-Real{0});  // Adds +0, so that a zero sum is +0.
      piece_.store(problem_.out);
    }
  }

  void find_spread(std::int64_t row) {
    const bool centres = problem_.operation == RowOperation::variance;
    const Real centre = centres ? mean() : 0;
    const Real total = sum([&](Piece& piece) {
      if (centres) piece.rescale(centre);
      return piece.sum(problem_.operation == RowOperation::l1_norm ? Terms::magnitudes : Terms::products);
    });
    problem_.results.store(row, centre);
    store_spread(problem_, row, total);
  }

  void find_greatest_magnitude(std::int64_t row) {
    Real greatest = 0;
    pass(
        [](Piece& piece) {
          const Real above = piece.greatest();
          piece.rescale(0, -1);
          return Rules::Lane::greater(above, piece.greatest());
        },
        [&](Real found) { greatest = Rules::Lane::greater(found, greatest); });
    store_spread(problem_, row, greatest);
  }

  template <class Subtree>
  Real sum(const Subtree& subtree) {
    arith::PairwiseSum<Real> tree;
    std::uint64_t count = 0;
    pass(subtree, [&](Real part) { tree.add(count++, part); });
    return tree.root(count);
  }

  template <class Finish>
  void write(const Finish& finish) {
    const auto store = [&](Piece& piece) {
      finish(piece);
      piece.store(problem_.out);
      return 0;
    };
    pass(store, [](int) {});
  }

  // `merge` gets what `visit` returns for each piece, in order.
  template <class Visit, class Merge>
  void pass(const Visit& visit, const Merge& merge) {
    auto found = room_for_results<std::invoke_result_t<Visit, Piece&>>(pool_ != nullptr ? pieces_ : 0);
    if (found.empty()) {
      for (std::int64_t i = 0; i < pieces_; ++i) {
        if (!is_kept()) piece_.load(place_, i);
        merge(visit(piece_));
      }
      return;
    }
    pool_->run(arith::ceil_div(pieces_, kTaskPieces), [&](std::int64_t task, int /*thread*/) {
      Piece piece(problem_, target_);
      for (std::int64_t i = task * kTaskPieces; i < std::min((task + 1) * kTaskPieces, pieces_); ++i) {
        piece.load(place_, i);
        found[i] = visit(piece);
      }
    });
    std::ranges::for_each(found, merge);
  }

  const RowsProblem& problem_;
  Target target_;
  ThreadPool* pool_;
  std::int64_t pieces_;
  RowPlace place_;
  Piece piece_;
};

template <class Real>
void run_in(const RowsProblem& problem, Target target, ThreadPool& pool) {
  constexpr std::int64_t kTaskElements = kTaskPieces * kPieceLength;
  constexpr std::int64_t kRowOverhead = 64;  // in elements
  if (problem.rows < pool.threads() && problem.length / kTaskElements > problem.rows) {
    RowWorker<Real> worker(problem, target, &pool);
    for (std::int64_t row = 0; row < problem.rows; ++row) worker.run(row);
    return;
  }
  const std::int64_t task_rows = arith::ceil_div(kTaskElements, problem.length + kRowOverhead);
  pool.run(arith::ceil_div(problem.rows, task_rows), [&](std::int64_t task, int /*thread*/) {
    RowWorker<Real> worker(problem, target, nullptr);
    const std::int64_t end = std::min((task + 1) * task_rows, problem.rows);
    for (std::int64_t row = task * task_rows; row < end; ++row) worker.run(row);
  });
}

}  // namespace

void run_rows(const RowsProblem& problem, Target target, ThreadPool& pool) {
  (problem.works_in_f64 ? run_in<double> : run_in<float>)(problem, target, pool);
}

}  // namespace repro::cpu
