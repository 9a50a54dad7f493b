#include "kernels/gemm/cpu/exact_recompute.hpp"

#include <bitset>
#include <span>
#include <utility>

#include "kernels/gemm/exact_output.hpp"
#include "kernels/reduce/cpu/kernels.hpp"

namespace repro::cpu {
namespace {

constexpr int kMaxPending = 1 << 14;

// A slab's lines as runs for a dot. If they do not lie so, each band is copied when it is first wanted.
class RunsOfSlab {
 public:
  RunsOfSlab(const Operand& operand, const Slab& slab, Target target, void* room)
      : slab_(slab),
        target_(target),
        room_(lies_ready(operand) ? nullptr : room),
        pitch_bytes_(std::int64_t{kIeeePitch} * size_of(laid_out_type(operand))) {}

  const void* operator[](int line) {
    if (room_ == nullptr) return slab_.data + line * slab_.row_stride;
    if (!copied_[line / kDepthUnit]) {
      const int first = line / kDepthUnit * kDepthUnit;
      Slab band = slab_;
      band.data += first * slab_.row_stride;
      band.rows = std::min(slab_.rows - first, kDepthUnit);
      kernels_for<ExactKernels>(target_).lay_out(band, moved_by(room_, first * pitch_bytes_));
      copied_.set(line / kDepthUnit);
    }
    return moved_by(room_, line * pitch_bytes_);
  }

 private:
  Slab slab_;
  Target target_;
  void* room_;
  std::int64_t pitch_bytes_;
  std::bitset<kMaxExactSide / kDepthUnit> copied_;
};

template <class Real>
auto term_at(const Operand& operand, std::int64_t line, std::int64_t k) {
  const std::int64_t index = line * operand.row_stride + k * operand.k_stride;
  if constexpr (std::is_same_v<Real, double>) {
    return detail::term_of(static_cast<const double*>(operand.data)[index]);
  } else {
    return detail::term_of(arith::load_element(operand.data, operand.dtype, index));
  }
}

// Products first meet those of like exponent in a plain integer, which takes a fraction of the time.
template <class Real, class Sum>
void add_products(const GemmProblem& tile, int row, int col, Sum& sum) {
  constexpr int kBinExponents = 8;
  constexpr std::int64_t kRunLength = 1 << 14;
  static_assert(kRunLength <= std::int64_t{1} << (127 - 2 * DBL_MANT_DIG - (kBinExponents - 1)));
  for (std::int64_t first = 0; first < tile.k; first += kRunLength) {
    detail::Int128 bins[Sum::kTermBits / kBinExponents] = {};
    for (std::int64_t k = first; k < std::min(first + kRunLength, tile.k); ++k) {
      const auto product = term_at<Real>(tile.a, row, k) * term_at<Real>(tile.b, col, k);
      if (product.specials != 0) {
        sum.specials |= product.specials;
        if (sum.specials == detail::kNan) return;
        continue;
      }
      const auto position = static_cast<unsigned>(product.exponent - Sum::kUnit);
      const std::int64_t factor = (1 - 2 * std::int64_t{product.negative}) << position % kBinExponents;
      bins[position / kBinExponents] += static_cast<detail::Int128>(product.significand) * factor;
    }
    for (int i = 0; i < std::ssize(bins); ++i) {
      if (bins[i] == 0) continue;
      const auto magnitude = static_cast<detail::Uint128>(bins[i] < 0 ? -bins[i] : bins[i]);
      sum.add(detail::Term<128>{magnitude, Sum::kUnit + i * kBinExponents, bins[i] < 0, 0});
    }
  }
}

// `rounded` is the sum as f64 additions gave it.
template <class Real>
void finish_in_integers(const GemmProblem& tile, int row, int col, double rounded) {
  detail::SumOf<dtype_of<Real>()> sum{};
  // Products of f32 cannot overflow, so there an infinity or a NaN is the true sum.
  if (std::is_same_v<Real, float> && !arith::is_finite(rounded)) {
    sum.specials = detail::term_of(rounded).specials;
  } else {
    add_products<Real>(tile, row, col, sum);
  }
  ScaledSum room;
  exact_output_at(tile.out, row, col).finish_exact(0, sum, room);
}

}  // namespace

Recomputer::Recomputer(const Tiling& tiling, Target target, Pieces& memory)
    : target_(target),
      capacity_(std::min(tiling.rows() * tiling.cols(), kMaxPending)),
      pending_(memory.take<Pending>(capacity_)),
      a_lines_(memory.take<double>(arith::round_up<std::size_t>(tiling.rows(), kDepthUnit) * kIeeePitch)),
      b_lines_(memory.take<double>(arith::round_up<std::size_t>(tiling.cols(), kDepthUnit) * kIeeePitch)) {}

void Recomputer::add(const GemmProblem& tile, int row, int col) {
  if (count_ == capacity_) flush(tile);
  pending_[count_++] = {row, col, {}};
}

void Recomputer::flush(const GemmProblem& tile) {
  const std::span outputs(pending_, std::exchange(count_, 0));
  const DType type = laid_out_type(tile.a);
  const int step = lies_ready(tile.a) && lies_ready(tile.b) ? kMaxRunLength : kIeeeDepth;
  for (std::int64_t k = 0; k < tile.k && !outputs.empty(); k += step) {
    const auto depth = static_cast<int>(std::min<std::int64_t>(tile.k - k, step));
    RunsOfSlab a(tile.a, slab_of(tile.a, static_cast<int>(tile.out.rows), k, depth), target_, a_lines_);
    RunsOfSlab b(tile.b, slab_of(tile.b, static_cast<int>(tile.out.cols), k, depth), target_, b_lines_);
    for (auto& [row, col, sum] : outputs) {
      sum = sum + kernels_for<SumKernels>(target_).estimate(
                      {a[row], b[col], depth, type, Terms::products, false}, Precision::two_words);
    }
  }
  for (const auto& [row, col, sum] : outputs) {
    const ReduceOutput out = exact_output_at(tile.out, row, col);
    std::uint64_t bits = 0;
    if (out.decide(out.scale_part(0, sum, true), bits)) {
      out.store(0, bits);
    } else {
      (type == DType::f64 ? finish_in_integers<double> : finish_in_integers<float>)(tile, row, col, sum.head);
    }
  }
}

}  // namespace repro::cpu
