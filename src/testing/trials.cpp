#include "src/testing/trials.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <map>

#include "src/compare/describe.hpp"
#include "src/support/buffer.hpp"
#include "src/support/device_memory.hpp"
#include "src/support/random_values.hpp"

namespace repro::detail {
namespace {

using Bytes = std::vector<std::byte>;
using Batch = std::vector<HostTensor>;
using core::concatenate;

// In every float type, a NaN and a large finite number.
constexpr std::uint64_t kNanBits = ~std::uint64_t{0};
constexpr std::uint64_t kLargeBits = 0x7B7B7B7B7B7B7B7B;

// A signalling NaN, which no arithmetic gives. An output that holds it was not written.
std::uint64_t unwritten_bits(DType dtype) {
  constexpr std::array<std::uint64_t, 4> kByType{0x7DA5, 0x7FA5, 0x7FA5A5A5, 0x7FF5A5A5A5A5A5A5};
  return kByType.at(static_cast<std::size_t>(dtype));
}

std::uint64_t magnitude_bits(const std::byte* element, DType dtype) {
  std::uint64_t bits = 0;
  std::memcpy(&bits, element, size_of(dtype));
  return bits & (kNanBits >> (65 - 8 * size_of(dtype)));
}

bool only_nans(const Bytes& elements, DType dtype) {
  const std::uint64_t infinity = support::bits_of(INFINITY, dtype);
  for (std::size_t at = 0; at < elements.size(); at += size_of(dtype)) {
    if (magnitude_bits(&elements[at], dtype) <= infinity) return false;
  }
  return true;
}

// A float that is not finite, or whose half is subnormal, stays as it is.
void halve(std::byte* element, DType dtype) {
  std::uint64_t bits = 0;
  std::memcpy(&bits, element, size_of(dtype));
  if (dtype == DType::i8 || dtype == DType::i32) {
    bits = (dtype == DType::i8 ? static_cast<std::int8_t>(bits) : static_cast<std::int32_t>(bits)) / 2;
  } else {
    const std::uint64_t binade = support::bits_of(2, dtype) - support::bits_of(1, dtype);
    const std::uint64_t magnitude = magnitude_bits(element, dtype);
    if (magnitude >= 2 * binade && magnitude < support::bits_of(INFINITY, dtype)) bits -= binade;
  }
  std::memcpy(element, &bits, size_of(dtype));
}

// Inputs that change nearly any function's result, yet keep their signs and do not grow. Rotating alone would
// leave a sum as it is, and halving alone an argmax.
HostTensor rotated_and_halved(const ConstMatrixView& view) {
  const HostTensor original(view);
  Bytes bytes(original.bytes().begin(), original.bytes().end());
  const int size = size_of(view.dtype);
  for (auto row = bytes.begin(); row != bytes.end(); row += view.cols * size) {
    std::rotate(row, row + size, row + view.cols * size);
  }
  for (std::size_t at = 0; at < bytes.size(); at += size) halve(&bytes[at], view.dtype);
  return {bytes.data(), original.type(), original.shape()};
}

Bytes gather_rows(const HostTensor& matrix, std::span<const std::int64_t> rows) {
  const std::size_t row_bytes = matrix.bytes().size() / matrix.shape()[0];
  Bytes bytes(rows.size() * row_bytes, std::byte{0xFF});
  for (std::size_t i = 0; i < rows.size(); ++i) {
    if (rows[i] != kNanRow)
      std::memcpy(&bytes[i * row_bytes], &matrix.bytes()[rows[i] * row_bytes], row_bytes);
  }
  return bytes;
}

// A dense matrix at a chosen distance from a multiple of 256 bytes. It and a margin on each side start as
// copies of one element.
struct GuardedMatrix {
  // A multiple of 256, and more than a warp writes with one instruction.
  static constexpr std::size_t kMarginBytes = 1024;

  GuardedMatrix(support::Device device, DType dtype, std::int64_t rows, std::int64_t cols,
                std::size_t offset_bytes, std::uint64_t filler)
      : begin(kMarginBytes + offset_bytes),
        end(begin + rows * cols * size_of(dtype)),
        buffer(device, end + kMarginBytes) {
    Bytes bytes(buffer.size());
    for (std::size_t at = 0; at < bytes.size(); at += size_of(dtype))
      std::memcpy(&bytes[at], &filler, size_of(dtype));
    buffer.write(bytes);
  }

