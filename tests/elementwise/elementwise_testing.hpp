// What the model makes of elementwise cases, and random ones.
#pragma once

#include "src/cases/elementwise.hpp"
#include "src/cases/embeddings.hpp"
#include "src/cases/q8_0.hpp"
#include "tests/support/device_testing.hpp"

namespace repro::tests {

using cases::ElementwiseSpec;
using cases::GatherSpec;
using cases::Q8RowsSpec;
using cases::RopeSpec;

HostMatrix model_result(const ElementwiseSpec& spec);
HostMatrix model_result(const RopeSpec& spec);
HostMatrix model_result(const GatherSpec& spec);
HostMatrix model_result(const Q8RowsSpec& spec);

// `size` bounds the length of a row.
ElementwiseSpec random_elementwise_spec(std::uint64_t seed, std::int64_t size);
RopeSpec random_rope_spec(std::uint64_t seed);
GatherSpec random_gather_spec(std::uint64_t seed, std::int64_t size);
Q8RowsSpec random_q8_rows_spec(std::uint64_t seed, std::int64_t size);

// On a CPU, it has the test's work done with each instruction set.
class ElementwiseTest : public DeviceTest {
 protected:
  void on_each_target(const std::function<void()>& work) const;

  void expect_models_result(const auto& spec) const {
    const HostMatrix expected = model_result(spec);
    on_each_target([&] {
      const cases::PlacedCase placed = place(spec, device());
      placed.run(context());
      EXPECT_TRUE(same_bits(placed.read()[0], expected)) << placed.description;
    });
  }
};

}  // namespace repro::tests
