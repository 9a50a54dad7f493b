#include "src/check/replay/compute.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <bit>

#include "repro/reduce.hpp"
#include "src/dumps/faults.hpp"
#include "src/dumps/safetensors_writer.hpp"

namespace repro::check {
namespace {

// The way from the input file to the device, and from there to the output file.
class Job {
 public:
  Job(const ComputeRequest& request, const std::vector<std::string>& names)
      : request_(request),
        file_(open_input(request, names)),
        context_(support::make_context(request.device, request.threads)) {}

  [[nodiscard]] const Context& context() const { return context_; }
  [[nodiscard]] const dumps::NamedTensors& file() const { return file_; }

  [[nodiscard]] PlacedTensor load(const std::string& name) const {
    return load_tensor(file_, name, request_.device);
  }
  [[nodiscard]] PlacedTensor make_output(const std::vector<std::int64_t>& shape, DType usual) const {
    return check::make_output(shape, request_.output_dtype.value_or(usual), request_.device);
  }

  // `method` names what decided the bits.
  void write(const std::vector<std::pair<std::string, const PlacedTensor*>>& outputs,
             const std::string& method) const {
    std::vector<std::vector<std::byte>> copies;
    std::vector<dumps::Tensor> tensors;
    std::vector<std::string> descriptions;
    for (const auto& [key, out] : outputs) {
      const support::Buffer& buffer = out->buffer;
      std::vector<std::byte>& copy =
          copies.emplace_back(request_.device == support::Device::cpu ? 0 : buffer.size());
      buffer.read(copy);
      tensors.push_back({key,
                         compare::element_type_of(out->dtype),
                         out->shape,
                         {copy.empty() ? buffer.data() : copy.data(), buffer.size()}});
      descriptions.push_back(fmt::format("{} ({} {})", key, fmt::join(out->shape, "x"), name(out->dtype)));
    }
    dumps::write_safetensors(request_.output, tensors);
    // Standard output may be the file.
    fmt::print(stderr, "wrote {} to {}: {}, on {}\n", fmt::join(descriptions, ", "), request_.output.string(),
               method, context_.description());
  }

 private:
  static dumps::NamedTensors open_input(const ComputeRequest& request,
                                        const std::vector<std::string>& names) {
    dumps::NamedTensors file = open_operands(request.input, names);
    const bool may_be_operand =
        std::filesystem::is_directory(request.input) && file.has(request.output.stem());
    const std::filesystem::path input =
        may_be_operand ? request.input / request.output.filename() : request.input;
    std::error_code ignored;
    if (std::filesystem::equivalent(input, request.output, ignored))
      dumps::refuse("the output would replace the input, {}", input.string());
    return file;
  }

