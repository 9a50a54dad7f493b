// One ONNX TensorProto, such as the output_0.pb of a model's test data.
#pragma once

#include "src/dumps/storage/binary_dump.hpp"

namespace repro::dumps {

// Throws NotUnderstood for any other protobuf message.
void read_onnx_tensor(const InputFile& file, BinaryDump& dump);

}  // namespace repro::dumps
