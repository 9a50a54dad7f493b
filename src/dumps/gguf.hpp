// GGUF, the files of ggml and llama.cpp: keys and values, and then tensors.
#pragma once

#include "src/dumps/storage/binary_dump.hpp"

namespace repro::dumps {

inline constexpr std::string_view kGgufMagic = "GGUF";

void read_gguf(const InputFile& file, BinaryDump& dump);

}  // namespace repro::dumps
