"""repro.h for ctypes. Do not edit: src/python/generate_abi.py writes this file."""

from ctypes import Structure, c_char_p, c_double, c_int32, c_int64, c_uint64, c_void_p

INTERNAL_ERROR = -1
OK = 0
INVALID_ARGUMENT = 1
UNSUPPORTED = 2
SCRATCH_TOO_SMALL = 3
NO_DEVICE = 4
OUT_OF_MEMORY = 5
DEVICE_ERROR = 6
TRANSPORT_ERROR = 7

F16 = 1
BF16 = 2
F32 = 3
F64 = 4
E4M3 = 5
E5M2 = 6
I8 = 7
I32 = 8
I64 = 9

ORDERED = 0
EXACT = 1

HOPPER = 1
AMPERE = 2
IEEE = 3
INTEGER = 4
HOPPER_F16 = 5
AMPERE_F16 = 6

DENSE = 0
BATCHED = 1
GROUPED = 2

SCALE_TENSOR = 1
SCALE_ROW = 2
SCALE_BLOCK_1X128 = 3
SCALE_BLOCK_128X128 = 4

SIGMOID = 1
SILU = 2
GELU = 3
GELU_TANH = 4

NORM_L1 = 1
NORM_L2 = 2
NORM_MAX = 3

UNARY_NEGATE = 1
UNARY_ABS = 2
UNARY_RECIPROCAL = 3
UNARY_SQRT = 4
UNARY_RSQRT = 5
UNARY_EXP = 6
UNARY_EXP2 = 7
UNARY_EXPM1 = 8
UNARY_LOG = 9
UNARY_LOG2 = 10
UNARY_LOG1P = 11
UNARY_TANH = 12
UNARY_SIN = 13
UNARY_COS = 14
UNARY_ERF = 15

BINARY_ADD = 1
BINARY_SUBTRACT = 2
BINARY_MULTIPLY = 3
BINARY_DIVIDE = 4
BINARY_MAXIMUM = 5
BINARY_MINIMUM = 6
BINARY_POW = 7

PAIR_HALVES = 0
PAIR_NEIGHBOURS = 1

WEIGHTS_INT4 = 1
WEIGHTS_INT8 = 2
WEIGHTS_FP8 = 3
WEIGHTS_MXFP4 = 4
WEIGHTS_NVFP4 = 5
WEIGHTS_Q8_0 = 6
WEIGHTS_Q4_0 = 7
WEIGHTS_Q5_0 = 8
WEIGHTS_Q4_K = 9
WEIGHTS_Q5_K = 10
WEIGHTS_Q6_K = 11
WEIGHTS_GGUF_MXFP4 = 12

CODES_ALONG_ROWS = 0
CODES_ALONG_COLS = 1
CODES_AWQ = 2
CODES_ONE_EACH = 3

ALIGN_LAST = 0
ALIGN_FIRST = 1


class Matrix(Structure):
    _fields_ = (
        ("data", c_void_p),
        ("dtype", c_int64),
        ("rows", c_int64),
        ("cols", c_int64),
        ("row_stride", c_int64),
        ("col_stride", c_int64),
    )


class Vector(Structure):
    _fields_ = (
        ("data", c_void_p),
        ("dtype", c_int64),
        ("size", c_int64),
        ("stride", c_int64),
    )


class CpuOptions(Structure):
    _fields_ = (
        ("struct_size", c_uint64),
        ("threads", c_int64),
        ("parallel_for", c_void_p),
        ("pool", c_void_p),
    )


class CudaOptions(Structure):
    _fields_ = (
        ("struct_size", c_uint64),
        ("stream", c_void_p),
        ("scratch", c_void_p),
        ("scratch_bytes", c_uint64),
        ("allocate_scratch", c_void_p),
        ("release_scratch", c_void_p),
        ("allocator", c_void_p),
    )


class Batch(Structure):
    _fields_ = (
        ("count", c_int64),
        ("stride", c_int64),
        ("pointers", c_void_p),
    )


class Scale(Structure):
    _fields_ = (
        ("kind", c_int64),
        ("factors", Matrix),
        ("batch_stride", c_int64),
    )


