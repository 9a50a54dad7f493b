/// @file
/// repro for C99 and for foreign-function interfaces. Each function gives the bits, and keeps the promises,
/// of the C++ function that it is named after. docs/guide/c-api.md has the rules in full.
///
/// Every number is 8 bytes wide on a 64-bit machine, so no struct has padding. A struct that starts with
/// `struct_size` may grow at its end: a field that the caller's struct lacks counts as zero, and one that
/// this release does not know must be zero. It must have all the fields that are listed here, unless its
/// comment says how far it reaches. A struct of options may end after any field.
#ifndef REPRO_REPRO_H
#define REPRO_REPRO_H

// NOLINTBEGIN(modernize-use-using,performance-enum-size,readability-identifier-naming): this is C.
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

// ---- Version and errors

/// The first part of this header's version.
#define REPRO_VERSION_MAJOR 0
/// The second part.
#define REPRO_VERSION_MINOR 2
/// The third part.
#define REPRO_VERSION_PATCH 0
/// The three as one number, which grows with each release.
#define REPRO_VERSION_NUMBER \
  (REPRO_VERSION_MAJOR * 1000000 + REPRO_VERSION_MINOR * 1000 + REPRO_VERSION_PATCH)

/// The REPRO_VERSION_NUMBER of the library that is running.
int32_t repro_version(void);

/// `REPRO_OK`, or why a call failed. Later releases may add failures. A call that fails leaves its outputs as
/// they were.
typedef int32_t repro_status;
/// Statuses.
enum {
  REPRO_INTERNAL_ERROR = -1,  ///< A fault in the library.
  REPRO_OK = 0,
  REPRO_INVALID_ARGUMENT = 1,   ///< The call is wrong on every device.
  REPRO_UNSUPPORTED = 2,        ///< This device, or this release, does not offer what was asked.
  REPRO_SCRATCH_TOO_SMALL = 3,  ///< The context's scratch is below the call's minimum.
  REPRO_NO_DEVICE = 4,          ///< There is no GPU or driver, or the library was built without CUDA.
  REPRO_OUT_OF_MEMORY = 5,      ///< Memory or threads ran out.
  REPRO_DEVICE_ERROR = 6,       ///< CUDA reported a failure.
  REPRO_TRANSPORT_ERROR = 7,    ///< MPI or NCCL reported a failure. The outputs are then undefined.
};

/// Why this thread's last failed call failed, or "". The text lasts until its next failure.
const char* repro_last_error(void);

// ---- Views

/// Element types. A view whose `dtype` is 0 is absent.
enum {
  REPRO_F16 = 1,
  REPRO_BF16 = 2,
  REPRO_F32 = 3,
  REPRO_F64 = 4,
  REPRO_E4M3 = 5,
  REPRO_E5M2 = 6,
  REPRO_I8 = 7,
  REPRO_I32 = 8,
  REPRO_I64 = 9,  ///< Only for a vector of indices, which may also be `REPRO_I32`.
};

/// Element (i, j) is `i * row_stride + j * col_stride` elements from `data`. Inputs and outputs share this
/// type, so `data` is const although an output is written.
typedef struct repro_matrix {
  const void* data;    ///< The address of element (0, 0).
  int64_t dtype;       ///< Such as `REPRO_F32`.
  int64_t rows;        ///< How many rows there are.
  int64_t cols;        ///< How many columns there are.
  int64_t row_stride;  ///< Elements from one row to the next.
  int64_t col_stride;  ///< Elements from one column to the next.
} repro_matrix;

/// Element i is `i * stride` elements from `data`.
typedef struct repro_vector {
  const void* data;  ///< The address of element 0.
  int64_t dtype;     ///< Such as `REPRO_F32`.
  int64_t size;      ///< How many elements there are.
  int64_t stride;    ///< The distance between them, in elements.
} repro_vector;

/// Modes.
enum { REPRO_ORDERED = 0, REPRO_EXACT = 1 };

/// Arithmetics. 0 is the default for the types on the context's device.
enum {
  REPRO_HOPPER = 1,
  REPRO_AMPERE = 2,
  REPRO_IEEE = 3,
  REPRO_INTEGER = 4,
  REPRO_HOPPER_F16 = 5,
  REPRO_AMPERE_F16 = 6
};

// ---- Contexts

/// A CPU's threads, or one stream of a GPU. Threads may share a context; their calls take turns.
typedef struct repro_context repro_context;

/// The threads of a CPU context.
typedef struct repro_cpu_options {
  uint64_t struct_size;  ///< `sizeof` this struct.
  int64_t threads;       ///< 0 takes one for each core that the process may use.
  /// If set, the context starts no threads. As C++'s `ParallelFor`, this calls `work(job, 0)` to
  /// `work(job, workers - 1)` on any threads, and returns when all have returned. It gets `pool` last.
  void (*parallel_for)(int64_t workers, void (*work)(void* job, int64_t worker), void* job, void* pool);
  void* pool;  ///< Passed to `parallel_for`.
} repro_cpu_options;

/// The stream and scratch of a CUDA context.
typedef struct repro_cuda_options {
  uint64_t struct_size;  ///< `sizeof` this struct.
  void* stream;          ///< A cudaStream_t of the GPU that is current.
  /// Device memory that outlives the work queued. With neither it nor an allocator, the context allocates 64
  /// MiB.
  void* scratch;
  uint64_t scratch_bytes;  ///< The size of `scratch`.
  /// In place of `scratch`, as C++'s `ScratchAllocator`. Both functions get `allocator` last, and return 0 if
  /// they succeed.
  int32_t (*allocate_scratch)(uint64_t bytes, void** data, void* allocator);
  /// Takes back what `allocate_scratch` gave, once the work that uses it is queued.
  int32_t (*release_scratch)(void* data, void* allocator);
  void* allocator;  ///< Passed to those two functions.
} repro_cuda_options;

