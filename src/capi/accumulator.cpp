#include <cstring>

#include "src/capi/boundary.hpp"

using namespace repro::capi;

namespace {

template <class Handle>
auto& sum_of(Handle* accumulator, const char* name = "accumulator") {
  return required(accumulator, name).sum;
}

}  // namespace

repro_status repro_accumulator_create(repro_accumulator** accumulator) {
  return guarded([&] {
    repro_accumulator*& result = required(accumulator, "accumulator");
    result = new repro_accumulator;
  });
}

void repro_accumulator_destroy(repro_accumulator* accumulator) { delete accumulator; }

repro_status repro_accumulator_add(repro_accumulator* accumulator, double value) {
  return guarded([&] { sum_of(accumulator).add(value); });
}

repro_status repro_accumulator_add_product(repro_accumulator* accumulator, double x, double y) {
  return guarded([&] { sum_of(accumulator).add_product(x, y); });
}

repro_status repro_accumulator_add_vector(repro_accumulator* accumulator, const repro_context* context,
                                          const repro_vector* x) {
  return guarded([&] { sum_of(accumulator).add(context_of(context), view_at(x, "x")); });
}

repro_status repro_accumulator_add_products(repro_accumulator* accumulator, const repro_context* context,
                                            const repro_vector* x, const repro_vector* y) {
  return guarded(
      [&] { sum_of(accumulator).add_products(context_of(context), view_at(x, "x"), view_at(y, "y")); });
}

repro_status repro_accumulator_merge(repro_accumulator* accumulator, const repro_accumulator* other) {
  return guarded([&] { sum_of(accumulator).merge(sum_of(other, "other")); });
}

repro_status repro_accumulator_round(const repro_accumulator* accumulator, void* out, int64_t out_dtype) {
  return guarded([&] { sum_of(accumulator).round({out, dtype_from(out_dtype, "out")}); });
}

repro_status repro_accumulator_equal(const repro_accumulator* accumulator, const repro_accumulator* other,
                                     int32_t* equal) {
  return guarded([&] { required(equal, "equal") = sum_of(accumulator) == sum_of(other, "other"); });
}

repro_status repro_accumulator_save(const repro_accumulator* accumulator, void* bytes, uint64_t capacity,
                                    uint64_t* size) {
  return guarded([&] {
    uint64_t& result = required(size, "size");
    const std::vector<std::byte> saved = sum_of(accumulator).save();
    if (bytes != nullptr) {
      if (capacity < saved.size()) {
        refuse("capacity", " is " + std::to_string(capacity) + " but the saved form has " +
                               std::to_string(saved.size()) + " bytes");
      }
      std::memcpy(bytes, saved.data(), saved.size());
    }
    result = saved.size();
  });
}

repro_status repro_accumulator_load(repro_accumulator* accumulator, const void* bytes, uint64_t size) {
  return guarded([&] {
    const std::byte& first = required(static_cast<const std::byte*>(bytes), "bytes");
    sum_of(accumulator) = repro::Accumulator::load({&first, size});
  });
}
