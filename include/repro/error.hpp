/// @file
/// How calls fail.
#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>

namespace repro {

/// The kinds of failure.
enum class Status : std::uint8_t {
  invalid_argument = 1,  ///< The call is wrong on every device.
  unsupported,           ///< This device, or this release, does not offer what was asked.
  scratch_too_small,     ///< The context's scratch is below the call's minimum.
  no_device,             ///< There is no GPU or driver, or the library was built without CUDA.
  out_of_memory,         ///< Memory or threads ran out.
  device_error,          ///< CUDA reported a failure.
  transport_error,       ///< MPI or NCCL reported a failure.
};

/// What the library throws. `what()` names the cause and the values involved.
class Error : public std::runtime_error {
 public:
  /// A failure of that kind, whose `what()` is the message.
  Error(Status status, const std::string& message) : std::runtime_error(message), status_(status) {}

  /// The kind of failure.
  [[nodiscard]] Status status() const noexcept { return status_; }

 private:
  Status status_;
};

}  // namespace repro
