/// @file
/// repro over MPI. Link repro::mpi.
#pragma once

#include <mpi.h>

#include "repro/communicator.hpp"

namespace repro {

/// The ranks of `comm`, for a CPU context. It works on a duplicate, so making one and destroying one are
/// collective, and MPI's errors are thrown whatever handler `comm` has.
Communicator mpi_communicator(const Context& context, MPI_Comm comm, const CommunicatorOptions& options = {});

/// An `Accumulator` as a datatype, for any of MPI's own calls. It lasts until `MPI_Finalize`; do not free it.
MPI_Datatype mpi_accumulator_type();

/// The operation that merges accumulators, which lasts as long. A sum that `Accumulator::merge` would refuse
/// becomes NaN.
MPI_Op mpi_accumulator_sum();

}  // namespace repro
