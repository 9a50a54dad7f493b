#include <nccl.h>

#include <thread>

#include "repro/nccl.h"
#include "repro/nccl.hpp"
#include "src/capi/communicator.hpp"
#include "src/core/cuda_check.hpp"
#include "src/core/ranks/collectives.hpp"
#include "src/ranks/nccl_group.hpp"

namespace repro {
namespace {

using core::check;
using core::CurrentContext;
using core::Slices;

class NcclTransport final : public core::Transport {
 public:
  NcclTransport(const core::Backend& backend, ncclComm_t comm)
      : comm_(comm),
        context_(backend.cuda_context()),
        stream_(backend.stream()),
        buffer_(nullptr, {context_}) {
    const CurrentContext current(context_);
    int ours = 0;
    int theirs = 0;
    check(cudaGetDevice(&ours), "find the current device");
    finish(ncclInProgress, "ncclCommInitRank");
    finish(ncclCommCuDevice(comm, &theirs), "ncclCommCuDevice");
    if (ours != theirs) {
      core::fail(Status::invalid_argument, "nccl_communicator: comm is on GPU ", theirs,
                 " but the context is on GPU ", ours);
    }
    finish(ncclCommUserRank(comm, &rank), "ncclCommUserRank");
    finish(ncclCommCount(comm, &ranks), "ncclCommCount");
    default_buffer_bytes = 64 << 20;
  }

  std::byte* allocate_buffer(std::size_t bytes) override {
    const CurrentContext current(context_);
    const core::RelaxedCapture relaxed;
    void* data = nullptr;
    check(cudaMalloc(&data, bytes + ranks * core::kRecordBytes), "allocate the communicator's buffer");
    buffer_.reset(data);
    records_ = static_cast<std::byte*>(data) + bytes;
    return static_cast<std::byte*>(data);
  }

  void all_to_all(const std::byte* data, const Slices& slices, std::byte* inbox,
                  std::int64_t inbox_pitch) override {
    refuse_inside_group();
    exchange([&](int peer) { return std::span(data + slices.offset(peer), slices.size(peer)); },
             [&](int peer) { return std::span(inbox + peer * inbox_pitch, slices.size(rank)); });
  }

  void all_gather(std::byte* data, const Slices& slices) override {
    const auto slice_of = [&](int owner) {
      return std::span(data + slices.offset(owner), slices.size(owner));
    };
    if (slices.size(ranks - 1) < slices.length)
      return exchange([&](int) { return slice_of(rank); }, slice_of);
    const CurrentContext current(context_);
    finish(ncclAllGather(slice_of(rank).data(), data, slices.length, ncclUint8, comm_, stream_),
           "ncclAllGather");
  }

  void gather_records(std::span<std::byte> records) override {
    through(records_, records,
            [&] { all_gather(records_, {core::kRecordBytes, core::kRecordBytes, std::ssize(records)}); });
  }

  void add_integers(std::span<std::int64_t> values) override {
    through(buffer_.get(), std::as_writable_bytes(values), [&] {
      finish(ncclAllReduce(buffer_.get(), buffer_.get(), values.size(), ncclInt64, ncclSum, comm_, stream_),
             "ncclAllReduce");
    });
  }

  // A stream whose transport has failed may never end, so both are watched.
  void wait() override {
    const CurrentContext current(context_);
    cudaStreamCaptureStatus capture = cudaStreamCaptureStatusNone;
    check(cudaStreamIsCapturing(stream_, &capture), "look at the stream");
    if (capture != cudaStreamCaptureStatusNone) {
      core::fail(Status::unsupported, "a check of agreement, a sum of accumulators or a wait cannot be ",
                 "captured in a graph, because it waits for the stream");
    }
    for (cudaError_t status = cudaErrorNotReady; status != cudaSuccess; std::this_thread::yield()) {
      status = cudaStreamQuery(stream_);
      finish(ncclInProgress, "NCCL's queued work");
      if (status != cudaErrorNotReady) check(status, "finish the stream's work");
    }
  }

