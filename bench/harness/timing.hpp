#pragma once

#include <algorithm>
#include <chrono>
#include <functional>
#include <string>
#include <vector>

namespace repro::bench {

inline double median(std::vector<double> values) {
  const auto middle = values.begin() + std::ssize(values) / 2;
  std::ranges::nth_element(values, middle);
  return *middle;
}

struct Timing {
  std::string contender;
  double microseconds;
};

// Each of a contender's times is that of `calls` calls.
template <class Named>
std::vector<Timing> median_timings(const std::vector<Named>& contenders,
                                   const std::vector<std::vector<double>>& microseconds, int calls) {
  std::vector<Timing> timings(microseconds.size());
  for (std::size_t i = 0; i < timings.size(); ++i)
    timings[i] = {contenders[i].name, median(microseconds[i]) / calls};
  return timings;
}

class Stopwatch {
 public:
  [[nodiscard]] double seconds() const {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
  }

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

inline double wall_microseconds(const std::function<void()>& work) {
  const Stopwatch clock;
  work();
  return 1e6 * clock.seconds();
}

}  // namespace repro::bench
