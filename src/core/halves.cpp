// The 16-bit storage types' conversions. No step rounds in floating point, so the caller's settings change
// nothing.
#include "kernels/arith/formats.hpp"

namespace repro {

Float16 Float16::from_float(float value) { return {arith::narrow(value, DType::f16)}; }
Float16::operator float() const { return arith::widen(bits, DType::f16); }

BFloat16 BFloat16::from_float(float value) { return {arith::narrow(value, DType::bf16)}; }
BFloat16::operator float() const { return arith::widen(bits, DType::bf16); }

}  // namespace repro
