// The readers that `open_dump` chooses among. Each lists the tensors of the dump's file in it.
#pragma once

#include "src/dumps/storage/binary_dump.hpp"

namespace repro::dumps {

// Tensors are in their recorded order, or else in that of their names.
void read_safetensors(BinaryDump& dump);

// NumPy's files: one array, or a zip archive of them.
inline constexpr std::string_view kNpyMagic = "\x93NUMPY";
void read_npy(BinaryDump& dump);
void read_npz(BinaryDump& dump);

// The files of torch.save: a pickle that describes the values, and the bytes of each tensor's storage. From
// PyTorch 1.6 on, each is a member of a zip archive.
bool is_torch_archive(const ZipArchive& archive);
void read_torch(BinaryDump& dump);
// Before that, they follow each other in one file.
bool has_legacy_torch_mark(std::string_view start);
void read_legacy_torch(BinaryDump& dump);

// GGUF, the files of ggml and llama.cpp: keys and values, and then tensors.
inline constexpr std::string_view kGgufMagic = "GGUF";
void read_gguf(BinaryDump& dump);

// One ONNX TensorProto, such as the output_0.pb of a model's test data. Throws NotUnderstood for any other
// protobuf message.
void read_onnx_tensor(BinaryDump& dump);

// JSON and JSON Lines. Several documents, such as one on each line, are read as a list of them.
void read_json(BinaryDump& dump);
// For files whose names do not say. The second parses all of the file.
bool starts_like_json(std::string_view start);
bool is_json(const InputFile& file);

}  // namespace repro::dumps
