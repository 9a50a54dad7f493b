/// @file
/// repro over MPI, for C. Link repro::mpi, which brings the static library.
#ifndef REPRO_MPI_H
#define REPRO_MPI_H

#include <mpi.h>

#include "repro/repro.h"

#ifdef __cplusplus
extern "C" {
#endif

/// The ranks of `comm`, for a CPU context. Making one and destroying one are collective. `options` may be
/// null.
repro_status repro_communicator_create_mpi(const repro_context* context, MPI_Comm comm,
                                           const repro_communicator_options* options,
                                           repro_communicator** communicator);

/// An accumulator, and the merge of two, for MPI's own calls: a `repro_accumulator*` is a buffer of one
/// `type`. They last until `MPI_Finalize`; do not free them.
repro_status repro_mpi_accumulator(MPI_Datatype* type, MPI_Op* sum);

#ifdef __cplusplus
}
#endif

#endif  // REPRO_MPI_H