  const ComputeRequest& request_;
  dumps::NamedTensors file_;
  Context context_;
};

void note_no_effect_when_exact(const char* flag) {
  fmt::print(stderr, "note: {} has no effect: an exact result does not depend on the order\n", flag);
}

// One set of flags can serve every operation, unless it asks for an order that a reduction does not have.
ReduceOptions reduce_options(const GemmOptions& given) {
  if (given.split_k < 1 || !std::has_single_bit(static_cast<std::uint64_t>(given.split_k)))
    dumps::refuse("--split-k is {} but must be a power of two", given.split_k);
  if (given.split_k != 1) {
    if (given.mode == Mode::ordered) {
      dumps::refuse("--split-k is {}, but an ordered sum or dot has one fixed tree; leave it out",
                    given.split_k);
    }
    note_no_effect_when_exact("--split-k");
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
  const Job job(request, GemmInputs::names(request.operands));
  const GemmInputs inputs(job.file(), job.context(), request.device, request.operands);
  inputs.print_notes();
  PlacedTensor out = job.make_output(inputs.output_shape(inputs.m(), inputs.n()), inputs.usual_output_type());
  GemmOptions options = request.options;
  inputs.multiply(out, options);
  if (const std::int64_t left_over = inputs.m() - inputs.used_rows(); left_over > 0) {
    const std::vector<std::byte> zeros(left_over * inputs.n() * size_of(out.dtype));
    out.buffer.write(zeros, out.buffer.size() - zeros.size());
    fmt::print(stderr, "note: the last {} of {} rows are in no group, and are zero\n", left_over, inputs.m());
  }
  if (options.mode == Mode::exact) {
    if (options.arithmetic) note_no_effect_when_exact("--arithmetic");
    if (options.split_k != 1) note_no_effect_when_exact("--split-k");
  } else if (inputs.has_gguf_weights()) {
    options.arithmetic = Arithmetic::integer;
  } else if (!options.arithmetic) {
    const bool b_is_wider = size_of(inputs.a_type()) < size_of(inputs.b_type());
    options.arithmetic = job.context().default_arithmetic(b_is_wider ? inputs.b_type() : inputs.a_type());
  }
  job.write({{"out", &out}}, inputs.describe(options) + inputs.scales_description());
}

void compute_sum(const ComputeRequest& request) {
  const ReduceOptions options = reduce_options(request.options);
  const Job job(request, {"x"});
  const PlacedTensor x = job.load("x");
  const PlacedTensor out = job.make_output({1}, x.dtype);
  sum(job.context(), x.elements(), out.scalar(), options);
  job.write({{"out", &out}}, fmt::format("{} sum", name(options.mode)));
}

void compute_dot(const ComputeRequest& request) {
  const ReduceOptions options = reduce_options(request.options);
  const Job job(request, {"x", "y"});
  const PlacedTensor x = job.load("x");
  const PlacedTensor y = job.load("y");
  if (x.shape != y.shape) {
    dumps::refuse("x has shape {} but y has shape {}", x.shape, y.shape);
  }
  const PlacedTensor out = job.make_output({1}, x.dtype);
  dot(job.context(), x.elements(), y.elements(), out.scalar(), options);
  job.write({{"out", &out}}, fmt::format("{} dot", name(options.mode)));
}

void compute_attention(const ComputeRequest& request) {
  const Job job(request, AttentionInputs::names());
  AttentionInputs inputs(job.file(), request.device, request.axis_order, request.attention);
  AttentionOptions& options = inputs.options;
  options.arithmetic = request.options.arithmetic;
  const DType output = request.output_dtype.value_or(inputs.queries.dtype);
  std::deque<PlacedTensor> results;
  std::vector<std::pair<std::string, const PlacedTensor*>> written;
  // Tokens in no sequence stay zero.
  const auto add_result = [&](const std::string& key, const char* like, std::int64_t width, DType dtype) {
    PlacedTensor& result =
        results.emplace_back(make_output(inputs.shape_like(like, width), dtype, request.device));
    result.buffer.write(std::vector<std::byte>(result.buffer.size()));
    if (key != "logsumexp" || request.logsumexp) written.emplace_back(key, &result);
    return inputs.view_of(result);
  };
  const HeadsView out = add_result("out", "queries", inputs.values.width, output);
  options.logsumexp =
      add_result("logsumexp", "queries", 1, inputs.queries.dtype == DType::f64 ? DType::f64 : DType::f32);
  inputs.check_sequences(out);
  attention(job.context(), inputs.queries, inputs.keys, inputs.values, out, options);
  if (inputs.out_gradient) {
    const AttentionGradients gradients{
        *inputs.out_gradient, add_result("queries_gradient", "queries", inputs.queries.width, output),
        add_result("keys_gradient", "keys", inputs.keys.width, output),
        add_result("values_gradient", "values", inputs.values.width, output)};
    attention_backward(job.context(), inputs.queries, inputs.keys, inputs.values, out, gradients, options);
  }
  if (options.any_order) return job.write(written, "any order");
  if (!options.arithmetic) options.arithmetic = job.context().default_arithmetic(inputs.queries.dtype);
  job.write(written, fmt::format("{} arithmetic", name(*options.arithmetic)));
}

}  // namespace repro::check
