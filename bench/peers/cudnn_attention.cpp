#include "bench/peers/cudnn_attention.hpp"

#include <fmt/format.h>

#include <array>
#include <cmath>
#include <map>
#include <memory>
#include <vector>

#include "bench/peers/shared_library.hpp"
#include "src/support/buffer.hpp"

#if __has_include(<cudnn.h>)
#include <cudnn.h>
#endif

namespace repro::bench {

// From this version on, attention is one operation.
#if CUDNN_VERSION >= 91301

namespace {

// A function of `library_`, by its declaration in the header.
#define REPRO_CUDNN(function) library_.find<decltype(function)>(#function)

// Its handle and descriptors live as long as the library does: until the process ends.
class CudnnAttention {
 public:
  explicit CudnnAttention(cudaStream_t stream) {
    if (REPRO_CUDNN(cudnnCreate)(&handle_) != CUDNN_STATUS_SUCCESS) throw MissingPeer("cudnnCreate failed");
    check("take a stream", REPRO_CUDNN(cudnnSetStream)(handle_, stream));
  }

  [[nodiscard]] std::string version() const {
    const std::size_t number = REPRO_CUDNN(cudnnGetVersion)();
    return fmt::format("{}.{}.{}", number / 10000, number / 100 % 100, number % 100);
  }

