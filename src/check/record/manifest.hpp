// The stored form of `record`: JSON with one line for each tensor. docs/guide/run-and-record.md describes it.
#pragma once

#include "src/check/diff/progress.hpp"
#include "src/check/diff/tensor_set.hpp"

namespace repro::check {

// What may explain a change of bits, by name: "cpu", "gpu" and "system". It holds no host name or time, so
// it stays the same from run to run.
using Machine = std::map<std::string, std::string>;

Machine this_machine();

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
