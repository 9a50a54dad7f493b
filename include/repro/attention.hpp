/// @file
/// Fused attention. docs/reference/attention.md shows its use, and docs/arithmetic.md defines its bits.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <type_traits>

#include "repro/context.hpp"
#include "repro/gemm.hpp"
#include "repro/options.hpp"
#include "repro/view.hpp"

namespace repro {

/// Queries, keys, values or outputs: batch x tokens x heads x width, with any strides. In a paged cache,
/// `batch` counts the pages, and `tokens` is the size of one.
template <class Void>
struct BasicHeadsView {
  Void* data = nullptr;             ///< The address of the first element.
  DType dtype = DType::f32;         ///< The type of the elements.
  std::int64_t batch = 0;           ///< How many entries the batch has.
  std::int64_t tokens = 0;          ///< How many tokens an entry has.
  std::int64_t heads = 0;           ///< How many heads a token has.
  std::int64_t width = 0;           ///< How many elements a head has.
  std::int64_t batch_stride = 0;    ///< Elements from one entry to the next.
  std::int64_t token_stride = 0;    ///< Elements from one token to the next.
  std::int64_t head_stride = 0;     ///< Elements from one head to the next.
  std::int64_t element_stride = 1;  ///< Elements from one of a head's to the next.

  /// A writable view is also a read-only one.
  template <std::same_as<const void> ConstVoid>
  constexpr operator BasicHeadsView<ConstVoid>() const {
    return {data,  dtype,        batch,        tokens,      heads,
            width, batch_stride, token_stride, head_stride, element_stride};
  }
};

/// Heads that a call may write.
using HeadsView = BasicHeadsView<void>;
/// Heads that a call only reads.
using ConstHeadsView = BasicHeadsView<const void>;

/// A dense array of batch x tokens x heads x width. It is read-only if T is const.
template <class T>
constexpr std::conditional_t<std::is_const_v<T>, ConstHeadsView, HeadsView> heads_view(
    T* data, std::int64_t batch, std::int64_t tokens, std::int64_t heads, std::int64_t width) {
  return {data, dtype_of<T>(), batch, tokens, heads, width, tokens * heads * width, heads * width, width, 1};
}

/// One element for each query and key, such as a mask. It has the queries' batch, tokens and heads, and its
/// width counts a sequence's keys. Where it is an input, a size of 1 on any axis serves the whole axis.
using ScoresView = HeadsView;
/// The same, read-only.
using ConstScoresView = ConstHeadsView;

/// Where each sequence lies. With no field set, each entry of the batch is one sequence.
///
/// The arrays are i32, in the context's kind of memory, so a graph may be replayed with other lengths. A CPU
/// refuses an entry that is out of range. A GPU cannot, and takes the nearest that is in range.
struct Sequences {
  /// For packed queries, whose batch is 1: sequence s has the tokens from entry s up to entry s + 1. Outputs
  /// of tokens that lie in no sequence are left alone.
  std::optional<ConstVectorView> query_starts = std::nullopt;
  /// The same for packed keys and values.
  std::optional<ConstVectorView> key_starts = std::nullopt;
  /// How many keys each sequence has, if not all that it has room for.
  std::optional<ConstVectorView> key_lengths = std::nullopt;
  /// For a paged cache: row s lists the pages of sequence s. Entries past its length are not used.
  std::optional<ConstMatrixView> page_table = std::nullopt;
  /// With a window: how many earlier keys of each sequence the cache has dropped.
  std::optional<ConstVectorView> dropped_keys = std::nullopt;
};

/// Which key is a query's own, where a sequence has more or fewer queries than keys.
enum class QueryAlignment : std::uint8_t {
  last,   ///< The last query has the last key, as in decoding.
  first,  ///< The first query has the first key, as with PyTorch's `is_causal`.
};

/// The enumerator's name.
constexpr std::string_view name(QueryAlignment alignment) {
  return alignment == QueryAlignment::last ? "last" : "first";
}

/// The options of `attention`.
struct AttentionOptions {
  /// Multiplies each score. Unset, it is 1 / sqrt(the queries' width).
  std::optional<double> scale = std::nullopt;
  /// Whether a query sees no key after its own.
  bool causal = false;
  /// Which key is its own.
  QueryAlignment alignment = QueryAlignment::last;
  /// Unless it is 0, a query sees only keys that are less than this far from its own. Masked keys do not
  /// count.
  std::int64_t window = 0;
  /// Unless it is 0, a scaled score s becomes soft_cap * tanh(s / soft_cap).
  double soft_cap = 0;
  /// Where the sequences lie.
  Sequences sequences = {};
  /// i8. A key whose element is 0 is masked, which is as if it were absent.
  std::optional<ConstScoresView> mask = std::nullopt;
  /// Added to the scaled and capped scores. It masks a key where it is minus infinity, or 8192 or more below
  /// the greatest of its row.
  std::optional<ConstScoresView> bias = std::nullopt;
  /// One for each query head. A score loses this much for each key between it and the query's own.
  std::optional<ConstVectorView> alibi_slopes = std::nullopt;
  /// One for each query head: the score of one more key, whose value is zero.
  std::optional<ConstVectorView> sinks = std::nullopt;
  /// i8, for dropout. A key whose element is 0 counts in the softmax, but adds nothing to the output.
  std::optional<ConstScoresView> kept = std::nullopt;
  /// What the keys stand multiplied by, as in an e4m3 cache.
  double key_scale = 1;
  /// The same for the values. For dropout it is 1 / (1 - p).
  double value_scale = 1;
  /// Unset, it is `Context::default_arithmetic` of the queries' type. f32 and f64 take only `ieee`.
  std::optional<Arithmetic> arithmetic = std::nullopt;
  /// Makes the result depend only on the set of visible keys and values, whatever their order, and be the
  /// same on every CPU and GPU. It works on 16-bit integers, and takes no `arithmetic`, `kept` or f64.
  bool any_order = false;
  /// Receives the log of each softmax's denominator. It has the queries' shape with a width of 1, and is f32,
  /// or f64 for f64. `attention_backward` reads it.
  std::optional<HeadsView> logsumexp = std::nullopt;
};

/// out = softmax(scale * queries * keys^T) * values, for each sequence and head.
///
/// The key heads must divide the query heads, and each serves that many in a row. Keys and values have the
/// queries' type, or are both e4m3 with 16-bit queries; `any_order` takes any mix. `out` has the queries'
/// type or is f32. A query that sees no key gets zeros.
///
/// A query's bits depend only on that query, on its visible keys and values in order, and on the options: not
/// on the batch, chunks, pages, padding, packing, masked keys, the layout or the run, nor on the device as
/// long as the arithmetic is the same. With a window, they also depend on how many keys have left it.
///
/// On a GPU the call only queues kernels, and it can be captured in a CUDA graph. Throws `Error` with its
/// outputs untouched if the arguments do not fit together, an output overlaps anything, or the scratch is too
/// small.
void attention(const Context& context, const ConstHeadsView& queries, const ConstHeadsView& keys,
               const ConstHeadsView& values, const HeadsView& out, const AttentionOptions& options = {});

/// The scratch that `attention` wants. It grows with the number of queries, and decoding prefers up to 128
/// MiB more. The views' `data` may be null.
ScratchSize attention_scratch_size(const Context& context, const ConstHeadsView& queries,
                                   const ConstHeadsView& keys, const ConstHeadsView& values,
                                   const ConstHeadsView& out, const AttentionOptions& options = {});

/// The gradients of a loss. Each has the shape of what it is named for.
struct AttentionGradients {
  /// What is given. It has the queries' type.
  ConstHeadsView out;
  /// The next three are written, in the queries' type or f32. Tokens that lie in no sequence are left alone.
  HeadsView queries;
  HeadsView keys;    ///< Added up over the query heads that share them.
  HeadsView values;  ///< The same.
  /// Of the type of `logsumexp`, with no axis shared. Only the elements of visible keys are written.
  std::optional<ScoresView> bias = std::nullopt;
  /// Like `logsumexp`: each query's share of its head's gradient, for the caller to add up.
  std::optional<HeadsView> sinks = std::nullopt;
};

/// The gradients of `attention`, from its arguments and results. `options.logsumexp` must be what it wrote.
/// Paged and e4m3 caches and `any_order` are refused.
///
/// In one arithmetic, a sequence's gradients are the same at every run, on every device, and alone or in any
/// batch.
void attention_backward(const Context& context, const ConstHeadsView& queries, const ConstHeadsView& keys,
                        const ConstHeadsView& values, const ConstHeadsView& out,
                        const AttentionGradients& gradients, const AttentionOptions& options);

/// The scratch that `attention_backward` wants.
ScratchSize attention_backward_scratch_size(const Context& context, const ConstHeadsView& queries,
                                            const ConstHeadsView& keys, const ConstHeadsView& values,
                                            const ConstHeadsView& out, const AttentionGradients& gradients,
                                            const AttentionOptions& options);

/// The options of `write_cache`.
struct CacheOptions {
  /// The keys are divided by it. `attention` then takes the same number.
  double key_scale = 1;
  /// The same for the values.
  double value_scale = 1;
};

/// Copies new keys and values into a cache. `slots` is i32, with one entry for each token of the batch:
/// page * page size + the place in the page. A token whose slot lies outside the cache, such as -1, is
/// skipped. No two tokens may have one slot: a CPU refuses that, and a GPU cannot.
///
/// Elements are divided by their scale and rounded to the cache's type; e4m3 saturates at 448. f64 goes only
/// into f64. As with `attention`, a GPU only queues it, and a refused call writes nothing.
void write_cache(const Context& context, const ConstHeadsView& keys, const ConstHeadsView& values,
                 const HeadsView& key_cache, const HeadsView& value_cache, const ConstVectorView& slots,
                 const CacheOptions& options = {});

}  // namespace repro
