// A layer's tensors on the GPU, with normal values.
#pragma once

#include <map>
#include <span>

#include "bench/shapes.hpp"
#include "repro/gemm.hpp"
#include "src/support/buffer.hpp"

namespace repro::bench {

// y = x times w, where w is K x N whichever way it is stored.
struct Call {
  ConstMatrixView x;
  ConstMatrixView w;
  MatrixView y;
  GemmOptions options;
  std::int64_t products = 1;  // their dense matrices follow one another
  // If there are groups. x and y then have room for as many rows in each as the largest has.
  std::span<const std::int32_t> group_ends = {};
  const std::int32_t* device_group_ends = nullptr;

  // Calls `use` with the arguments that `gemm` takes in this form, between the context and the options.
  template <class Use>
  auto with_arguments(const Use& use) const {
    const auto batch = [&](const auto& first) {
      return strided_batch(first, products, first.rows * first.cols);
    };
    if (!group_ends.empty()) return use(x, batch(w), y, vector_view(device_group_ends, products));
    return products == 1 ? use(x, w, y) : use(batch(x), batch(w), batch(y));
  }

  void queue(const Context& context) const {
    with_arguments([&](const auto&... views) { gemm(context, views..., options); });
  }
};

int largest_group(std::span<const std::int32_t> ends);

// The factors for an operand of `rows` by `k`, laid out as cuBLASLt takes them.
Scale scale_in(const support::Buffer& factors, Scaling kind, std::int64_t rows, std::int64_t k);
std::size_t scale_bytes(std::int64_t rows, std::int64_t k);

class Workload {
 public:
  Workload(const Layer& layer, std::int64_t most_rows);

  // Calls rotate through this many weight matrices, so that L2 does not hold them: 400 MB, but at most 64.
  [[nodiscard]] int weight_count() const { return weight_count_; }
  [[nodiscard]] Call call(std::int64_t m, int weight = 0) const;

  void poison_first_row();
  [[nodiscard]] std::uint64_t first_row_fingerprint() const;

 private:
  struct Routing {
    std::vector<std::int32_t> ends;
    support::Buffer device_ends;
  };

  static std::map<std::int64_t, Routing> route(const Layer& layer);
  [[nodiscard]] std::int64_t rows_to_hold(std::int64_t most_rows) const;

  Layer layer_;
  std::map<std::int64_t, Routing> routings_;  // for each batch size
  std::int64_t weight_bytes_;
  int weight_count_;
  support::Buffer x_;
  support::Buffer weights_;
  support::Buffer y_;
  support::Buffer x_factors_;
  support::Buffer weight_factors_;
};

}  // namespace repro::bench
