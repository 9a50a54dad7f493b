#include "src/check/replay/scale_shapes.hpp"

#include "kernels/arith/scale_factors.hpp"

namespace repro::check {

std::vector<ScaleShape> scale_shapes(const std::vector<std::int64_t>& operand) {
  const std::int64_t lines = operand[operand.size() - 2];
  const std::int64_t blocks = arith::factor_rows(Scaling::block_128x128, lines);
  const std::int64_t parts = arith::factor_cols(Scaling::block_128x128, operand.back());
  const std::vector<ScaleShape> shared{{{}, Scaling::tensor, 1, 1, false},
                                       {{1}, Scaling::tensor, 1, 1, false},
                                       {{1, 1}, Scaling::tensor, 1, 1, false},
                                       {{lines}, Scaling::row, lines, 1, false},
                                       {{lines, 1}, Scaling::row, lines, 1, false},
                                       {{lines, parts}, Scaling::block_1x128, lines, parts, false},
                                       {{blocks, parts}, Scaling::block_128x128, blocks, parts, false}};
  std::vector<ScaleShape> shapes;
  if (operand.size() == 3) {
    for (ScaleShape own : shared) {
      own.shape.insert(own.shape.begin(), operand.front());
      own.per_matrix = operand.front() > 1;
      shapes.push_back(own);
    }
  }
  shapes.insert(shapes.end(), shared.begin(), shared.end());
  return shapes;
}

}  // namespace repro::check
