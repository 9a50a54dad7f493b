// Ten times the size, along each side of each operation.
#include <chrono>
#include <cstdio>

#include "repro/partials.hpp"
#include "src/support/device_memory.hpp"
#include "tests/stress/allocations.hpp"
#include "tests/stress/calls.hpp"

namespace repro::tests {
namespace {

// Repeats a pattern, since drawing gigabytes would take minutes.
Buffer filled(Device device, DType dtype, std::int64_t elements) {
  HostMatrix pattern(dtype, 1, std::min<std::int64_t>(elements, 1'000'003), Storage::rows);
  pattern.fill(Values::fine_normal, 1);
  Buffer buffer(device, elements * size_of(dtype));
  std::size_t done = pattern.view().cols * size_of(dtype);
  buffer.write({static_cast<const std::byte*>(pattern.view().data), done});
  for (; done < buffer.size(); done *= 2)
    buffer.write({buffer.data(), std::min(done, buffer.size() - done)}, done);
  return buffer;
}

struct Job {
  std::string name;
  std::function<void(const Context&, std::int64_t times)> call;
};

// Their usual matrices have this side.
class Jobs {
 public:
  Jobs(Device device, std::int64_t side)
      : side_(side),
        halves_(filled(device, DType::bf16, kRoom * side * side)),
        floats_(filled(device, DType::f32, kRoom * side * side)),
        out_(device, kRoom * side * side * sizeof(float)) {
    add_products("bf16 gemm", DType::bf16, {});
    add_products("bf16 gemm, 8 leaves", DType::bf16, {.split_k = 8});
    add_products("f32 gemm", DType::f32, {});
    add_products("exact f32 gemm", DType::f32, {.mode = Mode::exact});
    for (const Mode mode : kModes) add_sums(mode);
    add_matrix("layer_norm", [](auto& context, auto x, auto out) { layer_norm(context, x, out); });
    add_matrix("softmax", [](auto& context, auto x, auto out) { softmax(context, x, out); });
    add_matrix("gelu", [](auto& context, auto x, auto out) { activate(context, Activation::gelu, x, out); });
  }

  std::vector<Job> all;

 private:
  // The jobs that take linear time are this many times as tall, so that they outlast a launch.
  static constexpr std::int64_t kTall = 8;
  static constexpr std::int64_t kRoom = 10 * kTall;

  [[nodiscard]] ConstMatrixView input(DType dtype, std::int64_t rows, std::int64_t cols,
                                      std::int64_t first = 0) const {
    return {(dtype == DType::bf16 ? halves_ : floats_).data() + first * size_of(dtype),
            dtype,
            rows,
            cols,
            cols,
            1};
  }
  [[nodiscard]] MatrixView output(std::int64_t rows, std::int64_t cols) const {
    return {out_.data(), DType::f32, rows, cols, cols, 1};
  }

  void add_products(const std::string& name, DType dtype, const GemmOptions& options) {
    for (const char along : {'M', 'N', 'K'}) {
      all.push_back({name + ", " + along, [=, this](const Context& context, std::int64_t times) {
                       const auto size = [&](char of) { return of == along ? times * side_ : side_; };
                       gemm(context, input(dtype, size('M'), size('K')),
                            input(dtype, size('N'), size('K'), size('M') * size('K')).transposed(),
                            output(size('M'), size('N')), options);
                     }});
    }
    all.push_back({name + ", batch", [=, this](const Context& context, std::int64_t times) {
                     const std::int64_t small = side_ / 4;
                     const auto batch = [&](auto view) {
                       return strided_batch(view, 16 * times, small * small);
                     };
                     gemm(context, batch(input(dtype, small, small)),
                          batch(input(dtype, small, small, side_ * side_).transposed()),
                          batch(output(small, small)), options);
                   }});
  }

  void add_matrix(const std::string& name,
                  const std::function<void(const Context&, ConstMatrixView, MatrixView)>& call) {
    for (const bool taller : {true, false}) {
      all.push_back(
          {name + (taller ? ", rows" : ", columns"), [=, this](const Context& context, std::int64_t times) {
             const std::int64_t rows = kTall * side_ * (taller ? times : 1);
             const std::int64_t cols = side_ * (taller ? 1 : times);
             call(context, input(DType::f32, rows, cols), output(rows, cols));
           }});
    }
  }

  void add_sums(Mode mode) {
    const std::string kind(name(mode));
    for (const int axis : {0, 1}) {
      add_matrix(kind + " sum on axis " + std::to_string(axis), [=](auto& context, auto x, auto out) {
        sum(context, x, axis, {out.data, out.dtype, axis == 0 ? x.cols : x.rows, 1}, {mode});
      });
    }
    all.push_back({kind + " dot", [=, this](const Context& context, std::int64_t times) {
                     const ConstVectorView x =
                         support::first_row(input(DType::f32, 1, times * kTall * side_ * side_));
                     dot(context, x, x, {out_.data(), DType::f32}, {mode});
                   }});
    all.push_back({kind + " partials", [=, this](const Context& context, std::int64_t times) {
                     const std::int64_t rows = times * side_;
                     combine_partials(context,
                                      strided_batch(input(DType::f32, rows, side_), kTall, rows * side_),
                                      output(rows, side_), {mode});
                   }});
  }

  std::int64_t side_;
  Buffer halves_;
  Buffer floats_;
  Buffer out_;
};

// A GPU's calls have only the context's scratch, which is the same at any size.
class Growth : public OnEachDevice<DeviceTest> {
 protected:
  [[nodiscard]] std::int64_t host_bytes(const Job& job, std::int64_t times) const {
    const Context fresh = support::make_context(device(), 2);
    return watch_allocations([&] { job.call(fresh, times); }).bytes;
  }

  [[nodiscard]] double best_seconds(const Job& job, std::int64_t times) const {
    std::chrono::duration<double> best(INFINITY);
    for (int trial = 0; trial < 3; ++trial) {
      const auto start = std::chrono::steady_clock::now();
      job.call(context(), times);
      if (device() == Device::cuda) support::wait_for_gpu();
      best = std::min<decltype(best)>(best, std::chrono::steady_clock::now() - start);
    }
    return best.count();
  }
};
REPRO_RUN_ON_EACH_DEVICE(Growth);

TEST_P(Growth, MemoryIsAtMostInProportion) {
  const Jobs jobs(device(), 96);
  for (const Job& job : jobs.all) EXPECT_LE(host_bytes(job, 10), 10 * host_bytes(job, 1) + 65536) << job.name;
}

// A measurement, which needs a quiet machine and on a GPU 14 GB.
TEST_P(Growth, DISABLED_TimeIsInProportion) {
  const Jobs jobs(device(), device() == Device::cuda ? 4096 : 512);
  for (const Job& job : jobs.all) {
    const double usual = best_seconds(job, 1);
    const double ratio = best_seconds(job, 10) / usual;
    std::printf("%-32s %8.3f ms, then %4.1f times that; %8ld bytes, then %8ld\n", job.name.c_str(),
                1e3 * usual, ratio, host_bytes(job, 1), host_bytes(job, 10));
    EXPECT_LT(ratio, 25) << job.name;
  }
}

}  // namespace
}  // namespace repro::tests
