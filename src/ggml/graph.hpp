// Which nodes the plug-in takes, and running a graph of them.
#pragma once

#include <optional>
#include <string>

#include "src/ggml/worker.hpp"

namespace repro::ggml {

// Whether a node does nothing, as a view or an input.
bool is_idle(const Tensor& node);

// Empty if we take the node.
std::optional<std::string> reason_to_decline(const Tensor& node);

// "MUL_MAT of q2_K"
std::string describe(const Tensor& node);

// Returns when the results are complete.
Outcome compute(Worker& worker, Graph& graph);

}  // namespace repro::ggml
