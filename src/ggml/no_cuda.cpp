// Takes the place of cuda.cpp in a build without CUDA.
#include "src/ggml/hardware.hpp"

namespace repro::ggml {

std::vector<std::unique_ptr<Hardware>> find_gpus() { return {}; }

}  // namespace repro::ggml