  std::size_t begin;
  std::size_t end;
  support::Buffer buffer;
};

// Ends the trials, so that the function is not called again. Whatever that throws passes through.
struct Failure : std::runtime_error {
  explicit Failure(std::string_view first, const auto&... parts)
      : std::runtime_error(concatenate(first, parts...)) {}
};

class Runner {
 public:
  Runner(const FunctionUnderTest& subject, const Trial& baseline)
      : subject_(subject),
        baseline_(baseline),
        batch_(subject.batch.begin(), subject.batch.end()),
        shared_(subject.shared.begin(), subject.shared.end()) {
    for (const ConstMatrixView& input : subject.batch) second_batch_.push_back(rotated_and_halved(input));
    for (std::size_t i = 0; i < baseline.rows.size(); ++i) baseline_position_.emplace(baseline.rows[i], i);
    second_expected_ = outputs(baseline_, second_batch_, unwritten_bits(subject_.output_type));
    expected_ = outputs(baseline_, batch_, unwritten_bits(subject_.output_type));
    const Bytes again = outputs(baseline_, batch_, kLargeBits);
    require_equal(
        again, expected_,
        "Two calls with the same inputs give different bits. The function is not repeatable, or reads its "
        "output, or returns an earlier call's result:");
    if (only_nans(expected_, subject_.output_type))
      throw Failure("Every output is a NaN, which would hide any difference.\n");
    if (expected_ == second_expected_)
      throw Failure(
          "The output did not change when the inputs did. It is stale, or does not depend on the batch.\n");
  }

  // A result left over from an earlier call cannot be right for both sets of inputs.
  void run(const Trial& trial) {
    const Bytes second = outputs(trial, second_batch_, unwritten_bits(subject_.output_type));
    const Bytes first = outputs(trial, batch_, unwritten_bits(subject_.output_type));
    const std::string heading =
        concatenate("The bits ", trial.description, " (actual) differ from those ", baseline_.description);
    require_equal(first, rearranged(expected_, trial, first), heading + " (expected):");
    require_equal(second, rearranged(second_expected_, trial, second),
                  heading + " (expected), with the inputs rotated and halved:");
  }

  [[nodiscard]] std::int64_t calls() const { return calls_; }

 private:
  Bytes outputs(const Trial& trial, const Batch& batch, std::uint64_t output_filler) {
    const auto device = subject_.memory == Memory::cuda ? support::Device::cuda : support::Device::cpu;
    std::vector<GuardedMatrix> placed;
    const auto place = [&](DType dtype, std::int64_t rows, std::int64_t cols, std::uint64_t filler) {
      const std::size_t offset_bytes = trial.offsets_bytes.empty() ? 0 : trial.offsets_bytes[placed.size()];
      const GuardedMatrix& matrix = placed.emplace_back(device, dtype, rows, cols, offset_bytes, filler);
      return row_major(matrix.buffer.data() + matrix.begin, dtype, rows, cols);
    };
    Operands operands;
    for (const ConstMatrixView& input : subject_.batch) {
      operands.batch.push_back(place(input.dtype, trial.batch_size, input.cols, kNanBits));
    }
    for (std::size_t i = 0; i < shared_.size(); ++i) {
      const ConstMatrixView& input = subject_.shared[i];
      operands.shared.push_back(place(input.dtype, input.rows, input.cols, kNanBits));
      placed.back().buffer.write(shared_[i].bytes(), placed.back().begin);
    }

    Bytes results;
    for (std::size_t first = 0; first < trial.rows.size(); first += trial.batch_size) {
      const auto rows = std::span(trial.rows).subspan(first, trial.batch_size);
      for (std::size_t i = 0; i < batch.size(); ++i)
        placed[i].buffer.write(gather_rows(batch[i], rows), placed[i].begin);
      operands.output = place(subject_.output_type, trial.batch_size, subject_.output_cols, output_filler);
      subject_.function(operands);
      if (subject_.memory == Memory::cuda) support::wait_for_gpu();
      ++calls_;
      collect(trial, placed.back(), output_filler, results);
      placed.pop_back();
    }
    return results;
  }

