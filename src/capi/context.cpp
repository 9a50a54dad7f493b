#include <climits>

#include "src/capi/boundary.hpp"

using namespace repro::capi;

namespace {

repro::ParallelFor parallel_for_of(const repro_cpu_options& given) {
  if (given.parallel_for == nullptr) return nullptr;
  using Work = std::function<void(int)>;
  return [given](int workers, const Work& work) {
    const auto call = [](void* job, int64_t worker) {
      (*static_cast<const Work*>(job))(static_cast<int>(worker));
    };
    given.parallel_for(workers, call, const_cast<Work*>(&work), given.pool);
  };
}

// A function that is null stays unset, which the context refuses.
repro::ScratchAllocator allocator_of(const repro_cuda_options& given) {
  repro::ScratchAllocator allocator;
  if (given.allocate_scratch != nullptr) {
    allocator.allocate = [given](std::size_t bytes) {
      void* data = nullptr;
      return given.allocate_scratch(bytes, &data, given.allocator) == 0 ? data : nullptr;
    };
  }
  if (given.release_scratch != nullptr) {
    allocator.release = [given](void* data) { given.release_scratch(data, given.allocator); };
  }
  return allocator;
}

}  // namespace

repro_status repro_context_create_cpu(const repro_cpu_options* options, repro_context** context) {
  return guarded([&] {
    repro_context*& result = required(context, "context");
    const repro_cpu_options given = read_options(options);
    const int threads = in_range(given.threads, 0, INT_MAX, "threads");
    result = new repro_context{repro::Context::cpu({threads, parallel_for_of(given)})};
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
    if (given.allocate_scratch != nullptr || given.release_scratch != nullptr)
      cuda.allocator = allocator_of(given);
    result = new repro_context{repro::Context::cuda(static_cast<CUstream_st*>(given.stream), cuda)};
  });
}

repro_status repro_context_create_dry_run(const repro_context* context, repro_context** dry_run) {
  return guarded([&] {
    repro_context*& result = required(dry_run, "dry_run");
    result = new repro_context{context_of(context).dry_run()};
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
