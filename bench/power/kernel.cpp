#include "bench/power/kernel.hpp"

#include "repro/gemm.hpp"
#include "src/core/fail.hpp"

namespace repro::bench::power {

using support::Reduction;

bool Kernel::is(Reduction operation) const {
  return !is_gemm() && std::get<Reduce>(options).operation == operation;
}

bool Kernel::has_rows() const {
  return is_gemm() || is_matrix_reduction(std::get<Reduce>(options).operation);
}

bool Kernel::reads_b() const { return is_gemm() || is(Reduction::dot) || is(Reduction::gemv); }

std::string Kernel::family() const {
  return std::string(is_gemm() ? "gemm" : support::name(std::get<Reduce>(options).operation));
}

Mode Kernel::mode() const {
  return std::visit([](const auto& chosen) { return chosen.mode; }, options);
}

std::string Kernel::description() const {
  using core::concatenate;
  std::string text = concatenate(repro::name(mode()), " ", family(), ", ", type);
  if (output != input) text += concatenate(" to ", repro::name(output));
  if (!has_rows()) return concatenate(text, ", ", shape.k, " elements");
  if (!is_gemm()) return concatenate(text, ", M=", shape.m, " K=", shape.k);
  const std::int64_t split_k = std::get<GemmOptions>(options).split_k;
  if (split_k != 1) text += concatenate(", split_k=", split_k);
  return concatenate(text, ", M=", shape.m, " N=", shape.n, " K=", shape.k);
}

double Kernel::operations() const {
  const double for_each_term = reads_b() || is(Reduction::nrm2) ? 2 : 1;
  return for_each_term * static_cast<double>(shape.m * shape.n) * static_cast<double>(shape.k);
}

double Kernel::bytes() const {
  const auto lines = static_cast<double>(shape.m + (reads_b() ? shape.n : 0));
  return lines * static_cast<double>(shape.k * size_of(input)) +
         static_cast<double>(shape.m * shape.n * size_of(output));
}

Call Kernel::gemm_call(const Operands& operands) const {
  return {operands.a, operands.b.transposed(), operands.out, std::get<GemmOptions>(options)};
}

ReduceArguments Kernel::reduce_arguments(const Operands& operands) const {
  return {std::get<Reduce>(options).operation, operands.a, support::first_row(operands.b),
          support::first_row(operands.out.transposed())};
}

Contender our_contender(const Kernel& kernel, const Context& context) {
  return {"repro", [kernel, &context](const Operands& operands) -> Work {
            if (kernel.is_gemm()) {
              return [&context, call = kernel.gemm_call(operands)] {
                gemm(context, call.x, call.w, call.y, call.options);
              };
            }
            return [&context, arguments = kernel.reduce_arguments(operands), mode = kernel.mode()] {
              call_repro(context, arguments, mode);
            };
          }};
}

}  // namespace repro::bench::power
