// A head's turning part becomes x * cosines + partners * sines, where each element's partner is the other of
// its pair, and the first of a pair has minus the sine.
#include <cstring>

#include "kernels/elementwise/cpu/elementwise.hpp"
#include "kernels/elementwise/cpu/steps.hpp"

namespace repro::cpu {
namespace {

class TokenRotation {
 public:
  TokenRotation(const RopeProblem& problem, Target target)
      : problem_(problem),
        steps_(target),
        pairs_(static_cast<int>(problem.pairs)),
        heads_at_once_(
            static_cast<int>(std::min<std::int64_t>(problem.heads, kValues / std::max(2 * pairs_, 1)))) {}

  void run(std::int64_t sequence, std::int64_t token) {
    if (pairs_ > 0) {
      find_factors(problem_.position_of(sequence, token));
      for (std::int64_t head = 0; head < problem_.heads; head += heads_at_once_) turn(sequence, token, head);
    }
    if (problem_.x.data == problem_.out.data) return;
    for (std::int64_t head = 0; head < problem_.heads; ++head) copy_rest(sequence, token, head);
  }

 private:
  using Formula = elementwise::Formula;
  static constexpr int kValues = 2 * RopeProblem::kMaxPairs;

  template <class Void>
  [[nodiscard]] Line<Void> line(const RopeProblem::Heads<Void>& heads, std::int64_t sequence,
                                std::int64_t token, std::int64_t head) const {
    const int size = size_of(problem_.dtype);
    return {moved_by(heads.data, heads.start(sequence, token, head) * size), problem_.dtype,
            heads.element_stride * size, 2 * pairs_};
  }

  // Calls visit(pair, its first element, its second).
  void for_each_pair(const auto& visit) const {
    const int pairs = pairs_;
    if (problem_.pairing == Pairing::halves) {
      for (int i = 0; i < pairs; ++i) visit(i, i, pairs + i);
    } else {
      for (int i = 0; i < pairs; ++i) visit(i, 2 * i, 2 * i + 1);
    }
  }

  void find_factors(std::int64_t position) {
    float* cos = values_.data();
    float* sin = partners_.data();
    if (problem_.has_tables) {
      steps_.load(line_of<const void>(problem_.cos, position, 0, pairs_), cos);
      steps_.load(line_of<const void>(problem_.sin, position, 0, pairs_), sin);
    } else {
      const ConstVectorView& given = problem_.frequencies;
      float* angles = cosines_.data();
      steps_.load({given.data, given.dtype, given.stride * size_of(given.dtype), pairs_}, angles);
      for (int i = 0; i < pairs_; ++i) angles[i] *= static_cast<float>(position);
      steps_.function_in_f32(Formula::cos, angles, angles, cos, pairs_);
      steps_.function_in_f32(Formula::sin, angles, angles, sin, pairs_);
    }
    for (float* factors : {cos, sin}) {
      for (int i = 0; i < pairs_; ++i) factors[i] *= problem_.scale;
      steps_.round(factors, pairs_, problem_.step_type);
    }
    for_each_pair([&](int pair, int first, int second) {
      cosines_[first] = cosines_[second] = cos[pair];
      sines_[first] = -sin[pair];
      sines_[second] = sin[pair];
    });
    for (int head = 1; head < heads_at_once_; ++head) {
      for (float* factors : {cosines_.data(), sines_.data()})
        std::copy_n(factors, 2 * pairs_, factors + 2 * pairs_ * head);
    }
  }

  void turn(std::int64_t sequence, std::int64_t token, std::int64_t first_head) {
    const auto heads = static_cast<int>(std::min<std::int64_t>(heads_at_once_, problem_.heads - first_head));
    const int count = 2 * pairs_ * heads;
    for (int head = 0; head < heads; ++head) {
      float* values = values_.data() + 2 * pairs_ * head;
      float* partners = partners_.data() + 2 * pairs_ * head;
      steps_.load(line(problem_.x, sequence, token, first_head + head), values);
      for_each_pair([=](int /*pair*/, int first, int second) {
        partners[first] = values[second];
        partners[second] = values[first];
      });
    }
    for (const auto& [terms, factors] :
         {std::pair{values_.data(), cosines_.data()}, {partners_.data(), sines_.data()}}) {
      steps_.arithmetic(Formula::multiply, terms, factors, terms, count);
      steps_.round(terms, count, problem_.step_type);
    }
    steps_.arithmetic(Formula::add, values_.data(), partners_.data(), values_.data(), count);
    for (int head = 0; head < heads; ++head)
      steps_.store(values_.data() + 2 * pairs_ * head,
                   line(problem_.out, sequence, token, first_head + head));
  }

  void copy_rest(std::int64_t sequence, std::int64_t token, std::int64_t head) const {
    const Line<const void> from = line(problem_.x, sequence, token, head);
    const Line<void> to = line(problem_.out, sequence, token, head);
    const int size = size_of(problem_.dtype);
    const std::int64_t piece = from.stride == size && to.stride == size ? problem_.width - from.count : 1;
    for (std::int64_t i = from.count; i < problem_.width; i += piece)
      std::memcpy(moved_by(to.data, i * to.stride), moved_by(from.data, i * from.stride), piece * size);
  }

  const RopeProblem& problem_;
  ElementSteps steps_;
  int pairs_;
  int heads_at_once_;
  StepValues<float, kValues> cosines_{}, sines_{}, values_{}, partners_{};
};

}  // namespace

void rope(const RopeProblem& problem, Target target, ThreadPool& pool) {
  const std::int64_t tokens = problem.batch * problem.tokens;
  const std::int64_t per_task = arith::ceil_div(kElementsPerTask, problem.heads * problem.width);
  pool.run(arith::ceil_div(tokens, per_task), [&](std::int64_t task, int /*thread*/) {
    TokenRotation rotation(problem, target);
    for (std::int64_t token = task * per_task; token < std::min((task + 1) * per_task, tokens); ++token)
      rotation.run(token / problem.tokens, token % problem.tokens);
  });
}

}  // namespace repro::cpu