/// Makes a context for host memory. `options` may be null.
repro_status repro_context_create_cpu(const repro_cpu_options* options, repro_context** context);
/// Makes a context for the current GPU's memory. `options` may be null.
repro_status repro_context_create_cuda(const repro_cuda_options* options, repro_context** context);

/// A context that tells whether `context` would take a call. A call on it checks the types, shapes, layouts
/// and options, and returns its status. It looks at no address, so `data` may be null, and it writes nothing.
repro_status repro_context_create_dry_run(const repro_context* context, repro_context** dry_run);

/// Frees a context, which may be null.
void repro_context_destroy(repro_context* context);

/// Describes the device, for people. The text lasts as long as the context.
repro_status repro_context_description(const repro_context* context, const char** description);

/// The arithmetic that inputs of this type get when a call names none.
repro_status repro_context_default_arithmetic(const repro_context* context, int64_t dtype,
                                              int64_t* arithmetic);

// ---- Matrix products

/// Forms of product.
enum {
  REPRO_DENSE = 0,
  REPRO_BATCHED = 1,  ///< It takes `a_batch`, `b_batch` and `c_batch`.
  REPRO_GROUPED = 2,  ///< It takes `b_batch` and `group_ends`.
};

/// `count` matrices like an operand. They are `stride` elements apart, or at `pointers[i]` if that is set.
typedef struct repro_batch {
  int64_t count;         ///< How many matrices there are.
  int64_t stride;        ///< Elements from the start of one to that of the next.
  const void* pointers;  ///< An array of addresses, in the context's kind of memory.
} repro_batch;

/// Kinds of scale. With 0 there is none.
enum {
  REPRO_SCALE_TENSOR = 1,
  REPRO_SCALE_ROW = 2,
  REPRO_SCALE_BLOCK_1X128 = 3,
  REPRO_SCALE_BLOCK_128X128 = 4,
};

/// The factors that an 8-bit operand's values are multiplied by.
typedef struct repro_scale {
  int64_t kind;          ///< Such as `REPRO_SCALE_ROW`, or 0 for none.
  repro_matrix factors;  ///< f32, in the context's kind of memory.
  int64_t batch_stride;  ///< Elements from one matrix's factors to the next one's.
} repro_scale;

/// c = alpha * a * b + beta * c + bias. The struct reaches at least to `beta`. Zero is the default of every
/// later field, and what the form does not take must be zero.
typedef struct repro_gemm_args {
  uint64_t struct_size;       ///< `sizeof` this struct.
  repro_matrix a;             ///< M x K.
  repro_matrix b;             ///< K x N.
  repro_matrix c;             ///< M x N, the output.
  double alpha;               ///< The factor of the product. As in BLAS, 0 means 0.
  double beta;                ///< The factor of the old output, which is not read if this is 0.
  int64_t mode;               ///< `REPRO_ORDERED` or `REPRO_EXACT`.
  int64_t arithmetic;         ///< Such as `REPRO_HOPPER`, or 0 for the default.
  int64_t split_k;            ///< A power of two. 0 means 1.
  repro_vector bias;          ///< N values added to every row, or absent.
  int64_t form;               ///< `REPRO_DENSE`, `REPRO_BATCHED` or `REPRO_GROUPED`.
  repro_batch a_batch;        ///< The matrices like `a`.
  repro_batch b_batch;        ///< The matrices like `b`.
  repro_batch c_batch;        ///< The matrices like `c`.
  int64_t bias_batch_stride;  ///< Elements from one product's bias to the next one's.
  repro_vector group_ends;    ///< i32: the row after the last of each group.
  repro_scale scale_a;        ///< The scale of an 8-bit a.
  repro_scale scale_b;        ///< The scale of an 8-bit b.
} repro_gemm_args;

/// Multiplies matrices, as repro::gemm does.
repro_status repro_gemm(const repro_context* context, const repro_gemm_args* args);

/// Gives the scratch that the product needs, and that it prefers. Either result's address may be null.
repro_status repro_gemm_scratch_size(const repro_context* context, const repro_gemm_args* args,
                                     uint64_t* minimum_bytes, uint64_t* preferred_bytes);

/// y = alpha * a * x + beta * y + bias. The struct reaches at least to `beta`, and reads as gemm's does.
typedef struct repro_gemv_args {
  uint64_t struct_size;  ///< `sizeof` this struct.
  repro_matrix a;        ///< M x K.
  repro_vector x;        ///< K elements.
  repro_vector y;        ///< M elements, the output.
  double alpha;          ///< The factor of the product. As in BLAS, 0 means 0.
  double beta;           ///< The factor of the old output, which is not read if this is 0.
  int64_t mode;          ///< `REPRO_ORDERED` or `REPRO_EXACT`.
  int64_t arithmetic;    ///< Such as `REPRO_HOPPER`, or 0 for the default.
  int64_t split_k;       ///< A power of two. 0 means 1.
  repro_vector bias;     ///< M values, or absent.
  repro_scale scale_a;   ///< The scale of an 8-bit a.
  repro_scale scale_b;   ///< The scale of an 8-bit x.
} repro_gemv_args;

/// Multiplies a matrix by a vector, as repro::gemv does.
repro_status repro_gemv(const repro_context* context, const repro_gemv_args* args);

/// Row t of `out` is the sum over slots s of weights(t, s) * row rows(t, s) of `outputs`.
typedef struct repro_combine_experts_args {
  uint64_t struct_size;  ///< `sizeof` this struct.
  repro_matrix outputs;  ///< The experts' outputs.
  repro_matrix rows;     ///< i32, tokens x slots: rows of `outputs`.
  repro_matrix weights;  ///< Tokens x slots.
  repro_matrix out;      ///< The result, with a row for each token.
} repro_combine_experts_args;

/// Takes weighted sums of experts' outputs, as repro::combine_experts does.
repro_status repro_combine_experts(const repro_context* context, const repro_combine_experts_args* args);

