// Checks functions of one argument on all 2^32 inputs, into f32, bf16 and f16. Arguments name the functions.
//
// CUDA's f64 functions confirm nearly all of the GPU's results, and MPFR judges the rest. The CPU must then
// give each block of results the GPU's checksum: every block in f32, and a share of them in the 16-bit types.
#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <chrono>
#include <numeric>
#include <thread>
#include <vector>

#include "reference/elementwise/model.hpp"
#include "reference/formats.hpp"
#include "src/support/buffer.hpp"
#include "tests/elementwise/exhaustive/screen.hpp"

namespace repro::tests {
namespace {

using support::Buffer;
using support::Device;

constexpr int kBlocksAtOnce = 1 << 14;
constexpr int kBlockStepForHalves = 17;
constexpr int kFailuresShown = 3;

std::unique_ptr<Findings> findings_on_gpu(const Context& gpu, Unary function, DType dtype) {
  constexpr std::int64_t kCount = std::int64_t{kBlocksAtOnce} * kBlockInputs;
  const Buffer inputs(Device::cuda, kCount * sizeof(float));
  const Buffer results(Device::cuda, kCount * size_of(dtype));
  auto findings = std::make_unique<Findings>();
  const std::span bytes = std::as_writable_bytes(std::span(findings.get(), 1));
  const Buffer on_gpu(Device::cuda, bytes);
  for (int first = 0; first < kAllBlocks; first += kBlocksAtOnce) {
    fill_inputs(inputs.data(), first, kBlocksAtOnce);
    unary(gpu, function, tensor_view(inputs.data(), DType::f32, {kCount}),
          tensor_view(results.data(), dtype, {kCount}));
    screen(function, results.data(), dtype, first, kBlocksAtOnce, reinterpret_cast<Findings*>(on_gpu.data()));
  }
  on_gpu.read(bytes);
  return findings;
}

template <class Bits>
std::uint64_t checksum_on_cpu(const Context& cpu, Unary function, DType dtype, std::uint32_t block) {
  alignas(64) std::array<std::uint32_t, kBlockInputs> inputs;
  alignas(64) std::array<Bits, kBlockInputs> results;
  std::iota(inputs.begin(), inputs.end(), block * kBlockInputs);
  unary(cpu, function, tensor_view(inputs.data(), DType::f32, {kBlockInputs}),
        tensor_view(results.data(), dtype, {kBlockInputs}));
  return std::transform_reduce(inputs.begin(), inputs.end(), results.begin(), std::uint64_t{0}, std::plus(),
                               [](std::uint32_t input, Bits result) { return checksum_term(input, result); });
}

// How many of the items from 0 to count - 1 fail. `check` gives what is wrong with one, or nothing.
int count_failures(int count, const std::function<std::string(const Context&, int)>& check) {
  std::atomic<int> next = 0;
  std::atomic<int> failures = 0;
  std::vector<std::jthread> threads(std::max(std::thread::hardware_concurrency(), 1U));
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      const Context cpu = Context::cpu({.threads = 1});
      for (int item = next++; item < count; item = next++) {
        const std::string complaint = check(cpu, item);
        if (!complaint.empty() && failures++ < kFailuresShown) fmt::print("  {}\n", complaint);
      }
    });
  }
  threads.clear();
  return failures;
}

bool is_right(const Context& gpu, Unary function, DType dtype) {
  const auto start = std::chrono::steady_clock::now();
  const std::unique_ptr<Findings> findings = findings_on_gpu(gpu, function, dtype);
  const auto suspects =
      static_cast<int>(std::min<std::uint64_t>(findings->suspect_count, Findings::kCapacity));
  const int wrong = count_failures(suspects, [&](const Context& /*cpu*/, int item) {
    const auto [input, bits] = findings->suspects[item];
    const auto x = std::bit_cast<float>(input);
    const std::uint64_t expected = reference::round_to(reference::true_value(function, x), dtype);
    return bits == expected ? "" : fmt::format("{:a} gave {:#x}, not {:#x}", x, bits, expected);
  });
  const int step = dtype == DType::f32 ? 1 : kBlockStepForHalves;
  const int differing = count_failures(kAllBlocks / step, [&](const Context& cpu, int item) {
    const std::uint32_t block = item * step;
    const std::uint64_t checksum = dtype == DType::f32
                                       ? checksum_on_cpu<std::uint32_t>(cpu, function, dtype, block)
                                       : checksum_on_cpu<std::uint16_t>(cpu, function, dtype, block);
    return checksum == findings->checksums[block]
               ? ""
               : fmt::format("the devices differ in the block from {:#x}", block * kBlockInputs);
  });
  fmt::print("{:10} into {:4}: {} of {} hard cases wrong; {} of {} blocks differ on the CPU; {:.1f} s\n",
             name(function), name(dtype), wrong, findings->suspect_count, differing, kAllBlocks / step,
             std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  std::fflush(stdout);
  return wrong == 0 && differing == 0 && findings->suspect_count <= Findings::kCapacity;
}

bool are_right(std::vector<std::string_view> names) {
  std::vector<Unary> functions;
  const bool takes_all = names.empty();
  for (auto i = static_cast<int>(Unary::reciprocal); i <= static_cast<int>(Unary::erf); ++i) {
    if (takes_all || std::erase(names, name(static_cast<Unary>(i))) > 0)
      functions.push_back(static_cast<Unary>(i));
  }
  if (!names.empty()) throw std::invalid_argument(fmt::format("it checks no function named {}", names[0]));
  const Context gpu = Context::cuda();
  bool all = true;
  for (const Unary function : functions) {
    for (const DType dtype : {DType::f32, DType::bf16, DType::f16})
      all = is_right(gpu, function, dtype) && all;
  }
  return all;
}

}  // namespace
}  // namespace repro::tests

int main(int count, char** arguments) try {
  const bool passed = repro::tests::are_right({arguments + 1, arguments + count});
  std::puts(passed ? "All are right." : "FAILED");
  return passed ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "repro-exhaustive: %s\n", error.what());
  return 2;
}
