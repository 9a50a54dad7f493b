#include "repro/testing/host_tensor.hpp"

#include <cstring>

#include "src/compare/describe.hpp"
#include "src/compare/long_double.hpp"
#include "src/compare/streams.hpp"
#include "src/core/view_checks.hpp"
#include "src/testing/tensor_info.hpp"

namespace repro {
namespace {

constexpr core::ViewChecks kChecks{"HostTensor", core::Types::of_products};

std::vector<std::byte> packed(const core::NamedView& named) {
  kChecks.check_layout(named);
  kChecks.check_pointer(named);
  if (named.empty()) return {};
  const ConstMatrixView& view = named.view;
  const std::int64_t size = size_of(view.dtype);
  const std::int64_t run = view.col_stride == 1 ? view.cols : 1;
  std::vector<std::byte> bytes(view.rows * view.cols * size);
  for (std::int64_t row = 0; row < view.rows; ++row) {
    for (std::int64_t col = 0; col < view.cols; col += run) {
      const std::int64_t offset = row * view.row_stride + col * view.col_stride;
      std::memcpy(&bytes[(row * view.cols + col) * size],
                  static_cast<const std::byte*>(view.data) + offset * size, run * size);
    }
  }
  return bytes;
}

}  // namespace

HostTensor::HostTensor(const ConstVectorView& view)
    : type_(name(view.dtype)), shape_{view.size}, bytes_(packed({"the view", view})) {}

HostTensor::HostTensor(const ConstMatrixView& view)
    : type_(name(view.dtype)), shape_{view.rows, view.cols}, bytes_(packed({"the view", view})) {}

HostTensor::HostTensor(const void* data, std::string_view type, std::vector<std::int64_t> shape)
    : shape_(std::move(shape)) {
  const auto element_type = compare::element_type_named(type);
  if (!element_type) kChecks.refuse("there is no type \"", compare::printable(type), '"');
  type_ = name(*element_type);
  auto size_bytes = static_cast<std::int64_t>(size_of(*element_type));
  for (const std::int64_t extent : shape_) {
    if (extent < 0 || __builtin_mul_overflow(size_bytes, extent, &size_bytes)) {
      kChecks.refuse(*this, " has an impossible shape");
    }
  }
  if (data == nullptr && size_bytes > 0) kChecks.refuse(*this, " is at a null pointer");
  const auto* first = static_cast<const std::byte*>(data);
  bytes_.assign(first, first + size_bytes);
  compare::MemoryStream elements(bytes_);
  if (element_type == compare::ElementType::long_double && compare::has_padding(elements))
    compare::clear_padding(bytes_);
}

std::ostream& operator<<(std::ostream& out, const HostTensor& tensor) {
  return out << compare::describe(detail::info_of(tensor));
}

}  // namespace repro
