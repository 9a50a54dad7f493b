/// @file
/// Checks that your own function gives the same bits however it is called.
///
/// Every check also fails if the function leaves an output unwritten, reads its output, writes just outside
/// it, returns an earlier call's result, or gives only NaNs. To see that, the checks alternate between your
/// inputs and a second set, in which each row is rotated by one column and halved.
///
/// A check throws `Error` if its arguments are wrong, and passes on whatever the function throws.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "repro/testing/compare.hpp"
#include "repro/view.hpp"

namespace repro {

/// Where a check puts the operands of each call.
enum class Memory : std::uint8_t {
  host,
  cuda,  ///< Of the current GPU. The function may use any stream, and need not synchronise.
};

/// The arguments of one call. Each is dense and row-major, in memory that the check owns.
struct Operands {
  std::vector<ConstMatrixView> batch;   ///< Some rows of each of `FunctionUnderTest::batch`.
  std::vector<ConstMatrixView> shared;  ///< Copies of `FunctionUnderTest::shared`.
  MatrixView output;                    ///< A row for each row of the batch.
};

/// A function that makes each row of its output from the same row of its batch, and inputs to try it on.
struct FunctionUnderTest {
  /// Computes the output from the other operands.
  std::function<void(const Operands&)> function = {};
  /// One or more inputs with equally many rows, in host memory. A function of a whole array has one row.
  std::vector<ConstMatrixView> batch = {};
  /// Inputs that all rows share, such as weights, in host memory.
  std::vector<ConstMatrixView> shared = {};
  /// The output's type: f16, bf16, f32 or f64.
  DType output_type = DType::f32;
  /// The length of a row of the output.
  std::int64_t output_cols = 1;
  /// Where the function wants its operands.
  Memory memory = Memory::host;
};

/// Passes if the same call gives the same bits each time.
CheckResult check_repeats(const FunctionUnderTest& subject, int repeats = 20);

/// Passes if the rows have the same bits in batches of each size as in one batch of them all. Rows are used
/// again to fill a batch.
CheckResult check_batch_sizes(const FunctionUnderTest& subject,
                              const std::vector<std::int64_t>& sizes = {1, 2, 3, 4, 8, 16, 17, 32, 33, 64, 65,
                                                                        128, 129, 256, 257});

/// Passes if each of the first `batch_size` rows has the same bits at every position of a batch of that size,
/// and when every other row holds NaNs.
CheckResult check_row_positions(const FunctionUnderTest& subject, std::int64_t batch_size = 33);

/// Passes if the bits stay as each operand alone, and all together, move by 1 to 15 steps from a multiple of
/// 256 bytes. A step is one element, or `alignment_bytes` (a power of two up to 128) if the function needs
/// more.
CheckResult check_alignments(const FunctionUnderTest& subject, int alignment_bytes = 1);

}  // namespace repro
