// All that the plug-in knows of ggml. Its back-end interface is private, and its operators' numbers change,
// so nothing here comes from its headers, and operators go by name. One build then serves each version below.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <type_traits>

namespace repro::ggml {

struct Version {
  std::string_view prefix;
  int api;
};
inline constexpr std::array kVersions{Version{"0.12.", 2}, Version{"1.0.", 3}};

// NOLINTBEGIN(performance-enum-size): these are C's enumerations.
// GGUF files hold these numbers, so they stay.
enum class Type : int {
  f32 = 0,
  f16 = 1,
  q4_0 = 2,
  q5_0 = 6,
  q8_0 = 8,
  q4_k = 12,
  q5_k = 13,
  q6_k = 14,
  i32 = 26,
  i64 = 27,
  bf16 = 30,
  mxfp4 = 39
};
enum class Outcome : int { out_of_memory = -2, failed = -1, success = 0 };
enum class Usage : int { any, weights, compute };
enum class DeviceKind : int { cpu, gpu, integrated_gpu, accelerator };
// NOLINTEND(performance-enum-size)

struct Graph;
struct Buffer;
struct BufferType;
struct Device;
struct Registry;

// Axes go from the innermost out, and strides count bytes.
struct Tensor {
  static constexpr std::int32_t kIsComputed = 16;

  Type type;
  Buffer* buffer;
  std::array<std::int64_t, 4> sizes;
  std::array<std::int64_t, 4> strides;
  int op;
  std::array<std::int32_t, 16> parameters;
  std::int32_t flags;
  std::array<Tensor*, 10> sources;
  Tensor* viewed;
  std::size_t view_offset;
  void* data;
  char name[64];
  void* extra;
  char padding[8];
};

// Optional functions that the plug-in leaves null.
struct Absent {};
template <int kCount>
using Unused = std::conditional_t<kCount == 0, Absent, std::array<void*, kCount>>;

template <int kApi>
struct BufferTypeIn {
  const char* (*name)(BufferType*) = nullptr;
  Buffer* (*allocate)(BufferType*, std::size_t bytes) = nullptr;
  [[no_unique_address]] Unused<kApi >= 3 ? 1 : 0> allocate_many = {};
  std::size_t (*alignment)(BufferType*) = nullptr;
  Unused<1> greatest_size = {};
  std::size_t (*room_for)(BufferType*, const Tensor*) = nullptr;
  Unused<kApi >= 3 ? 2 : 1> until_is_host = {};
  Device* device = nullptr;
  void* context = nullptr;
};

template <int kApi>
struct BufferIn {
  void (*free)(Buffer*) = nullptr;
  void* (*base)(Buffer*) = nullptr;
  Unused<1> start_tensor = {};
  void (*fill)(Buffer*, Tensor*, std::uint8_t value, std::size_t offset, std::size_t bytes) = nullptr;
  void (*write)(Buffer*, Tensor*, const void* from, std::size_t offset, std::size_t bytes) = nullptr;
  void (*read)(Buffer*, const Tensor*, void* to, std::size_t offset, std::size_t bytes) = nullptr;
  Unused<3> other_copies = {};
  void (*clear)(Buffer*, std::uint8_t value) = nullptr;
  Unused<kApi >= 3 ? 4 : 1> from_reset = {};
  BufferType* type = nullptr;
  void* context = nullptr;
  std::size_t bytes = 0;
  Usage usage = Usage::any;
};

struct Backend {
  const void* guid = nullptr;  // 16 bytes
  const char* (*name)(Backend*) = nullptr;
  void (*free)(Backend*) = nullptr;
  Unused<10> copies_and_plans = {};
  Outcome (*compute)(Backend*, Graph*) = nullptr;
  Unused<3> events_and_optimise = {};
  Device* device = nullptr;
  void* context = nullptr;
};

struct DeviceProperties {
  const char* name;
  const char* description;
  std::size_t free_bytes;
  std::size_t total_bytes;
  DeviceKind kind;
  const char* bus_id;
  std::array<bool, 4> asynchronous_features;
  bool takes_mapped_files;  // padding in version 2
};

struct Device {
  const char* (*name)(Device*) = nullptr;
  const char* (*description)(Device*) = nullptr;
  void (*memory)(Device*, std::size_t* free, std::size_t* total) = nullptr;
  DeviceKind (*kind)(Device*) = nullptr;
  void (*properties)(Device*, DeviceProperties*) = nullptr;
  Backend* (*start)(Device*, const char* parameters) = nullptr;
  BufferType* (*buffer_type)(Device*) = nullptr;
  Unused<2> host_buffers = {};
  bool (*takes_node)(Device*, const Tensor*) = nullptr;
  bool (*takes_buffers)(Device*, BufferType*) = nullptr;
  Unused<4> offload_and_events = {};
  Registry* registry = nullptr;
  void* context = nullptr;
};

struct Registry {
  int api = 0;
  const char* (*name)(Registry*) = nullptr;
  std::size_t (*count)(Registry*) = nullptr;
  Device* (*device)(Registry*, std::size_t index) = nullptr;
  void* (*find)(Registry*, const char* function) = nullptr;
  void* context = nullptr;
};

// The program's own ggml supplies these.
extern "C" {
const char* ggml_version();
const char* ggml_op_desc(const Tensor*);
const char* ggml_type_name(Type);
std::size_t ggml_type_size(Type);
std::int64_t ggml_blck_size(Type);
std::size_t ggml_row_size(Type, std::int64_t elements);
std::size_t ggml_nbytes(const Tensor*);
std::int64_t ggml_nelements(const Tensor*);
bool ggml_is_contiguous(const Tensor*);
int ggml_graph_n_nodes(Graph*);
Tensor* ggml_graph_node(Graph*, int index);
BufferType* ggml_backend_cpu_buffer_type();
Device* ggml_backend_buft_get_device(BufferType*);
bool ggml_backend_buft_is_host(BufferType*);
Buffer* ggml_backend_buft_alloc_buffer(BufferType*, std::size_t bytes);
BufferType* ggml_backend_buffer_get_type(Buffer*);
Usage ggml_backend_buffer_get_usage(Buffer*);
}

}  // namespace repro::ggml
