#include "src/core/view_checks.hpp"

namespace repro::core {
namespace {

// Of a matrix's elements, and of the distance between two of them.
constexpr int kMaxElementsLog2 = 56;
constexpr std::int64_t kMaxElements = std::int64_t{1} << kMaxElementsLog2;

bool within_limit(std::int64_t count, std::int64_t factor) {
  std::int64_t product = 0;
  return !__builtin_mul_overflow(count, factor, &product) && product <= kMaxElements &&
         product >= -kMaxElements;
}

std::string describe_size(const NamedView& named) {
  return named.is_vector ? concatenate(named.name, " has ", named.shape(), " elements")
                         : concatenate(named.name, " is ", named.shape());
}

std::string describe_layout(const NamedView& named) {
  const ConstMatrixView& view = named.view;
  if (named.count != 1) {
    return concatenate(describe_size(named), " with strides ", named.batch_stride, ", ", view.row_stride,
                       " and ", view.col_stride);
  }
  return named.is_vector
             ? concatenate(describe_size(named), " with stride ", view.col_stride)
             : concatenate(describe_size(named), " with strides ", view.row_stride, " and ", view.col_stride);
}

}  // namespace

std::string NamedView::shape() const {
  return (count != 1 ? concatenate(count, "x") : "") +
         (is_vector ? concatenate(view.cols) : concatenate(view.rows, "x", view.cols));
}

void ViewChecks::check_mode(Mode mode) const {
  if (!exists(mode)) refuse("there is no mode ", static_cast<int>(mode));
}

void ViewChecks::check_unusual_layout(const NamedView& named) const {
  const ConstMatrixView& view = named.view;
  if (!exists(view.dtype)) {
    refuse(named.name, " has type ", static_cast<int>(view.dtype), ", which does not exist");
  }
  if (!takes(view.dtype)) {
    fail(Status::unsupported, operation, ": ", named.name, " is ", name(view.dtype),
         ", but must be f16, bf16, f32 or f64");
  }
  if (view.rows < 0 || view.cols < 0 || named.count < 0)
    refuse(describe_size(named), ", but sizes cannot be negative");
  if (named.empty()) return;
  if (!within_limit(view.rows, view.cols) || !within_limit(view.rows - 1, view.row_stride) ||
      !within_limit(view.cols - 1, view.col_stride) || !within_limit(named.count, view.rows * view.cols) ||
      !within_limit(named.count - 1, named.batch_stride)) {
    refuse(describe_layout(named), ", which spans more than 2^", kMaxElementsLog2, " elements");
  }
}

void ViewChecks::check_output_layout(const NamedView& named) const {
  check_layout(named);
  if (named.empty()) return;
  if (overlaps_itself(named.view)) refuse(describe_layout(named), ", so its elements overlap");
  if (may_overlap_each_other(named.view, named.count, named.batch_stride)) {
    refuse(describe_layout(named),
           ", so its matrices may overlap: each stride must step over all smaller ones");
  }
}

void ViewChecks::check_same_type(const NamedView& left, const NamedView& right) const {
  if (left.view.dtype == right.view.dtype) return;
  refuse(left.name, " is ", name(left.view.dtype), " but ", right.name, " is ", name(right.view.dtype));
}

void ViewChecks::check_pointer(const NamedView& named) const {
  const ConstMatrixView& view = named.view;
  if (named.empty()) return;
  if (view.data == nullptr) refuse(named.name, " is null but has ", named.shape(), " elements");
  if ((reinterpret_cast<std::uintptr_t>(view.data) & (size_of(view.dtype) - 1)) != 0) {
    refuse(named.name, " is at ", view.data, ", but ", name(view.dtype), " needs a multiple of ",
           size_of(view.dtype));
  }
}

void ViewChecks::check_memory(const NamedView& output, std::span<const NamedView> inputs) const {
  check_pointer(output);
  const Footprint written = output.footprint();
  for (const NamedView& input : inputs) {
    if (input.empty()) continue;
    check_pointer(input);
    if (written.overlaps(input.footprint())) {
      refuse(output.name, " (", output.shape(), " at ", output.view.data, ") overlaps ", input.name, " (",
             input.shape(), " at ", input.view.data, ")");
    }
  }
}

}  // namespace repro::core
