// What the C functions that make a communicator share.
#pragma once

#include "repro/communicator.hpp"
#include "src/capi/boundary.hpp"

struct repro_communicator {  // NOLINT(readability-identifier-naming): C names it.
  repro::Communicator ranks;
};

namespace repro::capi {

// `callers` may be null.
CommunicatorOptions communicator_options_of(const repro_communicator_options* callers);

}  // namespace repro::capi
