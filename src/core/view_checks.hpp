// What every operation asks of its arguments. Each message starts with the operation's name.
#pragma once

#include <span>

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

struct ViewChecks {
  template <class... Parts>
  [[noreturn]] void refuse(const Parts&... parts) const {
    fail(Status::invalid_argument, operation, ": ", parts...);
  }

  void check_mode(Mode mode) const;
  void check_options(const GemmOptions& options) const;
  // The operation takes the type, and no offset in bytes can overflow.
  void check_layout(const NamedView& named) const {
    const ConstMatrixView& view = named.view;
    const auto any = static_cast<std::uint64_t>(view.rows | view.cols | view.row_stride | view.col_stride);
    if (any >= 1 << 28 || view.dtype > last_type || named.count != 1) check_unusual_layout(named);
  }
  // Also, no two elements share an address.
  void check_output_layout(const NamedView& named) const;
  void check_same_type(const NamedView& left, const NamedView& right) const;
  // Not null, and aligned.
  void check_pointer(const NamedView& named) const;
  // The pointers of all that are not empty, and that the output is clear of the inputs.
  void check_memory(const NamedView& output, std::span<const NamedView> inputs) const;

  const char* operation;
  DType last_type = DType::f64;

 private:
  void check_unusual_layout(const NamedView& named) const;
};

}  // namespace repro::core
