// One GEMM that a benchmark gives to each contender, and what it needs besides its matrices.
#pragma once

#include <span>
#include <vector>

#include "src/cases/gemm.hpp"

namespace repro::bench {

// Rows dealt out to groups at random, as a router does. Row 0 is always the first group's.
struct Routing {
  Routing(support::Device device, std::int64_t rows, std::int64_t groups);

  [[nodiscard]] std::int64_t largest_group() const;

  std::vector<std::int32_t> ends;
  support::Buffer placed_ends;
};

// y = x times w, where w is K x N whichever way it is stored.
struct Call {
  ConstMatrixView x;
  ConstMatrixView w;
  MatrixView y;
  GemmOptions options;
  std::int64_t products = 1;         // their dense matrices follow one another
  const Routing* routing = nullptr;  // if they are groups of x's and y's rows

  // Calls `use` with the arguments that `gemm` takes in this form, between the context and the options.
  template <class Use>
  auto with_arguments(const Use& use) const {
    const auto batch = [&](const auto& first) {
      return strided_batch(first, products, first.rows * first.cols);
    };
    if (routing != nullptr)
      return use(x, batch(w), y, ConstVectorView{routing->placed_ends.data(), DType::i32, products});
    return products == 1 ? use(x, w, y) : use(batch(x), batch(w), batch(y));
  }

  void queue(const Context& context) const {
    with_arguments([&](const auto&... views) { gemm(context, views..., options); });
  }
};

// Scales for a layer, laid out as cuBLASLt takes them. Row 0 has the same ones at every M.
class ScaleFactors {
 public:
  // `kind` is the weights'. With `block_128x128`, x has `block_1x128`; else it has the same.
  ScaleFactors(support::Device device, Scaling kind, std::int64_t most_rows, std::int64_t n, std::int64_t k);

  void add_to(Call& call) const;

  // The product of the two factors for this term of that output, among `rows` rows.
  [[nodiscard]] double of_term(std::int64_t rows, std::int64_t row, std::int64_t col, std::int64_t k) const;

 private:
  [[nodiscard]] Scale scale_of(Scaling kind, std::int64_t lines) const;
  [[nodiscard]] Scaling kind_of_x() const {
    return kind_ == Scaling::block_128x128 ? Scaling::block_1x128 : kind_;
  }

  Scaling kind_;
  std::int64_t n_;
  std::int64_t parts_;
  support::Buffer factors_;
};

}  // namespace repro::bench
