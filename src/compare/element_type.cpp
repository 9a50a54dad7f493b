#include "src/compare/element_type.hpp"

#include <algorithm>
#include <array>
#include <cctype>

namespace repro::compare {
namespace {

struct Traits {
  std::string_view name;
  std::size_t bytes;
  std::string_view long_name;
  int significand_bits = 0;
  std::optional<DType> dtype = std::nullopt;
};

// In the order of ElementType.
constexpr auto kTraits = std::to_array<Traits>({
    {"bool", 1, "bool"},
    {"i8", 1, "int8", 0, DType::i8},
    {"i16", 2, "int16"},
    {"i32", 4, "int32", 0, DType::i32},
    {"i64", 8, "int64"},
    {"u8", 1, "uint8"},
    {"u16", 2, "uint16"},
    {"u32", 4, "uint32"},
    {"u64", 8, "uint64"},
    {"f16", 2, "float16", 11, DType::f16},
    {"bf16", 2, "bfloat16", 8, DType::bf16},
    {"f32", 4, "float32", 24, DType::f32},
    {"f64", 8, "float64", 53, DType::f64},
    {"e4m3", 1, "float8_e4m3fn", 4, DType::e4m3},
    {"e5m2", 1, "float8_e5m2", 3, DType::e5m2},
    {"e4m3fnuz", 1, "float8_e4m3fnuz", 4},
    {"e5m2fnuz", 1, "float8_e5m2fnuz", 3},
    {"e8m0", 1, "float8_e8m0fnu", 1},
    {"c32", 4, "complex32", 11},
    {"c64", 8, "complex64", 24},
    {"c128", 16, "complex128", 53},
    {"longdouble", 16, "float128"},
    {"packed-f4", 1, "float4_e2m1fn_x2"},
    {"packed-f6-e2m3", 1, "float6_e2m3fn"},
    {"packed-f6-e3m2", 1, "float6_e3m2fn"},
    {"opaque", 1, "opaque"},
});

const Traits& traits_of(ElementType type) { return kTraits.at(static_cast<std::size_t>(type)); }

template <class Predicate>
std::optional<ElementType> find_type(const Predicate& predicate) {
  const auto* found = std::ranges::find_if(kTraits, predicate);
  if (found == kTraits.end()) return std::nullopt;
  return static_cast<ElementType>(found - kTraits.begin());
}

}  // namespace

std::size_t size_of(ElementType type) { return traits_of(type).bytes; }
std::string_view name(ElementType type) { return traits_of(type).name; }
int significand_bits(ElementType type) { return traits_of(type).significand_bits; }
std::optional<DType> library_dtype(ElementType type) { return traits_of(type).dtype; }

std::optional<ElementType> element_type_named(std::string_view text) {
  const auto spells = [text](std::string_view known) {
    return std::ranges::equal(text, known, {}, [](unsigned char letter) { return std::tolower(letter); });
  };
  const auto type =
      find_type([&](const Traits& traits) { return spells(traits.name) || spells(traits.long_name); });
  return type == ElementType::opaque ? std::nullopt : type;
}

ElementType element_type_of(DType dtype) {
  return find_type([dtype](const Traits& traits) { return traits.dtype == dtype; }).value();
}

}  // namespace repro::compare
