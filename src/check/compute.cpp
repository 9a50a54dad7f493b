#include "src/check/compute.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <bit>
#include <stdexcept>

#include "repro/gemm.hpp"
#include "repro/reduce.hpp"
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

  [[nodiscard]] MatrixView matrix() const { return row_major(buffer.data(), dtype, shape[0], shape[1]); }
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
  [[nodiscard]] bool has(const std::string& name) const { return file_.has(name); }

  PlacedTensor load(const std::string& name) {
    const compare::TensorInfo& info = file_.info(name);
    const std::optional<DType> dtype = library_dtype(info.type);
    if (!dtype) {
      throw std::runtime_error(fmt::format("{} is {}, but repro's types are BF16, F16, F32 and F64", name,
                                           dumps::safetensors::file_type(info.type).name));
    }
    return {*dtype, info.shape, support::Buffer(request_.device, file_.read(name))};
  }

  PlacedTensor load(const std::string& name, const std::vector<std::string_view>& axes) {
    const std::vector<std::int64_t>& shape = file_.info(name).shape;
    if (shape.size() != axes.size()) {
      throw std::runtime_error(fmt::format("{} has shape [{}] but must be [{}]", name, fmt::join(shape, ", "),
                                           fmt::join(axes, ", ")));
    }
    return load(name);
  }

  [[nodiscard]] PlacedTensor make_output(const std::vector<std::int64_t>& shape, DType input) const {
    const DType dtype = request_.output_dtype.value_or(input);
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

}  // namespace

void compute_gemm(const ComputeRequest& request) {
  Job job(request);
  const PlacedTensor a = job.load("a", {"M", "K"});
  const PlacedTensor b = job.load("b", {"N", "K"});
  if (a.shape[1] != b.shape[1]) {
    throw std::runtime_error(fmt::format("a is {} (M x K) and b is {} (N x K), but their K differ",
                                         fmt::join(a.shape, "x"), fmt::join(b.shape, "x")));
  }
  GemmOptions options = request.options;
  std::optional<PlacedTensor> bias;
  if (job.has("bias")) {
    bias = job.load("bias", {"N"});
    options.bias = bias->elements();
  }
  const PlacedTensor out = job.make_output({a.shape[0], b.shape[0]}, a.dtype);
  gemm(job.context(), a.matrix(), b.matrix().transposed(), out.matrix(), options);
  job.write(out, fmt::format("{} arithmetic, split_k {}",
                             name(options.arithmetic.value_or(job.context().default_arithmetic(a.dtype))),
                             options.split_k));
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