// ---- Sums, dots and norms

/// A reduction of a vector to one number. The struct reaches at least to `out_dtype`.
typedef struct repro_reduce_args {
  uint64_t struct_size;  ///< `sizeof` this struct.
  repro_vector x;        ///< The input.
  void* out;             ///< One element, in the context's kind of memory.
  int64_t out_dtype;     ///< Its type.
  int64_t mode;          ///< `REPRO_ORDERED` or `REPRO_EXACT`.
  repro_vector y;        ///< For `repro_dot` alone.
} repro_reduce_args;

/// The sum of x.
repro_status repro_sum(const repro_context* context, const repro_reduce_args* args);
/// The sum of the magnitudes of x.
repro_status repro_asum(const repro_context* context, const repro_reduce_args* args);
/// The sum of x[i] * y[i].
repro_status repro_dot(const repro_context* context, const repro_reduce_args* args);
/// The square root of the exact sum of squares, rounded once.
repro_status repro_nrm2(const repro_context* context, const repro_reduce_args* args);

/// The sum of each column (axis 0) or of each row (axis 1). The struct reaches at least to `axis`.
typedef struct repro_sum_axis_args {
  uint64_t struct_size;  ///< `sizeof` this struct.
  repro_matrix x;        ///< The input.
  repro_vector out;      ///< One sum for each column or row.
  int64_t axis;          ///< 0 or 1.
  int64_t mode;          ///< `REPRO_ORDERED` or `REPRO_EXACT`.
} repro_sum_axis_args;

/// The sum of each column or row.
repro_status repro_sum_axis(const repro_context* context, const repro_sum_axis_args* args);

// ---- Row reductions and activations

/// The rows of `count` matrices like `first`, whose starts are `stride` elements apart. `count` is at least
/// 1, so that a forgotten one is caught: an empty batch has no rows instead.
typedef struct repro_rows {
  repro_matrix first;  ///< The first matrix.
  int64_t count;       ///< How many matrices there are.
  int64_t stride;      ///< Elements from the start of one to that of the next.
} repro_rows;

/// One result for each row.
typedef struct repro_row_reduce_args {
  uint64_t struct_size;  ///< `sizeof` this struct.
  repro_rows x;          ///< The input.
  repro_vector out;      ///< One element for each row.
} repro_row_reduce_args;

/// Each row's mean, as repro::mean gives it.
repro_status repro_mean(const repro_context* context, const repro_row_reduce_args* args);
/// log(sum(exp(x))) of each row, as repro::logsumexp gives it.
repro_status repro_logsumexp(const repro_context* context, const repro_row_reduce_args* args);

/// The arguments of `repro_argmax`.
typedef struct repro_argmax_args {
  uint64_t struct_size;  ///< `sizeof` this struct.
  repro_rows x;          ///< The input.
  int64_t* out;          ///< A column for each row, in the context's kind of memory.
  int64_t out_size;      ///< The length of `out`.
} repro_argmax_args;

/// The column of each row's greatest value, as repro::argmax gives it.
repro_status repro_argmax(const repro_context* context, const repro_argmax_args* args);

/// The arguments of a norm. The struct reaches at least to `epsilon`. Every later view may be absent.
typedef struct repro_norm_args {
  uint64_t struct_size;         ///< `sizeof` this struct.
  repro_rows x;                 ///< The input.
  repro_rows out;               ///< The output.
  double epsilon;               ///< Added to the variance, or to the mean square. 0 means 0.
  repro_vector weight;          ///< A factor for each column.
  repro_vector bias;            ///< A term for each column.
  repro_vector mean;            ///< Receives each row's mean. For `repro_layer_norm` alone.
  repro_vector rstd;            ///< Receives each row's 1 / sqrt(variance or mean square + epsilon).
  repro_rows residual;          ///< The norm is then of x + residual.
  repro_rows sum;               ///< Receives that sum.
  int64_t round_before_weight;  ///< 1 rounds the norm into the output's type before the weight applies.
} repro_norm_args;

/// Normalises each row by its root mean square, as repro::rms_norm does.
repro_status repro_rms_norm(const repro_context* context, const repro_norm_args* args);
/// Normalises each row by its mean and variance, as repro::layer_norm does.
repro_status repro_layer_norm(const repro_context* context, const repro_norm_args* args);

/// The arguments of a softmax. The struct reaches at least to `out`.
typedef struct repro_softmax_args {
  uint64_t struct_size;      ///< `sizeof` this struct.
  repro_rows x;              ///< The input.
  repro_rows out;            ///< The output.
  int64_t zero_masked_rows;  ///< 0 or 1, for `repro_softmax` alone.
} repro_softmax_args;

/// The softmax of each row, as repro::softmax gives it.
repro_status repro_softmax(const repro_context* context, const repro_softmax_args* args);
/// Its logarithm, as repro::log_softmax gives it.
repro_status repro_log_softmax(const repro_context* context, const repro_softmax_args* args);

/// Activations.
enum { REPRO_SIGMOID = 1, REPRO_SILU = 2, REPRO_GELU = 3, REPRO_GELU_TANH = 4 };

/// The arguments of `repro_activate`.
typedef struct repro_activate_args {
  uint64_t struct_size;  ///< `sizeof` this struct.
  repro_rows x;          ///< The input.
  repro_rows out;        ///< The output.
  int64_t function;      ///< Such as `REPRO_SILU`.
} repro_activate_args;

/// Applies an activation to each element, as repro::activate does.
repro_status repro_activate(const repro_context* context, const repro_activate_args* args);

// ---- Prefix sums, variances and vector norms

/// The arguments of `repro_prefix_sum`.
typedef struct repro_prefix_sum_args {
  uint64_t struct_size;  ///< `sizeof` this struct.
  repro_rows x;          ///< The input.
  repro_rows out;        ///< The output.
} repro_prefix_sum_args;

