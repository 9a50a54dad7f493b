// What the reader and the writer of safetensors files share.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <string_view>

#include "src/compare/element_type.hpp"

namespace repro::dumps::safetensors {

inline constexpr std::uint64_t kLengthBytes = 8;
inline constexpr std::uint64_t kMaxHeaderBytes = 100'000'000;
inline constexpr std::string_view kMetadata = "__metadata__";

// Our keys in the metadata. Each is followed by a tensor's name.
inline constexpr std::string_view kPositionKey = "repro.v1.position:";
inline constexpr std::string_view kTypeKey = "repro.v1.type:";

struct FileType {
  std::string_view name;
  compare::ElementType type;
  std::int64_t bits;
  // A type that the format lacks is stored as this many of `name`, along one more axis, and named by
  // kTypeKey.
  std::int64_t parts = 1;
};

inline constexpr auto kFileTypes = [] {
  using enum compare::ElementType;
  // clang-format off
  return std::to_array<FileType>({
      {"BOOL", boolean, 8},
      {"I8", i8, 8}, {"I16", i16, 16}, {"I32", i32, 32}, {"I64", i64, 64},
      {"U8", u8, 8}, {"U16", u16, 16}, {"U32", u32, 32}, {"U64", u64, 64},
      {"F16", f16, 16}, {"BF16", bf16, 16}, {"F32", f32, 32}, {"F64", f64, 64}, {"C64", c64, 64},
      {"F8_E4M3", e4m3, 8}, {"F8_E5M2", e5m2, 8}, {"F8_E8M0", e8m0, 8},
      {"F8_E4M3FNUZ", e4m3fnuz, 8}, {"F8_E5M2FNUZ", e5m2fnuz, 8},
      {"F4", packed_f4, 4}, {"F6_E2M3", packed_f6_e2m3, 6}, {"F6_E3M2", packed_f6_e3m2, 6},
      {"F16", c32, 16, 2}, {"F64", c128, 64, 2}, {"U8", long_double, 8, 16},
  });
  // clang-format on
}();

inline const FileType& file_type(compare::ElementType type) {
  return *std::ranges::find(kFileTypes, type, &FileType::type);
}

}  // namespace repro::dumps::safetensors
