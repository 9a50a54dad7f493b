#include "src/check/record/verify.hpp"

#include <set>

#include "src/check/commands.hpp"
#include "src/check/diff/tables.hpp"
#include "src/check/report/summaries.hpp"
#include "src/compare/describe.hpp"
#include "src/dumps/faults.hpp"
#include "src/support/output_file.hpp"

namespace repro::check {
namespace {

namespace fs = std::filesystem;

struct VerifyRequest {
  std::string manifest;
  std::string dumps;
  dumps::ReadOptions read;
  NameFilter filter;
  bool list_all = false;
  bool json = false;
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

Manifest read_manifest_of(const VerifyRequest& request) {
  if (fs::is_directory(request.manifest))
    dumps::refuse("{} is a folder; the manifest comes first, then the dumps", request.manifest);
  Manifest manifest = read_manifest(request.manifest);
  if (request.read.type) manifest.read.type = request.read.type;
  if (request.read.shape) manifest.read.shape = request.read.shape;
  return manifest;
}

// A new tensor is read too, so that damage shows.
VerifiedTensor verify_tensor(const std::string& name, const HashedTensor* recorded, const StoredTensor* now,
                             TensorSet& set, Progress& progress) {
  if (now == nullptr) return {name, Change::missing, recorded->stored.info, std::nullopt};
  const std::string hash = hash_of(set, *now, progress);
  if (recorded == nullptr) return {name, Change::added, std::nullopt, now->info};
  const compare::TensorInfo& then = recorded->stored.info;
  const bool same_layout = then.has_layout_of(now->info);
  const Change change = !same_layout             ? Change::layout
                        : hash != recorded->hash ? Change::values
                                                 : Change::none;
  return {name, change, then, now->info};
}

// The recorded tensors, each table with its asides.
std::vector<StoredTensor> recorded_tensors(const Manifest& manifest, const NameFilter& filter) {
  std::vector<StoredTensor> tensors;
  std::map<std::string, std::size_t> first_of_file;
  for (const HashedTensor& tensor : manifest.tensors) {
    if (tensor.stored.is_aside()) continue;
    first_of_file.emplace(tensor.stored.file_key, tensors.size());
    tensors.push_back(tensor.stored);
  }
  for (const auto& [stored, hash] : manifest.tensors) {
    if (!stored.is_aside() || !selects(filter, stored)) continue;
    if (!first_of_file.contains(stored.file_key))
      dumps::refuse("the manifest has \"{}\" without its table", compare::printable(stored.info.name));
    tensors[first_of_file[stored.file_key]].asides.push_back(stored);
  }
  return tensors;
}

std::string note_on_version_1(const TensorSet& now) {
  constexpr std::size_t kMostNamed = 10;
  return fmt::format(
      "a manifest of version 1 does not cover values that are no tensors, other files, or the headers and "
      "comments of "
      "tables{}. Record it again to cover them",
      now.uncovered.empty()
          ? ""
          : fmt::format(
                "; here {} not verified: {}",
                now.uncovered.size() == 1 ? "this is" : fmt::format("these {} are", now.uncovered.size()),
                some_of(now.uncovered, kMostNamed)));
}

VerifyResult verify(const VerifyRequest& request) {
  const Manifest manifest = read_manifest_of(request);
  // Only the recorded filters choose the files, since that choice decides the tensors' names.
  std::set<std::string> unreadable_keys;
  const auto is_ignored = [&](const FoundFile& file) {
    if (!matches_any(request.filter.ignore, file.path)) return false;
    unreadable_keys.insert({file.key, file.path});
    return true;
  };
  // The second set lends the recorded tensors to diff's matching, and is never read.
  std::vector<TensorSet> sets(2, TensorSet(request.dumps, manifest.read,
                                           without_manifest(manifest.filter, request.manifest, request.dumps),
                                           {.refuses_bad_rows = true, .excuse = is_ignored}));
  sets[1].tensors = recorded_tensors(manifest, request.filter);
  std::map<std::string_view, const HashedTensor*> by_name;
  for (const HashedTensor& tensor : manifest.tensors) by_name[tensor.stored.info.name] = &tensor;

  VerifyResult result;
  std::vector<Match> matches = match_tensors(sets);
  const std::size_t unwanted = std::erase_if(matches, [&](const Match& match) {
    const StoredTensor* then = match.in_runs[1];
    return !is_wanted(match, request.filter) || (then != nullptr && unreadable_keys.contains(then->file_key));
  });
  excuse_other_formats(matches, sets, false, result.notes);
  matches = match_asides(std::move(matches), sets, 1, result.notes);
  Progress progress(matches.size());
  for (const Match& match : matches) {
    const StoredTensor* then = match.in_runs[1];
    result.tensors.push_back(verify_tensor(match.name,
                                           then == nullptr ? nullptr : by_name.at(then->info.name),
                                           match.in_runs[0], sets[0], progress));
  }
  if (result.passes() &&
      std::ranges::none_of(matches, [](const Match& match) { return match.first().is_content(); })) {
    if (unwanted > 0) throw std::runtime_error("nothing to verify: no element passes --only and --ignore");
    // Only version 1 could record such dumps, and they must still verify.
    if (!manifest.read.as_manifest_v1) throw std::runtime_error("nothing to verify: the tensors are empty");
    result.notes.emplace_back("the tensors have no elements, so only their types and shapes were verified");
  }

  result.recorded = {manifest.library_version, manifest.machine};
  result.now = {REPRO_VERSION, this_machine()};
  result.has_text = sets[0].has_text;
  std::ranges::copy(notes_on_matching(matches, sets[0].filtered_out + unwanted, result.has_text),
                    std::back_inserter(result.notes));
  if (manifest.read.as_manifest_v1) result.notes.push_back(note_on_version_1(sets[0]));
  std::ranges::copy(notes_on_reading(sets[0]), std::back_inserter(result.notes));
  return result;
}

}  // namespace

std::size_t VerifyResult::count(Change change) const {
  return std::ranges::count(tensors, change, &VerifiedTensor::change);
}

void add_verify_command(CLI::App& app, int& exit_status) {
  const auto request = std::make_shared<VerifyRequest>();
  CLI::App& command =
      *app.add_subcommand("verify", "Say which tensors have changed since a manifest was recorded");
  add_path(command, "manifest", "FILE", request->manifest,
           "Written by record. Its reading options and filters apply again");
  add_path(command, "dumps", "PATH", request->dumps, "A file or a folder, as diff reads them");
  add_reading_options(command, request->read, request->filter);
  command.add_flag("--all", request->list_all, "List every tensor that differs, not just the first 20");
  command.add_flag("--json", request->json, "Print the report as JSON");
  command.footer("Exit status: 0 if all is as recorded, 1 if not, 2 if it cannot be compared.");
  command.callback([request, &exit_status] {
    const VerifyResult result = verify(*request);
    support::print_report(request->json ? json_report(result) : text_report(result, request->list_all));
    exit_status = result.passes() ? 0 : support::kExitDifferent;
  });
}

}  // namespace repro::check