/// The sums of each row's prefixes, as repro::prefix_sum gives them.
repro_status repro_prefix_sum(const repro_context* context, const repro_prefix_sum_args* args);

/// The arguments of `repro_variance`. The struct reaches at least to `correction`.
typedef struct repro_variance_args {
  uint64_t struct_size;  ///< `sizeof` this struct.
  repro_rows x;          ///< The input.
  repro_vector out;      ///< One element for each row.
  double correction;     ///< Subtracted from the length in the divisor. 0 means 0.
  int64_t root;          ///< 1 for the standard deviation, or else 0.
  repro_vector mean;     ///< Receives each row's mean. It may be absent.
} repro_variance_args;

/// Each row's variance, as repro::variance gives it.
repro_status repro_variance(const repro_context* context, const repro_variance_args* args);

/// Vector norms.
enum { REPRO_NORM_L1 = 1, REPRO_NORM_L2 = 2, REPRO_NORM_MAX = 3 };

/// The arguments of `repro_vector_norm`.
typedef struct repro_vector_norm_args {
  uint64_t struct_size;  ///< `sizeof` this struct.
  repro_rows x;          ///< The input.
  repro_vector out;      ///< One element for each row.
  int64_t norm;          ///< Such as `REPRO_NORM_L2`.
} repro_vector_norm_args;

/// Each row's norm, as repro::vector_norm gives it.
repro_status repro_vector_norm(const repro_context* context, const repro_vector_norm_args* args);

// ---- Top-k, sampling and scattering

/// The arguments of `repro_top_k`. The struct reaches at least to `columns`.
typedef struct repro_top_k_args {
  uint64_t struct_size;  ///< `sizeof` this struct.
  repro_matrix x;        ///< The input.
  repro_matrix values;   ///< Receives k values for each row.
  repro_vector columns;  ///< Receives their columns, row after row.
  int64_t ascending;     ///< 1 to take the least values first, or else 0.
} repro_top_k_args;

/// The first k of each row in order, as repro::top_k gives them.
repro_status repro_top_k(const repro_context* context, const repro_top_k_args* args);

/// The arguments of `repro_sample`. The struct reaches at least to `min_p`. Every later view may be absent.
typedef struct repro_sample_args {
  uint64_t struct_size;       ///< `sizeof` this struct.
  repro_matrix logits;        ///< A row for each token to draw.
  repro_vector seeds;         ///< Each row's seed, as an index.
  repro_vector positions;     ///< Each row's position, as an index.
  repro_vector tokens;        ///< Receives each row's token.
  double temperature;         ///< 0 is greedy.
  int64_t top_k;              ///< 0 keeps all.
  double top_p;               ///< 1 keeps all, and 0 is refused.
  double min_p;               ///< 0 keeps all.
  repro_vector temperatures;  ///< Each row's, in place of `temperature`.
  repro_vector top_ks;        ///< Each row's, in place of `top_k`.
  repro_vector top_ps;        ///< Each row's, in place of `top_p`.
  repro_vector min_ps;        ///< Each row's, in place of `min_p`.
  repro_vector logprobs;      ///< Receives each token's logprob.
} repro_sample_args;

/// Draws a token for each row, as repro::sample does.
repro_status repro_sample(const repro_context* context, const repro_sample_args* args);

/// The arguments of `repro_scatter_add`.
typedef struct repro_scatter_add_args {
  uint64_t struct_size;  ///< `sizeof` this struct.
  repro_matrix source;   ///< The rows to add.
  repro_vector indices;  ///< The row of `out` that each goes to.
  repro_matrix out;      ///< What they are added to.
} repro_scatter_add_args;

/// Adds rows into a table, as repro::scatter_add does.
repro_status repro_scatter_add(const repro_context* context, const repro_scatter_add_args* args);

/// The arguments of `repro_sort_by_expert`.
typedef struct repro_sort_by_expert_args {
  uint64_t struct_size;     ///< `sizeof` this struct.
  repro_vector experts;     ///< Each slot's expert, token after token.
  repro_vector tokens;      ///< Receives the token of each sorted slot.
  repro_vector group_ends;  ///< Receives where each expert's slots end. It is i32.
  repro_matrix rows;        ///< Receives where each slot went. It is i32, with a row for each token.
} repro_sort_by_expert_args;

/// Sorts tokens by expert, as repro::sort_by_expert does.
repro_status repro_sort_by_expert(const repro_context* context, const repro_sort_by_expert_args* args);

// ---- Elementwise operations

/// Element (i, j, ...) is `i * strides[0] + j * strides[1] + ...` elements from `data`.
typedef struct repro_tensor {
  const void* data;    ///< The address of the first element.
  int64_t dtype;       ///< Such as `REPRO_F32`.
  int64_t dimensions;  ///< How many entries of the two arrays count.
  int64_t shape[8];    ///< The size of each dimension.
  int64_t strides[8];  ///< Elements from one index to the next, in each.
} repro_tensor;

/// The arguments of `repro_cast`.
typedef struct repro_cast_args {
  uint64_t struct_size;  ///< `sizeof` this struct.
  repro_tensor x;        ///< The input.
  repro_tensor out;      ///< The output.
} repro_cast_args;

/// Converts each element, as repro::cast does.
repro_status repro_cast(const repro_context* context, const repro_cast_args* args);

/// Functions of one argument.
enum {
  REPRO_UNARY_NEGATE = 1,
  REPRO_UNARY_ABS = 2,
  REPRO_UNARY_RECIPROCAL = 3,
  REPRO_UNARY_SQRT = 4,
  REPRO_UNARY_RSQRT = 5,
  REPRO_UNARY_EXP = 6,
  REPRO_UNARY_EXP2 = 7,
  REPRO_UNARY_EXPM1 = 8,
  REPRO_UNARY_LOG = 9,
  REPRO_UNARY_LOG2 = 10,
  REPRO_UNARY_LOG1P = 11,
  REPRO_UNARY_TANH = 12,
  REPRO_UNARY_SIN = 13,
  REPRO_UNARY_COS = 14,
  REPRO_UNARY_ERF = 15,
};

