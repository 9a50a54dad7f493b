// The fixture of a program that is linked to the real cuBLAS, and run with the drop-in preloaded.
#pragma once

#include <cublasLt.h>
#include <cublas_v2.h>
#include <dlfcn.h>
#include <gtest/gtest.h>

#include <cstdlib>
#include <cstring>

#include "repro/repro.hpp"
#include "src/support/cuda_handles.hpp"
#include "src/support/placed_matrix.hpp"
#include "tests/dropin/fake_cublas.hpp"
#include "tests/support/needs.hpp"

namespace repro::tests {

using support::Device;
using support::HostMatrix;
using support::PlacedMatrix;
using support::Stacking;
using support::Storage;
using support::Values;

inline bool is_set_to(const char* variable, const char* value) noexcept {
  const char* text = std::getenv(variable);
  return text != nullptr && std::strcmp(text, value) == 0;
}

inline const Mode kMode = is_set_to("REPRO_MODE", "exact") ? Mode::exact : Mode::ordered;
inline const Device kDevice = is_set_to("REPRO_TEST_DEVICE", "cpu") ? Device::cpu : Device::cuda;

// Where alpha, beta and a dot's result are, and when they are read.
enum class Way : std::uint8_t { host, device, device_in_graph };
inline constexpr std::array kWays{Way::host, Way::device, Way::device_in_graph};

// Converts to whatever pointer a routine takes.
struct Address {
  template <class T>
  operator T*() const {
    return static_cast<T*>(const_cast<void*>(value));
  }

  const void* value;
};

inline cudaDataType type_of(DType dtype) {
  constexpr std::array kTypes{CUDA_R_16F,     CUDA_R_16BF,    CUDA_R_32F, CUDA_R_64F,
                              CUDA_R_8F_E4M3, CUDA_R_8F_E5M2, CUDA_R_8I,  CUDA_R_32I};
  return kTypes.at(static_cast<std::size_t>(dtype));
}

inline HostMatrix random_matrix(DType dtype, std::int64_t rows, std::int64_t cols, Storage storage,
                                support::Stack stack = {}, Values values = Values::fine_normal) {
  static std::uint64_t seed = 0;
  HostMatrix matrix(dtype, rows, cols, storage, 0, stack);
  matrix.fill(values, ++seed);
  return matrix;
}

// With the padding.
inline bool holds(const PlacedMatrix& actual, const HostMatrix& expected) {
  return std::ranges::equal(actual.read().bytes(), expected.bytes());
}

class Cublas : public ::testing::Test {
 protected:
  void SetUp() override {
    if (kDevice == Device::cuda) REPRO_NEEDS_GPU();
    Dl_info library{};
    dladdr(reinterpret_cast<const void*>(&cublasLtMatmul), &library);
    ASSERT_NE(std::string_view(library.dli_fname).find("librepro_cublas"), std::string_view::npos)
        << "preload the drop-in";
    ASSERT_EQ(cublasCreate(&handle), CUBLAS_STATUS_SUCCESS);
    if (kDevice == Device::cpu) return;
    own_stream_ = support::make_stream();
    stream = own_stream_.get();
    tensor_cores = Context::cuda().default_arithmetic(DType::bf16);
  }

  void TearDown() override {
    if (handle != nullptr) cublasDestroy(handle);
  }

  // Runs `call(alpha, beta)`. A graph is captured while both are still NaN.
  template <class Call>
  cublasStatus_t run(Way way, DType scalar_type, double alpha, double beta, const Call& call) {
    const std::array scalars{support::bits_of(alpha, scalar_type), support::bits_of(beta, scalar_type)};
    cublasSetPointerMode(handle, way == Way::host ? CUBLAS_POINTER_MODE_HOST : CUBLAS_POINTER_MODE_DEVICE);
    if (kDevice == Device::cpu) stream = way == Way::device_in_graph ? kCapturingStream : nullptr;
    cublasSetStream(handle, stream);
    if (way == Way::host) return call(Address{scalars.data()}, Address{&scalars[1]});

    const std::array not_yet{~std::uint64_t{0}, ~std::uint64_t{0}};
    support::Buffer placed(kDevice, std::as_bytes(std::span(not_yet)));
    cublasStatus_t status = CUBLAS_STATUS_INTERNAL_ERROR;
    const auto queue = [&] {
      status = call(Address{placed.data()}, Address{placed.data() + sizeof scalars[0]});
    };
    const bool is_replayed = way == Way::device_in_graph && kDevice == Device::cuda;
    const support::Graph graph = is_replayed ? support::capture(stream, queue) : nullptr;
    placed.write(std::as_bytes(std::span(scalars)));
    is_replayed ? support::check_cuda(cudaGraphLaunch(graph.get(), stream)) : queue();
    if (kDevice == Device::cuda) support::check_cuda(cudaStreamSynchronize(stream));
    return status;
  }

  // What the library is asked, on a CPU, for the expected bits.
  [[nodiscard]] GemmOptions options_for(DType input, double alpha, double beta, bool tf32 = false) const {
    GemmOptions options{.mode = kMode, .alpha = alpha, .beta = beta};
    if (size_of(input) == 2 || tf32) options.arithmetic = tensor_cores;
    return options;
  }

  const Context cpu = Context::cpu({.threads = 1});
  cublasHandle_t handle = nullptr;
  cudaStream_t stream = nullptr;
  Arithmetic tensor_cores = Arithmetic::hopper;

 private:
  support::Stream own_stream_;
};

}  // namespace repro::tests
