// An operand of attention in host memory: a HostMatrix with one row for each head of each token.
#pragma once

#include <array>

#include "repro/attention.hpp"
#include "src/support/host_matrix.hpp"

namespace repro::support {

struct HeadsLayout {
  Storage storage = Storage::rows;
  // Whether a head's tokens are neighbours, as in PyTorch, rather than a token's heads.
  bool by_head = false;
};

struct TokenIndex {
  std::int64_t batch;
  std::int64_t token;
};

class HostHeads {
 public:
  HostHeads() : HostHeads(DType::f32, {}, {}) {}
  // The shape is batch x tokens x heads x width.
  HostHeads(DType dtype, const std::array<std::int64_t, 4>& shape, HeadsLayout layout)
      : matrix(dtype, shape[0] * shape[1] * shape[2], shape[3], layout.storage),
        shape_{nullptr, dtype, shape[0], shape[1], shape[2], shape[3]},
        by_head_(layout.by_head) {}

  // It has no address and no strides.
  [[nodiscard]] const HeadsView& shape() const { return shape_; }

  [[nodiscard]] std::int64_t row(TokenIndex at, std::int64_t head) const {
    return at.batch * shape_.tokens * shape_.heads +
           (by_head_ ? head * shape_.tokens + at.token : at.token * shape_.heads + head);
  }

  // Within a view of `matrix`, or of a copy of it.
  [[nodiscard]] HeadsView view_in(const MatrixView& rows) const {
    HeadsView view = shape_;
    view.data = rows.data;
    view.batch_stride = row({1, 0}, 0) * rows.row_stride;
    view.token_stride = row({0, 1}, 0) * rows.row_stride;
    view.head_stride = row({0, 0}, 1) * rows.row_stride;
    view.element_stride = rows.col_stride;
    return view;
  }

  // Sets each element of a token to the bits that `next(head, column)` returns.
  void set_token(TokenIndex at, const auto& next) {
    for (std::int64_t head = 0; head < shape_.heads; ++head) {
      for (std::int64_t column = 0; column < shape_.width; ++column) {
        matrix.set_bits(row(at, head), column, next(head, column));
      }
    }
  }

  HostMatrix matrix;

 private:
  HeadsView shape_;
  bool by_head_;
};

}  // namespace repro::support
