// repro-check audit: how accurate someone's GEMM was, and how it was computed.
#pragma once

#include <filesystem>

#include "src/check/replay/gemm_inputs.hpp"
#include "src/check/replay/ulp_errors.hpp"

namespace repro::check {

struct AuditRequest {
  std::filesystem::path input;
  support::Device device = support::Device::cpu;
  int threads = 0;
  OperandFlags operands;
  bool json = false;
};

// One way in which the output may have been computed.
struct Candidate {
  GemmOptions options;
  std::string description;
  bool stands_for_larger_splits = false;  // they cut K into the same leaves
};

struct AuditResult {
  compare::TensorInfo a;
  compare::TensorInfo b;  // or the codes of quantised weights
  std::optional<WeightLayout> weights;
  compare::TensorInfo out;
  std::string extras;  // such as ", a bias, row scales for a"
  std::string device;
  std::int64_t elements = 0;        // but for the rows that are in no group
  std::optional<UlpErrors> errors;  // against the exact result, which scaled inputs do not have
  std::size_t candidates = 0;
  // All that give out's bits. If there are none, the nearest, with the count of elements in which each
  // differs.
  std::vector<Candidate> best;
  std::int64_t differing = 0;
};

// Reads what GemmInputs does, and `out`.
AuditResult audit(const AuditRequest& request);

std::string text_report(const AuditResult& result);
std::string json_report(const AuditResult& result);

}  // namespace repro::check
