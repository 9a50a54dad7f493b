// cuBLAS's enumerations in our terms, and the real library's functions.
#pragma once

#include <cublasLt.h>

#include "src/dropin/routine.hpp"

// Calls a function of the real library that we do not replace.
#define REPRO_ASK(function, ...)                                    \
  [&] {                                                             \
    static Routine routine(#function);                              \
    return real_function<decltype(function)>(routine)(__VA_ARGS__); \
  }()

namespace repro::dropin::cublas {

template <class Function>
Function* real_function(Routine& routine) {
  if (routine.real() == nullptr) cannot_take(std::string("no loaded library has ") + routine.name());
  return reinterpret_cast<Function*>(routine.real());
}

[[noreturn]] void not_offered(const char* what, std::int64_t value);

DType dtype_for(cudaDataType type);

// Of alpha and beta.
DType scalar_type_for(cublasComputeType_t compute);

// Whether f32 inputs may be narrowed. `math` is a handle's.
bool allows_tf32(cublasComputeType_t compute, cublasMath_t math = CUBLAS_DEFAULT_MATH);

// Declines inputs that the compute type does not go with.
void check_inputs(cublasComputeType_t compute, DType input);

// These decline an enumerator that we do not know, since a later release may give it any meaning.
bool transposes(cublasOperation_t op);
bool points_to_device(int pointer_mode);
void check_math_mode(cublasMath_t math);
void check_algorithm(cublasGemmAlgo_t algorithm);

}  // namespace repro::dropin::cublas