/// The arguments of `repro_unary`.
typedef struct repro_unary_args {
  uint64_t struct_size;  ///< `sizeof` this struct.
  repro_tensor x;        ///< The input.
  repro_tensor out;      ///< The output.
  int64_t function;      ///< Such as `REPRO_UNARY_EXP`.
} repro_unary_args;

/// Applies a function to each element, as repro::unary does.
repro_status repro_unary(const repro_context* context, const repro_unary_args* args);

/// Functions of two arguments.
enum {
  REPRO_BINARY_ADD = 1,
  REPRO_BINARY_SUBTRACT = 2,
  REPRO_BINARY_MULTIPLY = 3,
  REPRO_BINARY_DIVIDE = 4,
  REPRO_BINARY_MAXIMUM = 5,
  REPRO_BINARY_MINIMUM = 6,
  REPRO_BINARY_POW = 7,
};

/// The arguments of `repro_binary`. The struct reaches at least to `function`.
typedef struct repro_binary_args {
  uint64_t struct_size;  ///< `sizeof` this struct.
  repro_tensor x;        ///< The first input, or absent.
  repro_tensor y;        ///< The second input, or absent.
  repro_tensor out;      ///< The output.
  int64_t function;      ///< Such as `REPRO_BINARY_ADD`.
  double number;         ///< It takes the place of the input that is absent. One at most may be.
} repro_binary_args;

/// Applies a function to each pair of elements, as repro::binary does.
repro_status repro_binary(const repro_context* context, const repro_binary_args* args);

/// The arguments of `repro_gated_activation`.
typedef struct repro_gated_activation_args {
  uint64_t struct_size;  ///< `sizeof` this struct.
  repro_tensor gate;     ///< What the function is applied to.
  repro_tensor up;       ///< What that is multiplied by.
  repro_tensor out;      ///< The output.
  int64_t function;      ///< Such as `REPRO_SILU`.
} repro_gated_activation_args;

/// Computes function(gate) * up, as repro::gated_activation does.
repro_status repro_gated_activation(const repro_context* context, const repro_gated_activation_args* args);

/// Which two of a head's elements turn together.
enum { REPRO_PAIR_HALVES = 0, REPRO_PAIR_NEIGHBOURS = 1 };

/// The arguments of `repro_rope`. It takes either `frequencies` and `positions`, or `cos` and `sin` with or
/// without `positions`.
typedef struct repro_rope_args {
  uint64_t struct_size;      ///< `sizeof` this struct.
  repro_tensor x;            ///< Tokens x heads x width, or a batch of those.
  repro_tensor out;          ///< The output.
  repro_vector positions;    ///< One for each token.
  repro_vector frequencies;  ///< One for each pair.
  repro_matrix cos;          ///< A row for each position or token, and a column for each pair.
  repro_matrix sin;          ///< The same.
  int64_t pairing;           ///< `REPRO_PAIR_HALVES` or `REPRO_PAIR_NEIGHBOURS`.
  int64_t round_each_step;   ///< 1 rounds cosines, sines and products into x's type, and 0 does not.
  double scale;              ///< Multiplies each cosine and sine. 0 means 1.
} repro_rope_args;

/// Applies a rotary position embedding, as repro::rope does.
repro_status repro_rope(const repro_context* context, const repro_rope_args* args);

/// The arguments of `repro_gather_rows`. The struct reaches at least to `out`.
typedef struct repro_gather_rows_args {
  uint64_t struct_size;  ///< `sizeof` this struct.
  repro_matrix table;    ///< The rows to choose from.
  repro_vector indices;  ///< One for each row of `out`.
  repro_matrix out;      ///< The output.
  int64_t zero_outside;  ///< 1 if an index outside the table gives zeros, or 0.
} repro_gather_rows_args;

/// Copies rows of a table, as repro::gather_rows does.
repro_status repro_gather_rows(const repro_context* context, const repro_gather_rows_args* args);

/// The arguments of `repro_quantise_q8_0`. The struct reaches at least to `blocks`.
typedef struct repro_quantise_args {
  uint64_t struct_size;  ///< `sizeof` this struct.
  repro_matrix x;        ///< The values.
  repro_matrix blocks;   ///< The output, as i8.
  repro_vector rows;     ///< If it is present, the row of `blocks` that each row of x goes to.
} repro_quantise_args;

/// Rounds rows into Q8_0 blocks, as repro::quantise_q8_0 does.
repro_status repro_quantise_q8_0(const repro_context* context, const repro_quantise_args* args);

/// The arguments of `repro_dequantise_q8_0`.
typedef struct repro_dequantise_args {
  uint64_t struct_size;  ///< `sizeof` this struct.
  repro_matrix blocks;   ///< The blocks, as i8.
  repro_matrix out;      ///< The output.
} repro_dequantise_args;

/// Writes the values of Q8_0 blocks, as repro::dequantise_q8_0 does.
repro_status repro_dequantise_q8_0(const repro_context* context, const repro_dequantise_args* args);

// ---- Quantised weights

/// Formats of weights, as C++'s `WeightFormat`.
enum {
  REPRO_WEIGHTS_INT4 = 1,
  REPRO_WEIGHTS_INT8 = 2,
  REPRO_WEIGHTS_FP8 = 3,
  REPRO_WEIGHTS_MXFP4 = 4,
  REPRO_WEIGHTS_NVFP4 = 5,
  REPRO_WEIGHTS_Q8_0 = 6,
  REPRO_WEIGHTS_Q4_0 = 7,
  REPRO_WEIGHTS_Q5_0 = 8,
  REPRO_WEIGHTS_Q4_K = 9,
  REPRO_WEIGHTS_Q5_K = 10,
  REPRO_WEIGHTS_Q6_K = 11,
  REPRO_WEIGHTS_GGUF_MXFP4 = 12,
};

