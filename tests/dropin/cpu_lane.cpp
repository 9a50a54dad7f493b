// A CPU in the place of the GPU, so that the cuBLAS drop-in's logic can be tested on any machine.
#include <array>
#include <cstring>
#include <vector>

#include "src/dropin/cublas/lane.hpp"
#include "tests/dropin/fake_cublas.hpp"

namespace repro::dropin::cublas {

struct Lane::State {
  std::mutex mutex;
  Context context = Context::cpu({.threads = 1});
  std::vector<double> buffer;
};

namespace {

Lane::State& state_of(bool is_capturing) {
  static std::array<Lane::State, 2> states;
  return states[is_capturing ? 1 : 0];
}

template <class Step>
void for_each_element(const Step& step) {
  for (std::int64_t index = 0; index < elements_of(step); ++index) step(index);
}

}  // namespace

Lane::Lane(CUstream_st* stream) : state_(state_of(stream == tests::kCapturingStream)), turn_(state_.mutex) {}

const Context& Lane::context() { return state_.context; }
bool Lane::is_capturing() const { return &state_ == &state_of(true); }

void* Lane::buffer(std::size_t bytes) {
  state_.buffer.assign(arith::ceil_div(bytes, sizeof(double)), NAN);
  return state_.buffer.data();
}

void Lane::fetch(void* host, const void* device, std::size_t bytes) { std::memcpy(host, device, bytes); }
void Lane::run(const CopyStep& step) { for_each_element(step); }
void Lane::run(const FinishStep& step) { for_each_element(step); }

void Lane::run(const ExactFinishStep& step) {
  for (std::int64_t index = 0; index < elements_of(step); ++index) {
    if (step.try_rounded_sum(index)) continue;
    ExactSum sum{};
    ScaledSum room{};
    step.add_share<detail::PlainUpdate>(index, 0, 1, sum);
    step.finish_from(index, sum, room);
  }
}

}  // namespace repro::dropin::cublas
