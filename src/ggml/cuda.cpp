#include <cuda_runtime_api.h>

#include <array>
#include <cctype>
#include <cstdlib>
#include <map>

#include "repro/error.hpp"
#include "src/ggml/hardware.hpp"

namespace repro::ggml {
namespace {

void check_cuda(cudaError_t status, const std::string& action) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // or a later launch would report it again
  throw Error(status == cudaErrorMemoryAllocation ? Status::out_of_memory : Status::device_error,
              "CUDA could not " + action + ": " + cudaGetErrorString(status));
}

void select_gpu(int index) { check_cuda(cudaSetDevice(index), "select a GPU"); }

class GpuQueue final : public WorkQueue {
 public:
  explicit GpuQueue(int index)
      : index_(index), stream_(new_stream(index)), context_(Context::cuda(stream_.get())) {}

  const Context& begin(int /*threads*/) override {
    select_gpu(index_);
    return context_;
  }

  void copy_rows(void* to, const void* from, std::size_t rows, std::size_t row_bytes,
                 std::size_t stride) override {
    check_cuda(cudaMemcpy2DAsync(to, row_bytes, from, stride, row_bytes, rows, cudaMemcpyDeviceToDevice,
                                 stream_.get()),
               "copy rows");
  }

  // Only a repeat is recorded, since the first run may allocate and wait. Any other work ends every
  // recording's life, so nothing that one points to can have moved.
  void run(std::size_t piece, const std::function<void()>& work,
           const std::function<bool()>& is_repeat) override {
    if (!is_repeat()) {
      recordings_.clear();
    } else if (!recordings_.contains(piece) && can_record_) {
      record(piece, work);
    }
    if (!recordings_.contains(piece)) return work();
    check_cuda(cudaGraphLaunch(recordings_.at(piece).get(), stream_.get()), "launch a graph");
  }

  void finish() override { check_cuda(cudaStreamSynchronize(stream_.get()), "finish its work"); }

 private:
  using Stream = std::unique_ptr<CUstream_st, decltype(&cudaStreamDestroy)>;
  using Recording = std::unique_ptr<CUgraphExec_st, decltype(&cudaGraphExecDestroy)>;

  static Stream new_stream(int index) {
    select_gpu(index);
    cudaStream_t stream = nullptr;
    check_cuda(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "create a stream");
    return {stream, cudaStreamDestroy};
  }

  // If it fails, the kernels are launched one by one from then on.
  void record(std::size_t piece, const std::function<void()>& work) {
    check_cuda(cudaStreamBeginCapture(stream_.get(), cudaStreamCaptureModeRelaxed), "record a graph");
    try {
      work();
    } catch (const std::exception&) {
      can_record_ = false;
    }
    cudaGraph_t graph = nullptr;
    cudaGraphExec_t recording = nullptr;
    const bool is_whole = cudaStreamEndCapture(stream_.get(), &graph) == cudaSuccess && can_record_;
    can_record_ = is_whole && cudaGraphInstantiate(&recording, graph) == cudaSuccess;
    if (can_record_) recordings_.emplace(piece, Recording(recording, cudaGraphExecDestroy));
    if (graph != nullptr) cudaGraphDestroy(graph);
    cudaGetLastError();
  }

  int index_;
  Stream stream_;
  Context context_;
  std::map<std::size_t, Recording> recordings_;  // by piece
  bool can_record_ = std::getenv("GGML_CUDA_DISABLE_GRAPHS") == nullptr;
};

class Gpu final : public Hardware {
 public:
  explicit Gpu(int index) : index_(index) {
    cudaDeviceProp properties{};
    check_cuda(cudaGetDeviceProperties(&properties, index), "describe a GPU");
    std::array<char, 32> id{};
    check_cuda(cudaDeviceGetPCIBusId(id.data(), id.size(), index), "describe a GPU");
    name = "REPRO" + std::to_string(index);
    description = std::string("reproducible, on ") + properties.name;
    bus_id = id.data();
    // In lower case, or llama.cpp would take this GPU and its own CUDA back end's for two.
    for (char& letter : bus_id) letter = static_cast<char>(std::tolower(letter));
  }

  Memory memory() override {
    select_gpu(index_);
    Memory bytes;
    check_cuda(cudaMemGetInfo(&bytes.free, &bytes.total), "measure its memory");
    return bytes;
  }

  void* allocate(std::size_t bytes) override {
    select_gpu(index_);
    void* data = nullptr;
    check_cuda(cudaMalloc(&data, bytes), "allocate " + std::to_string(bytes) + " bytes on " + name);
    return data;
  }

  void release(void* data) noexcept override { cudaFree(data); }

  void copy(void* to, const void* from, std::size_t bytes) override {
    select_gpu(index_);
    complete(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, cudaStreamPerThread));
  }

  void fill(void* data, std::uint8_t value, std::size_t bytes) override {
    select_gpu(index_);
    complete(cudaMemsetAsync(data, value, bytes, cudaStreamPerThread));
  }

  std::unique_ptr<WorkQueue> open() override { return std::make_unique<GpuQueue>(index_); }

 private:
  static void complete(cudaError_t queued) {
    check_cuda(queued == cudaSuccess ? cudaStreamSynchronize(cudaStreamPerThread) : queued,
               "transfer a tensor");
  }

  int index_;
};

}  // namespace

std::vector<std::unique_ptr<Hardware>> find_gpus() {
  int count = 0;
  if (cudaGetDeviceCount(&count) != cudaSuccess) return {};
  std::vector<std::unique_ptr<Hardware>> gpus(count);
  for (int index = 0; index < count; ++index) gpus[index] = std::make_unique<Gpu>(index);
  return gpus;
}

}  // namespace repro::ggml
