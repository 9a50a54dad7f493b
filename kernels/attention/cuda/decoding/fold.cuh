// From a decoded query's partial results to its outputs.
#pragma once

#include "kernels/attention/cuda/decoding/steps.cuh"
#include "kernels/ptx/cluster.cuh"

namespace repro::cuda::decoding {

using Total = arith::AttentionRules<float>::Total;

__device__ __forceinline__ float* partial_of(const DecodingParams& params, std::int64_t row, int segment) {
  return static_cast<float*>(params.scratch.partials) +
         (row * params.segments + segment) * partial_floats(params.problem);
}

// Joins the sink, stores the log-sum-exp if asked to, and returns what stores an output from its sum.
__device__ __forceinline__ auto finish_row(const AttentionProblem& problem, const DecodedQuery& decoded,
                                           int head, Total total, bool stores_logsumexp) {
  const int batch = decoded.sequence.query_batch;
  const int token = decoded.sequence.first_query + decoded.query;
  const float shrink =
      problem.sinks.data != nullptr ? total.join_sink(arith::load_real<float>(problem.sinks, head)) : 1;
  if (stores_logsumexp && problem.logsumexp.data != nullptr) {
    static_cast<float*>(problem.logsumexp.data)[problem.logsumexp.index(batch, token, head)] =
        total.logsumexp();
  }
  return [&out = problem.out, row = problem.out.index(batch, token, head), shrink,
          factor = total.output_factor(problem.factors)](int column, float sum) {
    arith::store_element(out.data, out.dtype, row + column * out.element_stride,
                         fmaf(sum * shrink, factor, 0));
  };
}

__device__ __forceinline__ int count_segments(const DecodedQuery& decoded, const Run& run) {
  const auto segment_of = [&](int rank) { return arith::segment_of(rank + decoded.sequence.first_place); };
  return run.first_rank < run.end_rank ? segment_of(run.end_rank - 1) - segment_of(run.first_rank) + 1 : 0;
}

// Folds the partial results of one of the query's heads, and loads kAtOnce at a time.
template <int kAtOnce>
__device__ __forceinline__ void fold_column(const DecodingParams& params, const DecodedQuery& decoded,
                                            int head, int column, int segments) {
  Total total;
  float sum = 0;
  for (int first = 0; first < segments; first += kAtOnce) {
    float sums[kAtOnce];
    float2 ends[kAtOnce];
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      const float* partial = partial_of(params, decoded.first_row + head, min(first + i, segments - 1));
      sums[i] = __ldcg(partial + column);
      ends[i] = __ldcg(reinterpret_cast<const float2*>(partial + params.problem.value_width));
    }
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      if (first + i < segments) sum = total.join(ends[i].x, ends[i].y).fold(sum, sums[i]);
    }
  }
  finish_row(params.problem, decoded, decoded.first_head + head, total, column == 0)(column, sum);
}

// The blocks of a query's splits share out its heads. The warps that load do not take part: they have ended,
// or soon will.
__device__ __forceinline__ void fold_in_cluster(const DecodingParams& params, const DecodedQuery& decoded,
                                                const Run& run) {
  const int segments = count_segments(decoded, run);
  ptx::synchronize_cluster();
#pragma unroll 1
  for (int head = decoded.split; head < params.heads; head += params.plan.splits) {
#pragma unroll 1
    for (auto column = static_cast<int>(threadIdx.x % (32 * kWarps)); column < params.problem.value_width;
         column += 32 * kWarps) {
      fold_column<4>(params, decoded, head, column, segments);
    }
  }
}

}  // namespace repro::cuda::decoding