class GemmArgs(Structure):
    _fields_ = (
        ("struct_size", c_uint64),
        ("a", Matrix),
        ("b", Matrix),
        ("c", Matrix),
        ("alpha", c_double),
        ("beta", c_double),
        ("mode", c_int64),
        ("arithmetic", c_int64),
        ("split_k", c_int64),
        ("bias", Vector),
        ("form", c_int64),
        ("a_batch", Batch),
        ("b_batch", Batch),
        ("c_batch", Batch),
        ("bias_batch_stride", c_int64),
        ("group_ends", Vector),
        ("scale_a", Scale),
        ("scale_b", Scale),
    )


class GemvArgs(Structure):
    _fields_ = (
        ("struct_size", c_uint64),
        ("a", Matrix),
        ("x", Vector),
        ("y", Vector),
        ("alpha", c_double),
        ("beta", c_double),
        ("mode", c_int64),
        ("arithmetic", c_int64),
        ("split_k", c_int64),
        ("bias", Vector),
        ("scale_a", Scale),
        ("scale_b", Scale),
    )


class CombineExpertsArgs(Structure):
    _fields_ = (
        ("struct_size", c_uint64),
        ("outputs", Matrix),
        ("rows", Matrix),
        ("weights", Matrix),
        ("out", Matrix),
    )


class ReduceArgs(Structure):
    _fields_ = (
        ("struct_size", c_uint64),
        ("x", Vector),
        ("out", c_void_p),
        ("out_dtype", c_int64),
        ("mode", c_int64),
        ("y", Vector),
    )


class SumAxisArgs(Structure):
    _fields_ = (
        ("struct_size", c_uint64),
        ("x", Matrix),
        ("out", Vector),
        ("axis", c_int64),
        ("mode", c_int64),
    )


class Rows(Structure):
    _fields_ = (
        ("first", Matrix),
        ("count", c_int64),
        ("stride", c_int64),
    )


class RowReduceArgs(Structure):
    _fields_ = (
        ("struct_size", c_uint64),
        ("x", Rows),
        ("out", Vector),
    )


class ArgmaxArgs(Structure):
    _fields_ = (
        ("struct_size", c_uint64),
        ("x", Rows),
        ("out", c_void_p),
        ("out_size", c_int64),
    )


class NormArgs(Structure):
    _fields_ = (
        ("struct_size", c_uint64),
        ("x", Rows),
        ("out", Rows),
        ("epsilon", c_double),
        ("weight", Vector),
        ("bias", Vector),
        ("mean", Vector),
        ("rstd", Vector),
        ("residual", Rows),
        ("sum", Rows),
        ("round_before_weight", c_int64),
    )


class SoftmaxArgs(Structure):
    _fields_ = (
        ("struct_size", c_uint64),
        ("x", Rows),
        ("out", Rows),
        ("zero_masked_rows", c_int64),
    )


class ActivateArgs(Structure):
    _fields_ = (
        ("struct_size", c_uint64),
        ("x", Rows),
        ("out", Rows),
        ("function", c_int64),
    )


class PrefixSumArgs(Structure):
    _fields_ = (
        ("struct_size", c_uint64),
        ("x", Rows),
        ("out", Rows),
    )


class VarianceArgs(Structure):
    _fields_ = (
        ("struct_size", c_uint64),
        ("x", Rows),
        ("out", Vector),
        ("correction", c_double),
        ("root", c_int64),
        ("mean", Vector),
    )


class VectorNormArgs(Structure):
    _fields_ = (
        ("struct_size", c_uint64),
        ("x", Rows),
        ("out", Vector),
        ("norm", c_int64),
    )


class TopKArgs(Structure):
    _fields_ = (
        ("struct_size", c_uint64),
        ("x", Matrix),
        ("values", Matrix),
        ("columns", Vector),
        ("ascending", c_int64),
    )


class SampleArgs(Structure):
    _fields_ = (
        ("struct_size", c_uint64),
        ("logits", Matrix),
        ("seeds", Vector),
        ("positions", Vector),
        ("tokens", Vector),
        ("temperature", c_double),
        ("top_k", c_int64),
        ("top_p", c_double),
        ("min_p", c_double),
        ("temperatures", Vector),
        ("top_ks", Vector),
        ("top_ps", Vector),
        ("min_ps", Vector),
        ("logprobs", Vector),
    )


class ScatterAddArgs(Structure):
    _fields_ = (
        ("struct_size", c_uint64),
        ("source", Matrix),
        ("indices", Vector),
        ("out", Matrix),
    )


