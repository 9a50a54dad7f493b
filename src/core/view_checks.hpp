// What every operation asks of its arguments. Each message starts with the operation's name.
#pragma once

#include <span>

#include "kernels/strided_matrix.hpp"
#include "repro/options.hpp"
#include "src/core/fail.hpp"
#include "src/core/footprint.hpp"

namespace repro::core {

struct NamedView {
  NamedView() = default;
  NamedView(const char* what, const ConstMatrixView& matrix) : name(what), view(matrix) {}
  NamedView(const char* what, const ConstMatrixBatch& batch)
      : name(what), view(batch.first), count(batch.count), batch_stride(batch.count > 1 ? batch.stride : 0) {}
  // As one row.
  NamedView(const char* what, const ConstVectorView& vector)
      : name(what), view{vector.data, vector.dtype, 1, vector.size, 0, vector.stride}, is_vector(true) {}

  // "3x4", "2x3x4" for a batch, or "12" for a vector.
  [[nodiscard]] std::string shape() const;
  [[nodiscard]] bool empty() const { return view.rows == 0 || view.cols == 0 || count == 0; }
  [[nodiscard]] Footprint footprint() const { return Footprint(view, count, batch_stride); }

  const char* name = nullptr;
  ConstMatrixView view;
  bool is_vector = false;
  std::int64_t count = 1;
  std::int64_t batch_stride = 0;
};

// Whether a value is one of its enumerators, each of which has a name.
bool exists(auto value) { return name(value) != "unknown"; }

// What an operation's views may hold: f16 to f64, or 8-bit floats and integers too.
enum class Types : std::uint8_t { floats, of_products };

struct ViewChecks {
  template <class... Parts>
  [[noreturn]] void refuse(const Parts&... parts) const {
    fail(Status::invalid_argument, operation, ": ", parts...);
  }

  void check_mode(Mode mode) const;
  // The operation takes the type, and no offset in bytes can overflow.
  void check_layout(const NamedView& named) const {
    const ConstMatrixView& view = named.view;
    const auto any = static_cast<std::uint64_t>(view.rows | view.cols | view.row_stride | view.col_stride);
    if (any >= 1 << 28 || !takes(view.dtype) || named.count != 1) check_unusual_layout(named);
  }
  // Also, no two elements share an address.
  void check_output_layout(const NamedView& named) const;
  void check_same_type(const NamedView& left, const NamedView& right) const;
  // Not null, and aligned.
  void check_pointer(const NamedView& named) const;
  // The pointers of all that are not empty, and that the output is clear of the inputs.
  void check_memory(const NamedView& output, std::span<const NamedView> inputs) const;

  const char* operation;
  Types types = Types::floats;

 private:
  [[nodiscard]] bool takes(DType dtype) const {
    return detail::is_half_to_f64(dtype) ||
           (types == Types::of_products && (detail::is_fp8(dtype) || detail::is_integer(dtype)));
  }
  void check_unusual_layout(const NamedView& named) const;
};

// A view as a kernel's problem holds it.
template <class Void>
StridedMatrix<Void> without_sizes(const BasicMatrixView<Void>& view) {
  return {view.data, view.dtype, view.row_stride, view.col_stride};
}

// All the memory that a call reads and writes, as far as the host can know it. Empty views are not used.
struct Operands {
  const ViewChecks& checks;
  std::span<const NamedView> inputs;
  std::span<const NamedView> outputs;

  void for_each(const auto& visit) const {
    for (const std::span<const NamedView> views : {outputs, inputs}) {
      for (const NamedView& named : views) {
        if (!named.empty()) visit(named);
      }
    }
  }
};

}  // namespace repro::core
