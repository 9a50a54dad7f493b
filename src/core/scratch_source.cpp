#include "src/core/scratch_source.hpp"

namespace repro::core {
namespace {

Scratch aligned(Scratch scratch) {
  const std::size_t usable_bytes = usable_scratch_bytes(scratch.bytes);
  if (usable_bytes == 0) return {};
  return {std::align(kScratchAlignment, 1, scratch.data, scratch.bytes), usable_bytes};
}

}  // namespace

ScratchSource::ScratchSource(CUcontext context, cudaStream_t stream, const CudaOptions& options)
    : context_(context), stream_(stream), allocator_(options.allocator), own_block_(nullptr, {context}) {
  if (allocator_) {
    if (options.scratch)
      fail(Status::invalid_argument, "a context takes a scratch or an allocator, not both");
    if (!allocator_->allocate || !allocator_->release) {
      fail(Status::invalid_argument, "the scratch's allocator needs both its functions");
    }
    return;
  }
  const RelaxedCapture relaxed;
  Scratch block = options.scratch.value_or(Scratch{nullptr, kDefaultScratchBytes});
  if (!options.scratch) {
    check(cudaMalloc(&block.data, block.bytes), "allocate the 64 MiB of default scratch");
    own_block_.reset(block.data);
  }
  if (block.data == nullptr && block.bytes > 0) {
    fail(Status::invalid_argument, "the scratch is null but has ", block.bytes, " bytes");
  }
  given_bytes_ = block.bytes;
  block_ = aligned(block);
  if (stream == cudaStreamPerThread) {
    check(cudaEventCreateWithFlags(&last_turn_, cudaEventDisableTiming), "make an event");
  }
}

ScratchSource::~ScratchSource() {
  const CurrentContext current(context_);
  if (last_turn_ != nullptr) cudaEventDestroy(last_turn_);
  free_spare_graph_memory();
}

ScratchSource::Lease::Lease(ScratchSource& source, std::size_t bytes)
    : source_(source), scratch_{nullptr, bytes} {
  if (bytes == 0) return;
  if (source.allocator_) {
    allocated_ = source.allocator_->allocate(scratch_bytes_to_give(bytes));
    if (allocated_ != nullptr) scratch_ = aligned({allocated_, scratch_bytes_to_give(bytes)});
  } else if (const std::optional<Capture> capture = capture_of(source.stream_)) {
    scratch_.data = source.graph_memory_.take(*capture, bytes);
  } else {
    scratch_.data = source.block_.data;
    ends_turn_ = source.last_turn_ != nullptr;
    if (ends_turn_) check(cudaStreamWaitEvent(source.stream_, source.last_turn_), "wait for the scratch");
  }
}

ScratchSource::Lease::~Lease() {
  if (allocated_ != nullptr) source_.allocator_->release(allocated_);
  if (ends_turn_) cudaEventRecord(source_.last_turn_, source_.stream_);
}

}  // namespace repro::core
