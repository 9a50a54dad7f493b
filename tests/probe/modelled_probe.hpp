// What the probe would record on a GPU that computes as the plain model does.
#pragma once

#include "reference/ordered_model.hpp"
#include "src/core/probe/probe.hpp"

namespace repro::tests {

inline core::Recording modelled_probe(DType type, Arithmetic arithmetic) {
  core::Recording probe = core::make_probe(type);
  const auto rows_of = [&](const std::vector<float>& values) {
    std::vector<std::vector<double>> rows(values.size() / core::kProbeDepth);
    const ConstMatrixView view = row_major(values.data(), std::ssize(rows), core::kProbeDepth);
    for (std::int64_t row = 0; row < view.rows; ++row) rows[row] = reference::factors(arithmetic, view, row);
    return rows;
  };
  const auto of_b = rows_of(probe.b);
  for (const std::vector<double>& a : rows_of(probe.a)) {
    for (const std::vector<double>& b : of_b)
      probe.out.push_back(reference::chain(arithmetic, {type, type}, a, b, 0));
  }
  return probe;
}

inline std::vector<core::Recording> modelled_probes(Arithmetic arithmetic) {
  std::vector<core::Recording> all;
  all.reserve(core::kProbedTypes.size());
  for (const DType type : core::kProbedTypes) all.push_back(modelled_probe(type, arithmetic));
  return all;
}

}  // namespace repro::tests
