/// @file
/// Where calls run. A context decides how fast a result comes, never its bits, except that a call which names
/// no arithmetic gets the device's own.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "repro/dtype.hpp"
#include "repro/options.hpp"

struct CUstream_st;  // NOLINT(readability-identifier-naming): cudaStream_t points to it.

namespace repro {

namespace core {
class Backend;
}

/// Calls `work(0)` to `work(workers - 1)`, each once, and returns when all have returned. They may run on any
/// threads, in any order or at once: none waits for another. It must not throw, or use the context.
using ParallelFor = std::function<void(int workers, const std::function<void(int worker)>& work)>;

/// The threads of a CPU context.
struct CpuOptions {
  /// At most 1024. Zero takes one for each core that the process may use.
  int threads = 0;
  /// If set, the context starts no threads. It gives this up to `threads` workers at a time.
  ParallelFor parallel_for = nullptr;
};

/// Device memory that calls may overwrite. Any size and alignment will do; its contents never matter.
struct Scratch {
  void* data = nullptr;   ///< Its address.
  std::size_t bytes = 0;  ///< Its size.
};

/// Lends device memory to one call at a time, as an engine's own pool does. Both functions run within the
/// call, which may be under capture, and must not use the context.
struct ScratchAllocator {
  /// Memory that work queued next on the context's stream may use. If it returns null, the call asks for
  /// less.
  std::function<void*(std::size_t bytes)> allocate;
  /// The work is only queued by now, so the memory may go only to later work of that stream, or graph.
  std::function<void(void* data)> release;
};

/// Where a CUDA context's scratch comes from. With neither field set, it allocates 64 MiB.
struct CudaOptions {
  /// The caller's scratch, which must outlive the work queued.
  std::optional<Scratch> scratch = std::nullopt;
  /// In place of `scratch`: each call takes from it as much as it prefers.
  std::optional<ScratchAllocator> allocator = std::nullopt;
};

/// A CPU's threads, or one stream of a GPU. Every operation takes a context first.
///
/// Several threads may share a context; their calls take turns. Work that should overlap needs a context
/// each.
class Context {
 public:
  /// Calls read and write host memory, and return when the result is complete.
  static Context cpu(const CpuOptions& options = {});

  /// Calls read and write device memory, and only queue work on `stream`, which must belong to the GPU that
  /// is current now. Later calls may come with any GPU current. A captured graph gets scratch of its own,
  /// so graphs may be replayed side by side. Throws `no_device` if there is no GPU, and `unsupported` if this
  /// build has no code for it.
  static Context cuda(CUstream_st* stream = nullptr, const CudaOptions& options = {});

  /// A context that tells whether this one would take a call. It checks the types, shapes, layouts and
  /// options, throws what this one would, and otherwise does nothing. It looks at no address, so a view's
  /// `data` may be null. The number of rows or products never changes its answer.
  [[nodiscard]] Context dry_run() const;

  /// A context can be moved, but not copied.
  Context(Context&&) noexcept;
  /// Takes over the other's device, threads and scratch.
  Context& operator=(Context&&) noexcept;
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;
  ~Context();

  /// The arithmetic that inputs of this type get when a call names none. f32 with a 16-bit type gets f32's.
  /// For 8- and 16-bit floats, it throws `unsupported` on a GPU whose tensor cores fit no arithmetic.
  [[nodiscard]] Arithmetic default_arithmetic(DType input) const;

  /// The device, for people: "NVIDIA H200 (sm_90, 132 SMs)" or "CPU (avx2, 8 threads)".
  [[nodiscard]] std::string description() const;

 private:
  friend class core::Backend;
  explicit Context(std::unique_ptr<core::Backend> backend);

  std::unique_ptr<core::Backend> backend_;
};

}  // namespace repro
