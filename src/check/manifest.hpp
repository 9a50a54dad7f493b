// The stored form of `record`: JSON with one line for each tensor. docs/run-and-record.md describes it.
#pragma once

#include "src/check/machine.hpp"
#include "src/check/progress.hpp"
#include "src/check/tensor_set.hpp"

namespace repro::check {

struct HashedTensor {
  StoredTensor stored;
  std::string hash;
};

// Reads the tensor to its end.
std::string hash_of(TensorSet& set, const StoredTensor& tensor, Progress& progress);

struct Manifest {
  std::string library_version;
  Machine machine;
  // What `record` was given, so that `verify` reads the same tensors in the same way.
  dumps::ReadOptions read;
  NameFilter filter;
  std::vector<HashedTensor> tensors;
};

// Sorts the tensors by name. Both throw std::runtime_error, with the file's name and the fault.
void write_manifest(const std::filesystem::path& path, Manifest manifest);
Manifest read_manifest(const std::filesystem::path& path);

}  // namespace repro::check
