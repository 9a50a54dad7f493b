// The wgmma kernel's parameter, with the tensor maps that describe its operands to the copy engine.
#pragma once

#include <cuda.h>

#include "kernels/cuda/launch.hpp"
#include "kernels/cuda/schedule.hpp"

namespace repro::cuda {

struct TmaOperand {
  // The matrix as it is. A box is one slab of a k-major operand, or one chunk of an mn-major one.
  CUtensorMap flat;
  // A k-major operand's whole slabs, as a third dimension: one copy then fills a stage.
  CUtensorMap slabs;
};

struct OperandTile {
  int rows;
  int chunk;       // zero if k-major
  int slab_limit;  // stages that start before this slab can use the `slabs` map
  bool streamed;   // the larger operand, which is likely to come from DRAM
};

struct Sm90Params {
  TmaOperand a_maps;
  TmaOperand b_maps;
  CUtensorMap c_map;
  OperandTile a;
  OperandTile b;
  Schedule schedule;
  Output out;
  std::int64_t part_stride;
  void* spill;
  DType input;
  bool bulk_stores;
  GemmPlan plan;
};

// Finds the driver's encoder of tensor maps. Call it once before `make_sm90_params`.
cudaError_t find_tensor_map_encoder();

cudaError_t make_sm90_params(const KernelArguments& arguments, const GemmPlan& plan, Sm90Params& params);

}  // namespace repro::cuda