/// Which codes share an element, as C++'s `CodeOrder`.
enum {
  REPRO_CODES_ALONG_ROWS = 0,
  REPRO_CODES_ALONG_COLS = 1,
  REPRO_CODES_AWQ = 2,
  REPRO_CODES_ONE_EACH = 3,
};

/// A checkpoint's tensors, as in C++'s `QuantisedWeights`, and the memory to pack them into. Each tensor has
/// a matrix for each expert, or else one. Zero is the default of every field after `codes`.
typedef struct repro_pack_weights_args {
  uint64_t struct_size;          ///< `sizeof` this struct.
  int64_t format;                ///< Such as `REPRO_WEIGHTS_INT4`.
  int64_t rows;                  ///< N, the number of outputs.
  int64_t cols;                  ///< K.
  repro_rows codes;              ///< The weights' codes. For GGUF, each row is its blocks' bytes, as i8.
  int64_t code_order;            ///< Such as `REPRO_CODES_ALONG_ROWS`.
  int64_t signed_codes;          ///< 1 if the codes and zero points are in two's complement, or 0.
  repro_rows scales;             ///< A column for each group.
  int64_t group;                 ///< The weights of a row that share a scale, or 0 for all.
  int64_t rows_per_scale;        ///< The rows that share a row of `scales`. 0 means 1.
  repro_rows zero_points;        ///< A code for each row and group, or absent.
  int64_t zero_point_order;      ///< As `code_order`.
  int64_t zero_points_less_one;  ///< 1 if each is stored less 1, as in GPTQ's first format, or 0.
  repro_rows offsets;            ///< Added after the scale, as in PyTorch, or absent.
  repro_rows row_scales;         ///< For NVFP4, N x 1 of f32, or absent.
  int64_t row_scales_divide;     ///< 1 if they divide each row's scales, or 0 if they multiply them.
  void* out;                     ///< Receives the packed weights. It is at a multiple of 16.
  uint64_t out_bytes;            ///< The size of `out`, which is what `repro_packed_size` gives.
} repro_pack_weights_args;

/// All that is needed to read packed weights, as C++'s `WeightLayout`. `repro_layout_of` fills it in.
typedef struct repro_weight_layout {
  int64_t format;      ///< Such as `REPRO_WEIGHTS_INT4`.
  int64_t rows;        ///< N.
  int64_t cols;        ///< K.
  int64_t count;       ///< How many matrices there are.
  int64_t group;       ///< The weights of a row that share a scale, or 0 for all.
  int64_t scale_type;  ///< Such as `REPRO_BF16`.
  int64_t extra;       ///< What else there is, as the number of C++'s `WeightExtra`.
} repro_weight_layout;

/// Weights in the order that the kernels read. A later release may order them otherwise.
typedef struct repro_packed_weights {
  const void* data;            ///< What `repro_pack_weights` wrote, at a multiple of 16.
  uint64_t bytes;              ///< The size of `data`, which is what `repro_packed_size` gives.
  repro_weight_layout layout;  ///< What it holds.
} repro_packed_weights;

/// Checks the types and shapes, and gives the layout that packing will make. It looks at no address, nor at
/// `out_bytes`.
repro_status repro_layout_of(const repro_pack_weights_args* args, repro_weight_layout* layout);
/// Gives the bytes of packed weights. Each matrix has an equal share, and may be used alone.
repro_status repro_packed_size(const repro_weight_layout* layout, uint64_t* bytes);
/// Rearranges weights, as repro::pack_weights does.
repro_status repro_pack_weights(const repro_context* context, const repro_pack_weights_args* args);

/// The arguments of `repro_decode_weights`. The struct reaches at least to `out`.
typedef struct repro_decode_weights_args {
  uint64_t struct_size;          ///< `sizeof` this struct.
  repro_packed_weights weights;  ///< The input.
  repro_matrix out;              ///< The output: the rows of one matrix after another, or the chosen rows.
  repro_vector indices;          ///< One for each row of `out`, or absent for all the rows.
  int64_t zero_outside;          ///< 1 if an index outside the weights gives zeros, or 0.
} repro_decode_weights_args;

/// Writes the weights' values, as repro::decode_weights does, or with `indices` as repro::gather_rows does.
repro_status repro_decode_weights(const repro_context* context, const repro_decode_weights_args* args);

/// c = alpha * a * transposed(weights) + beta * c + bias. The struct reaches at least to `beta`, and reads as
/// gemm's does.
typedef struct repro_packed_gemm_args {
  uint64_t struct_size;          ///< `sizeof` this struct.
  repro_matrix a;                ///< M x K.
  repro_packed_weights weights;  ///< N x K.
  repro_matrix c;                ///< M x N, the output.
  double alpha;                  ///< The factor of the product. As in BLAS, 0 means 0.
  double beta;                   ///< The factor of the old output, which is not read if this is 0.
  int64_t mode;                  ///< It must be `REPRO_ORDERED`.
  int64_t arithmetic;            ///< Such as `REPRO_HOPPER`, or 0 for the default.
  int64_t split_k;               ///< A power of two. 0 means 1.
  repro_vector bias;             ///< N values added to every row, or absent.
  int64_t bias_batch_stride;     ///< Elements from one group's bias to the next one's.
  repro_vector group_ends;       ///< i32: the row after the last of each matrix's group, or absent.
} repro_packed_gemm_args;

/// Multiplies by packed weights, as repro::gemm does.
repro_status repro_packed_gemm(const repro_context* context, const repro_packed_gemm_args* args);
/// As `repro_gemm_scratch_size`, for packed weights.
repro_status repro_packed_gemm_scratch_size(const repro_context* context, const repro_packed_gemm_args* args,
                                            uint64_t* minimum_bytes, uint64_t* preferred_bytes);

// ---- Attention

