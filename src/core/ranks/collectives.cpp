#include "src/core/ranks/collectives.hpp"

#include <bit>
#include <iomanip>
#include <vector>

#include "kernels/arith/float_environment.hpp"
#include "src/core/partials/partial_call.hpp"
#include "src/core/ranks/agreement.hpp"
#include "src/core/reduce/accumulator_format.hpp"
#include "src/core/reduce/call.hpp"

namespace repro::core {
namespace {

// Slices are a multiple of this many elements, so that they keep 16-byte alignment.
constexpr std::int64_t kSliceUnit = 8;
constexpr std::size_t kLeastBufferBytesPerRank = 2048;
// Up to here a second exchange costs more than adding everything on every rank does.
constexpr std::int64_t kOneStepBytes = 32 << 10;

std::size_t buffer_bytes_for(const Transport& transport, const CommunicatorOptions& options) {
  if (transport.ranks > kMaxPartials) {
    fail(Status::unsupported, "the communicator has ", transport.ranks, " ranks, but may have ",
         kMaxPartials);
  }
  const std::size_t least = kLeastBufferBytesPerRank * transport.ranks;
  if (options.buffer_bytes == 0) return std::max(transport.default_buffer_bytes, least);
  if (options.buffer_bytes < least) {
    fail(Status::invalid_argument, "buffer_bytes is ", options.buffer_bytes, ", but ", transport.ranks,
         " ranks need at least ", least);
  }
  return std::min(options.buffer_bytes, kMaxBufferBytes);
}

// The same sum, of `count` elements of x from `first` on.
CombineCall piece_of(CombineCall call, const VectorView& x, std::int64_t first, std::int64_t count) {
  call.problem.product.out = {
      1, count, {moved_by(x.data, first * size_of(x.dtype)), x.dtype, count, 1}, {}, {}};
  return call;
}

// Windows of at most `capacity` elements are whole rows, evenly shared, or parts of one: so each is
// contiguous.
Window window_at(const MatrixView& c, std::int64_t capacity, std::int64_t row, std::int64_t col) {
  const std::int64_t bands = arith::ceil_div(c.rows, std::max<std::int64_t>(capacity / c.cols, 1));
  return {0,   1,
          row, std::min(arith::ceil_div(c.rows, bands), c.rows - row),
          col, std::min(capacity, c.cols - col)};
}

std::string describe_gemm(const GemmProblem& product, std::int64_t whole_k, const GemmOptions& options) {
  const auto scaling = [](const std::optional<Scale>& scale) {
    constexpr std::array kNames{"tensor", "row", "block_1x128", "block_128x128"};
    return scale ? kNames.at(static_cast<std::size_t>(scale->kind)) : "none";
  };
  return concatenate(std::setprecision(17), product.out.rows, "x", whole_k, " ", name(product.a.dtype),
                     " by ", whole_k, "x", product.out.cols, " ", name(product.b.dtype), " into ",
                     name(product.out.c.dtype), ", ", name(product.arithmetic), ", split_k ", options.split_k,
                     ", alpha ", options.alpha, ", beta ", options.beta, ", bias ",
                     options.bias ? name(options.bias->dtype) : "none", ", scales ", scaling(options.scale_a),
                     " and ", scaling(options.scale_b));
}

// An accumulator as integers whose sums over 2^31 ranks cannot overflow: its digits, of which the last has
// the sign, and a count of each infinity.
struct Words {
  std::int64_t digits[ExactSum::kLimbs];
  std::int64_t plus_infinities;
  std::int64_t minus_infinities;
};
static_assert(sizeof(Words) <= kLeastBufferBytesPerRank);

Words words_of(const Accumulator& accumulator) {
  const auto sum = std::bit_cast<ExactSum>(accumulator);
  const Digits digits = canonical_digits(sum);
  Words words{{}, sum.specials & detail::kPlusInfinity, sum.specials & detail::kMinusInfinity};
  std::ranges::copy(digits, words.digits);
  words.digits[ExactSum::kLimbs - 1] = static_cast<std::int32_t>(digits.back());
  return words;
}

Accumulator accumulator_of(const Words& words) {
  ExactSum sum{};
  std::ranges::copy(words.digits, sum.limbs);
  if (words.plus_infinities != 0) sum.specials |= detail::kPlusInfinity;
  if (words.minus_infinities != 0) sum.specials |= detail::kMinusInfinity;
  Accumulator settled;
  settled.merge(std::bit_cast<Accumulator>(sum));
  return settled;
}

Backend& working_backend(const Context& context) {
  Backend& backend = Backend::of(context);
  if (backend.is_dry_run()) fail(Status::unsupported, "a communicator cannot take a dry run as its context");
  return backend;
}

}  // namespace

Collectives::Collectives(const Context& context, std::unique_ptr<Transport> transport,
                         const CommunicatorOptions& options)
    : backend_(working_backend(context)),
      transport_(std::move(transport)),
      checks_agreement_(options.check_agreement),
      buffer_bytes_(buffer_bytes_for(*transport_, options)),
      buffer_(transport_->allocate_buffer(buffer_bytes_)) {}

template <class Prepare, class Describe>
void Collectives::begin(const char* operation, const Prepare& prepare, const Describe& describe) {
  if (!checks_agreement_) return prepare();
  agree(*transport_, operation, [&] {
    prepare();
    return concatenate(operation, " of ", describe(), "; a buffer of ", buffer_bytes_, " bytes");
  });
}

std::byte* Collectives::buffer(std::int64_t bytes) const {
  void* of_graph = backend_.buffer_for_capture(bytes);
  return of_graph != nullptr ? static_cast<std::byte*>(of_graph) : buffer_;
}

std::byte* Collectives::inbox_for(const Slices& slices, DType dtype) const {
  return buffer(transport_->ranks * arith::round_up(slices.length, kSliceUnit) * size_of(dtype));
}

std::int64_t Collectives::slice_capacity(std::size_t bytes, DType dtype) const {
  return static_cast<std::int64_t>(bytes) / transport_->ranks / size_of(dtype) / kSliceUnit * kSliceUnit;
}

std::int64_t Collectives::message_length(DType dtype) const {
  return std::min(slice_capacity(buffer_bytes_, dtype), transport_->best_message_bytes / size_of(dtype));
}

Slices Collectives::even_slices(std::int64_t elements) const {
  const std::int64_t length =
      arith::round_up(arith::ceil_div<std::int64_t>(elements, transport_->ranks), kSliceUnit);
  return {length, length, elements};
}

void Collectives::reduce_own_slice(CombineCall call, const void* partial, DType dtype, const Slices& slices,
                                   std::byte* inbox) {
  const int rank = transport_->rank;
  const Slices bytes = slices.in_bytes(size_of(dtype));
  const std::int64_t pitch_bytes = arith::round_up(slices.length, kSliceUnit) * size_of(dtype);
  if (transport_->ranks > 1) {
    transport_->all_to_all(static_cast<const std::byte*>(partial), bytes, inbox, pitch_bytes);
  }
  CombineProblem& problem = call.problem;
  problem.partials = {{inbox, dtype, problem.product.out.cols, 1},
                      {pitch_bytes},
                      transport_->ranks,
                      rank,
                      moved_by(partial, bytes.offset(rank))};
  problem.begin = slices.offset(rank);
  problem.end = problem.begin + slices.size(rank);
  problem.join_rows();
  backend_.run(call);
}

CombineCall Collectives::begin_reduction(const char* operation, const VectorView& x, Mode mode) {
  CombineCall call{{operation}, {.mode = mode, .partials = {}, .product = {}}, {}, {"x", ConstVectorView(x)}};
  const auto prepare = [&] {
    call.checks.check_mode(mode);
    call.checks.check_layout(call.output);
    if (x.size > 1 && x.stride != 1) call.checks.refuse("x has stride ", x.stride, " but must be contiguous");
    backend_.run(call);
  };
  begin(operation, prepare, [&] { return concatenate(x.size, " ", name(x.dtype), ", ", name(mode)); });
  call.output = {};
  return call;
}

void Collectives::all_reduce(const VectorView& x, Mode mode) {
  const CombineCall call = begin_reduction("all_reduce", x, mode);
  const int size = size_of(x.dtype);
  const int ranks = transport_->ranks;
  const std::int64_t capacity = message_length(x.dtype);
  // Sending all of x to every rank must not take more bytes than a ring of the accumulator's type does.
  const bool few_ranks = ranks * size <= 2 * size_of(partial_dtype(x.dtype));
  if (x.size > 0 && few_ranks && x.size <= std::min(capacity, kOneStepBytes / size)) {
    const Slices all{0, x.size, x.size};
    return reduce_own_slice(piece_of(call, x, 0, x.size), x.data, x.dtype, all, inbox_for(all, x.dtype));
  }
  for (std::int64_t first = 0; first < x.size; first += capacity * ranks) {
    const Slices slices = even_slices(std::min(capacity * ranks, x.size - first));
    std::byte* piece = static_cast<std::byte*>(x.data) + first * size;
    reduce_own_slice(piece_of(call, x, first, slices.end), piece, x.dtype, slices,
                     inbox_for(slices, x.dtype));
    if (ranks > 1) transport_->all_gather(piece, slices.in_bytes(size));
  }
}

VectorView Collectives::reduce_scatter(const VectorView& x, Mode mode) {
  const CombineCall call = begin_reduction("reduce_scatter", x, mode);
  const int size = size_of(x.dtype);
  const std::int64_t capacity = message_length(x.dtype);
  const auto pitch = arith::ceil_div<std::int64_t>(x.size, transport_->ranks);
  for (std::int64_t first = 0; first < pitch; first += capacity) {
    const Slices slices{pitch, std::min(capacity, pitch - first), x.size - first};
    reduce_own_slice(piece_of(call, x, first, slices.end), moved_by(x.data, first * size), x.dtype, slices,
                     inbox_for(slices, x.dtype));
  }
  const Slices whole{pitch, pitch, x.size};
  return {moved_by(x.data, whole.offset(transport_->rank) * size), x.dtype, whole.size(transport_->rank)};
}

void Collectives::gemm(const ConstMatrixView& a, const ConstMatrixView& b, const MatrixView& c,
                       std::int64_t whole_k, const GemmOptions& options) {
  const cpu::DefaultFloatEnvironment environment;
  const DType dtype = partial_dtype(a.dtype);
  const std::int64_t capacity = slice_capacity(buffer_bytes_ / 2, dtype) * transport_->ranks;
  std::byte* sums = nullptr;
  std::byte* inbox = nullptr;
  std::optional<GemmCall> whole;
  std::optional<GemmCall> partial;
  const auto prepare = [&] {
    const Shard shard{whole_k, transport_->rank, transport_->ranks};
    whole.emplace(GemmArguments{a, b, c}, options, backend_.tensor_core_arithmetic(a.dtype));
    partial = partial_call(backend_, a, b, row_major(buffer_, dtype, c.rows, c.cols), shard, options);
    if (whole->is_empty()) return;
    if ((c.cols > 1 && c.col_stride != 1) || (c.rows > 1 && c.row_stride != c.cols)) {
      GemmCall::kChecks.refuse("c is ", c.rows, "x", c.cols, " with strides ", c.row_stride, " and ",
                               c.col_stride, ", but across ranks it must be dense and row-major");
    }
    CombineCall rehearsal{GemmCall::kChecks, {}, {}, whole->operands().outputs.front()};
    std::ranges::copy_if(whole->operands().inputs, rehearsal.inputs.begin(), std::not_fn(&NamedView::empty));
    backend_.run(rehearsal);
    const std::int64_t bytes =
        std::min(capacity, even_slices(c.rows * c.cols).length * transport_->ranks) * size_of(dtype);
    sums = buffer(2 * bytes);
    inbox = sums + bytes;
    // The first window is the largest, so it alone can find the scratch too small.
    backend_.run(partial->window_into(window_at(c, capacity, 0, 0), sums));
  };
  begin("gemm", prepare, [&] { return describe_gemm(whole->problem(), whole_k, options); });
  if (whole->is_empty()) return;

  for (Window window = window_at(c, capacity, 0, 0); window.row < c.rows;) {
    CombineCall call{GemmCall::kChecks, {.partials = {}, .product = whole->problem().within(window)}, {}, {}};
    const Slices slices = even_slices(window.rows * window.cols);
    reduce_own_slice(call, sums, dtype, slices, inbox);
    if (transport_->ranks > 1) {
      transport_->all_gather(static_cast<std::byte*>(call.problem.product.out.c.data),
                             slices.in_bytes(size_of(c.dtype)));
    }
    window = window.col + window.cols < c.cols ? window_at(c, capacity, window.row, window.col + window.cols)
                                               : window_at(c, capacity, window.row + window.rows, 0);
    if (window.row < c.rows) backend_.run(partial->window_into(window, sums));
  }
}

void Collectives::merge(std::span<Accumulator> sums) {
  const std::size_t capacity = buffer_bytes_ / sizeof(Words);
  std::vector<Words> words;
  for (std::size_t first = 0; first < sums.size(); first += capacity) {
    const std::span<Accumulator> piece = sums.subspan(first, std::min(capacity, sums.size() - first));
    words.resize(piece.size());
    std::ranges::transform(piece, words.begin(), words_of);
    transport_->add_integers({words.front().digits, words.size() * sizeof(Words) / sizeof(std::int64_t)});
    std::ranges::transform(words, piece.begin(), accumulator_of);
  }
}

void Collectives::all_reduce(std::span<Accumulator> sums) {
  begin("all_reduce", [] {}, [&] { return concatenate(sums.size(), " accumulators"); });
  merge(sums);
}

Accumulator Collectives::exact_sum(Terms terms, const ConstVectorView& x, const ConstVectorView& y) {
  const char* operation = terms == Terms::products ? "dot" : "sum";
  Accumulator total;
  const auto prepare = [&] {
    total = detail::to_accumulator(ReduceCall(operation, terms, {"x", x}, {"y", y}).exact_sum(backend_));
  };
  begin(operation, prepare, [] { return "shards"; });
  merge({&total, 1});
  return total;
}

}  // namespace repro::core
