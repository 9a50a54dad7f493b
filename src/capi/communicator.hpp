// What the C functions that make a communicator share.
#pragma once

#include "repro/communicator.hpp"
#include "src/capi/boundary.hpp"

struct repro_communicator {  // NOLINT(readability-identifier-naming): C names it.
  repro::Communicator ranks;
  bool checks_agreement;
};

namespace repro::capi {

// `make` is `mpi_communicator` or `nccl_communicator`.
template <class Comm>
repro_status create_communicator(Communicator (*make)(const Context&, Comm, const CommunicatorOptions&),
                                 const repro_context* context, Comm comm,
                                 const repro_communicator_options* options,
                                 repro_communicator** communicator) {
  return guarded([&] {
    repro_communicator*& result = required(communicator, "communicator");
    const repro_communicator_options given = read_options(options);
    const bool checks = in_range(given.check_agreement, 0, 1, "check_agreement") == 1;
    result = new repro_communicator{make(context_of(context), comm, {checks, given.buffer_bytes}), checks};
  });
}

}  // namespace repro::capi
