#include <algorithm>
#include <array>
#include <cmath>

#include "bench/harness/gpu_timing.hpp"
#include "bench/peers/cublas_peers.hpp"
#include "bench/peers/cudnn_attention.hpp"
#include "bench/peers/reduce_peers.hpp"
#include "bench/power/devices/rig.hpp"
#include "bench/power/devices/yardsticks.hpp"
#include "src/core/gemm/plan/exact_plan.hpp"
#include "src/support/device_memory.hpp"

namespace repro::bench::power {
namespace {

using cases::Reduction;
using support::check_cuda;

// Long enough to hide the gap between two replays.
constexpr double kGraphSeconds = 0.002;
constexpr double kMostGraphCalls = 1024;
// The host may stall for this long, as it can while NVML holds the driver, before the GPU runs dry.
constexpr double kQueuedSeconds = 0.04;
constexpr double kMostQueuedGraphs = 32;

// Replays of a graph of the calls, which must queue their work on `stream`.
class GpuLoop final : public Loop {
 public:
  GpuLoop(cudaStream_t stream, const std::vector<Work>& calls) : stream_(stream) {
    const auto queue_all = [&] {
      for (const Work& call : calls) call();
    };
    calls.front()();  // A peer may load its kernel now.
    const double pass_seconds = time(queue_all);
    const auto pass_calls = static_cast<double>(calls.size());
    const auto passes =
        static_cast<int>(std::ceil(std::min(kGraphSeconds / pass_seconds, kMostGraphCalls / pass_calls)));
    graph_calls_ = passes * pass_calls;
    graph_ = support::capture(stream, [&] {
      for (int pass = 0; pass < passes; ++pass) queue_all();
    });
  }

  double burst() override {
    replay();  // so that the timed one is queued before the GPU reaches it
    return time([&] { replay(); }) / graph_calls_;
  }

  // Events count the calls by the GPU's own clock, so the host's delays do not blur them.
  Sustained sustain(const Stopwatch& clock, const std::atomic<bool>& done) override {
    const support::Event origin = support::make_event();
    record(origin);
    check_cuda(cudaEventSynchronize(origin.get()));
    const double origin_seconds = clock.seconds();
    const double graph_seconds = time([&] { replay(); });
    std::vector<support::Event> ends(static_cast<std::size_t>(
        std::clamp(std::ceil(kQueuedSeconds / graph_seconds), 3.0, kMostQueuedGraphs)));
    std::ranges::generate(ends, support::make_event);

    Sustained result{{{origin_seconds, 0}}};
    std::size_t queued = 0;
    for (std::size_t finished = 0; finished == 0 || finished < queued; ++finished) {
      for (; queued < finished + ends.size() && (queued == 0 || !done); ++queued) {
        result.ran_dry |=
            finished > 0 && cudaEventQuery(ends[(queued - 1) % ends.size()].get()) == cudaSuccess;
        replay();
        record(ends[queued % ends.size()]);
      }
      result.calls.push_back({origin_seconds + seconds_between(origin, ends[finished % ends.size()]),
                              static_cast<double>(finished + 2) * graph_calls_});
    }
    return result;
  }

 private:
  void replay() const { check_cuda(cudaGraphLaunch(graph_.get(), stream_)); }
  void record(const support::Event& event) const { check_cuda(cudaEventRecord(event.get(), stream_)); }

  [[nodiscard]] double time(const Work& queue_work) const {
    const std::array marks{support::make_event(), support::make_event()};
    record(marks[0]);
    queue_work();
    record(marks[1]);
    return seconds_between(marks[0], marks[1]);
  }

  cudaStream_t stream_;
  support::Graph graph_;
  double graph_calls_;
};

struct GpuLane : TimedGpu {
  GpuLane(bool overlap_launches, Notes& notes)
      : TimedGpu(overlap_launches, nullptr, core::kMostExactScratchBytes) {
    notes["cublas"] = add_cublas(cublas_gemms, CublasWays::all, stream.get());
    if (!cublas_gemms.empty()) load_cublas_reductions(cublas_reductions, stream.get());
    notes["cudnn"] = load_cudnn_attention(cudnn_attention, stream.get());
  }