class SortByExpertArgs(Structure):
    _fields_ = (
        ("struct_size", c_uint64),
        ("experts", Vector),
        ("tokens", Vector),
        ("group_ends", Vector),
        ("rows", Matrix),
    )


class Tensor(Structure):
    _fields_ = (
        ("data", c_void_p),
        ("dtype", c_int64),
        ("dimensions", c_int64),
        ("shape", c_int64 * 8),
        ("strides", c_int64 * 8),
    )


class CastArgs(Structure):
    _fields_ = (
        ("struct_size", c_uint64),
        ("x", Tensor),
        ("out", Tensor),
    )


class UnaryArgs(Structure):
    _fields_ = (
        ("struct_size", c_uint64),
        ("x", Tensor),
        ("out", Tensor),
        ("function", c_int64),
    )


class BinaryArgs(Structure):
    _fields_ = (
        ("struct_size", c_uint64),
        ("x", Tensor),
        ("y", Tensor),
        ("out", Tensor),
        ("function", c_int64),
        ("number", c_double),
    )


class GatedActivationArgs(Structure):
    _fields_ = (
        ("struct_size", c_uint64),
        ("gate", Tensor),
        ("up", Tensor),
        ("out", Tensor),
        ("function", c_int64),
    )


class RopeArgs(Structure):
    _fields_ = (
        ("struct_size", c_uint64),
        ("x", Tensor),
        ("out", Tensor),
        ("positions", Vector),
        ("frequencies", Vector),
        ("cos", Matrix),
        ("sin", Matrix),
        ("pairing", c_int64),
        ("round_each_step", c_int64),
        ("scale", c_double),
    )


class GatherRowsArgs(Structure):
    _fields_ = (
        ("struct_size", c_uint64),
        ("table", Matrix),
        ("indices", Vector),
        ("out", Matrix),
        ("zero_outside", c_int64),
    )


class QuantiseArgs(Structure):
    _fields_ = (
        ("struct_size", c_uint64),
        ("x", Matrix),
        ("blocks", Matrix),
        ("rows", Vector),
    )


class DequantiseArgs(Structure):
    _fields_ = (
        ("struct_size", c_uint64),
        ("blocks", Matrix),
        ("out", Matrix),
    )


class PackWeightsArgs(Structure):
    _fields_ = (
        ("struct_size", c_uint64),
        ("format", c_int64),
        ("rows", c_int64),
        ("cols", c_int64),
        ("codes", Rows),
        ("code_order", c_int64),
        ("signed_codes", c_int64),
        ("scales", Rows),
        ("group", c_int64),
        ("rows_per_scale", c_int64),
        ("zero_points", Rows),
        ("zero_point_order", c_int64),
        ("zero_points_less_one", c_int64),
        ("offsets", Rows),
        ("row_scales", Rows),
        ("row_scales_divide", c_int64),
        ("out", c_void_p),
        ("out_bytes", c_uint64),
    )


class WeightLayout(Structure):
    _fields_ = (
        ("format", c_int64),
        ("rows", c_int64),
        ("cols", c_int64),
        ("count", c_int64),
        ("group", c_int64),
        ("scale_type", c_int64),
        ("extra", c_int64),
    )


class PackedWeights(Structure):
    _fields_ = (
        ("data", c_void_p),
        ("bytes", c_uint64),
        ("layout", WeightLayout),
    )


class DecodeWeightsArgs(Structure):
    _fields_ = (
        ("struct_size", c_uint64),
        ("weights", PackedWeights),
        ("out", Matrix),
        ("indices", Vector),
        ("zero_outside", c_int64),
    )


class PackedGemmArgs(Structure):
    _fields_ = (
        ("struct_size", c_uint64),
        ("a", Matrix),
        ("weights", PackedWeights),
        ("c", Matrix),
        ("alpha", c_double),
        ("beta", c_double),
        ("mode", c_int64),
        ("arithmetic", c_int64),
        ("split_k", c_int64),
        ("bias", Vector),
        ("bias_batch_stride", c_int64),
        ("group_ends", Vector),
    )


class Heads(Structure):
    _fields_ = (
        ("data", c_void_p),
        ("dtype", c_int64),
        ("batch", c_int64),
        ("tokens", c_int64),
        ("heads", c_int64),
        ("width", c_int64),
        ("batch_stride", c_int64),
        ("token_stride", c_int64),
        ("head_stride", c_int64),
        ("element_stride", c_int64),
    )


