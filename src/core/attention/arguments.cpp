#include "src/core/attention/arguments.hpp"

#include <algorithm>
#include <numeric>

namespace repro::core {
namespace {

struct HeadsAxis {
  std::int64_t size;
  std::int64_t stride;
};

std::array<HeadsAxis, 4> axes_of(const ConstHeadsView& view) {
  const auto axis = [](std::int64_t size, std::int64_t stride) {
    return HeadsAxis{size, size > 1 ? stride : 0};
  };
  return {axis(view.batch, view.batch_stride), axis(view.tokens, view.token_stride),
          axis(view.heads, view.head_stride), axis(view.width, view.element_stride)};
}

std::array<HeadsAxis, 4> innermost_first(const ConstHeadsView& view) {
  auto axes = axes_of(view);
  std::ranges::sort(axes, {}, [](const HeadsAxis& axis) { return std::abs(axis.stride); });
  return axes;
}

// Joins each axis that carries on where the one before it ends. The axes that this frees come last.
std::array<HeadsAxis, 4> joined_axes(const ConstHeadsView& view) {
  std::array<HeadsAxis, 4> joined{{{1, 0}, {1, 0}, {1, 0}, {1, 0}}};
  int count = 0;
  for (const HeadsAxis& axis : innermost_first(view)) {
    if (axis.stride == 0) continue;
    if (count > 0 && axis.stride == joined[count - 1].size * joined[count - 1].stride) {
      joined[count - 1].size *= axis.size;
    } else {
      joined[count++] = axis;
    }
  }
  return joined;
}

template <class Void>
StridedHeads<Void> for_kernels(const BasicHeadsView<Void>& view) {
  const auto axes = axes_of(view);
  return {view.data, view.dtype, axes[0].stride, axes[1].stride, axes[2].stride, axes[3].stride};
}

std::string describe_strides(const char* name, const ConstHeadsView& view) {
  return concatenate(name, " is ", describe(shape_of(view)), " with strides ", view.batch_stride, ", ",
                     view.token_stride, ", ", view.head_stride, " and ", view.element_stride);
}

}  // namespace

std::string describe(const HeadsShape& shape) {
  return concatenate(shape[0], "x", shape[1], "x", shape[2], "x", shape[3]);
}

// The result has three axes, and covers the view: the outer two become one.
NamedView HeadsArguments::checked(const char* name, const ConstHeadsView& view) const {
  constexpr std::int64_t kMaxSpan = std::int64_t{1} << 54;
  const HeadsShape shape = shape_of(view);
  if (std::ranges::min(shape) < 0 || std::ranges::max(shape) > kMaxAttentionLength) {
    checks.refuse(name, " is ", describe(shape), ", but sizes must be from 0 to ", kMaxAttentionLength);
  }
  if (std::ranges::min(shape) == 0) return {name, ConstMatrixView{view.data, view.dtype}};
  for (const HeadsAxis& axis : axes_of(view)) {
    if (axis.stride > kMaxSpan / axis.size || axis.stride < -kMaxSpan / axis.size) {
      checks.refuse(describe_strides(name, view), ", which spans more than 2^54 elements");
    }
  }
  const auto [cols, rows, inner, outer] = joined_axes(view);
  const std::int64_t stride = std::max<std::int64_t>(std::gcd(inner.stride, outer.stride), 1);
  const std::int64_t inner_reach = (inner.size - 1) * inner.stride;
  const std::int64_t outer_reach = (outer.size - 1) * outer.stride;
  const std::int64_t first = std::min<std::int64_t>(inner_reach, 0) + std::min<std::int64_t>(outer_reach, 0);
  const void* data =
      view.data == nullptr ? nullptr : static_cast<const char*>(view.data) + first * size_of(view.dtype);
  const std::int64_t count = (std::abs(inner_reach) + std::abs(outer_reach)) / stride + 1;
  return {name, ConstMatrixBatch{
                    count, {data, view.dtype, rows.size, cols.size, rows.stride, cols.stride}, stride}};
}

StridedHeads<const void> HeadsArguments::read(const char* name, const ConstHeadsView& view) {
  inputs_.at(input_count_++) = checked(name, view);
  return for_kernels(view);
}

StridedHeads<void> HeadsArguments::write(const char* name, const HeadsView& view) {
  const NamedView& named = outputs_.at(output_count_++) = checked(name, view);
  if (named.empty()) return for_kernels(view);
  std::int64_t reach = 0;
  for (const HeadsAxis& axis : innermost_first(view)) {
    if (axis.size > 1 && std::abs(axis.stride) <= reach) {
      checks.refuse(describe_strides(name, view),
                    ", so its elements may overlap: each stride must step over all smaller ones");
    }
    reach += (axis.size - 1) * std::abs(axis.stride);
  }
  return for_kernels(view);
}

void HeadsArguments::note_input(const NamedView& named) {
  checks.check_layout(named);
  inputs_.at(input_count_++) = named;
}

Integers HeadsArguments::read_integers(const char* name, const ConstVectorView& view, std::int64_t size) {
  require_type(name, view.dtype, {DType::i32});
  if (view.size != size) checks.refuse(name, " has ", view.size, " elements but must have ", size);
  note_input({name, view});
  return {static_cast<const std::int32_t*>(never_null(view.data)), view.stride};
}

void HeadsArguments::require_type(const char* name, DType dtype, std::initializer_list<DType> allowed) const {
  if (std::ranges::find(allowed, dtype) != allowed.end()) return;
  std::string choices;
  for (const DType* each = allowed.begin(); each != allowed.end(); ++each) {
    if (std::find(allowed.begin(), each, *each) != each) continue;
    choices += concatenate(choices.empty() ? "" : " or ", repro::name(*each));
  }
  checks.refuse(name, " is ", repro::name(dtype), " but must be ", choices);
}

void HeadsArguments::require_shape(const char* name, const ConstHeadsView& view,
                                   const HeadsShape& shape) const {
  if (shape_of(view) == shape) return;
  checks.refuse(name, " is ", describe(shape_of(view)), " but must be ", describe(shape),
                " (batch x tokens x heads x width)");
}

bool HeadsArguments::has_output() const {
  return !std::ranges::all_of(operands().outputs, &NamedView::empty);
}

void HeadsArguments::check_memory() const {
  const Operands all = operands();
  all.for_each([this](const NamedView& named) { checks.check_pointer(named); });
  for (const NamedView& output : all.outputs) {
    if (output.empty()) continue;
    const Footprint written = output.footprint();
    all.for_each([&](const NamedView& other) {
      if (&other != &output && written.overlaps(other.footprint())) {
        checks.refuse(output.name, " (at ", output.view.data, ") overlaps ", other.name, " (at ",
                      other.view.data, ")");
      }
    });
  }
}

}  // namespace repro::core
