// Keeps OpenBLAS on one thread. It splits the routines that we leave to it, such as LAPACK's, by its number
// of threads, and their bits follow the split.
#pragma once

namespace repro::dropin::blas {

// A variable's value as the user set it, or null. `getenv` gives 1 for OpenBLAS's.
char* true_environment(const char* name);

}  // namespace repro::dropin::blas
