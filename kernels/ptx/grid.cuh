// Shared-memory addresses, dependent launch, clusters and register budgets.
#pragma once

#include <algorithm>
#include <cstdint>

namespace repro::ptx {

// For `__launch_bounds__`: as many of these blocks as an SM can hold.
constexpr int fitting_blocks(int blocks, [[maybe_unused]] int threads) {
#if __CUDA_ARCH__ < 800
  return std::min({blocks, 16, 1024 / threads});
#else
  return blocks;
#endif
}

using SharedAddress = std::uint32_t;

__device__ __forceinline__ SharedAddress shared_address(const void* pointer) {
  return static_cast<SharedAddress>(__cvta_generic_to_shared(pointer));
}

template <class Value>
__device__ __forceinline__ Value& shared_at(SharedAddress address) {
  return *static_cast<Value*>(__cvta_shared_to_generic(address));
}

// Returns once the stream's earlier kernel has finished. Before it, a kernel may only prefetch into L2, or
// read what it takes as a guess or knows that kernel not to write.
__device__ __forceinline__ void wait_for_earlier_grid() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

__device__ __forceinline__ void let_next_grid_start() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

// Has the value computed here. The compiler would otherwise move that past a wait, to where it is used.
__device__ __forceinline__ void compute_now(std::int64_t& value) { asm volatile("" : "+l"(value)); }
template <class Pointee>
__device__ __forceinline__ void compute_now(Pointee*& value) {
  asm volatile("" : "+l"(value));
}
__device__ __forceinline__ void compute_now(int& value) { asm volatile("" : "+r"(value)); }
__device__ __forceinline__ void compute_now(std::uint32_t& value) { asm volatile("" : "+r"(value)); }

// What is derived from it is computed here, and not kept in registers from before a loop.
__device__ __forceinline__ unsigned fresh_thread_index() {
  auto thread = static_cast<int>(threadIdx.x);
  compute_now(thread);
  return thread;
}

// Lets the next kernel start only once all that came before the call has ended. A call's first kernel has
// seen to that for its later ones.
__device__ __forceinline__ void follow_earlier_grid(bool is_later_kernel_of_call) {
  if (is_later_kernel_of_call) let_next_grid_start();
  wait_for_earlier_grid();
  if (!is_later_kernel_of_call) let_next_grid_start();
}

__device__ __forceinline__ void arrive_at_cluster() {
  asm volatile("barrier.cluster.arrive.relaxed.aligned;" ::: "memory");
}

__device__ __forceinline__ void wait_for_cluster() {
  asm volatile("barrier.cluster.wait.aligned;" ::: "memory");
}

// True in one lane of a converged warp.
__device__ __forceinline__ bool elect_one() {
  std::uint32_t elected = 0;
  asm volatile("{ .reg .pred p; elect.sync _|p, 0xffffffff; selp.b32 %0, 1, 0, p; }" : "=r"(elected));
  return elected != 0;
}

template <int kRegisters>
__device__ __forceinline__ void shrink_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(kRegisters));
}

template <int kRegisters>
__device__ __forceinline__ void grow_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(kRegisters));
}

}  // namespace repro::ptx
