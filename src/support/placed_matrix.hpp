// A copy of a HostMatrix, or of a stack of them, where a context can work.
#pragma once

#include <optional>

#include "src/support/buffer.hpp"
#include "src/support/host_matrix.hpp"

namespace repro::support {

// The original must outlive it.
class PlacedMatrix {
 public:
  PlacedMatrix(const HostMatrix& original, Device device)
      : original_(&original), elements_(device, original.bytes()) {
    if (!original.is_scattered()) return;
    std::vector<void*> pointers(original.count());
    for (std::int64_t matrix = 0; matrix < original.count(); ++matrix) pointers[matrix] = view(matrix).data;
    pointers_.emplace(device, std::as_bytes(std::span(pointers)));
  }

  [[nodiscard]] MatrixView view(std::int64_t matrix = 0) const {
    return original_->view_in(elements_.data(), matrix);
  }

  [[nodiscard]] MatrixBatch batch() const {
    if (!pointers_) return strided_batch(view(), original_->count(), original_->batch_stride());
    MatrixView shape = view();
    shape.data = nullptr;
    return {original_->count(), shape, 0, reinterpret_cast<void* const*>(pointers_->data())};
  }

  // Copies the original again.
  void reset() { elements_.write(original_->bytes()); }

  [[nodiscard]] HostMatrix read() const {
    HostMatrix result = *original_;
    elements_.read(result.bytes());
    return result;
  }

 private:
  const HostMatrix* original_;
  Buffer elements_;
  std::optional<Buffer> pointers_;
};

}  // namespace repro::support
