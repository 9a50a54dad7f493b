#include "repro/accumulator.hpp"

#include <algorithm>

#include "src/core/backend.hpp"
#include "src/core/reduce/accumulator_format.hpp"
#include "src/core/reduce/call.hpp"

namespace repro {
namespace {

constexpr int kLimitExponent = 2170;

// With no carry pending, so that the room above the largest term is whole again.
ExactSum settled(const ExactSum& sum, const char* operation) {
  const detail::Term<128> whole = sum.leading_bits();
  if (whole.specials == 0 && whole.exponent + 128 > kLimitExponent) {
    core::fail(Status::invalid_argument, operation, ": the sum's magnitude would pass 2^", kLimitExponent);
  }
  ExactSum result{};
  result.add_multiple(sum, detail::one());
  return result;
}

ExactSum merged(ExactSum sum, const ExactSum& other, const char* operation) {
  sum.merge(other);
  // Carrying takes as long as adding thousands of terms. While the top limbs are clear, the limit is far off.
  const bool has_room =
      std::ranges::all_of(std::span(sum.limbs).last<4>(), [](auto limb) { return limb == 0; });
  return has_room ? sum : settled(sum, operation);
}

}  // namespace

void Accumulator::add(const Context& context, const ConstVectorView& x) {
  core::ReduceCall values("Accumulator::add", Terms::values, {"x", x});
  sum_ = merged(sum_, values.exact_sum(core::Backend::of(context)), values.checks.operation);
}

void Accumulator::add_products(const Context& context, const ConstVectorView& x, const ConstVectorView& y) {
  core::ReduceCall products("Accumulator::add_products", Terms::products, {"x", x}, {"y", y});
  sum_ = merged(sum_, products.exact_sum(core::Backend::of(context)), products.checks.operation);
}

void Accumulator::merge(const Accumulator& other) { sum_ = merged(sum_, other.sum_, "Accumulator::merge"); }

void Accumulator::round(const ScalarView& out) const {
  const core::ViewChecks checks{"Accumulator::round"};
  const core::NamedView named{"out", ConstVectorView{out.data, out.dtype, 1}};
  checks.check_layout(named);
  checks.check_pointer(named);
  arith::store_bits(out.data, out.dtype, 0, detail::encode(sum_.leading_bits(), out.dtype));
}

std::vector<std::byte> Accumulator::save() const { return core::save_sum(sum_); }

Accumulator Accumulator::load(std::span<const std::byte> bytes) {
  Accumulator result;
  result.sum_ = settled(core::load_sum(bytes), "Accumulator::load");
  return result;
}

bool Accumulator::operator==(const Accumulator& other) const {
  return core::canonical_digits(sum_) == core::canonical_digits(other.sum_) &&
         sum_.specials == other.sum_.specials;
}

}  // namespace repro