class AttentionArgs(Structure):
    _fields_ = (
        ("struct_size", c_uint64),
        ("queries", Heads),
        ("keys", Heads),
        ("values", Heads),
        ("out", Heads),
        ("scale", c_double),
        ("zero_scale", c_int64),
        ("causal", c_int64),
        ("alignment", c_int64),
        ("window", c_int64),
        ("soft_cap", c_double),
        ("query_starts", Vector),
        ("key_starts", Vector),
        ("key_lengths", Vector),
        ("page_table", Matrix),
        ("dropped_keys", Vector),
        ("mask", Heads),
        ("bias", Heads),
        ("alibi_slopes", Vector),
        ("sinks", Vector),
        ("kept", Heads),
        ("key_scale", c_double),
        ("value_scale", c_double),
        ("arithmetic", c_int64),
        ("any_order", c_int64),
        ("logsumexp", Heads),
        ("grad_out", Heads),
        ("grad_queries", Heads),
        ("grad_keys", Heads),
        ("grad_values", Heads),
        ("grad_bias", Heads),
        ("grad_sinks", Heads),
    )


class WriteCacheArgs(Structure):
    _fields_ = (
        ("struct_size", c_uint64),
        ("keys", Heads),
        ("values", Heads),
        ("key_cache", Heads),
        ("value_cache", Heads),
        ("slots", Vector),
        ("key_scale", c_double),
        ("value_scale", c_double),
    )


class Shard(Structure):
    _fields_ = (
        ("k", c_int64),
        ("rank", c_int64),
        ("ranks", c_int64),
    )


class CombinePartialsArgs(Structure):
    _fields_ = (
        ("struct_size", c_uint64),
        ("partials", Matrix),
        ("batch", Batch),
        ("c", Matrix),
        ("alpha", c_double),
        ("beta", c_double),
        ("mode", c_int64),
        ("bias", Vector),
        ("scale_a", Scale),
        ("scale_b", Scale),
    )


class CommunicatorOptions(Structure):
    _fields_ = (
        ("struct_size", c_uint64),
        ("check_agreement", c_int64),
        ("buffer_bytes", c_uint64),
    )


