// repro-bench-ggml: GGUF's products on one thread, against those of the ggml that it is linked with.
#include <fmt/format.h>
#include <ggml-alloc.h>
#include <ggml-cpp.h>

#include <cmath>
#include <cstring>
#include <ctime>
#include <random>
#include <stdexcept>

#include "bench/harness/timing.hpp"
#include "repro/weights.hpp"

namespace repro::bench {
namespace {

constexpr int kTurns = 5;
// Decoding finds its weights in no cache, so one row takes turns among copies that fill this much.
constexpr std::int64_t kUncachedBytes = 200'000'000;

std::vector<float> normal_values(std::int64_t count) {
  std::mt19937 engine(1);
  std::normal_distribution<float> normal;
  std::vector<float> values(count);
  for (float& value : values) value = normal(engine);
  return values;
}

struct GgufProduct {
  GgufProduct(ggml_type of_ggml, std::int64_t rows, std::int64_t cols, std::int64_t depth)
      : type(of_ggml), m(rows), n(cols), k(depth), a(normal_values(m * k)), blocks(n * row_bytes) {
    // Quantising takes far longer than multiplying, so the rows repeat.
    constexpr int kDistinctRows = 17;
    ggml_quantize_chunk(type, normal_values(kDistinctRows * k).data(), blocks.data(), 0, kDistinctRows, k,
                        nullptr);
    for (std::int64_t row = kDistinctRows; row < n; ++row)
      std::memcpy(&blocks[row * row_bytes], &blocks[row % kDistinctRows * row_bytes], row_bytes);
  }

  ggml_type type;
  std::int64_t m, n, k;
  std::int64_t row_bytes = static_cast<std::int64_t>(ggml_row_size(type, k));
  std::int64_t copies = m == 1 ? kUncachedBytes / (n * row_bytes) : 1;
  std::vector<float> a;
  std::vector<std::int8_t> blocks;
};

class GgmlProduct {
 public:
  GgmlProduct(const GgufProduct& product, ggml_backend_t backend, bool may_repack) : backend_(backend) {
    ggml_tensor* const a = ggml_new_tensor_2d(others_.get(), GGML_TYPE_F32, product.k, product.m);
    std::vector<ggml_tensor*> copies(product.copies);
    for (ggml_tensor*& copy : copies) {
      copy = ggml_new_tensor_2d(weights_.get(), product.type, product.k, product.n);
      c_ = ggml_mul_mat(others_.get(), copy, a);
      ggml_build_forward_expand(graph_, c_);
    }
    weights_memory_.reset(ggml_backend_alloc_ctx_tensors_from_buft(
        weights_.get(),
        may_repack ? memory_for(*copies.back()) : ggml_backend_get_default_buffer_type(backend)));
    others_memory_.reset(ggml_backend_alloc_ctx_tensors(others_.get(), backend));
    ggml_backend_tensor_set(a, product.a.data(), 0, ggml_nbytes(a));
    for (ggml_tensor* copy : copies)
      ggml_backend_tensor_set(copy, product.blocks.data(), 0, ggml_nbytes(copy));
  }

  void run() const { ggml_backend_graph_compute(backend_, graph_); }
  [[nodiscard]] const float* c() const { return static_cast<const float*>(c_->data); }

 private:
  static ggml_context* new_context() { return ggml_init({1 << 20, nullptr, true}); }

  // As in llama.cpp, weights go to the first of the CPU's special kinds of memory that can multiply them.
  ggml_backend_buffer_type_t memory_for(ggml_tensor& weights) const {
    ggml_backend_dev_t device = ggml_backend_get_device(backend_);
    const auto kinds = reinterpret_cast<ggml_backend_dev_get_extra_bufts_t>(ggml_backend_reg_get_proc_address(
        ggml_backend_dev_backend_reg(device), "ggml_backend_dev_get_extra_bufts"));
    for (const auto* kind = kinds(device); *kind != nullptr; ++kind) {
      const ggml_backend_buffer_ptr empty(ggml_backend_buft_alloc_buffer(*kind, 0));
      weights.buffer = empty.get();
      const bool multiplies = ggml_backend_dev_supports_op(device, c_);
      weights.buffer = nullptr;
      if (multiplies) return *kind;
    }
    return ggml_backend_dev_buffer_type(device);
  }

