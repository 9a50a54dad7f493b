/// @file
/// repro over NCCL. Link repro::nccl.
#pragma once

#include "repro/communicator.hpp"

struct ncclComm;  // NOLINT(readability-identifier-naming): ncclComm_t points to it.

namespace repro {

/// The ranks of `comm`, for a CUDA context on its GPU. Work goes to the context's stream. `comm` stays the
/// caller's, and must outlive the result; the result must outlive the graphs captured from it.
Communicator nccl_communicator(const Context& context, ncclComm* comm,
                               const CommunicatorOptions& options = {});

}  // namespace repro