# Each function's result, and then its arguments.
FUNCTIONS: dict[str, list[type | None]] = {
    "repro_version": [c_int32],
    "repro_last_error": [c_char_p],
    "repro_context_create_cpu": [c_int32, c_void_p, c_void_p],
    "repro_context_create_cuda": [c_int32, c_void_p, c_void_p],
    "repro_context_create_dry_run": [c_int32, c_void_p, c_void_p],
    "repro_context_destroy": [None, c_void_p],
    "repro_context_description": [c_int32, c_void_p, c_void_p],
    "repro_context_default_arithmetic": [c_int32, c_void_p, c_int64, c_void_p],
    "repro_gemm": [c_int32, c_void_p, c_void_p],
    "repro_gemm_scratch_size": [c_int32, c_void_p, c_void_p, c_void_p, c_void_p],
    "repro_gemv": [c_int32, c_void_p, c_void_p],
    "repro_combine_experts": [c_int32, c_void_p, c_void_p],
    "repro_sum": [c_int32, c_void_p, c_void_p],
    "repro_asum": [c_int32, c_void_p, c_void_p],
    "repro_dot": [c_int32, c_void_p, c_void_p],
    "repro_nrm2": [c_int32, c_void_p, c_void_p],
    "repro_sum_axis": [c_int32, c_void_p, c_void_p],
    "repro_mean": [c_int32, c_void_p, c_void_p],
    "repro_logsumexp": [c_int32, c_void_p, c_void_p],
    "repro_argmax": [c_int32, c_void_p, c_void_p],
    "repro_rms_norm": [c_int32, c_void_p, c_void_p],
    "repro_layer_norm": [c_int32, c_void_p, c_void_p],
    "repro_softmax": [c_int32, c_void_p, c_void_p],
    "repro_log_softmax": [c_int32, c_void_p, c_void_p],
    "repro_activate": [c_int32, c_void_p, c_void_p],
    "repro_prefix_sum": [c_int32, c_void_p, c_void_p],
    "repro_variance": [c_int32, c_void_p, c_void_p],
    "repro_vector_norm": [c_int32, c_void_p, c_void_p],
    "repro_top_k": [c_int32, c_void_p, c_void_p],
    "repro_sample": [c_int32, c_void_p, c_void_p],
    "repro_scatter_add": [c_int32, c_void_p, c_void_p],
    "repro_sort_by_expert": [c_int32, c_void_p, c_void_p],
    "repro_cast": [c_int32, c_void_p, c_void_p],
    "repro_unary": [c_int32, c_void_p, c_void_p],
    "repro_binary": [c_int32, c_void_p, c_void_p],
    "repro_gated_activation": [c_int32, c_void_p, c_void_p],
    "repro_rope": [c_int32, c_void_p, c_void_p],
    "repro_gather_rows": [c_int32, c_void_p, c_void_p],
    "repro_quantise_q8_0": [c_int32, c_void_p, c_void_p],
    "repro_dequantise_q8_0": [c_int32, c_void_p, c_void_p],
    "repro_layout_of": [c_int32, c_void_p, c_void_p],
    "repro_packed_size": [c_int32, c_void_p, c_void_p],
    "repro_pack_weights": [c_int32, c_void_p, c_void_p],
    "repro_decode_weights": [c_int32, c_void_p, c_void_p],
    "repro_packed_gemm": [c_int32, c_void_p, c_void_p],
    "repro_packed_gemm_scratch_size": [c_int32, c_void_p, c_void_p, c_void_p, c_void_p],
    "repro_attention": [c_int32, c_void_p, c_void_p],
    "repro_attention_scratch_size": [c_int32, c_void_p, c_void_p, c_void_p, c_void_p],
    "repro_attention_backward": [c_int32, c_void_p, c_void_p],
    "repro_attention_backward_scratch_size": [c_int32, c_void_p, c_void_p, c_void_p, c_void_p],
    "repro_write_cache": [c_int32, c_void_p, c_void_p],
    "repro_accumulator_create": [c_int32, c_void_p],
    "repro_accumulator_destroy": [None, c_void_p],
    "repro_accumulator_add": [c_int32, c_void_p, c_double],
    "repro_accumulator_add_product": [c_int32, c_void_p, c_double, c_double],
    "repro_accumulator_add_vector": [c_int32, c_void_p, c_void_p, c_void_p],
    "repro_accumulator_add_products": [c_int32, c_void_p, c_void_p, c_void_p, c_void_p],
    "repro_accumulator_merge": [c_int32, c_void_p, c_void_p],
    "repro_accumulator_round": [c_int32, c_void_p, c_void_p, c_int64],
    "repro_accumulator_equal": [c_int32, c_void_p, c_void_p, c_void_p],
    "repro_accumulator_save": [c_int32, c_void_p, c_void_p, c_uint64, c_void_p],
    "repro_accumulator_load": [c_int32, c_void_p, c_void_p, c_uint64],
    "repro_k_range": [c_int32, c_void_p, c_int64, c_int64, c_int64, c_void_p, c_void_p],
    "repro_gemm_partial": [c_int32, c_void_p, c_void_p, c_void_p],
    "repro_gemm_partial_scratch_size": [c_int32, c_void_p, c_void_p, c_void_p, c_void_p, c_void_p],
    "repro_combine_partials": [c_int32, c_void_p, c_void_p],
    "repro_communicator_destroy": [None, c_void_p],
    "repro_communicator_rank": [c_int32, c_void_p, c_void_p, c_void_p],
    "repro_communicator_all_reduce": [c_int32, c_void_p, c_void_p, c_int64],
    "repro_communicator_reduce_scatter": [c_int32, c_void_p, c_void_p, c_int64, c_void_p],
    "repro_communicator_gemm": [c_int32, c_void_p, c_void_p, c_int64],
    "repro_communicator_all_reduce_accumulators": [c_int32, c_void_p, c_void_p, c_uint64],
    "repro_communicator_sum": [c_int32, c_void_p, c_void_p, c_void_p],
    "repro_communicator_dot": [c_int32, c_void_p, c_void_p, c_void_p, c_void_p],
    "repro_communicator_check_agreement": [c_int32, c_void_p, c_char_p],
    "repro_communicator_wait": [c_int32, c_void_p],
}
