#include "src/cases/q8_0.hpp"

#include "kernels/q8_0/problem.hpp"
#include "repro/elementwise.hpp"
#include "src/core/fail.hpp"

namespace repro::cases {

std::string describe(const Q8RowsSpec& spec) {
  const std::string work =
      spec.quantises ? core::concatenate("quantising ", name(spec.values), " ") : "dequantising to ";
  return core::concatenate(work, name(spec.dtype), " in ", name(spec.storage), ", ", spec.rows, " rows of ",
                           spec.blocks, " Q8_0 blocks, seed ", spec.seed);
}

Cost cost(const Q8RowsSpec& spec) {
  const auto blocks = static_cast<double>(spec.rows * spec.blocks);
  const double values = blocks * kQ8Values;
  const double plain = values * size_of(spec.dtype);
  const double packed = blocks * kQ8Bytes;
  return spec.quantises ? Cost{values, plain, packed} : Cost{values, packed, plain};
}

MatrixOperands operands_of(const Q8RowsSpec& spec) {
  HostMatrix values(spec.dtype, spec.rows, spec.blocks * kQ8Values, spec.storage);
  HostMatrix blocks(DType::i8, spec.rows, spec.blocks * kQ8Bytes, Storage::misaligned_rows);
  if (spec.quantises) {
    values.fill(spec.values, spec.seed);
    return {{values}, blocks};
  }
  blocks.fill(Values::any_bits, spec.seed);
  return {{blocks}, values};
}

PlacedCase place(const Q8RowsSpec& spec, Device device) {
  return place_operands(spec, device, [spec](const Context& context, const PlacedOperands& placed) {
    if (spec.quantises) return quantise_q8_0(context, placed.inputs[0].view(), placed.out.view());
    dequantise_q8_0(context, placed.inputs[0].view(), placed.out.view());
  });
}

std::vector<Golden<Q8RowsSpec>> golden_q8_rows() {
  return {
      {{true, 5, 33}, 0x5556068f5e9b640f},
      {{true, 3, 33, DType::bf16, Values::special, Storage::reversed}, 0x942032b8531a0ca0},
      {{false, 5, 33}, 0x74e99e56f99a0238},
      {{false, 3, 33, DType::f16}, 0x5d326e983ace4a20},
  };
}

}  // namespace repro::cases
