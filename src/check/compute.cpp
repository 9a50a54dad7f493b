#include "src/check/compute.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <stdexcept>

#include "repro/gemm.hpp"
#include "repro/reduce.hpp"
#include "src/check/scale_shapes.hpp"
#include "src/dumps/safetensors.hpp"
#include "src/dumps/safetensors_format.hpp"
#include "src/dumps/safetensors_writer.hpp"

namespace repro::check {
namespace {

// A tensor where the context can work on it.
struct PlacedTensor {
  DType dtype;
  std::vector<std::int64_t> shape;
  support::Buffer buffer;

  [[nodiscard]] bool is_batch() const { return shape.size() == 3; }
  [[nodiscard]] MatrixBatch matrices() const {
    const MatrixView first = row_major(buffer.data(), dtype, shape[shape.size() - 2], shape.back());
    const std::int64_t count = is_batch() ? shape.front() : 1;
    return strided_batch(first, count, count > 0 ? elements().size / count : 0);
  }
  [[nodiscard]] ConstVectorView elements() const {
    return {buffer.data(), dtype, static_cast<std::int64_t>(buffer.size()) / size_of(dtype)};
  }
  [[nodiscard]] ScalarView scalar() const { return {buffer.data(), dtype}; }
};

// The way from the input file to the device, and from there to the output file.
class Job {
 public:
  explicit Job(const ComputeRequest& request)
      : request_(request),
        file_(open_input(request)),
        context_(support::make_context(request.device, request.threads)) {}

  [[nodiscard]] const Context& context() const { return context_; }
  [[nodiscard]] const dumps::SafetensorsFile& file() const { return file_; }
  [[nodiscard]] support::Device device() const { return request_.device; }
  [[nodiscard]] bool has(const std::string& name) const { return file_.has(name); }

  PlacedTensor load(const std::string& name) {
    const compare::TensorInfo& info = file_.info(name);
    const std::optional<DType> dtype = library_dtype(info.type);
    if (!dtype) {
      throw std::runtime_error(
          fmt::format("{} is {}, but repro's types are BF16, F16, F32, F64, F8_E4M3, F8_E5M2, I8 and I32",
                      name, dumps::safetensors::file_type(info.type).name));
    }
    return {*dtype, info.shape, support::Buffer(request_.device, file_.read(name))};
  }

  // It has these axes, and perhaps one before them for a batch.
  PlacedTensor load(const std::string& name, const std::vector<std::string_view>& axes) {
    const std::vector<std::int64_t>& shape = file_.info(name).shape;
    if (shape.size() != axes.size() && shape.size() != axes.size() + 1) {
      throw std::runtime_error(fmt::format("{0} has shape [{1}] but must be [{2}] or [B, {2}]", name,
                                           fmt::join(shape, ", "), fmt::join(axes, ", ")));
    }
    return load(name);
  }

  [[nodiscard]] PlacedTensor make_output(const std::vector<std::int64_t>& shape, DType usual) const {
    const DType dtype = request_.output_dtype.value_or(usual);
    // With K = 0 a small file can ask for any M and N.
    double bytes = size_of(dtype);
    for (const std::int64_t size : shape) bytes *= static_cast<double>(size);
    support::require_host_memory(bytes, fmt::format("out, {} {},", fmt::join(shape, "x"), name(dtype)));
    return {dtype, shape, support::Buffer(request_.device, static_cast<std::size_t>(bytes))};
  }

  // `method` names what decided the bits.
  void write(const PlacedTensor& out, const std::string& method) const {
    const support::Buffer& buffer = out.buffer;
    std::vector<std::byte> copy(request_.device == support::Device::cpu ? 0 : buffer.size());
    buffer.read(copy);
    dumps::write_safetensors(request_.output,
                             {{"out",
                               compare::element_type_of(out.dtype),
                               out.shape,
                               {copy.empty() ? buffer.data() : copy.data(), buffer.size()}}});
    // Standard output may be the file.
    fmt::print(stderr, "wrote out ({} {}) to {}: {}, on {}\n", fmt::join(out.shape, "x"), name(out.dtype),
               request_.output.string(), method, context_.description());
  }

 private:
  static dumps::SafetensorsFile open_input(const ComputeRequest& request) {
    dumps::SafetensorsFile file(request.input);
    std::error_code ignored;
    if (std::filesystem::equivalent(request.input, request.output, ignored)) {
      throw std::runtime_error(fmt::format("the output would replace the input, {}", request.input.string()));
    }
    return file;
  }