 private:
  // NCCL would hold our messages back until the caller's group ends, and we would add before they arrive.
  // Every collective starts with `all_to_all` or `through`, so nothing is sent or written.
  void refuse_inside_group() const {
    finish(ncclInProgress, "NCCL's queued work");  // while NCCL still has the failure's own message
    if (!is_inside_nccl_group()) return;
    core::fail(Status::unsupported, "a communicator cannot be used between ncclGroupStart and ncclGroupEnd, ",
               "where NCCL delays its messages; call it outside the group, from one thread for each GPU");
  }

  // A non-blocking communicator reports later. Asking also finds what has failed in the background.
  void finish(ncclResult_t result, const char* what) const {
    if (result == ncclSuccess) result = ncclInProgress;
    while (result == ncclInProgress) {
      if (const ncclResult_t asking = ncclCommGetAsyncError(comm_, &result); asking != ncclSuccess)
        result = asking;
    }
    if (result == ncclSuccess) return;
    std::string_view detail = ncclGetLastError(comm_);
    if (is_left_by_group_check(detail)) detail = {};
    core::fail(Status::transport_error, what, " failed: ", ncclGetErrorString(result),
               detail.empty() ? "" : ": ", detail);
  }

  // NCCL's way to any collective that it lacks.
  template <class To, class From>
  void exchange(const To& to, const From& from) {
    const CurrentContext current(context_);
    ncclResult_t result = ncclGroupStart();
    const auto has_failed = [&] { return result != ncclSuccess && result != ncclInProgress; };
    for (int peer = 0; peer < ranks && !has_failed(); ++peer) {
      if (peer == rank) continue;
      if (!to(peer).empty())
        result = ncclSend(to(peer).data(), to(peer).size(), ncclUint8, peer, comm_, stream_);
      if (!from(peer).empty() && !has_failed()) {
        result = ncclRecv(from(peer).data(), from(peer).size(), ncclUint8, peer, comm_, stream_);
      }
    }
    const ncclResult_t ended = ncclGroupEnd();
    finish(has_failed() ? result : ended, "a group of ncclSend and ncclRecv");
  }

  // Copies to and from pageable memory may block, so each comes after a wait that cannot hang.
  template <class Work>
  void through(void* staged, std::span<std::byte> host, const Work& work) {
    refuse_inside_group();
    const CurrentContext current(context_);
    wait();
    check(cudaMemcpyAsync(staged, host.data(), host.size(), cudaMemcpyHostToDevice, stream_),
          "copy to the communicator's buffer");
    work();
    wait();
    check(cudaMemcpyAsync(host.data(), staged, host.size(), cudaMemcpyDeviceToHost, stream_),
          "copy from the communicator's buffer");
    wait();
  }

  ncclComm_t comm_;
  CUcontext context_;
  cudaStream_t stream_;
  std::unique_ptr<void, core::FreeOnDevice> buffer_;
  std::byte* records_ = nullptr;  // after the buffer
};

}  // namespace

Communicator nccl_communicator(const Context& context, ncclComm* comm, const CommunicatorOptions& options) {
  const core::Backend& backend = core::Backend::of(context);
  if (backend.gpu() == nullptr) {
    core::fail(Status::unsupported,
               "nccl_communicator: NCCL takes a CUDA context; the nearest for a CPU is MPI");
  }
  if (comm == nullptr) core::fail(Status::invalid_argument, "nccl_communicator: comm is null");
  return Communicator(
      std::make_unique<core::Collectives>(context, std::make_unique<NcclTransport>(backend, comm), options));
}

}  // namespace repro

using namespace repro::capi;

repro_status repro_communicator_create_nccl(const repro_context* context, ncclComm* comm,
                                            const repro_communicator_options* options,
                                            repro_communicator** communicator) {
  return create_communicator(repro::nccl_communicator, context, comm, options, communicator);
}
