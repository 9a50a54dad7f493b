#include "src/cases/embeddings.hpp"

#include <array>
#include <cmath>

#include "src/core/fail.hpp"

namespace repro::cases {
namespace {

constexpr std::int64_t kEmbeddingRows = 37;

HostMatrix random_indices(IndexType type, std::int64_t count, std::uint64_t limit, Storage storage,
                          std::uint64_t seed) {
  HostMatrix indices(type == IndexType::i32 ? DType::i32 : DType::f64, 1, count, storage);
  std::mt19937_64 engine(seed);
  for (std::int64_t i = 0; i < count; ++i) indices.set_bits(0, i, engine() % limit);
  return indices;
}

const char* name_of_indices(IndexType type) { return type == IndexType::i32 ? "i32" : "i64"; }

}  // namespace

ConstIndexView as_index_view(const PlacedMatrix& indices) {
  const MatrixView view = indices.view();
  return {view.data, view.dtype == DType::i32 ? IndexType::i32 : IndexType::i64, view.cols, view.col_stride};
}

HostMatrix gather_indices(IndexType type, std::int64_t count, std::int64_t rows, Storage storage,
                          std::uint64_t seed) {
  HostMatrix indices = random_indices(type, count, rows, storage, seed);
  // The last is 2^32 + 1, or as an int32 the least.
  const std::array<std::int64_t, 3> outside{-1, rows, type == IndexType::i32 ? INT32_MIN : 0x100000001};
  for (std::int64_t i = 6; i < count; i += 7) indices.set_bits(0, i, outside[i / 7 % outside.size()]);
  return indices;
}

std::string describe(const RopeSpec& spec) {
  constexpr std::array kAngles{"frequencies", "tables by token", "tables by position"};
  return core::concatenate(
      "rope of ", spec.batch, "x", spec.tokens, "x", spec.heads, "x", spec.width, " ", name(spec.values), " ",
      name(spec.dtype), " in ", name(spec.storage), spec.in_place ? ", in place, " : ", ", spec.pairs,
      spec.options.pairing == Pairing::halves ? " pairs in halves" : " pairs of neighbours", " from ",
      name(spec.angle_type), " ", kAngles.at(static_cast<std::size_t>(spec.angles)), ", ",
      spec.shares_positions ? "shared " : "", name_of_indices(spec.index_type), " positions",
      spec.options.round_each_step ? ", each step rounded" : "", ", scale ", spec.options.scale, ", seed ",
      spec.seed);
}

Cost cost(const RopeSpec& spec) {
  const auto heads = static_cast<double>(spec.batch * spec.tokens * spec.heads);
  const double bytes = heads * static_cast<double>(spec.width * size_of(spec.dtype));
  return {6 * heads * static_cast<double>(spec.pairs), bytes, bytes};
}

MatrixOperands operands_of(const RopeSpec& spec) {
  const HostMatrix blank(spec.dtype, spec.heads, spec.width, spec.storage, 0, {spec.batch * spec.tokens});
  HostMatrix x = blank;
  x.fill(spec.values, 3 * spec.seed);
  const std::int64_t entries = (spec.shares_positions ? 1 : spec.batch) * spec.tokens;
  const bool has_tables = spec.angles != RopeAngles::frequencies;
  // Some angles are too large for the quick way.
  const std::uint64_t limit = has_tables ? kEmbeddingRows : 1 << 28;
  const std::int64_t table_rows = spec.angles == RopeAngles::tables_by_token ? entries : kEmbeddingRows;
  HostMatrix first(spec.angle_type, has_tables ? table_rows : 1, spec.pairs, spec.storage);
  HostMatrix second = first;
  first.fill(Values::full_precision, 3 * spec.seed + 1);
  second.fill(Values::full_precision, 3 * spec.seed + 2);
  for (int pair = 0; !has_tables && pair < spec.pairs; ++pair)
    first.set(0, pair, std::ldexp(1 + pair / 1021.0, -(pair % 29)));
  return {{x, random_indices(spec.index_type, entries, limit, spec.storage, spec.seed), first, second},
          spec.in_place ? x : blank};
}

PlacedCase place(const RopeSpec& spec, Device device) {
  return place_operands(spec, device, [spec](const Context& context, const PlacedOperands& placed) {
    const auto in_sequences = [&](const PlacedMatrix& stack) {
      const TensorView all = stack_as_tensor(stack);
      return TensorView{all.data,
                        all.dtype,
                        4,
                        {spec.batch, spec.tokens, spec.heads, spec.width},
                        {spec.tokens * all.strides[0], all.strides[0], all.strides[1], all.strides[2]}};
    };
    const TensorView out = in_sequences(placed.out);
    const TensorView x = spec.in_place ? out : in_sequences(placed.inputs[0]);
    const ConstIndexView positions = as_index_view(placed.inputs[1]);
    if (spec.angles == RopeAngles::frequencies)
      return rope(context, x, positions, support::first_row(placed.inputs[2].view()), out, spec.options);
    RopeTables tables{placed.inputs[2].view(), placed.inputs[3].view()};
    if (spec.angles == RopeAngles::tables_by_position) tables.positions = positions;
    rope(context, x, tables, out, spec.options);
  });
}

std::vector<Golden<RopeSpec>> golden_ropes() {
  using enum DType;
  using enum Pairing;
  using enum RopeAngles;
  return {
      {{5, 4, 128, 64, bf16, {halves, true}}, 0xbb276724cb3ee952},
      {{5, 3, 96, 16, f32, {neighbours, false, 1.1}}, 0x2cca54ec73b93b99},
      {{5, 3, 64, 32, bf16, {neighbours}, tables_by_position}, 0x50e9f43c1e26c44d},
      {{5, 2, 23, 7, f16, {halves, true}, tables_by_token, Storage::misaligned_rows, 2}, 0x4045fd329bfd0ac3},
  };
}

std::string describe(const GatherSpec& spec) {
  return core::concatenate("gathering ", spec.count, " rows of ", spec.width, " ", name(spec.table), " to ",
                           name(spec.out), " in ", name(spec.storage), " by ",
                           name_of_indices(spec.index_type), ", seed ", spec.seed);
}

Cost cost(const GatherSpec& spec) {
  const auto count = static_cast<double>(spec.count * spec.width);
  return {count, count * size_of(spec.table), count * size_of(spec.out)};
}

MatrixOperands operands_of(const GatherSpec& spec) {
  HostMatrix table(spec.table, kEmbeddingRows, spec.width, spec.storage);
  table.fill(Values::any_bits, spec.seed);
  const HostMatrix indices =
      gather_indices(spec.index_type, spec.count, kEmbeddingRows, spec.storage, spec.seed);
  return {{table, indices}, HostMatrix(spec.out, spec.count, spec.width, spec.storage)};
}

PlacedCase place(const GatherSpec& spec, Device device) {
  return place_operands(spec, device, [](const Context& context, const PlacedOperands& placed) {
    gather_rows(context, placed.inputs[0].view(), as_index_view(placed.inputs[1]), placed.out.view(),
                {.zero_outside = true});
  });
}

std::vector<Golden<GatherSpec>> golden_gathers() {
  return {
      {{22, 264}, 0x5ce22f7a6c055ab5},
      {{22, 77, DType::f16, DType::f32, Storage::misaligned_rows, IndexType::i32}, 0x5f6b14c3668b8539},
  };
}

}  // namespace repro::cases
