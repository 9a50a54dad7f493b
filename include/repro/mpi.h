// repro over MPI, for C. Link repro::mpi, which brings the static library.
#ifndef REPRO_MPI_H
#define REPRO_MPI_H

#include <mpi.h>

#include "repro/repro.h"

#ifdef __cplusplus
extern "C" {
#endif

/// `options` may be null.
repro_status repro_communicator_create_mpi(const repro_context* context, MPI_Comm comm,
                                           const repro_communicator_options* options,
                                           repro_communicator** communicator);

/// A `repro_accumulator*` is a buffer of one `type`.
repro_status repro_mpi_accumulator(MPI_Datatype* type, MPI_Op* sum);

#ifdef __cplusplus
}
#endif

#endif  // REPRO_MPI_H
