#include "src/check/record.hpp"

#include "src/check/manifest.hpp"
#include "src/check/matching.hpp"
#include "src/check/progress.hpp"
#include "src/compare/describe.hpp"
#include "src/support/command_line.hpp"
#include "src/support/hash.hpp"

namespace repro::check {
namespace {

namespace fs = std::filesystem;
using compare::count_text;
using compare::printable;

struct Request {
  std::string dumps;
  std::string manifest;
  dumps::ReadOptions read;
  NameFilter filter;
  bool list_all = false;
};

std::string hash_of(TensorSet& set, const StoredTensor& tensor, Progress& progress) {
  progress.begin_tensor();
  support::Hash hash;
  const auto stream = progress.watch(set.read(tensor));
  for (auto piece = stream->next(); !piece.empty(); piece = stream->next()) hash.add(piece);
  return hash.hex();
}

void print_notes(const TensorSet& set) {
  std::vector<std::string> notes = set.notes;
  if (!set.skipped_files.empty()) {
    notes.push_back(fmt::format("skipped {} in no known format; the first is {}",
                                count_text(set.skipped_files.size(), "file"), set.skipped_files.front()));
  }
  if (set.filtered_out > 0)
    notes.push_back("the recorded name filters left out " + count_text(set.filtered_out, "tensor"));
  if (set.has_text) notes.emplace_back("a match in text proves only the printed digits");
  for (const std::string& note : notes) fmt::print("Note: {}\n", printable(note));
}

// A slip in the arguments must not put a manifest in place of a dump.
void protect_dumps(const Request& request) {
  std::error_code absent;
  if (fs::equivalent(request.dumps, request.manifest, absent) ||
      dumps::looks_like_dump(request.manifest, request.read)) {
    throw std::runtime_error(
        fmt::format("{} is the name of a dump; give the manifest another, such as golden.json",
                    printable(request.manifest)));
  }
}

std::vector<HashedTensor> hash_all(TensorSet& set) {
  Progress progress(set.tensors.size());
  std::vector<HashedTensor> hashed;
  hashed.reserve(set.tensors.size());
  for (const StoredTensor& tensor : set.tensors) hashed.push_back({tensor, hash_of(set, tensor, progress)});
  return hashed;
}

void record(const Request& request) {
  protect_dumps(request);
  TensorSet set(request.dumps, request.read, request.filter);
  if (set.tensors.empty()) {
    throw std::runtime_error(fmt::format("nothing to record: no tensor in {}{}", printable(request.dumps),
                                         set.filtered_out > 0 ? " passes --only and --ignore" : ""));
  }
  write_manifest(request.manifest,
                 {REPRO_VERSION, this_machine(), request.read, request.filter, hash_all(set)});
  // The manifest may be going to standard output.
  if (!fs::is_regular_file(fs::symlink_status(request.manifest))) return;
  fmt::print("Recorded {} in {}\n", count_text(set.tensors.size(), "tensor"), printable(request.manifest));
  print_notes(set);
}

struct Findings {
  std::size_t same = 0;
  std::size_t changed = 0;
  std::size_t missing = 0;
  std::size_t added = 0;
  std::size_t left_out = 0;
  bool joined_lone_tensors = false;
  std::vector<std::string> lines;