/// Queries, keys, values, outputs or masks: batch x tokens x heads x width, as C++'s `HeadsView`.
typedef struct repro_heads {
  const void* data;        ///< The address of the first element.
  int64_t dtype;           ///< Such as `REPRO_BF16`.
  int64_t batch;           ///< How many entries the batch has, or how many pages a cache has.
  int64_t tokens;          ///< How many tokens each of those has.
  int64_t heads;           ///< How many heads a token has.
  int64_t width;           ///< How many elements a head has. For a mask, how many keys.
  int64_t batch_stride;    ///< Elements from one entry to the next.
  int64_t token_stride;    ///< Elements from one token to the next.
  int64_t head_stride;     ///< Elements from one head to the next.
  int64_t element_stride;  ///< Elements from one of a head's to the next.
} repro_heads;

/// Which key is a query's own: the last query has the last key, or the first has the first.
enum { REPRO_ALIGN_LAST = 0, REPRO_ALIGN_FIRST = 1 };

/// The arguments of attention, as in C++'s `AttentionOptions`, `Sequences` and `AttentionGradients`. The
/// struct reaches at least to `out`. Zero is the default of every later field.
typedef struct repro_attention_args {
  uint64_t struct_size;       ///< `sizeof` this struct.
  repro_heads queries;        ///< The queries.
  repro_heads keys;           ///< The keys, whose heads divide those of the queries.
  repro_heads values;         ///< A value for each key.
  repro_heads out;            ///< The output, which the backward pass reads.
  double scale;               ///< Multiplies each score. 0 means 1 / sqrt(the queries' width).
  int64_t zero_scale;         ///< 1 makes a `scale` of 0 mean 0.
  int64_t causal;             ///< 1 if a query sees no key after its own, or 0.
  int64_t alignment;          ///< `REPRO_ALIGN_LAST` or `REPRO_ALIGN_FIRST`.
  int64_t window;             ///< A query sees only keys that are less than this far from its own.
  double soft_cap;            ///< A scaled score s becomes soft_cap * tanh(s / soft_cap).
  repro_vector query_starts;  ///< i32: where each packed sequence's queries start, and the last ends.
  repro_vector key_starts;    ///< i32: the same for packed keys and values.
  repro_vector key_lengths;   ///< i32: how many keys each sequence has.
  repro_matrix page_table;    ///< i32: row s lists the pages of sequence s.
  repro_vector dropped_keys;  ///< i32: how many earlier keys of each sequence a window's cache has dropped.
  repro_heads mask;           ///< i8: a key whose element is 0 is as if absent.
  repro_heads bias;           ///< Added to the scaled and capped scores.
  repro_vector alibi_slopes;  ///< One for each query head.
  repro_vector sinks;         ///< One for each query head: the score of one more key, whose value is zero.
  repro_heads kept;           ///< i8, for dropout: a key whose element is 0 adds nothing to the output.
  double key_scale;           ///< What the keys stand multiplied by. 0 means 1.
  double value_scale;         ///< The same for the values.
  int64_t arithmetic;         ///< Such as `REPRO_HOPPER`, or 0 for the default.
  int64_t any_order;          ///< 1 makes the result independent of the keys' order, or 0.
  repro_heads logsumexp;      ///< Of width 1. It receives the log of each softmax's denominator.
  repro_heads grad_out;       ///< The gradient of `out`. From here on, for the backward pass alone.
  repro_heads grad_queries;   ///< Receives the gradient of the queries.
  repro_heads grad_keys;      ///< Receives that of the keys.
  repro_heads grad_values;    ///< Receives that of the values.
  repro_heads grad_bias;      ///< Receives that of the bias for each visible key, or is absent.
  repro_heads grad_sinks;     ///< Receives each query's share of that of the sinks, or is absent.
} repro_attention_args;

/// Computes attention, as repro::attention does.
repro_status repro_attention(const repro_context* context, const repro_attention_args* args);
/// As `repro_gemm_scratch_size`, for attention.
repro_status repro_attention_scratch_size(const repro_context* context, const repro_attention_args* args,
                                          uint64_t* minimum_bytes, uint64_t* preferred_bytes);

/// Computes its gradients, as repro::attention_backward does. `args` is that of the forward call, which must
/// have written `logsumexp`, with the gradients added.
repro_status repro_attention_backward(const repro_context* context, const repro_attention_args* args);
/// As `repro_gemm_scratch_size`, for the gradients.
repro_status repro_attention_backward_scratch_size(const repro_context* context,
                                                   const repro_attention_args* args, uint64_t* minimum_bytes,
                                                   uint64_t* preferred_bytes);

/// New keys and values, and their places in a cache. The struct reaches at least to `slots`.
typedef struct repro_write_cache_args {
  uint64_t struct_size;     ///< `sizeof` this struct.
  repro_heads keys;         ///< The new keys.
  repro_heads values;       ///< The new values.
  repro_heads key_cache;    ///< Receives the keys.
  repro_heads value_cache;  ///< Receives the values.
  repro_vector slots;       ///< i32, for each token: page * page size + the place in the page, or -1.
  double key_scale;         ///< The keys are divided by it. 0 means 1.
  double value_scale;       ///< The same for the values.
} repro_write_cache_args;

/// Copies keys and values into a cache, as repro::write_cache does.
repro_status repro_write_cache(const repro_context* context, const repro_write_cache_args* args);

// ---- Accumulators

/// An exact sum, which starts at zero. One thread at a time may change it.
typedef struct repro_accumulator repro_accumulator;

/// Makes an accumulator that holds zero.
repro_status repro_accumulator_create(repro_accumulator** accumulator);

/// Frees an accumulator, which may be null.
void repro_accumulator_destroy(repro_accumulator* accumulator);

/// Adds one number.
repro_status repro_accumulator_add(repro_accumulator* accumulator, double value);
/// Adds the exact product of two numbers.
repro_status repro_accumulator_add_product(repro_accumulator* accumulator, double x, double y);

