// A seeded `rope` or `gather_rows`. Their int64 indices are kept as the bits of an f64 matrix.
#pragma once

#include "repro/elementwise.hpp"
#include "src/cases/matrix_operands.hpp"

namespace repro::cases {

ConstIndexView as_index_view(const PlacedMatrix& indices);
// One row. Every seventh is outside a table of this many rows.
HostMatrix gather_indices(IndexType type, std::int64_t count, std::int64_t rows, Storage storage,
                          std::uint64_t seed);

enum class RopeAngles : std::uint8_t { frequencies, tables_by_token, tables_by_position };

struct RopeSpec {
  std::int64_t tokens = 0;
  std::int64_t heads = 4;
  std::int64_t width = 128;
  std::int64_t pairs = 64;
  DType dtype = DType::bf16;
  RopeOptions options = {};
  RopeAngles angles = RopeAngles::frequencies;
  Storage storage = Storage::rows;
  std::int64_t batch = 1;
  bool shares_positions = false;
  IndexType index_type = IndexType::i64;
  DType angle_type = DType::f32;
  Values values = Values::fine_normal;
  bool in_place = false;
  std::uint64_t seed = 1;
};

std::string describe(const RopeSpec& spec);
Cost cost(const RopeSpec& spec);
// x, with a matrix for each token; the positions; and the frequencies, or cos and sin.
MatrixOperands operands_of(const RopeSpec& spec);
PlacedCase place(const RopeSpec& spec, Device device);
std::vector<Golden<RopeSpec>> golden_ropes();

// Every seventh index is outside the table, and gives zeros.
struct GatherSpec {
  std::int64_t count = 0;
  std::int64_t width = 0;
  DType table = DType::bf16;
  DType out = DType::bf16;
  Storage storage = Storage::rows;
  IndexType index_type = IndexType::i64;
  std::uint64_t seed = 1;
};

std::string describe(const GatherSpec& spec);
Cost cost(const GatherSpec& spec);
// The table and the indices.
MatrixOperands operands_of(const GatherSpec& spec);
PlacedCase place(const GatherSpec& spec, Device device);
std::vector<Golden<GatherSpec>> golden_gathers();

}  // namespace repro::cases
