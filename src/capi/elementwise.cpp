#include "repro/elementwise.hpp"

#include "src/capi/boundary.hpp"

using namespace repro::capi;

static_assert(REPRO_UNARY_ERF == static_cast<int>(repro::Unary::erf) + 1);
static_assert(REPRO_BINARY_POW == static_cast<int>(repro::Binary::pow) + 1);

repro_status repro_cast(const repro_context* context, const repro_cast_args* args) {
  return guarded([&] {
    const auto given = read(args);
    repro::cast(context_of(context), view_of(given.x, "x"), view_of(given.out, "out"));
  });
}

repro_status repro_unary(const repro_context* context, const repro_unary_args* args) {
  return guarded([&] {
    const auto given = read(args);
    const int function = in_range(given.function, REPRO_UNARY_NEGATE, REPRO_UNARY_ERF, "function");
    repro::unary(context_of(context), static_cast<repro::Unary>(function - 1), view_of(given.x, "x"),
                 view_of(given.out, "out"));
  });
}

repro_status repro_binary(const repro_context* context, const repro_binary_args* args) {
  return guarded([&] {
    const auto given = read(args, offsetof(repro_binary_args, number));
    const int function = in_range(given.function, REPRO_BINARY_ADD, REPRO_BINARY_POW, "function");
    if (!is_present(given.x) && !is_present(given.y)) refuse("x", " and y are both absent");
    if (is_present(given.x) && is_present(given.y))
      require_unset(given.number, "number", " is set, but x and y are both present");
    const auto input = [&](const repro_tensor& tensor, const char* name) {
      return is_present(tensor) ? repro::TensorOrNumber(view_of(tensor, name)) : given.number;
    };
    repro::binary(context_of(context), static_cast<repro::Binary>(function - 1), input(given.x, "x"),
                  input(given.y, "y"), view_of(given.out, "out"));
  });
}

repro_status repro_gated_activation(const repro_context* context, const repro_gated_activation_args* args) {
  return guarded([&] {
    const auto given = read(args);
    const int function = in_range(given.function, REPRO_SIGMOID, REPRO_GELU_TANH, "function");
    repro::gated_activation(context_of(context), static_cast<repro::Activation>(function - 1),
                            view_of(given.gate, "gate"), view_of(given.up, "up"), view_of(given.out, "out"));
  });
}

repro_status repro_rope(const repro_context* context, const repro_rope_args* args) {
  return guarded([&] {
    const auto given = read(args);
    const repro::RopeOptions options{static_cast<repro::Pairing>(in_range(given.pairing, REPRO_PAIR_HALVES,
                                                                          REPRO_PAIR_NEIGHBOURS, "pairing")),
                                     in_range(given.round_each_step, 0, 1, "round_each_step") == 1,
                                     given.scale == 0 ? 1 : given.scale};
    const repro::TensorView x = view_of(given.x, "x");
    const repro::TensorView out = view_of(given.out, "out");
    if (!is_present(given.frequencies)) {
      repro::RopeTables tables{view_of(given.cos, "cos"), view_of(given.sin, "sin")};
      if (is_present(given.positions)) tables.positions = indices_of(given.positions, "positions");
      return repro::rope(context_of(context), x, tables, out, options);
    }
    require_unset(given.cos, "cos", " is set, but so is frequencies");
    require_unset(given.sin, "sin", " is set, but so is frequencies");
    repro::rope(context_of(context), x, indices_of(given.positions, "positions"),
                view_of(given.frequencies, "frequencies"), out, options);
  });
}

repro_status repro_gather_rows(const repro_context* context, const repro_gather_rows_args* args) {
  return guarded([&] {
    const auto given = read(args, offsetof(repro_gather_rows_args, zero_outside));
    repro::gather_rows(context_of(context), view_of(given.table, "table"),
                       indices_of(given.indices, "indices"), view_of(given.out, "out"),
                       {in_range(given.zero_outside, 0, 1, "zero_outside") == 1});
  });
}