  // The queries, keys, values and output.
  std::function<void()> bind(const std::array<ConstHeadsView, 4>& views) {
    std::array<Layout, 4> layouts{};
    std::vector<void*> addresses;
    for (const ConstHeadsView& view : views) {
      layouts.at(addresses.size()) = {
          {view.batch, view.heads, view.tokens, view.width},
          {view.batch_stride, view.head_stride, view.token_stride, view.element_stride},
          view.dtype == DType::f16 ? CUDNN_DATA_HALF : CUDNN_DATA_BFLOAT16};
      addresses.push_back(const_cast<void*>(view.data));
    }
    // Each plan compiles a kernel.
    if (!plans_.contains(layouts)) plans_.emplace(layouts, make_plan(layouts));
    Plan& plan = plans_.at(layouts);
    addresses.push_back(&plan.scale);
    void* const workspace = plan.workspace.data();
    const Descriptor pack = create(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
    set(pack, CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64, kTensorIds.data(), kTensorIds.size());
    set(pack, CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, addresses.data(), addresses.size());
    set(pack, CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, &workspace);
    finalize("take the addresses", pack);
    return [this, execute = REPRO_CUDNN(cudnnBackendExecute), steps = plan.descriptor, pack] {
      check("queue attention", execute(handle_, steps, pack));
    };
  }

 private:
  using Descriptor = cudnnBackendDescriptor_t;
  // The last is the scale's.
  static constexpr std::array<std::int64_t, 5> kTensorIds{1, 2, 3, 4, 5};

  struct Layout {
    std::array<std::int64_t, 4> sizes;
    std::array<std::int64_t, 4> strides;
    cudnnDataType_t type;

    auto operator<=>(const Layout&) const = default;
  };

  struct Plan {
    Descriptor descriptor;
    support::Buffer workspace;
    float scale;
  };

  [[nodiscard]] std::string last_error() const {
    std::array<char, 512> message{};
    REPRO_CUDNN(cudnnGetLastErrorString)(message.data(), message.size());
    return message.data();
  }

  void check(const char* action, cudnnStatus_t status) const {
    if (status == CUDNN_STATUS_SUCCESS) return;
    throw std::runtime_error(
        fmt::format("it could not {}: status {}, {}", action, static_cast<int>(status), last_error()));
  }

  [[nodiscard]] Descriptor create(cudnnBackendDescriptorType_t type) const {
    Descriptor descriptor = nullptr;
    check("make a descriptor", REPRO_CUDNN(cudnnBackendCreateDescriptor)(type, &descriptor));
    return descriptor;
  }

  template <class Value>
  void set(Descriptor descriptor, cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type,
           const Value* values, std::size_t count = 1) const {
    check("set an attribute",
          REPRO_CUDNN(cudnnBackendSetAttribute)(descriptor, name, type, static_cast<std::int64_t>(count),
                                                static_cast<const void*>(values)));
  }

  void link(Descriptor descriptor, cudnnBackendAttributeName_t name, Descriptor part) const {
    set(descriptor, name, CUDNN_TYPE_BACKEND_DESCRIPTOR, &part);
  }

  void finalize(const char* action, Descriptor descriptor) const {
    check(action, REPRO_CUDNN(cudnnBackendFinalize)(descriptor));
  }

  [[nodiscard]] Descriptor make_tensor(const Layout& layout, std::int64_t id) const {
    constexpr std::int64_t kAlignmentBytes = 16;
    const bool is_on_host = id == kTensorIds.back();
    const Descriptor tensor = create(CUDNN_BACKEND_TENSOR_DESCRIPTOR);
    set(tensor, CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, &layout.type);
    set(tensor, CUDNN_ATTR_TENSOR_DIMENSIONS, CUDNN_TYPE_INT64, layout.sizes.data(), layout.sizes.size());
    set(tensor, CUDNN_ATTR_TENSOR_STRIDES, CUDNN_TYPE_INT64, layout.strides.data(), layout.strides.size());
    set(tensor, CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT64, &id);
    set(tensor, CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, CUDNN_TYPE_INT64, &kAlignmentBytes);
    if (is_on_host) set(tensor, CUDNN_ATTR_TENSOR_IS_BY_VALUE, CUDNN_TYPE_BOOLEAN, &is_on_host);
    finalize("describe a tensor", tensor);
    return tensor;
  }

  [[nodiscard]] Descriptor make_graph(const std::array<Layout, 4>& layouts) const {
    constexpr std::array kRoles{CUDNN_ATTR_OPERATION_SDPA_FWD_QDESC, CUDNN_ATTR_OPERATION_SDPA_FWD_KDESC,
                                CUDNN_ATTR_OPERATION_SDPA_FWD_VDESC, CUDNN_ATTR_OPERATION_SDPA_FWD_ODESC};
    const Descriptor operation = create(CUDNN_BACKEND_OPERATION_SDPA_FWD_DESCRIPTOR);
    for (std::size_t i = 0; i < kRoles.size(); ++i)
      link(operation, kRoles[i], make_tensor(layouts[i], kTensorIds[i]));
    link(operation, CUDNN_ATTR_OPERATION_SDPA_FWD_SCALEDESC,
         make_tensor({{1, 1, 1, 1}, {1, 1, 1, 1}, CUDNN_DATA_FLOAT}, kTensorIds.back()));
    finalize("describe attention", operation);
    const Descriptor graph = create(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
    link(graph, CUDNN_ATTR_OPERATIONGRAPH_OPS, operation);
    set(graph, CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, &handle_);
    finalize("make a graph", graph);
    return graph;
  }

  // Best first.
  [[nodiscard]] std::vector<Descriptor> suggested_engines(Descriptor graph,
                                                          cudnnBackendHeurMode_t mode) const {
    const Descriptor heuristic = create(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
    link(heuristic, CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph);
    set(heuristic, CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, &mode);
    if (REPRO_CUDNN(cudnnBackendFinalize)(heuristic) != CUDNN_STATUS_SUCCESS) return {};
    std::vector<Descriptor> engines;
    std::int64_t count = 0;
    // The first round only counts them.
    for (int round = 0; round < 2; ++round) {
      while (std::ssize(engines) < count) engines.push_back(create(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR));
      check("list its engines", REPRO_CUDNN(cudnnBackendGetAttribute)(
                                    heuristic, CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_TYPE_BACKEND_DESCRIPTOR,
                                    std::ssize(engines), &count, static_cast<void*>(engines.data())));
    }
    engines.resize(std::min(count, std::ssize(engines)));
    return engines;
  }

  [[nodiscard]] Plan make_plan(const std::array<Layout, 4>& layouts) const {
    const Descriptor graph = make_graph(layouts);
    for (const cudnnBackendHeurMode_t mode : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK}) {
      for (const Descriptor engine : suggested_engines(graph, mode)) {
        const Descriptor plan = create(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
        link(plan, CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, engine);
        set(plan, CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, &handle_);
        if (REPRO_CUDNN(cudnnBackendFinalize)(plan) != CUDNN_STATUS_SUCCESS) continue;
        std::int64_t bytes = 0;
        std::int64_t count = 0;
        check("size its workspace",
              REPRO_CUDNN(cudnnBackendGetAttribute)(plan, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE,
                                                    CUDNN_TYPE_INT64, 1, &count, &bytes));
        // The workspace must have an address.
        return {plan,
                {support::Device::cuda, static_cast<std::size_t>(bytes) + 1},
                static_cast<float>(1 / std::sqrt(layouts[0].sizes.back()))};
      }
    }
    throw std::runtime_error("it has no engine for this call: " + last_error());
  }

  SharedLibrary library_{fmt::format("libcudnn.so.{}", CUDNN_MAJOR)};
  cudnnHandle_t handle_ = nullptr;
  std::map<std::array<Layout, 4>, Plan> plans_;
};

#undef REPRO_CUDNN

}  // namespace

std::string load_cudnn_attention(AttentionPeer& peer, cudaStream_t stream) {
  return version_or_note([&] {
    const auto cudnn = std::make_shared<CudnnAttention>(stream);
    peer = [cudnn](const ConstHeadsView& queries, const ConstHeadsView& keys, const ConstHeadsView& values,
                   const HeadsView& out, bool causal) {
      if (causal) throw std::runtime_error("only its attention with no mask is called here");
      return cudnn->bind({queries, keys, values, out});
    };
    return cudnn->version();
  });
}

#else

std::string load_cudnn_attention(AttentionPeer& /*peer*/, cudaStream_t /*stream*/) {
  return MissingPeer("this build had no headers of cuDNN 9.13.1 or later").note();
}

#endif

}  // namespace repro::bench
