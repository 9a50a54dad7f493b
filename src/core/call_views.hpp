// The views of a call whose outputs may overlap nothing. Each is checked as it is noted.
#pragma once

#include <algorithm>
#include <array>

#include "kernels/arith/float_environment.hpp"
#include "repro/indices.hpp"
#include "src/core/backend.hpp"

namespace repro::core {

class CallViews {
 public:
  explicit CallViews(const char* operation) : checks{operation} {}

  void read(const NamedView& named) { checks.check_layout(inputs_[input_count_++] = named); }
  void write(const NamedView& named) { checks.check_output_layout(outputs_[output_count_++] = named); }
  void read(const char* name, const ConstIndexView& indices) { read(as_floats(name, indices)); }
  void write(const char* name, const IndexView& indices) { write(as_floats(name, indices)); }

  // Computes or queues a call that derives from this.
  template <class Call>
  static void run(const Call& call, const Context& context) {
    const cpu::DefaultFloatEnvironment environment;
    Backend& backend = Backend::of(context);
    if (!std::ranges::all_of(call.operands().outputs, &NamedView::empty)) backend.run(call);
  }

  void check_memory() const {
    const Operands all = operands();
    for (const NamedView& output : all.outputs) {
      if (output.empty()) continue;
      checks.check_memory(output, all.inputs);
      checks.check_memory(output, {all.outputs.data(), &output});
    }
  }

  [[nodiscard]] Operands operands() const {
    return {checks, {inputs_.data(), input_count_}, {outputs_.data(), output_count_}};
  }

  ViewChecks checks;

 private:
  // A float of their size occupies the same bytes.
  [[nodiscard]] NamedView as_floats(const char* name, const ConstIndexView& indices) const {
    if (indices.type > IndexType::i32) {
      checks.refuse(name, " has index type ", static_cast<int>(indices.type), ", which does not exist");
    }
    const DType dtype = indices.type == IndexType::i32 ? DType::f32 : DType::f64;
    if (reinterpret_cast<std::uintptr_t>(indices.data) % size_of(dtype) != 0) {
      checks.refuse(name, " is at ", indices.data, ", but its indices need a multiple of ", size_of(dtype));
    }
    return {name, ConstVectorView{indices.data, dtype, indices.size, indices.stride}};
  }

  std::array<NamedView, 7> inputs_;
  std::array<NamedView, 3> outputs_;
  std::size_t input_count_ = 0;
  std::size_t output_count_ = 0;
};

}  // namespace repro::core
