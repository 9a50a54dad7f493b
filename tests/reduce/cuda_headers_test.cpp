// atomic_sum.cuh and thrust.cuh, against MPFR and the CPU.
#include "tests/reduce/user_kernels.hpp"
#include "tests/support/reduce_testing.hpp"

namespace repro::tests {
namespace {

template <class T>
class DeviceHeaders : public OnGpu<DeviceTest> {
 protected:
  static ReductionSample sample_of(Reduction operation, std::int64_t length, std::int64_t results,
                                   Values values) {
    return ReductionSample({operation, length, results, dtype_of<T>(), dtype_of<T>(), values,
                            values == Values::whole_range, Storage::packed_rows});
  }

  static std::span<const T> elements(const HostMatrix& matrix) {
    const ConstMatrixView view = matrix.view();
    return {static_cast<const T*>(view.data), static_cast<std::size_t>(view.rows * view.cols)};
  }

  static void expect_results(const ReductionSample& sample, const std::vector<T>& results) {
    HostMatrix actual = sample.out;
    std::ranges::copy(results, static_cast<T*>(actual.view().data));
    EXPECT_TRUE(same_bits(actual, expected_result(sample, Mode::exact))) << describe(sample.spec);
  }
};

using ElementTypes = ::testing::Types<float, double>;
TYPED_TEST_SUITE(DeviceHeaders, ElementTypes, ::testing::internal::DefaultNameGenerator);

TYPED_TEST(DeviceHeaders, AtomicAdditionsGiveMpfrsBits) {
  for (const Values values : kReductionValues) {
    const ReductionSample bins = this->sample_of(Reduction::column_sums, 500, 37, values);
    this->expect_results(bins, UserKernels<TypeParam>::scatter_add(this->elements(bins.x), 37));

    const ReductionSample pair = this->sample_of(Reduction::dot, 20'000, 1, values);
    const Accumulator total =
        UserKernels<TypeParam>::dot_by_blocks(this->elements(pair.x), this->elements(pair.y));
    this->expect_results(pair, {total.round<TypeParam>()});
  }
}

TYPED_TEST(DeviceHeaders, LimbsThatWrapLoseNothing) {
  for (const TypeParam value :
       {std::numeric_limits<TypeParam>::max(), std::numeric_limits<TypeParam>::lowest()}) {
    for (const int doublings : {29, 31, 70}) {
      Accumulator expected;
      expected.add_product(value, std::ldexp(1001.0, doublings));
      EXPECT_EQ(UserKernels<TypeParam>::add_many_times(value, doublings, 1001), expected) << doublings;
    }
  }
}

TYPED_TEST(DeviceHeaders, ThrustRangesGiveMpfrsBits) {
  for (const Values values : kReductionValues) {
    for (const std::int64_t length : {0, 1, 30'001}) {
      const ReductionSample sample = this->sample_of(Reduction::sum, length, 1, values);
      const Accumulator total = UserKernels<TypeParam>::thrust_sum_on_device(this->elements(sample.x));
      this->expect_results(sample, {total.round<TypeParam>()});
      EXPECT_EQ(total, UserKernels<TypeParam>::thrust_sum_on_host(this->elements(sample.x)));
    }
  }
}

using FancyRange = OnGpu<DeviceTest>;

TEST_F(FancyRange, MayHaveMoreThan2To32Elements) {
  constexpr std::int64_t kCount = (std::int64_t{1} << 33) + 2;
  Accumulator expected;
  expected.add_product(static_cast<double>(kCount >> 1), static_cast<double>(kCount - 1));
  EXPECT_EQ(UserKernels<double>::thrust_sum_of_indices(kCount), expected);
}

}  // namespace
}  // namespace repro::tests
