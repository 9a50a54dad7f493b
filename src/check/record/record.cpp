#include <fstream>

#include "src/check/commands.hpp"
#include "src/check/diff/matching.hpp"
#include "src/check/record/manifest.hpp"
#include "src/check/report/summaries.hpp"
#include "src/compare/describe.hpp"
#include "src/dumps/faults.hpp"

namespace repro::check {
namespace {

namespace fs = std::filesystem;
using compare::count_text;
using compare::printable;

struct RecordRequest {
  std::string dumps;
  std::string manifest;
  dumps::ReadOptions read;
  NameFilter filter;
};

bool holds_something_else(const fs::path& manifest) {
  if (!fs::is_regular_file(manifest) || fs::is_empty(manifest)) return false;
  std::string start(100, '\0');
  std::ifstream(manifest).read(start.data(), std::ssize(start));
  return start.find("repro-check manifest") == std::string::npos;
}

// A slip in the arguments must not put a manifest in place of a dump.
void protect_dumps(const RecordRequest& request) {
  std::error_code absent;
  const bool is_among_dumps = !without_manifest({}, request.manifest, request.dumps).ignore.empty();
  if (fs::equivalent(request.dumps, request.manifest, absent) ||
      (dumps::looks_like_dump(request.manifest, request.read) &&
       !dumps::is_named_like_json(request.manifest)) ||
      (is_among_dumps && holds_something_else(request.manifest))) {
    dumps::refuse("{} is the name of a dump; give the manifest another, such as golden.json",
                  request.manifest);
  }
}

std::vector<HashedTensor> hash_all(TensorSet& set) {
  Progress progress(set.tensors.size());
  std::vector<HashedTensor> hashed;
  hashed.reserve(set.tensors.size());
  for (const StoredTensor& tensor : set.tensors) {
    hashed.push_back({tensor, hash_of(set, tensor, progress)});
    for (const StoredTensor& aside : tensor.asides) hashed.push_back({aside, hash_of(set, aside, progress)});
  }
  return hashed;
}

void record(const RecordRequest& request) {
  protect_dumps(request);
  TensorSet set(request.dumps, request.read,
                without_manifest(request.filter, request.manifest, request.dumps),
                {.refuses_bad_rows = true});
  if (std::ranges::none_of(set.tensors, &StoredTensor::is_content)) {
    dumps::refuse("nothing to record: no element in {}{}", request.dumps,
                  set.filtered_out > 0 ? " passes --only and --ignore" : "");
  }
  write_manifest(request.manifest,
                 {REPRO_VERSION, this_machine(), request.read, request.filter, hash_all(set)});
  std::vector<std::string> notes = notes_on_matching({}, set.filtered_out, set.has_text);
  std::ranges::copy(notes_on_reading(set), std::back_inserter(notes));
  // Standard output may be the manifest.
  fmt::print(stderr, "Recorded {} in {}\n", count_text(set.tensors.size(), "tensor"),
             printable(request.manifest));
  for (const std::string& note : notes) fmt::print(stderr, "note: {}\n", printable(note));
}

}  // namespace

void add_record_command(CLI::App& app) {
  const auto request = std::make_shared<RecordRequest>();
  CLI::App& command = *app.add_subcommand("record", "Write a small manifest of tensors' hashes, to commit");
  add_path(command, "dumps", "PATH", request->dumps, "A file or a folder, as diff reads them");
  add_path(command, "-o,--output", "FILE", request->manifest, "The manifest to write, such as golden.json");
  add_reading_options(command, request->read, request->filter);
  command.callback([request] { record(*request); });
}

}  // namespace repro::check
