#include <climits>

#include "src/capi/boundary.hpp"

using namespace repro::capi;

repro_status repro_context_create_cpu(const repro_cpu_options* options, repro_context** context) {
  return guarded([&] {
    repro_context*& result = required(context, "context");
    const int threads = in_range(read_options(options).threads, 0, INT_MAX, "threads");
    result = new repro_context{repro::Context::cpu({.threads = threads})};
  });
}

repro_status repro_context_create_cuda(const repro_cuda_options* options, repro_context** context) {
  return guarded([&] {
    repro_context*& result = required(context, "context");
    const repro_cuda_options given = read_options(options);
    repro::CudaOptions cuda;
    if (given.scratch != nullptr || given.scratch_bytes != 0) {
      cuda.scratch = repro::Scratch{given.scratch, given.scratch_bytes};
    }
    result = new repro_context{repro::Context::cuda(static_cast<CUstream_st*>(given.stream), cuda)};
  });
}

void repro_context_destroy(repro_context* context) { delete context; }

repro_status repro_context_description(const repro_context* context, const char** description) {
  return guarded(
      [&] { required(description, "description") = required(context, "context").description.c_str(); });
}

repro_status repro_context_default_arithmetic(const repro_context* context, int64_t dtype,
                                              int64_t* arithmetic) {
  return guarded([&] {
    const repro::Arithmetic chosen = context_of(context).default_arithmetic(dtype_from(dtype, "the input"));
    required(arithmetic, "arithmetic") = static_cast<int64_t>(chosen) + 1;
  });
}