  void add(std::size_t& count, std::string_view kind, const std::string& name, const std::string& detail) {
    ++count;
    lines.push_back(
        fmt::format("  {:7}  {}  {}", kind, name.empty() ? "(no name)" : printable(name), detail));
  }
};

bool is_wanted(const Match& match, NameFilter filter) {
  if (match.in_runs[0] != nullptr) return selects(filter, *match.in_runs[0]);
  // The manifest keeps no file's extension, so a missing tensor is wanted if its file may have had the one
  // asked for.
  StoredTensor missing = *match.in_runs[1];
  missing.file_path = missing.file_key;
  for (const std::string& pattern : std::vector(filter.only))
    filter.only.push_back(fs::path(pattern).replace_extension());
  return selects(filter, missing);
}

Findings compare_with(const Manifest& manifest, const TensorSet& set, const NameFilter& filter) {
  // The second set lends the recorded tensors to diff's matching, and is never read.
  std::vector<TensorSet> sets(2, set);
  sets[1].tensors.clear();
  for (const HashedTensor& tensor : manifest.tensors) sets[1].tensors.push_back(tensor.stored);

  Findings findings;
  const std::vector<Match> matches = match_tensors(sets);
  Progress progress(matches.size());
  for (const Match& match : matches) {
    const StoredTensor* now = match.in_runs[0];
    const StoredTensor* then = match.in_runs[1];
    findings.joined_lone_tensors |= match.names_differ;
    if (!is_wanted(match, filter)) {
      ++findings.left_out;
    } else if (now == nullptr) {
      findings.add(findings.missing, "missing", match.name, describe(then->info));
    } else if (const std::string hash = hash_of(sets[0], *now, progress); then == nullptr) {
      findings.add(findings.added, "new", match.name, describe(now->info));
    } else if (now->info.type != then->info.type || now->info.shape != then->info.shape) {
      findings.add(findings.changed, "changed", match.name,
                   fmt::format("was {}, is {}", describe(then->info), describe(now->info)));
    } else if (hash != manifest.tensors[then - sets[1].tensors.data()].hash) {
      findings.add(findings.changed, "changed", match.name, describe(now->info) + " has other values");
    } else {
      ++findings.same;
    }
  }
  return findings;
}

void print_circumstances(const Manifest& manifest) {
  Machine then = manifest.machine;
  Machine now = this_machine();
  then["library version"] = manifest.library_version;
  now["library version"] = REPRO_VERSION;
  bool same = true;
  for (const auto& [key, value] : now) {
    if (then[key] == value) continue;
    fmt::print("The {} differs: recorded with {}, now {}\n", key,
               then[key].empty() ? "unknown" : printable(then[key]), printable(value));
    same = false;
  }
  if (same) fmt::print("The machine and the library version are as recorded.\n");
}

int verify(const Request& request) {
  constexpr std::size_t kListed = 20;
  if (fs::is_directory(request.manifest)) {
    throw std::runtime_error(
        fmt::format("{} is a folder; the manifest comes first, then the dumps", printable(request.manifest)));
  }
  Manifest manifest = read_manifest(request.manifest);
  if (request.read.type) manifest.read.type = request.read.type;
  if (request.read.shape) manifest.read.shape = request.read.shape;
  const TensorSet set(request.dumps, manifest.read, manifest.filter);
  const Findings findings = compare_with(manifest, set, request.filter);
  const bool passed = findings.lines.empty();
  if (passed && findings.same == 0)
    throw std::runtime_error("nothing to verify: no tensor passes --only and --ignore");

  if (passed) {
    fmt::print("IDENTICAL: {} as recorded\n", count_text(findings.same, "tensor"));
  } else {
    fmt::print("DIFFERENT: {} changed, {} missing, {} new; {} as recorded\n", count_text(findings.changed),
               count_text(findings.missing), count_text(findings.added), count_text(findings.same));
  }
  const std::size_t listed =
      request.list_all ? findings.lines.size() : std::min(kListed, findings.lines.size());
  for (const std::string& line : std::span(findings.lines).first(listed)) fmt::print("{}\n", line);
  if (listed < findings.lines.size())
    fmt::print("  and {} more, which --all lists\n", count_text(findings.lines.size() - listed));
  print_circumstances(manifest);
  if (findings.joined_lone_tensors) fmt::print("Note: lone tensors were matched whatever their names\n");
  if (findings.left_out > 0)
    fmt::print("Note: the name filters left out {}\n", count_text(findings.left_out, "tensor"));
  print_notes(set);
  return passed ? 0 : support::kExitDifferent;
}

}  // namespace

void add_record_command(CLI::App& app) {
  const auto request = std::make_shared<Request>();
  CLI::App& command = *app.add_subcommand("record", "Write a small manifest of tensors' hashes, to commit");
  command.add_option("dumps", request->dumps, "A file or a folder")->required();
  command.add_option("-o,--output", request->manifest, "The manifest to write, such as golden.json")
      ->required();
  add_reading_options(command, request->read, request->filter);
  command.callback([request] { record(*request); });
}

void add_verify_command(CLI::App& app, int& exit_status) {
  const auto request = std::make_shared<Request>();
  CLI::App& command =
      *app.add_subcommand("verify", "Say which tensors have changed since a manifest was recorded");
  command
      .add_option("manifest", request->manifest,
                  "Written by record. Its reading options and filters apply again")
      ->required();
  command.add_option("dumps", request->dumps, "A file or a folder")->required();
  add_reading_options(command, request->read, request->filter);
  command.add_flag("--all", request->list_all, "List every tensor that differs, not just the first 20");
  command.callback([request, &exit_status] { exit_status = verify(*request); });
}

}  // namespace repro::check
