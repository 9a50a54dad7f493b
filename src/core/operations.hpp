// The list of operations. It is all that shared code knows of them.
#pragma once

#include <array>
#include <variant>

namespace repro::core {

class CpuBackend;
class CudaBackend;

// Each operation has a call, which is valid and has at least one output. Its cpu.cpp defines `run_on_cpu`.
// Its gpu.cpp defines `queue_on_gpu`, and a loader, which brings its kernels to the GPU when a context is
// made.
class GemmCall;
void run_on_cpu(const GemmCall& call, CpuBackend& cpu);
void queue_on_gpu(const GemmCall& call, CudaBackend& gpu);
void load_gemm(CudaBackend& gpu);

struct ReduceCall;
void run_on_cpu(const ReduceCall& call, CpuBackend& cpu);
void queue_on_gpu(const ReduceCall& call, CudaBackend& gpu);
void load_reductions(CudaBackend& gpu);

class RowsCall;
void run_on_cpu(const RowsCall& call, CpuBackend& cpu);
void queue_on_gpu(const RowsCall& call, CudaBackend& gpu);
void load_rows(CudaBackend& gpu);

struct TopKCall;
struct SampleCall;
void run_on_cpu(const TopKCall& call, CpuBackend& cpu);
void run_on_cpu(const SampleCall& call, CpuBackend& cpu);
void queue_on_gpu(const TopKCall& call, CudaBackend& gpu);
void queue_on_gpu(const SampleCall& call, CudaBackend& gpu);
void load_selection(CudaBackend& gpu);

struct ScatterCall;
struct ExpertSortCall;
void run_on_cpu(const ScatterCall& call, CpuBackend& cpu);
void run_on_cpu(const ExpertSortCall& call, CpuBackend& cpu);
void queue_on_gpu(const ScatterCall& call, CudaBackend& gpu);
void queue_on_gpu(const ExpertSortCall& call, CudaBackend& gpu);
void load_scatter(CudaBackend& gpu);

struct ExpertsCall;
void run_on_cpu(const ExpertsCall& call, CpuBackend& cpu);
void queue_on_gpu(const ExpertsCall& call, CudaBackend& gpu);
void load_experts(CudaBackend& gpu);

struct ElementwiseCall;
struct RopeCall;
struct GatherCall;
void run_on_cpu(const ElementwiseCall& call, CpuBackend& cpu);
void run_on_cpu(const RopeCall& call, CpuBackend& cpu);
void run_on_cpu(const GatherCall& call, CpuBackend& cpu);
void queue_on_gpu(const ElementwiseCall& call, CudaBackend& gpu);
void queue_on_gpu(const RopeCall& call, CudaBackend& gpu);
void queue_on_gpu(const GatherCall& call, CudaBackend& gpu);
void load_elementwise(CudaBackend& gpu);

struct CombineCall;
void run_on_cpu(const CombineCall& call, CpuBackend& cpu);
void queue_on_gpu(const CombineCall& call, CudaBackend& gpu);
void load_partials(CudaBackend& gpu);

struct AttentionCall;
struct CacheCall;
void run_on_cpu(const AttentionCall& call, CpuBackend& cpu);
void run_on_cpu(const CacheCall& call, CpuBackend& cpu);
void queue_on_gpu(const AttentionCall& call, CudaBackend& gpu);
void queue_on_gpu(const CacheCall& call, CudaBackend& gpu);
void load_attention(CudaBackend& gpu);

struct PackCall;
struct DecodeCall;
struct WeightProductCall;
void run_on_cpu(const PackCall& call, CpuBackend& cpu);
void run_on_cpu(const DecodeCall& call, CpuBackend& cpu);
void run_on_cpu(const WeightProductCall& call, CpuBackend& cpu);
void queue_on_gpu(const PackCall& call, CudaBackend& gpu);
void queue_on_gpu(const DecodeCall& call, CudaBackend& gpu);
void queue_on_gpu(const WeightProductCall& call, CudaBackend& gpu);
void load_weights(CudaBackend& gpu);

struct QuantiseCall;
struct DequantiseCall;
void run_on_cpu(const QuantiseCall& call, CpuBackend& cpu);
void run_on_cpu(const DequantiseCall& call, CpuBackend& cpu);
void queue_on_gpu(const QuantiseCall& call, CudaBackend& gpu);
void queue_on_gpu(const DequantiseCall& call, CudaBackend& gpu);
void load_q8_0(CudaBackend& gpu);

using AnyCall =
    std::variant<const GemmCall*, const ReduceCall*, const RowsCall*, const ExpertsCall*, const CombineCall*,
                 const AttentionCall*, const CacheCall*, const TopKCall*, const SampleCall*,
                 const ScatterCall*, const ExpertSortCall*, const ElementwiseCall*, const RopeCall*,
                 const GatherCall*, const PackCall*, const DecodeCall*, const WeightProductCall*,
                 const QuantiseCall*, const DequantiseCall*>;

// It follows the loaders, and sets Gpu::probed.
void probe_unless_known(CudaBackend& gpu);

inline constexpr std::array kKernelLoaders{load_gemm,        load_reductions, load_rows,      load_experts,
                                           load_partials,    load_attention,  load_selection, load_scatter,
                                           load_elementwise, load_weights,    load_q8_0};

}  // namespace repro::core
