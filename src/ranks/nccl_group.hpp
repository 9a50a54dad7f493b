#pragma once

#include <nccl.h>

#include <string_view>

namespace repro {

// Whether this thread is between ncclGroupStart and ncclGroupEnd. NCCL has no call that tells. But only the
// end of an outermost group looks at its argument, so we end an empty group of our own with a blank one,
// which NCCL refuses unless the caller's group is around it. That group is left as it was.
inline bool is_inside_nccl_group() {
  ncclSimInfo_t blank{};
  ncclGroupStart();
  return ncclGroupSimulateEnd(&blank) == ncclSuccess;
}

// NCCL keeps that refusal as its last error.
inline bool is_left_by_group_check(std::string_view last_error) {
  return last_error.find("ncclSimInfo_t") != std::string_view::npos;
}

}  // namespace repro
