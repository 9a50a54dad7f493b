// What a test may lack. It then skips, unless REPRO_TEST_REQUIRE lists what it lacks, as in "gpu,data".
#pragma once

#include <gtest/gtest.h>

#include <cstdlib>
#include <sstream>
#include <stdexcept>
#include <string>

#include "src/support/buffer.hpp"

namespace repro::tests {

// `need` is "gpu" or "data". A misspelt list throws, since it would let tests skip unnoticed.
inline bool is_required(const std::string& need) {
  const char* list = std::getenv("REPRO_TEST_REQUIRE");
  std::istringstream words(list != nullptr ? list : "");
  bool is_listed = false;
  for (std::string word; std::getline(words >> std::ws, word, ',');) {
    if (word != "gpu" && word != "data")
      throw std::invalid_argument("REPRO_TEST_REQUIRE lists \"" + word + "\", but takes gpu and data");
    is_listed = is_listed || word == need;
  }
  return is_listed;
}

}  // namespace repro::tests

// Leaves the test, or its SetUp, if there is no GPU.
#define REPRO_NEEDS_GPU()                                                                                 \
  do {                                                                                                    \
    static const bool has_gpu = ::repro::support::has_gpu();                                              \
    if (has_gpu) break;                                                                                   \
    if (::repro::tests::is_required("gpu")) FAIL() << "REPRO_TEST_REQUIRE lists gpu, but none was found"; \
    GTEST_SKIP() << "there is no GPU";                                                                    \
  } while (false)
