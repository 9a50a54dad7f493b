#include "bench/power/kernel.hpp"

#include "repro/gemm.hpp"
#include "src/core/fail.hpp"

namespace repro::bench::power {

using support::Reduction;

bool Kernel::is(Reduction operation) const {
  return std::holds_alternative<Reduce>(options) && std::get<Reduce>(options).operation == operation;
}

bool Kernel::has_rows() const {
  return is_gemm() || is_row_wise() || is_matrix_reduction(std::get<Reduce>(options).operation);
}

bool Kernel::reads_b() const { return is_gemm() || is(Reduction::dot) || is(Reduction::gemv); }

std::int64_t Kernel::output_cols() const {
  return is_row_wise() && !gives_one_result(std::get<RowWise>(options).function) ? shape.k : shape.n;
}

std::string Kernel::family() const {
  if (is_row_wise()) return std::string(support::name(std::get<RowWise>(options).function));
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
  if (scaling) text += scaling == Scaling::row ? ", row scales" : ", block scales";
  if (products != 1) text += concatenate(", ", products, grouped ? " groups" : " products");
  return concatenate(text, ", M=", shape.m, " N=", shape.n, " K=", shape.k);
}

double Kernel::operations() const {
  const double for_each_term = reads_b() || is(Reduction::nrm2) ? 2 : 1;
  return for_each_term * static_cast<double>(all_rows(shape.m) * shape.n) * static_cast<double>(shape.k);
}

double Kernel::bytes() const {
  const auto lines = static_cast<double>(all_rows(shape.m) + (reads_b() ? products * shape.n : 0));
  return lines * static_cast<double>(shape.k * size_of(input)) +
         static_cast<double>(all_rows(shape.m) * output_cols() * size_of(output));
}

Call Kernel::gemm_call(const Operands& operands) const {
  Call call{operands.a, operands.b.transposed(), operands.out, std::get<GemmOptions>(options),
            products,   operands.routing};
  if (operands.factors != nullptr) operands.factors->add_to(call);
  return call;
}

ReduceArguments Kernel::reduce_arguments(const Operands& operands) const {
  return {std::get<Reduce>(options).operation, operands.a, support::first_row(operands.b),
          support::first_row(operands.out.transposed())};
}

Contender our_contender(const Kernel& kernel, const Context& context) {
  return {"repro", [kernel, &context](const Operands& operands) -> Work {
            if (kernel.is_gemm()) {
              Call call = kernel.gemm_call(operands);
              // A row's tf32 is that of this device.
              if (call.options.arithmetic == Arithmetic::hopper)
                call.options.arithmetic = context.default_arithmetic(DType::bf16);
              return [&context, call] { call.queue(context); };
            }
            if (kernel.is_row_wise()) {
              const support::RowFunction function = std::get<RowWise>(kernel.options).function;
              const MatrixView out = gives_one_result(function) ? operands.out.transposed() : operands.out;
              // The weights are ones.
              return [&context, function, out, operands] {
                apply(context, function, operands.a, out, {.weight = support::first_row(operands.b)});
              };
            }
            return [&context, arguments = kernel.reduce_arguments(operands), mode = kernel.mode()] {
              call_repro(context, arguments, mode);
            };
          }};
}

}  // namespace repro::bench::power
