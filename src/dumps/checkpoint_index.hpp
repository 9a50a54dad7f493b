// A checkpoint that is cut into shards, with an index such as model.safetensors.index.json.
#pragma once

#include <map>
#include <set>

#include "src/dumps/dump.hpp"

namespace repro::dumps {

// The names of the tensors in each shard, by the shard's path from the index's folder.
using CheckpointIndex = std::map<std::string, std::set<std::string>>;

// Nothing if the file is no such index.
std::optional<CheckpointIndex> read_checkpoint_index(const std::filesystem::path& path);

// All that the shards hold, as if it were one file. Throws if a shard lacks a tensor that the index lists.
std::unique_ptr<Dump> open_checkpoint(const std::filesystem::path& path, const CheckpointIndex& index,
                                      const ReadOptions& options);

}  // namespace repro::dumps
