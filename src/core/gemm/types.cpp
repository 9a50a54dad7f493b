#include "src/core/gemm/types.hpp"

#include <bit>
#include <set>

#include "kernels/arith/scale_factors.hpp"

namespace repro::core {
namespace {

using arith::is_fp8;
using arith::is_half;
using arith::is_half_or_f32;
using arith::is_half_to_f64;

constexpr ViewChecks kTypeChecks{"gemm"};

template <class... Parts>
[[noreturn]] void not_offered(const Parts&... parts) {
  fail(Status::unsupported, "gemm: ", parts...);
}

// The narrowest type that `gemm` takes and that holds both exactly.
DType common_type(DType a, DType b) {
  const auto needs_f64 = [](DType dtype) { return dtype == DType::f64 || dtype == DType::i32; };
  if (needs_f64(a) || needs_f64(b)) return DType::f64;
  if (size_of(a) > 1 && size_of(b) > 1) return DType::f32;
  return size_of(a) > 1 ? a : size_of(b) > 1 ? b : DType::bf16;
}

void check_inputs(DType a, DType b) {
  if (a == DType::i32 || b == DType::i32) {
    not_offered("i32 inputs are not offered; the nearest are i8, and f64, which holds every i32");
  }
  const bool f32_with_half = (a == DType::f32 && is_half(b)) || (b == DType::f32 && is_half(a));
  if (a == b || f32_with_half || (is_fp8(a) && is_fp8(b))) return;
  kTypeChecks.refuse("a is ", name(a), " but b is ", name(b),
                     ", a pair that is not offered; the nearest is both in ", name(common_type(a, b)));
}

Family family_for(DType a, DType b, Arithmetic arithmetic) {
  const auto only = [&](bool offered, Family family, const char* choices) {
    if (offered) return family;
    not_offered("the ", name(arithmetic), " arithmetic is not offered for ", name(a), " times ", name(b),
                "; the nearest is ", choices);
  };
  const bool ieee = arithmetic == Arithmetic::ieee;
  if (a == DType::i8) return only(arithmetic == Arithmetic::integer, Family::int8, "integer");
  if (is_fp8(a) && widens_to_f16(arithmetic)) return Family::widened_fp8;
  if (is_fp8(a))
    return only(arithmetic == Arithmetic::hopper, Family::fp8, "hopper, hopper_f16 or ampere_f16");
  if (a == DType::f64) return only(ieee, Family::f64, "ieee");
  if (ieee || a != b) return only(ieee, Family::f32, "ieee");
  if (a == DType::f32)
    return only(is_tensor_core(arithmetic), Family::tf32, "ieee, or hopper or ampere for tf32");
  return only(is_tensor_core(arithmetic), Family::half, "hopper, ampere or ieee");
}

void check_output_type(DType a, DType b, DType c) {
  const auto require = [&](bool offered, const auto&... choices) {
    if (offered) return;
    kTypeChecks.refuse("c is ", name(c), " but must be ", choices..., " for ", name(a), " times ", name(b));
  };
  if (a == DType::f64) return require(c == DType::f64, "f64");
  if (a == b && is_half(a)) return require(c == a || c == DType::f32, name(a), " or f32");
  if (a == DType::i8) return require(is_half_or_f32(c) || c == DType::i32, "i32, f32, bf16 or f16");
  require(is_half_or_f32(c), "f32, bf16 or f16");
}

void check_integer_output(DType c, const GemmOptions& options) {
  const bool has_epilogue = options.alpha != 1 || options.beta != 0 || options.bias;
  if (c == DType::i32 && (has_epilogue || options.scale_a || options.scale_b)) {
    not_offered("alpha, beta, a bias and scales are not offered for an i32 c; the nearest is an f32 c");
  }
}

void check_bias_type(DType a, DType b, DType c, DType bias) {
  const DType accumulator = a == DType::f64 ? DType::f64 : DType::f32;
  if (bias == a || bias == b || bias == c || bias == accumulator) return;
  std::string choices;
  for (const DType offered : std::set{a, b, c}) {
    if (offered != accumulator) choices += concatenate(name(offered), " or ");
  }
  kTypeChecks.refuse("the bias is ", name(bias), " but must be ", choices, name(accumulator), " for ",
                     name(a), " times ", name(b), " into ", name(c));
}

void check_scale_type(const char* what, const std::optional<Scale>& scale, DType input) {
  if (!scale) return;
  if (!arith::traits(scale->kind).exists)
    kTypeChecks.refuse("there is no scaling ", static_cast<int>(scale->kind));
  if (size_of(input) > 1) {
    not_offered(what, " is not offered for ", name(input), " inputs; the nearest is alpha, or 8-bit inputs");
  }
  if (input == DType::i8 && arith::traits(scale->kind).has_blocks) {
    not_offered(what, " has block scales, which are not offered for i8; the nearest are row scales, or e4m3");
  }
  if (scale->factors.dtype != DType::f32)
    kTypeChecks.refuse(what, " is ", name(scale->factors.dtype), " but must be f32");
}

}  // namespace

void check_options(const ViewChecks& checks, const GemmOptions& options) {
  checks.check_mode(options.mode);
  if (options.arithmetic && !exists(*options.arithmetic)) {
    checks.refuse("there is no arithmetic ", static_cast<int>(*options.arithmetic));
  }
  if (options.split_k < 1 || !std::has_single_bit(static_cast<std::uint64_t>(options.split_k))) {
    checks.refuse("split_k is ", options.split_k, " but must be a power of two");
  }
}

Arithmetic default_arithmetic(DType a, DType b, Arithmetic tensor_cores) {
  check_inputs(a, b);
  if (a == DType::i8) return Arithmetic::integer;
  return is_fp8(a) || (is_half(a) && is_half(b)) ? tensor_cores : Arithmetic::ieee;
}

Family family_of(DType a, DType b, DType c, Arithmetic arithmetic, const GemmOptions& options) {
  check_inputs(a, b);
  const Family family = family_for(a, b, arithmetic);
  check_output_type(a, b, c);
  check_integer_output(c, options);
  if (options.bias) check_bias_type(a, b, c, options.bias->dtype);
  check_scale_type("scale_a", options.scale_a, a);
  check_scale_type("scale_b", options.scale_b, b);
  return family;
}

void check_exact_types(DType a, DType b, DType c, const GemmOptions& options) {
  check_inputs(a, b);
  if (options.scale_a || options.scale_b) {
    not_offered("exact mode takes no scales; the nearest are alpha, or ordered mode");
  }
  if (!is_half_to_f64(c) && (a != DType::i8 || c != DType::i32)) {
    kTypeChecks.refuse("c is ", name(c), " but must be ", a == DType::i8 ? "i32, " : "",
                       "f64, f32, bf16 or f16 in exact mode");
  }
  check_integer_output(c, options);
  const DType bias = options.bias ? options.bias->dtype : a;
  if (!is_half_to_f64(bias) && bias != a && bias != b) {
    kTypeChecks.refuse("the bias is ", name(bias), " but must be f64, f32, bf16, f16 or of an input's type");
  }
}

void check_gpu_offers(const Gpu& gpu, const GemmProblem& problem) {
  if (problem.family == Family::fp8 && !gpu.has_wgmma() && gpu.arithmetic()) {
    not_offered("the hopper arithmetic of 8-bit floats needs sm_90, but ", gpu.name, " is sm_",
                gpu.capability, "; the nearest is ", name(widening_for(*gpu.arithmetic())),
                ", or a CPU context");
  }
  gpu.require(problem.arithmetic, "gemm");
}

}  // namespace repro::core