  const ComputeRequest& request_;
  dumps::SafetensorsFile file_;
  Context context_;
};

// One set of flags can serve every operation, unless it asks for an order that a reduction does not have.
ReduceOptions reduce_options(const GemmOptions& given) {
  if (given.split_k < 1 || !std::has_single_bit(static_cast<std::uint64_t>(given.split_k))) {
    throw std::runtime_error(fmt::format("--split-k is {} but must be a power of two", given.split_k));
  }
  if (given.split_k != 1) {
    if (given.mode == Mode::ordered) {
      throw std::runtime_error(fmt::format(
          "--split-k is {}, but an ordered sum or dot has one fixed tree; leave it out", given.split_k));
    }
    fmt::print(stderr, "note: --split-k has no effect: an exact result does not depend on the order\n");
  }
  if (given.arithmetic) {
    fmt::print(stderr,
               "note: --arithmetic has no effect: sum and dot use no tensor cores, and give the same bits on "
               "every device\n");
  }
  return {given.mode};
}

// The factors of operand `a` or `b`, if the file has them.
class LoadedScale {
 public:
  LoadedScale(Job& job, char operand_name, const PlacedTensor& operand, std::optional<Scaling> wanted) {
    const std::string key = fmt::format("scale_{}", operand_name);
    if (!job.has(key) && !wanted) return;
    const PlacedTensor& factors = factors_.emplace(job.load(key));
    std::vector<ScaleShape> fitting;
    std::vector<std::string> choices;
    for (const ScaleShape& each : scale_shapes(operand.shape)) {
      if (wanted && each.kind != wanted) continue;
      if (each.shape == factors.shape) fitting.push_back(each);
      choices.push_back(fmt::format("[{}] ({})", fmt::join(each.shape, ", "), flag_of(each.kind)));
    }
    if (fitting.empty()) {
      throw std::runtime_error(fmt::format("{} has shape [{}], but {} is {}, so it must be one of {}", key,
                                           fmt::join(factors.shape, ", "), operand_name,
                                           fmt::join(operand.shape, "x"), fmt::join(choices, ", ")));
    }
    const ScaleShape& taken = fitting.front();
    scale = taken.scale(factors.buffer.data(), factors.dtype);
    description = fmt::format(", {} scales for {}", flag_of(taken.kind), operand_name);
    const auto rival = std::ranges::find_if(fitting, [&](const ScaleShape& each) {
      return !each.gives_bits_of(taken) && (operand.dtype != DType::i8 || each.kind <= Scaling::row);
    });
    if (rival == fitting.end()) return;
    fmt::print(stderr,
               "note: {} is taken as {}; its shape also fits --scale-{} {}, which can give other bits\n", key,
               flag_of(taken.kind), operand_name, flag_of(rival->kind));
  }

  std::optional<Scale> scale;
  std::string description;

