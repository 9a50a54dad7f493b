// The ranks that a test program runs on. Each transport's program defines these.
#pragma once

#include <gtest/gtest.h>

#include "repro/communicator.hpp"
#include "repro/error.hpp"
#include "src/support/buffer.hpp"

namespace repro::tests::world {

support::Device device();
const Context& context();
Communicator communicator(const CommunicatorOptions& options = {});

// The transport's own sum, in place.
void stock_all_reduce(float* data, int count);
// Whether it goes round a ring at some lengths, so that its order depends on an element's place.
bool stock_sum_has_a_ring();

template <class Call>
std::string error_of(const Call& call) {
  try {
    call();
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

#define EXPECT_ERROR(call, text) \
  EXPECT_PRED_FORMAT2(::testing::IsSubstring, text, world::error_of([&] { (void)(call); }))

}  // namespace repro::tests::world
