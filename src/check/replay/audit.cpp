#include "src/check/replay/audit.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "kernels/arith/split_tree.hpp"
#include "kernels/weights/blocks.hpp"
#include "repro/error.hpp"
#include "src/dumps/faults.hpp"

namespace repro::check {
namespace {

// Computes candidates on the chosen device if it can, and otherwise on the CPU.
class Replayer {
 public:
  Replayer(const dumps::NamedTensors& file, const AuditRequest& request)
      : cpu_(file, support::Device::cpu, request), output_type_(dtype_of(file.info("out"))) {
    if (request.device == support::Device::cuda) gpu_.emplace(file, request.device, request);
  }

  [[nodiscard]] const GemmInputs& inputs() const { return cpu_.inputs; }
  [[nodiscard]] std::string device() const { return (gpu_ ? *gpu_ : cpu_).context.description(); }

  // The first rows and columns of the output, on the host.
  [[nodiscard]] PlacedTensor corner(const GemmOptions& options, std::int64_t rows, std::int64_t cols) const {
    PlacedTensor result = make_output(inputs().output_shape(rows, cols), output_type_, support::Device::cpu);
    if (gpu_ && computes_on_gpu(options, result)) return result;
    inputs().multiply(result, options);
    return result;
  }

  // The library's checks decide, on a call that has no outputs.
  [[nodiscard]] bool offers(const GemmOptions& options) const {
    try {
      static_cast<void>(corner(options, 0, inputs().has_gguf_weights() ? inputs().n() : 0));
      return true;
    } catch (const Error& error) {
      if (error.status() != Status::unsupported && error.status() != Status::invalid_argument) throw;
      return false;
    }
  }

 private:
  struct Place {
    Place(const dumps::NamedTensors& file, support::Device device, const AuditRequest& request)
        : context(support::make_context(device, request.threads)),
          inputs(file, context, device, request.operands) {}

    Context context;
    GemmInputs inputs;
  };

  bool computes_on_gpu(const GemmOptions& options, PlacedTensor& result) const {
    if (!gpu_ || result.buffer.size() == 0) return false;
    try {
      const PlacedTensor placed = make_output(result.shape, result.dtype, support::Device::cuda);
      gpu_->inputs.multiply(placed, options);
      placed.buffer.read({result.buffer.data(), result.buffer.size()});
      return true;
    } catch (const Error& error) {
      if (error.status() != Status::unsupported && error.status() != Status::scratch_too_small) throw;
      return false;
    }
  }

  Place cpu_;
  std::optional<Place> gpu_;
  DType output_type_;
};

std::vector<Candidate> ordered_candidates(const Replayer& replayer) {
  using enum Arithmetic;
  const GemmInputs& inputs = replayer.inputs();
  const auto leaf_length = [&](std::int64_t split_k) {
    if (inputs.has_gguf_weights()) return weights::leaf_length(inputs.k(), split_k);
    return arith::leaf_length(inputs.k(), split_k,
                              std::min(size_of(inputs.a_type()), size_of(inputs.b_type())));
  };
  std::vector<Candidate> candidates;
  for (const Arithmetic arithmetic : {hopper, ampere, ieee, integer, hopper_f16, ampere_f16}) {
    GemmOptions options{.arithmetic = arithmetic};
    for (bool last = !replayer.offers(options); !last; options.split_k *= 2) {
      last = inputs.a_type() == DType::i8 || leaf_length(options.split_k) == leaf_length(2 * options.split_k);
      candidates.push_back({options, inputs.describe(options) + (last ? " or more" : ""), last});
    }
  }
  return candidates;
}

// Tries the candidates on a growing corner of the output, and each time keeps those that differ least. One
// that gives every bit is never lost, and the others rarely get past the first corner.
void keep_nearest(std::vector<Candidate> candidates, const Replayer& replayer, const PlacedTensor& out,
                  AuditResult& result) {
  const GemmInputs& inputs = replayer.inputs();
  // A bf16 output shows a change of order in about one element of a thousand.
  constexpr std::int64_t kFirstRows = 64;
  constexpr std::int64_t kFirstColumns = 256;
  for (std::int64_t growth = 1; !candidates.empty(); growth *= 4) {
    const std::int64_t rows = std::min(kFirstRows * growth, inputs.used_rows());
    const std::int64_t cols =
        inputs.has_gguf_weights() ? inputs.n() : std::min(kFirstColumns * growth, inputs.n());
    std::int64_t least = result.differing;
    std::int64_t elements = 0;
    std::vector<Candidate> kept;
    for (const Candidate& candidate : candidates) {
      const PlacedTensor corner = replayer.corner(candidate.options, rows, cols);
      const std::int64_t differing = count_differing(out, corner);
      elements = corner.elements().size;
      if (differing < least) kept.clear();
      least = std::min(least, differing);
      if (differing == least) kept.push_back(candidate);
    }
    // An output that is like none of them would otherwise have them all computed in full.
    if (least > elements / 2 && kept.size() > 1) kept.resize(1);
    if (elements == result.elements) {
      if (least < result.differing) result.best.clear();
      result.best.insert(result.best.end(), kept.begin(), kept.end());
      result.differing = least;
      return;
    }
    candidates = kept;
  }
}

}  // namespace

AuditResult audit(const AuditRequest& request) {
  std::vector<std::string> names = GemmInputs::names(request.operands);
  names.emplace_back("out");
  const dumps::NamedTensors file = open_operands(request.input, names);
  AuditResult result;
  result.a = file.info("a");
  result.out = file.info("out");
  const Replayer replayer(file, request);
  const GemmInputs& inputs = replayer.inputs();
  const std::optional<LoadedWeights>& weights = inputs.weights();
  result.b = weights ? weights->codes() : file.info("b");
  if (weights) result.weights = weights->packed().layout;
  if (const compare::Shape shape = inputs.output_shape(inputs.m(), inputs.n()); shape != result.out.shape) {
    dumps::refuse("out has shape {}, but a is {} (M x K) and b is {} (N x K), so it must be {}",
                  result.out.shape, fmt::join(result.a.shape, "x"),
                  fmt::join(weights ? weights->shape() : result.b.shape, "x"), shape);
  }
  inputs.print_notes();
  const PlacedTensor out = load_tensor(file, "out", support::Device::cpu);
  result.extras = (file.has("bias") ? ", a bias" : "") + inputs.scales_description();
  result.device = replayer.device();
  result.elements = inputs.m() == 0 ? 0 : out.elements().size / inputs.m() * inputs.used_rows();
  if (result.elements == 0) throw std::runtime_error("nothing to audit: no element of out was computed");
  result.differing = result.elements;
  if (inputs.used_rows() < inputs.m()) {
    fmt::print(stderr, "note: the last {} of {} rows are in no group, and are left out\n",
               inputs.m() - inputs.used_rows(), inputs.m());
  }

  const GemmOptions exact{.mode = Mode::exact};
  if (inputs.has_scales()) {
    // This throws if the types do not go together.
    static_cast<void>(replayer.corner({}, 0, 0));
  } else {
    const PlacedTensor expected = replayer.corner(exact, inputs.used_rows(), inputs.n());
    result.errors = measure_errors(out, expected);
    result.best = {{exact, inputs.describe(exact)}};
    result.differing = count_differing(out, expected);
  }
  std::vector<Candidate> candidates = ordered_candidates(replayer);
  result.candidates = result.best.size() + candidates.size();
  keep_nearest(std::move(candidates), replayer, out, result);
  return result;
}

}  // namespace repro::check
