"""repro's operations as plain functions on tensors. docs/reference/python-ops.md describes them.

A result's bits depend on the arguments alone: these functions read no setting of PyTorch's or of
`repro.torch`'s. They record no gradients.
"""

from repro._library import Activation, Alignment, Arithmetic, Binary, Mode, Pairing, Scaling, Unary
from repro.ops._accumulator import Accumulator
from repro.ops._attention import attention, attention_backward, write_cache
from repro.ops._call import default_arithmetic, supports
from repro.ops._checkpoints import pack_awq, pack_fp8, pack_gguf, pack_gptq, pack_int, pack_mxfp4, pack_nvfp4
from repro.ops._elementwise import binary, cast, gated_activation, unary
from repro.ops._embeddings import gather_rows, rope
from repro.ops._experts import combine_experts
from repro.ops._gemm import Scale, gemm, gemv, grouped_gemm, linear
from repro.ops._packed import PackedWeights, decode_weights
from repro.ops._partials import combine_partials, gemm_partial, k_range
from repro.ops._q8_0 import dequantise_q8_0, quantise_q8_0
from repro.ops._reductions import argmax, asum, dot, logsumexp, mean, nrm2, sum
from repro.ops._rows import activate, layer_norm, log_softmax, rms_norm, softmax
from repro.ops._scatter import ExpertRouting, scatter_add, sort_by_expert
from repro.ops._selection import sample, sort, top_k
from repro.ops._statistics import prefix_sum, variance, vector_norm
from repro.ops._torch_int4 import pack_torch_int4

__all__ = [
    "Accumulator",
    "Activation",
    "Alignment",
    "Arithmetic",
    "Binary",
    "ExpertRouting",
    "Mode",
    "PackedWeights",
    "Pairing",
    "Scale",
    "Scaling",
    "Unary",
    "activate",
    "argmax",
    "asum",
    "attention",
    "attention_backward",
    "binary",
    "cast",
    "combine_experts",
    "combine_partials",
    "decode_weights",
    "default_arithmetic",
    "dequantise_q8_0",
    "dot",
    "gated_activation",
    "gather_rows",
    "gemm",
    "gemm_partial",
    "gemv",
    "grouped_gemm",
    "k_range",
    "layer_norm",
    "linear",
    "log_softmax",
    "logsumexp",
    "mean",
    "nrm2",
    "pack_awq",
    "pack_fp8",
    "pack_gguf",
    "pack_gptq",
    "pack_int",
    "pack_mxfp4",
    "pack_nvfp4",
    "pack_torch_int4",
    "prefix_sum",
    "quantise_q8_0",
    "rms_norm",
    "rope",
    "sample",
    "scatter_add",
    "softmax",
    "sort",
    "sort_by_expert",
    "sum",
    "supports",
    "top_k",
    "unary",
    "variance",
    "vector_norm",
    "write_cache",
]