 private:
  std::optional<PlacedTensor> factors_;
};

// A GPU cannot refuse bad ends, so they are checked here.
std::vector<std::int32_t> read_group_ends(const Job& job, const PlacedTensor& a, const PlacedTensor& b) {
  const compare::TensorInfo& info = job.file().info("group_ends");
  if (a.is_batch() || !b.is_batch() || info.shape != std::vector{b.shape.front()}) {
    throw std::runtime_error(fmt::format(
        "a, b and group_ends have shapes [{}], [{}] and [{}] but must be [M, K], [G, N, K] and [G]",
        fmt::join(a.shape, ", "), fmt::join(b.shape, ", "), fmt::join(info.shape, ", ")));
  }
  const bool wide = info.type == compare::ElementType::i64;
  if (!wide && info.type != compare::ElementType::i32) {
    throw std::runtime_error(fmt::format("group_ends is {} but must be I32 or I64",
                                         dumps::safetensors::file_type(info.type).name));
  }
  const std::vector<std::byte> bytes = job.file().read(info.name);
  const std::int64_t last = std::min<std::int64_t>(a.shape.front(), INT32_MAX);
  std::vector<std::int32_t> ends;
  for (std::size_t at = 0; at < bytes.size(); at += size_of(info.type)) {
    std::int64_t end = 0;
    std::memcpy(&end, &bytes[at], size_of(info.type));
    if (!wide) end = static_cast<std::int32_t>(end);
    const std::int64_t begin = ends.empty() ? 0 : ends.back();
    if (end < begin || end > last) {
      throw std::runtime_error(
          fmt::format("group_ends[{}] is {}, but must be from {} to {}", ends.size(), end, begin, last));
    }
    ends.push_back(static_cast<std::int32_t>(end));
  }
  return ends;
}

void multiply_groups(const Job& job, const PlacedTensor& a, const PlacedTensor& b, PlacedTensor& out,
                     const GemmOptions& options) {
  const std::vector<std::int32_t> ends = read_group_ends(job, a, b);
  const support::Buffer placed_ends(job.device(), std::as_bytes(std::span(ends)));
  const MatrixView c = out.matrices().first;
  const std::int64_t left_over = c.rows - (ends.empty() ? 0 : ends.back());
  const std::vector<std::byte> zeros(left_over * c.cols * size_of(c.dtype));
  out.buffer.write(zeros, out.buffer.size() - zeros.size());
  gemm(job.context(), a.matrices().first, b.matrices().transposed(), c,
       {placed_ends.data(), DType::i32, std::ssize(ends)}, options);
  if (left_over > 0)
    fmt::print(stderr, "note: the last {} of {} rows are in no group, and are zero\n", left_over, c.rows);
}

// The products of a batch, or the groups.
std::int64_t count_products(const PlacedTensor& a, const PlacedTensor& b) {
  const auto [fewer, more] = std::minmax({a.matrices().count, b.matrices().count});
  return fewer == 0 && more == 1 ? 0 : more;
}

DType usual_output(DType a, DType b, const GemmOptions& options) {
  if (a == DType::i8) return options.bias || options.scale_a || options.scale_b ? DType::f32 : DType::i32;
  return a == b && size_of(a) > 1 ? a : DType::f32;
}

}  // namespace

void compute_gemm(const ComputeRequest& request) {
  Job job(request);
  const PlacedTensor a = job.load("a", {"M", "K"});
  const PlacedTensor b = job.load("b", {"N", "K"});
  if (a.shape.back() != b.shape.back()) {
    throw std::runtime_error(fmt::format("a is {} (M x K) and b is {} (N x K), but their K differ",
                                         fmt::join(a.shape, "x"), fmt::join(b.shape, "x")));
  }
  const std::int64_t products = count_products(a, b);
  const LoadedScale scale_a(job, 'a', a, request.scaling_a);
  const LoadedScale scale_b(job, 'b', b, request.scaling_b);
  GemmOptions options = request.options;
  options.scale_a = scale_a.scale;
  options.scale_b = scale_b.scale;
  std::optional<PlacedTensor> bias;
  if (job.has("bias")) {
    bias = job.load("bias", {"N"});
    options.bias = {bias->buffer.data(), bias->dtype, bias->shape.back()};
    const std::int64_t rows = bias->shape.size() == 2 ? bias->shape.front() : 1;
    if (rows != 1 && rows != products) {
      throw std::runtime_error(fmt::format(
          "bias has {} rows, but must have 1, or one for each of the {} products", rows, products));
    }
    options.bias_batch_stride = rows > 1 ? bias->shape.back() : 0;
  }

  const bool grouped = job.has("group_ends");
  std::vector<std::int64_t> shape{a.matrices().first.rows, b.matrices().first.rows};
  if (!grouped && (a.is_batch() || b.is_batch())) shape.insert(shape.begin(), products);
  PlacedTensor out = job.make_output(shape, usual_output(a.dtype, b.dtype, options));
  if (grouped) {
    multiply_groups(job, a, b, out, options);
  } else {
    gemm(job.context(), a.matrices(), b.matrices().transposed(), out.matrices(), options);
  }
  const DType wider = size_of(a.dtype) < size_of(b.dtype) ? b.dtype : a.dtype;
  const Arithmetic arithmetic = options.arithmetic.value_or(job.context().default_arithmetic(wider));
  job.write(out, fmt::format("{} arithmetic{}, split_k {}{}{}", name(arithmetic),
                             wider == DType::f32 && arithmetic != Arithmetic::ieee ? " (tf32)" : "",
                             options.split_k, scale_a.description, scale_b.description));
}

void compute_sum(const ComputeRequest& request) {
  const ReduceOptions options = reduce_options(request.options);
  Job job(request);
  const PlacedTensor x = job.load("x");
  const PlacedTensor out = job.make_output({1}, x.dtype);
  sum(job.context(), x.elements(), out.scalar(), options);
  job.write(out, fmt::format("{} sum", name(options.mode)));
}

void compute_dot(const ComputeRequest& request) {
  const ReduceOptions options = reduce_options(request.options);
  Job job(request);
  const PlacedTensor x = job.load("x");
  const PlacedTensor y = job.load("y");
  if (x.shape != y.shape) {
    throw std::runtime_error(fmt::format("x has shape [{}] but y has shape [{}]", fmt::join(x.shape, ", "),
                                         fmt::join(y.shape, ", ")));
  }
  const PlacedTensor out = job.make_output({1}, x.dtype);
  dot(job.context(), x.elements(), y.elements(), out.scalar(), options);
  job.write(out, fmt::format("{} dot", name(options.mode)));
}

}  // namespace repro::check
