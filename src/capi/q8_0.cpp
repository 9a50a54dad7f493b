#include "repro/elementwise.hpp"
#include "src/capi/boundary.hpp"

using namespace repro::capi;

repro_status repro_quantise_q8_0(const repro_context* context, const repro_quantise_args* args) {
  return guarded([&] {
    const auto given = read(args, offsetof(repro_quantise_args, rows));
    repro::QuantiseOptions options;
    if (is_present(given.rows)) options.rows = indices_of(given.rows, "rows");
    repro::quantise_q8_0(context_of(context), view_of(given.x, "x"), view_of(given.blocks, "blocks"),
                         options);
  });
}

repro_status repro_dequantise_q8_0(const repro_context* context, const repro_dequantise_args* args) {
  return guarded([&] {
    const auto given = read(args);
    repro::dequantise_q8_0(context_of(context), view_of(given.blocks, "blocks"), view_of(given.out, "out"));
  });
}
