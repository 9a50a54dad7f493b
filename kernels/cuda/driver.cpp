#include "kernels/cuda/driver.hpp"

namespace repro::cuda {
namespace {

constexpr int kGreenVersion = 12040;

Driver find_functions() {
  Driver found;
  const auto find = [&found]<class Function>(const char* name, Function*& function, int version = 12000) {
    void* address = nullptr;
    if (found.status != cudaSuccess) return;
    found.status = cudaGetDriverEntryPointByVersion(name, &address, version, cudaEnableDefault);
    if (found.status == cudaSuccess && address == nullptr) found.status = cudaErrorSymbolNotFound;
    function = reinterpret_cast<Function*>(address);
  };
  find("cuCtxGetCurrent", found.get_current_context);
  find("cuCtxSetCurrent", found.set_current_context);
  find("cuCtxGetId", found.get_context_id);
  find("cuTensorMapEncodeTiled", found.encode_tensor_map);
  int version = 0;
  if (cudaDriverGetVersion(&version) == cudaSuccess && version >= kGreenVersion) {
    find("cuStreamGetGreenCtx", found.get_green_context, kGreenVersion);
    find("cuGreenCtxGetDevResource", found.get_green_resource, kGreenVersion);
  }
  return found;
}

}  // namespace

const Driver& driver() {
  static const Driver functions = find_functions();
  return functions;
}

}  // namespace repro::cuda
