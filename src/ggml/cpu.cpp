#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <map>

#include "repro/error.hpp"
#include "src/ggml/hardware.hpp"

namespace repro::ggml {
namespace {

class CpuQueue final : public WorkQueue {
 public:
  const Context& begin(int threads) override {
    auto found = contexts_.find(threads);
    if (found == contexts_.end())
      found = contexts_.emplace(threads, Context::cpu({.threads = threads})).first;
    return found->second;
  }

  void copy_rows(void* to, const void* from, std::size_t rows, std::size_t row_bytes,
                 std::size_t stride) override {
    for (std::size_t row = 0; row < rows; ++row)
      std::memcpy(static_cast<char*>(to) + row * row_bytes, static_cast<const char*>(from) + row * stride,
                  row_bytes);
  }

  void finish() override {}

 private:
  // llama.cpp takes turns between two numbers of threads, for prompts and for decoding.
  std::map<int, Context> contexts_;
};

class Cpu final : public Hardware {
 public:
  Cpu() {
    name = "REPRO-CPU";
    description = "reproducible, on the CPU";
  }

  // All counts as free, as for ggml's own CPU, or llama.cpp would move layers there to make room.
  Memory memory() override {
    const auto bytes = static_cast<std::size_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGE_SIZE));
    return {bytes, bytes};
  }

  void* allocate(std::size_t bytes) override {
    constexpr std::size_t kHugePage = std::size_t{2} << 20;
    const bool is_huge = bytes >= kHugePage;
    void* data = nullptr;
    if (posix_memalign(&data, is_huge ? kHugePage : kAlignment, bytes) != 0)
      throw Error(Status::out_of_memory, name + " cannot allocate " + std::to_string(bytes) + " bytes");
    if (is_huge) madvise(data, bytes, MADV_HUGEPAGE);  // Decoding reads every weight for each token.
    return data;
  }

  void release(void* data) noexcept override { std::free(data); }
  void copy(void* to, const void* from, std::size_t bytes) override { std::memcpy(to, from, bytes); }
  void fill(void* data, std::uint8_t value, std::size_t bytes) override { std::memset(data, value, bytes); }
  std::unique_ptr<WorkQueue> open() override { return std::make_unique<CpuQueue>(); }
};

}  // namespace

std::unique_ptr<Hardware> find_cpu() { return std::make_unique<Cpu>(); }

}  // namespace repro::ggml
