#include "kernels/cuda/driver.hpp"

namespace repro::cuda {
namespace {

Driver find_functions() {
  Driver found;
  const auto find = [&found]<class Function>(const char* name, Function*& function) {
    void* address = nullptr;
    if (found.status != cudaSuccess) return;
    found.status = cudaGetDriverEntryPointByVersion(name, &address, 12000, cudaEnableDefault);
    if (found.status == cudaSuccess && address == nullptr) found.status = cudaErrorSymbolNotFound;
    function = reinterpret_cast<Function*>(address);
  };
  find("cuCtxGetCurrent", found.get_current_context);
  find("cuCtxSetCurrent", found.set_current_context);
  find("cuCtxGetId", found.get_context_id);
  find("cuTensorMapEncodeTiled", found.encode_tensor_map);
  return found;
}

}  // namespace

const Driver& driver() {
  static const Driver functions = find_functions();
  return functions;
}

}  // namespace repro::cuda