  ReducePeer cub = cub_peer(stream.get());
  std::vector<bench::Contender> cublas_gemms;
  std::optional<ReducePeer> cublas_reductions;
  AttentionPeer cudnn_attention;
};

std::vector<Contender> attention_peers(const Kernel& kernel, const GpuLane& lane) {
  if (!lane.cudnn_attention) return {};
  return {{"cuDNN", [kernel, &lane](const Operands& operands) {
             const AttentionViews views = kernel.attention_views(operands);
             return lane.cudnn_attention(views.queries, views.keys, views.values, views.out,
                                         kernel.layer().causal);
           }}};
}

std::vector<Contender> gemm_peers(const Kernel& kernel, const GpuLane& lane) {
  const Routing routing(support::Device::cpu, 1, 1);
  const ConstMatrixView input{nullptr, kernel.input()};
  const Call like =
      kernel.gemm_call({input, input, {}, nullptr, is_grouped(kernel.product().form) ? &routing : nullptr});
  const auto peer = std::ranges::find_if(lane.cublas_gemms, [&](const auto& way) { return way.takes(like); });
  if (peer == lane.cublas_gemms.end()) return {};
  return {{peer->name, [kernel, peer](const Operands& operands) -> Work {
             // It would be given more rows than the output has.
             if (kernel.product().scale_b > Scaling::row && operands.a.rows % 4 != 0) {
               throw std::runtime_error("it takes block scales only for a multiple of four rows");
             }
             return [peer, call = kernel.gemm_call(operands)] { peer->queue(call); };
           }}};
}

Contender reduce_contender(const Kernel& kernel, const ReducePeer& peer) {
  return {peer.name, [kernel, &peer](const Operands& operands) -> Work {
            return [&peer, arguments = kernel.reduce_arguments(operands)] {
              if (!peer.call(arguments)) throw std::runtime_error("it has no such operation");
            };
          }};
}

std::vector<Contender> reduce_peers(const Kernel& kernel, const GpuLane& lane) {
  // cuBLAS has no sum, and its dot of narrow types has a narrow result.
  const bool by_cub =
      kernel.is(Reduction::sum) ||
      (kernel.is(Reduction::dot) && (kernel.output() != kernel.input() || !lane.cublas_reductions));
  if (!by_cub && !lane.cublas_reductions) return {};
  std::vector peers{reduce_contender(kernel, by_cub ? lane.cub : *lane.cublas_reductions)};
  if (kernel.is(Reduction::sum) && kernel.input() == DType::f32) {
    peers.push_back({"atomicAdd", [stream = lane.stream.get()](const Operands& operands) -> Work {
                       return [stream, operands] {
                         check_cuda(queue_atomic_sum(static_cast<const float*>(operands.a.data),
                                                     operands.a.cols, static_cast<float*>(operands.out.data),
                                                     stream));
                       };
                     }});
  }
  return peers;
}

std::string cuda_version(cudaError_t (*query)(int*)) {
  int version = 0;
  check_cuda(query(&version));
  return std::to_string(version / 1000) + "." + std::to_string(version % 1000 / 10);
}

class GpuRig final : public Rig {
 public:
  explicit GpuRig(bool overlap_launches) {
    for (int lane = 0; lane < kLanes; ++lane) lanes_.emplace_back(overlap_launches, notes);
    notes["device"] = lanes_[0].context.description();
    notes["cuda"] = cuda_version(cudaRuntimeGetVersion);
    notes["driver"] = "for CUDA " + cuda_version(cudaDriverGetVersion);  // NVML knows better
    if (!overlap_launches) notes["overlap"] = "off";
    int ordinal = 0;
    std::array<char, 32> bus_id{};
    check_cuda(cudaGetDevice(&ordinal));
    check_cuda(cudaDeviceGetPCIBusId(bus_id.data(), bus_id.size(), ordinal));
    meter = open_nvml(bus_id.data(), notes);
  }

  [[nodiscard]] support::Device device() const override { return support::Device::cuda; }
  [[nodiscard]] double free_bytes() const override {
    std::size_t free = 0;
    std::size_t total = 0;
    check_cuda(cudaMemGetInfo(&free, &total));
    return static_cast<double>(free);
  }
  [[nodiscard]] const Context& context(int lane) const override { return lanes_[lane].context; }
  void wait() const override { support::wait_for_gpu(); }

  [[nodiscard]] std::vector<Contender> peers(const Kernel& kernel, int lane) const override {
    if (kernel.is_row_wise()) return {};
    if (kernel.is_attention()) return attention_peers(kernel, lanes_[lane]);
    return (kernel.is_gemm() ? gemm_peers : reduce_peers)(kernel, lanes_[lane]);
  }

  [[nodiscard]] std::unique_ptr<Loop> make_loop(std::vector<Work> calls) const override {
    return std::make_unique<GpuLoop>(stream(), calls);
  }

  [[nodiscard]] Work copy(const float* x, float* y, std::int64_t count) const override {
    return [=, this] { check_cuda(queue_copy(x, y, count, stream())); };
  }
  [[nodiscard]] Work axpy(const float* x, float* y, std::int64_t count) const override {
    return [=, this] { check_cuda(queue_axpy(x, y, count, stream())); };
  }
  [[nodiscard]] Work empty_launch() const override {
    return [this] { check_cuda(queue_empty_kernel(stream())); };
  }

 private:
  [[nodiscard]] cudaStream_t stream() const { return lanes_[0].stream.get(); }

  std::vector<GpuLane> lanes_;
};

}  // namespace

std::unique_ptr<Rig> make_gpu_rig(bool overlap_launches) {
  return std::make_unique<GpuRig>(overlap_launches);
}

}  // namespace repro::bench::power
