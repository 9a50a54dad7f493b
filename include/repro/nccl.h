/// @file
/// repro over NCCL, for C. Link repro::nccl, which brings the static library.
#ifndef REPRO_NCCL_H
#define REPRO_NCCL_H

#include "repro/repro.h"

#ifdef __cplusplus
extern "C" {
#endif

struct ncclComm;  // NOLINT(readability-identifier-naming): ncclComm_t points to it.

/// The ranks of `comm`, for a CUDA context on its GPU. `comm` stays the caller's, and must outlive the
/// result. `options` may be null.
repro_status repro_communicator_create_nccl(const repro_context* context, struct ncclComm* comm,
                                            const repro_communicator_options* options,
                                            repro_communicator** communicator);

#ifdef __cplusplus
}
#endif

#endif  // REPRO_NCCL_H
