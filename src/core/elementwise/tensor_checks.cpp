#include "src/core/elementwise/tensor_checks.hpp"

#include <algorithm>
#include <cstdlib>

#include "kernels/indices.hpp"

namespace repro::core {
namespace {

constexpr int kMaxTensorElementsLog2 = 56;

std::string bracketed(const std::array<std::int64_t, kMaxDimensions>& numbers, int count) {
  std::string text = "[";
  for (int i = 0; i < count; ++i) text += concatenate(i > 0 ? ", " : "", numbers[i]);
  return text + "]";
}

std::string describe_tensor(const NamedTensor& tensor) {
  return concatenate(tensor.name, " has the shape ", tensor.shape(), " and the strides ",
                     bracketed(tensor.view.strides, tensor.view.dimensions));
}

// The dimensions that have several elements, with their strides' magnitudes, the least first.
struct NearestFirst {
  struct Dimension {
    std::int64_t size = 1;
    std::int64_t stride = 0;
  };

  explicit NearestFirst(const ConstTensorView& view) {
    for (int i = view.dimensions; i-- > 0;) {
      if (view.shape[i] <= 1) continue;
      const Dimension next{view.shape[i], std::abs(view.strides[i])};
      int place = count++;
      for (; place > 0 && all[place - 1].stride > next.stride; --place) all[place] = all[place - 1];
      all[place] = next;
      lowest_offset += std::min<std::int64_t>(view.strides[i], 0) * (next.size - 1);
    }
  }

  std::array<Dimension, kMaxDimensions> all;
  int count = 0;
  std::int64_t lowest_offset = 0;
};

}  // namespace

std::string NamedTensor::shape() const { return bracketed(view.shape, view.dimensions); }

bool NamedTensor::empty() const {
  return std::any_of(view.shape.begin(), view.shape.begin() + view.dimensions,
                     [](std::int64_t size) { return size == 0; });
}

NamedView NamedTensor::cover() const {
  if (empty()) return {name, ConstVectorView{view.data, view.dtype}};
  const NearestFirst sorted(view);
  // The nearest dimensions become one run: those that leave no gap, and more if over two would remain.
  std::int64_t run = 1;
  int next = 0;
  for (; next < sorted.count && (sorted.all[next].stride <= run || sorted.count - next > 2); ++next)
    run += (sorted.all[next].size - 1) * sorted.all[next].stride;
  const void* start = view.data == nullptr
                          ? nullptr
                          : static_cast<const char*>(view.data) + sorted.lowest_offset * size_of(view.dtype);
  if (next == sorted.count) return {name, ConstVectorView{start, view.dtype, run}};
  const NearestFirst::Dimension rows = sorted.all[next];
  const auto slices = next + 1 < sorted.count ? sorted.all[next + 1] : NearestFirst::Dimension{};
  return {name, strided_batch(ConstMatrixView{start, view.dtype, rows.size, run, rows.stride}, slices.size,
                              slices.stride)};
}

void check_tensor(const ViewChecks& checks, const NamedTensor& tensor) {
  const ConstTensorView& view = tensor.view;
  checks.check_layout({tensor.name, ConstVectorView{nullptr, view.dtype}});
  if (view.dimensions < 0 || view.dimensions > kMaxDimensions)
    checks.refuse(tensor.name, " has ", view.dimensions, " dimensions, but must have 0 to ", kMaxDimensions);
  // In f64, which cannot overflow here.
  double elements = 1;
  double span = 0;
  for (int i = 0; i < view.dimensions; ++i) {
    if (view.shape[i] < 0) checks.refuse(describe_tensor(tensor), ", but sizes cannot be negative");
    elements *= static_cast<double>(view.shape[i]);
    span += static_cast<double>(view.shape[i] - 1) * std::abs(static_cast<double>(view.strides[i]));
  }
  if (elements > 0 &&
      std::max(elements, span) > static_cast<double>(std::int64_t{1} << kMaxTensorElementsLog2))
    checks.refuse(describe_tensor(tensor), ", which span more than 2^", kMaxTensorElementsLog2, " elements");
}

void check_output_tensor(const ViewChecks& checks, const NamedTensor& tensor) {
  check_tensor(checks, tensor);
  if (tensor.empty()) return;
  const NearestFirst sorted(tensor.view);
  std::int64_t span = 1;
  for (int i = 0; i < sorted.count; ++i) {
    if (sorted.all[i].stride < span) {
      checks.refuse(describe_tensor(tensor),
                    ", so its elements may overlap: each stride must step over all smaller ones");
    }
    span += (sorted.all[i].size - 1) * sorted.all[i].stride;
  }
}

void check_below_f64(const ViewChecks& checks, const char* what, DType dtype) {
  if (dtype == DType::f64)
    fail(Status::unsupported, checks.operation, ": ", what, " is f64, but must be f16, bf16 or f32");
}

NamedView checked_indices(const ViewChecks& checks, const char* what, const ConstIndexView& indices) {
  if (indices.type != IndexType::i64 && indices.type != IndexType::i32)
    checks.refuse(what, " has the index type ", static_cast<int>(indices.type), ", which does not exist");
  const DType of_same_size = indices.type == IndexType::i64 ? DType::f64 : DType::f32;
  const NamedView named{what, ConstVectorView{indices.data, of_same_size, indices.size, indices.stride}};
  checks.check_layout(named);
  return named;
}

void check_table_rows(const ViewChecks& checks, const char* what, const ConstIndexView& indices,
                      std::int64_t rows) {
  for (std::int64_t i = 0; i < indices.size; ++i) {
    const std::int64_t row = load_index(indices, i);
    if (row < 0 || row >= rows)
      checks.refuse(what, "[", i, "] is ", row, ", but the table has ", rows, " rows");
  }
}

}  // namespace repro::core