  // Appends a call's output to `results`, if all of it was written and nothing else.
  void collect(const Trial& trial, const GuardedMatrix& output, std::uint64_t filler, Bytes& results) const {
    Bytes bytes(output.buffer.size());
    output.buffer.read(bytes);
    const std::size_t size = size_of(subject_.output_type);
    std::vector<std::size_t> unwritten;
    for (std::size_t at = 0; at < bytes.size(); at += size) {
      const bool is_filler = std::memcmp(&bytes[at], &filler, size) == 0;
      const bool is_margin = at < output.begin || at >= output.end;
      if (is_margin && !is_filler)
        throw Failure("The function wrote outside its output ", trial.description, ".\n");
      if (is_filler && !is_margin) unwritten.push_back((at - output.begin) / size);
    }
    if (filler == unwritten_bits(subject_.output_type) && !unwritten.empty()) {
      const std::int64_t cols = subject_.output_cols;
      throw Failure("The function left ", compare::count_text(unwritten.size()), " of ",
                    compare::count_text(trial.batch_size * cols, "output"), " unwritten ", trial.description,
                    ". The first is [", unwritten[0] / cols, ", ", unwritten[0] % cols, "].\n");
    }
    results.insert(results.end(), &bytes[output.begin], &bytes[output.end]);
  }

  [[nodiscard]] std::size_t output_row_bytes() const {
    return subject_.output_cols * size_of(subject_.output_type);
  }

  // The baseline's rows in the trial's order. For a row of NaNs, whatever came is right.
  [[nodiscard]] Bytes rearranged(const Bytes& baseline, const Trial& trial, const Bytes& actual) const {
    const std::size_t row_bytes = output_row_bytes();
    Bytes expected = actual;
    for (std::size_t i = 0; i < trial.rows.size(); ++i) {
      if (trial.rows[i] == kNanRow) continue;
      std::memcpy(&expected[i * row_bytes], &baseline[baseline_position_.at(trial.rows[i]) * row_bytes],
                  row_bytes);
    }
    return expected;
  }

  void require_equal(const Bytes& actual, const Bytes& expected, const std::string& heading) const {
    if (actual == expected) return;
    const auto rows = static_cast<std::int64_t>(actual.size() / output_row_bytes());
    const auto tensor = [&](const Bytes& bytes) {
      return HostTensor(bytes.data(), name(subject_.output_type), {rows, subject_.output_cols});
    };
    throw Failure(heading, '\n', check_bits(tensor(actual), tensor(expected)));
  }

  const FunctionUnderTest& subject_;
  const Trial& baseline_;
  Batch batch_;
  Batch second_batch_;
  std::vector<HostTensor> shared_;
  std::map<std::int64_t, std::size_t> baseline_position_;
  Bytes expected_;
  Bytes second_expected_;
  std::int64_t calls_ = 0;
};

}  // namespace

core::ViewChecks check_subject(const char* operation, const FunctionUnderTest& subject) {
  const core::ViewChecks checks{operation};
  if (!subject.function) checks.refuse("there is no function");
  if (subject.batch.empty()) checks.refuse("the batch has no input");
  const std::int64_t rows = subject.batch.front().rows;
  const core::ViewChecks of_any_type{checks.operation, core::Types::of_products};
  for (const ConstMatrixView& input : subject.batch) {
    const core::NamedView named("an input of the batch", input);
    of_any_type.check_layout(named);
    checks.check_pointer(named);
    if (named.empty()) checks.refuse(named.name, " is ", named.shape(), ", so there is nothing to try");
    if (input.rows != rows) checks.refuse("the batch has inputs of ", rows, " and ", input.rows, " rows");
  }
  for (const ConstMatrixView& input : subject.shared) {
    of_any_type.check_layout({"a shared input", input});
    checks.check_pointer({"a shared input", input});
  }
  if (subject.output_cols < 1) checks.refuse("output_cols is ", subject.output_cols, " but must be positive");
  checks.check_layout(
      {"the output", ConstMatrixView{nullptr, subject.output_type, rows, subject.output_cols}});
  return checks;
}

CheckResult run_trials(const FunctionUnderTest& subject, const Trial& baseline, std::int64_t count,
                       const std::function<Trial(std::int64_t index)>& trial, const std::string& across) {
  try {
    Runner runner(subject, baseline);
    for (std::int64_t index = 0; index < count; ++index) runner.run(trial(index));
    return {true, concatenate("The bits are the same across ", across, ", in ",
                              compare::count_text(runner.calls(), "call"), ".\n")};
  } catch (const Failure& failure) {
    return {false, failure.what()};
  }
}

}  // namespace repro::detail