  ggml_backend_t backend_;
  ggml_context_ptr weights_{new_context()};
  ggml_context_ptr others_{new_context()};
  ggml_cgraph* graph_ = ggml_new_graph(others_.get());
  ggml_tensor* c_ = nullptr;
  ggml_backend_buffer_ptr weights_memory_;
  ggml_backend_buffer_ptr others_memory_;
};

// The two round activations differently, so they agree only roughly.
void check_agreement(const std::vector<float>& ours, const float* theirs) {
  double errors = 0;
  double squares = 0;
  for (std::size_t i = 0; i < ours.size(); ++i) {
    errors += std::pow(ours[i] - theirs[i], 2);
    squares += std::pow(theirs[i], 2);
  }
  if (!(errors < 1e-4 * squares)) throw std::runtime_error("the products differ by over 1%");
}

// Microseconds of CPU time: ours, ggml's as llama.cpp runs it, and ggml's with no repacking.
std::vector<Timing> time_product(const GgufProduct& product, WeightFormat format, ggml_backend_t backend) {
  const Context context = Context::cpu({.threads = 1});
  const QuantisedWeights given{
      format, product.n, product.k, {{1, row_major(product.blocks.data(), product.n, product.row_bytes)}}};
  const WeightLayout layout = layout_of(given);
  std::vector copies(product.copies, std::vector<std::byte>(packed_size(layout)));
  for (auto& copy : copies) pack_weights(context, given, copy.data());
  std::vector<float> c(product.m * product.n);
  const auto run_ours = [&] {
    for (const auto& copy : copies) {
      gemm(context, row_major(product.a.data(), product.m, product.k), PackedWeights{copy.data(), layout},
           row_major(c.data(), product.m, product.n));
    }
  };
  const GgmlProduct usual(product, backend, true);
  const GgmlProduct plain(product, backend, false);

  struct Contender {
    std::string name;
    std::function<void()> run;
  };
  const std::vector<Contender> contenders{
      {"repro", run_ours}, {"ggml", [&] { usual.run(); }}, {"ggml not repacked", [&] { plain.run(); }}};
  std::vector<std::vector<double>> times(contenders.size());
  for (std::size_t turn = 0; turn < kTurns * contenders.size(); ++turn) {
    const std::clock_t start = std::clock();
    contenders[turn % contenders.size()].run();
    times[turn % contenders.size()].push_back(1e6 * static_cast<double>(std::clock() - start) /
                                              CLOCKS_PER_SEC);
  }
  check_agreement(c, usual.c());
  check_agreement(c, plain.c());
  return median_timings(contenders, times, static_cast<int>(product.copies));
}

void compare_with_ggml() {
  // N and K in Llama 3 8B.
  constexpr std::pair<int, int> kLayers[] = {{4096, 4096}, {1024, 4096}, {14336, 4096}, {4096, 14336}};
  ggml_log_set([](ggml_log_level /*level*/, const char* /*text*/, void* /*data*/) {}, nullptr);
  ggml_backend_load_all();
  const ggml_backend_ptr backend(ggml_backend_init_by_type(GGML_BACKEND_DEVICE_TYPE_CPU, nullptr));
  if (!backend) throw std::runtime_error("ggml found no back end for the CPU");
  reinterpret_cast<ggml_backend_set_n_threads_t>(ggml_backend_reg_get_proc_address(
      ggml_backend_dev_backend_reg(ggml_backend_get_device(backend.get())), "ggml_backend_set_n_threads"))(
      backend.get(), 1);

  for (const auto& [format, type] :
       {std::pair{WeightFormat::q4_k, GGML_TYPE_Q4_K}, {WeightFormat::q8_0, GGML_TYPE_Q8_0}}) {
    for (const int m : {1, 512}) {
      double over_usual = 1;
      double over_plain = 1;
      for (const auto& [n, k] : kLayers) {
        const std::vector<Timing> timings = time_product({type, m, n, k}, format, backend.get());
        fmt::print("{} {}x{}x{}", name(format), m, n, k);
        for (const Timing& timing : timings)
          fmt::print(", {} {:.0f} us", timing.contender, timing.microseconds);
        fmt::print("\n");
        over_usual *= std::pow(timings[1].microseconds / timings[0].microseconds, 1.0 / std::size(kLayers));
        over_plain *= std::pow(timings[2].microseconds / timings[0].microseconds, 1.0 / std::size(kLayers));
      }
      fmt::print("Geometric mean: {:.2f} of ggml's speed, and {:.2f} if it does not repack\n\n", over_usual,
                 over_plain);
    }
  }
}

}  // namespace
}  // namespace repro::bench

int main() try {
  repro::bench::compare_with_ggml();
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "repro-bench-ggml: %s\n", error.what());
  return 1;
}
