#include "src/check/compute.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <stdexcept>

#include "repro/gemm.hpp"
#include "src/dumps/safetensors.hpp"

namespace repro::check {
namespace {

// A tensor from the file, where the context can read it.
struct Input {
  DType dtype;
  std::vector<std::int64_t> shape;
  support::Buffer buffer;

  [[nodiscard]] ConstMatrixView matrix() const { return row_major(buffer.data(), dtype, shape[0], shape[1]); }
};

Input load(dumps::SafetensorsFile& file, const std::string& name, const std::vector<std::string_view>& axes,
           support::Device device) {
  const dumps::TensorInfo& info = file.info(name);
  if (info.shape.size() != axes.size()) {
    throw std::runtime_error(fmt::format("{} has shape [{}] but must be [{}]", name,
                                         fmt::join(info.shape, ", "), fmt::join(axes, ", ")));
  }
  const std::optional<DType> dtype = info.library_dtype();
  if (!dtype) {
    throw std::runtime_error(
        fmt::format("{} is {}, but gemm takes BF16 or F16, and F32 for a bias", name, info.dtype));
  }
  return {*dtype, info.shape, support::Buffer(device, file.read(name))};
}

// With K = 0 a small file can ask for any M and N.
std::size_t output_bytes(std::int64_t rows, std::int64_t cols, DType dtype) {
  support::require_host_memory(static_cast<double>(rows) * static_cast<double>(cols) * size_of(dtype),
                               fmt::format("out, {}x{} {},", rows, cols, name(dtype)));
  return static_cast<std::size_t>(rows) * cols * size_of(dtype);
}

}  // namespace

void compute_gemm(const ComputeRequest& request) {
  dumps::SafetensorsFile file(request.input);
  std::error_code ignored;
  if (std::filesystem::equivalent(request.input, request.output, ignored)) {
    throw std::runtime_error(fmt::format("the output would replace the input, {}", request.input.string()));
  }
  const Context context = support::make_context(request.device, request.threads);
  const Input a = load(file, "a", {"M", "K"}, request.device);
  const Input b = load(file, "b", {"N", "K"}, request.device);
  if (a.shape[1] != b.shape[1]) {
    throw std::runtime_error(fmt::format("a is {} (M x K) and b is {} (N x K), but their K differ",
                                         fmt::join(a.shape, "x"), fmt::join(b.shape, "x")));
  }
  GemmOptions options = request.options;
  std::optional<Input> bias;
  if (file.tensors().contains("bias")) {
    bias = load(file, "bias", {"N"}, request.device);
    options.bias = {bias->buffer.data(), bias->dtype, bias->shape[0]};
  }

  const std::int64_t rows = a.shape[0];
  const std::int64_t cols = b.shape[0];
  const DType dtype = request.output_dtype.value_or(a.dtype);
  const support::Buffer out(request.device, output_bytes(rows, cols, dtype));
  gemm(context, a.matrix(), b.matrix().transposed(), row_major(out.data(), dtype, rows, cols), options);

  std::vector<std::byte> copy(request.device == support::Device::cpu ? 0 : out.size());
  out.read(copy);
  dumps::write_safetensors(
      request.output, {{"out", dtype, {rows, cols}, {copy.empty() ? out.data() : copy.data(), out.size()}}});
  // Standard output may be the file.
  fmt::print(stderr, "wrote out ({}x{} {}) to {}: {} arithmetic, split_k {}, on {}\n", rows, cols,
             name(dtype), request.output.string(),
             name(options.arithmetic.value_or(context.default_arithmetic(a.dtype))), options.split_k,
             context.description());
}

}  // namespace repro::check