/// Adds the elements of x, which is in the context's kind of memory. On a GPU it waits for the stream.
repro_status repro_accumulator_add_vector(repro_accumulator* accumulator, const repro_context* context,
                                          const repro_vector* x);
/// The same for every x[i] * y[i].
repro_status repro_accumulator_add_products(repro_accumulator* accumulator, const repro_context* context,
                                            const repro_vector* x, const repro_vector* y);

/// Adds what `other` holds.
repro_status repro_accumulator_merge(repro_accumulator* accumulator, const repro_accumulator* other);

/// Writes the sum, rounded once, to host memory.
repro_status repro_accumulator_round(const repro_accumulator* accumulator, void* out, int64_t out_dtype);

/// Sets `equal` to whether the sums are the same before rounding.
repro_status repro_accumulator_equal(const repro_accumulator* accumulator, const repro_accumulator* other,
                                     int32_t* equal);

/// Sets `size` to that of the saved form, and writes the form to `bytes` unless that is null.
repro_status repro_accumulator_save(const repro_accumulator* accumulator, void* bytes, uint64_t capacity,
                                    uint64_t* size);

/// Replaces the sum by a saved one.
repro_status repro_accumulator_load(repro_accumulator* accumulator, const void* bytes, uint64_t size);

// ---- Ranks

/// One rank's place in a product whose whole K is `k`.
typedef struct repro_shard {
  int64_t k;      ///< The K of the whole product.
  int64_t rank;   ///< This rank's number, from 0.
  int64_t ranks;  ///< How many ranks share K.
} repro_shard;

/// The rank holds the columns of a, and the rows of b, from `begin` up to `end`.
repro_status repro_k_range(const repro_shard* shard, int64_t a_dtype, int64_t b_dtype, int64_t split_k,
                           int64_t* begin, int64_t* end);

/// Computes this rank's part of a product, as repro::gemm_partial does. `args` is dense, and its `c` is the
/// partial: f64 for f64 inputs, i32 for i8, and otherwise f32.
repro_status repro_gemm_partial(const repro_context* context, const repro_gemm_args* args,
                                const repro_shard* shard);
/// As `repro_gemm_scratch_size`, for a partial.
repro_status repro_gemm_partial_scratch_size(const repro_context* context, const repro_gemm_args* args,
                                             const repro_shard* shard, uint64_t* minimum_bytes,
                                             uint64_t* preferred_bytes);

/// The ranks' partials and their output. The struct reaches at least to `beta`, and reads as gemm's does.
typedef struct repro_combine_partials_args {
  uint64_t struct_size;   ///< `sizeof` this struct.
  repro_matrix partials;  ///< The first partial.
  repro_batch batch;      ///< All of them, in the order of the ranks.
  repro_matrix c;         ///< The output.
  double alpha;           ///< The factor of the product. As in BLAS, 0 means 0.
  double beta;            ///< The factor of the old output, which is not read if this is 0.
  int64_t mode;           ///< `REPRO_ORDERED` or `REPRO_EXACT`.
  repro_vector bias;      ///< N values added to every row, or absent.
  repro_scale scale_a;    ///< The scale of an 8-bit a.
  repro_scale scale_b;    ///< The scale of an 8-bit b.
} repro_combine_partials_args;

/// Adds the ranks' partials and finishes the product, as repro::combine_partials does.
repro_status repro_combine_partials(const repro_context* context, const repro_combine_partials_args* args);

/// A group of ranks. repro/mpi.h and repro/nccl.h make one. Its context must outlive it.
typedef struct repro_communicator repro_communicator;

/// The settings of a communicator, which must be the same on every rank.
typedef struct repro_communicator_options {
  uint64_t struct_size;     ///< `sizeof` this struct.
  int64_t check_agreement;  ///< 1 compares each call with the other ranks' first, and 0 does not.
  uint64_t buffer_bytes;    ///< The memory that messages pass through. 0 chooses a size.
} repro_communicator_options;

/// Frees a communicator, which may be null.
void repro_communicator_destroy(repro_communicator* communicator);

/// This rank's number, and how many there are. Either address may be null.
repro_status repro_communicator_rank(const repro_communicator* communicator, int64_t* rank, int64_t* ranks);

/// Replaces each element of x by its sum over the ranks.
repro_status repro_communicator_all_reduce(repro_communicator* communicator, const repro_vector* x,
                                           int64_t mode);

/// The same for this rank's part of x alone. `slice` receives that part, unless it is null.
repro_status repro_communicator_reduce_scatter(repro_communicator* communicator, const repro_vector* x,
                                               int64_t mode, repro_vector* slice);

/// Gives every rank the whole product. `args` is dense, and its `a` and `b` are this rank's range of K.
repro_status repro_communicator_gemm(repro_communicator* communicator, const repro_gemm_args* args,
                                     int64_t whole_k);

/// Merges each accumulator with those at its index on the other ranks.
repro_status repro_communicator_all_reduce_accumulators(repro_communicator* communicator,
                                                        repro_accumulator* const* accumulators,
                                                        uint64_t count);

/// Replaces `total` by the exact sum of all the ranks' x.
repro_status repro_communicator_sum(repro_communicator* communicator, const repro_vector* x,
                                    repro_accumulator* total);
/// Replaces `total` by the exact sum of all the ranks' x[i] * y[i].
repro_status repro_communicator_dot(repro_communicator* communicator, const repro_vector* x,
                                    const repro_vector* y, repro_accumulator* total);

/// Fails on every rank unless all of them pass the same text.
repro_status repro_communicator_check_agreement(repro_communicator* communicator, const char* text);
/// Returns when the queued work is done, or the transport has failed.
repro_status repro_communicator_wait(repro_communicator* communicator);

#ifdef __cplusplus
}
#endif
// NOLINTEND(modernize-use-using,performance-enum-size,readability-identifier-naming)

#endif  // REPRO_REPRO_H
