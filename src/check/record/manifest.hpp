// The stored form of `record`: JSON with one line for each tensor. docs/guide/run-and-record.md describes it.
#pragma once

#include "src/check/diff/progress.hpp"
#include "src/check/diff/tensor_set.hpp"
#include "src/check/record/machine.hpp"

namespace repro::check {

struct HashedTensor {
  StoredTensor stored;
  std::string hash;
};

// Reads the tensor to its end.
std::string hash_of(TensorSet& set, const StoredTensor& tensor, Progress& progress);

// The filter, with the manifest ignored if it lies among the dumps.
NameFilter without_manifest(NameFilter filter, const std::filesystem::path& manifest,
                            const std::filesystem::path& dumps);

struct Manifest {
  std::string library_version;
  Machine machine;
  // What `record` was given, so that `verify` reads the same tensors in the same way.
  dumps::ReadOptions read;
  NameFilter filter;
  std::vector<HashedTensor> tensors;  // with the tables' asides among them
};

// Sorts the tensors by name. Both throw std::runtime_error, with the file's name and the fault.
void write_manifest(const std::filesystem::path& path, Manifest manifest);
Manifest read_manifest(const std::filesystem::path& path);

}  // namespace repro::check
