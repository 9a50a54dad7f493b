// Takes the place of src/ggml/cuda.cpp with a GPU of FAKE_GPU_MIB. It computes on the CPU, but any touch of
// its memory from outside the plug-in's copies and graphs is a segmentation fault.
#include <sys/mman.h>

#include <cstdio>
#include <cstdlib>
#include <map>

#include "repro/error.hpp"
#include "src/ggml/hardware.hpp"

namespace repro::ggml {
namespace {

class FakeGpu final : public Hardware {
 public:
  FakeGpu() {
    name = "FAKE0";
    bus_id = "0000:00:00.0";
    const char* const mebibytes = std::getenv("FAKE_GPU_MIB");
    memory_.free = memory_.total = (mebibytes != nullptr ? std::stoul(mebibytes) : 1024) << 20;
  }

  Memory memory() override { return memory_; }

  void* allocate(std::size_t bytes) override {
    if (bytes > memory_.free) throw Error(Status::out_of_memory, name + " is full");
    void* const data = mmap(nullptr, bytes, access_, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    blocks_[data] = bytes;
    memory_.free -= bytes;
    fill(data, 0xFF, bytes);  // NaN in every type
    return data;
  }

  void release(void* data) noexcept override {
    const std::size_t bytes = blocks_.extract(data).mapped();
    munmap(data, bytes);
    memory_.free += bytes;
  }

  void copy(void* to, const void* from, std::size_t bytes) override {
    with_access([&] { cpu_->copy(to, from, bytes); });
  }

  void fill(void* data, std::uint8_t value, std::size_t bytes) override {
    with_access([&] { cpu_->fill(data, value, bytes); });
  }

  std::unique_ptr<WorkQueue> open() override { return std::make_unique<Queue>(*this); }

 private:
  static constexpr int kOpen = PROT_READ | PROT_WRITE;

  class Queue final : public WorkQueue {
   public:
    explicit Queue(FakeGpu& gpu) : gpu_(gpu), cpu_(gpu.cpu_->open()) {}
    ~Queue() override {
      if (gpu_.access_ != PROT_NONE) std::fputs("unfinished\n", stderr);
    }

    const Context& begin(int threads) override {
      gpu_.allow(kOpen);
      return cpu_->begin(threads);
    }
    void copy_rows(void* to, const void* from, std::size_t rows, std::size_t row_bytes,
                   std::size_t stride) override {
      cpu_->copy_rows(to, from, rows, row_bytes, stride);
    }
    // A GPU cannot wait or allocate while it records a repeat.
    void run(std::size_t piece, const std::function<void()>& work,
             const std::function<bool()>& is_repeat) override {
      const bool records = is_repeat();
      const int before = gpu_.interruptions_;
      work();
      if (records)
        std::fprintf(stderr, "%s piece %zu\n", gpu_.interruptions_ == before ? "recorded" : "interrupted",
                     piece);
    }
    void finish() override { gpu_.allow(PROT_NONE); }

   private:
    FakeGpu& gpu_;
    std::unique_ptr<WorkQueue> cpu_;
  };

  void allow(int access) {
    ++interruptions_;
    access_ = access;
    for (const auto& [data, bytes] : blocks_) mprotect(data, bytes, access);
  }

  void with_access(const auto& work) {
    const int before = access_;
    allow(kOpen);
    work();
    allow(before);
  }

  std::unique_ptr<Hardware> cpu_ = find_cpu();
  std::map<void*, std::size_t> blocks_;
  Memory memory_;
  int access_ = PROT_NONE;
  int interruptions_ = 0;
};

}  // namespace

std::vector<std::unique_ptr<Hardware>> find_gpus() {
  std::vector<std::unique_ptr<Hardware>> gpus;
  gpus.push_back(std::make_unique<FakeGpu>());
  return gpus;
}

}  // namespace repro::ggml
