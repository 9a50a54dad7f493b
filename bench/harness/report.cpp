#include "bench/harness/report.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <nlohmann/json.hpp>

#include "src/support/output_file.hpp"

namespace repro::bench {
namespace {

using Json = nlohmann::ordered_json;

constexpr int kRecordVersion = 1;

double ratio(const Row& row, std::size_t peer) {
  return row.timings[peer].microseconds / row.timings[0].microseconds;
}

struct Summary {
  std::string peer;
  double geometric_mean;
  const Row* worst;
  double worst_ratio;
};

// One for each peer that every row has.
std::vector<Summary> summarise(const std::vector<Row>& rows) {
  if (rows.empty()) return {};
  const bool by_fastest = rows[0].by_fastest;
  std::size_t contenders = by_fastest ? 2 : rows[0].timings.size();
  for (const Row& row : rows) contenders = std::min(contenders, row.timings.size());
  std::vector<Summary> summaries;
  for (std::size_t peer = 1; peer < contenders; ++peer) {
    double log_sum = 0;
    const Row* worst = rows.data();
    for (const Row& row : rows) {
      log_sum += std::log(ratio(row, peer));
      if (ratio(row, peer) < ratio(*worst, peer)) worst = &row;
    }
    summaries.push_back({by_fastest ? "the fastest peer" : rows[0].timings[peer].contender,
                         std::exp(log_sum / static_cast<double>(rows.size())), worst, ratio(*worst, peer)});
  }
  return summaries;
}

void print_product(const Row& row, bool with_heading) {
  if (with_heading) {
    fmt::print("{:<38}{:>11}", "case", "repro us");
    for (std::size_t peer = 1; peer < row.timings.size(); ++peer) {
      fmt::print("{:>14}{:>7}", row.timings[peer].contender + " us", "ratio");
    }
    fmt::print("{}\n", row.first_row_fingerprint != 0 ? "  our row 0" : "");
  }
  fmt::print("{:<38}{:>11.2f}", row.name, row.timings[0].microseconds);
  for (std::size_t peer = 1; peer < row.timings.size(); ++peer) {
    fmt::print("{:>14.2f}{:>7.2f}", row.timings[peer].microseconds, ratio(row, peer));
  }
  fmt::print("{}\n",
             row.first_row_fingerprint != 0 ? fmt::format("  {:016x}", row.first_row_fingerprint) : "");
}

void print_beside_fastest(const Row& row, bool with_heading) {
  if (with_heading) {
    fmt::print("{:<48}{:>10}{}{}{:>16}{:>10}{:>8}\n", "case", "repro us", row.bytes > 0 ? "    GB/s" : "",
               row.recomputed ? "  recomputed" : "", "fastest peer", "us", "ratio");
  }
  const double microseconds = row.timings[0].microseconds;
  fmt::print("{:<48}{:>10.2f}", row.name, microseconds);
  if (row.bytes > 0) fmt::print("{:>8.1f}", 1e-3 * static_cast<double>(row.bytes) / microseconds);
  if (row.recomputed) fmt::print("{:>12}", *row.recomputed);
  if (row.timings.size() > 1) {
    fmt::print("{:>16}{:>10.2f}{:>8.3f}", row.timings[1].contender, row.timings[1].microseconds,
               ratio(row, 1));
  }
  fmt::print("\n");
}

Json to_json(const std::string& suite, const Row& row) {
  Json json{{"suite", suite}, {"case", row.name}, {"m", row.m}, {"n", row.n}, {"k", row.k}};
  json["peer"] = row.timings.size() > 1 ? Json(row.timings[1].contender) : Json();
  json["ratio"] = row.timings.size() > 1 ? Json(ratio(row, 1)) : Json();
  for (const Timing& timing : row.timings) json["microseconds"][timing.contender] = timing.microseconds;
  if (row.bytes > 0) json["bytes"] = row.bytes;
  if (row.recomputed) json["recomputed"] = *row.recomputed;
  if (!row.plan.empty()) json["plan"] = row.plan;
  if (row.first_row_fingerprint != 0) {
    json["first_row_fingerprint"] = fmt::format("{:016x}", row.first_row_fingerprint);
  }
  return json;
}

}  // namespace

void check_writable(const std::filesystem::path& path, const std::string& flag) {
  namespace fs = std::filesystem;
  const auto refuse = [&](const char* cause) {
    throw std::runtime_error(fmt::format("cannot write {}: {}", path.string(), cause));
  };
  if (path.empty()) throw std::runtime_error(flag + ": the file's name is empty");
  const fs::path folder = fs::absolute(path).parent_path();
  if (!fs::is_directory(folder)) refuse("its folder does not exist");
  if (fs::is_directory(path)) refuse("it is a folder");
  // A link or a device is written through, wherever it lies.
  if (!fs::is_symlink(path) && !fs::is_other(path) && access(folder.c_str(), W_OK) != 0)
    refuse(std::strerror(errno));
}

void Report::note(const std::string& key, const std::string& text) {
  if (notes_.emplace(key, text).second) fmt::print("{}: {}\n", key, text);
}

void Report::add(Row row) {
  if (row.by_fastest) std::ranges::sort(std::span(row.timings).subspan(1), {}, &Timing::microseconds);
  std::vector<Row>& rows = suites_.back().rows;
  (row.by_fastest ? print_beside_fastest : print_product)(row, rows.empty());
  rows.push_back(std::move(row));
  std::fflush(stdout);
}

void Report::add(const DistinctResults& results) {
  suites_.back().distinct.push_back(results);
  bits_held_ &= results.counts.front().second == 1;
  std::vector<std::string> counts;
  counts.reserve(results.counts.size());
  for (const auto& [contender, count] : results.counts) {
    counts.push_back(fmt::format("{} {}", contender, count));
  }
  fmt::print("  distinct results for row 0 over {} batch sizes: {}\n", results.batch_sizes,
             fmt::join(counts, ", "));
}

void Report::run_suite(const std::string& suite, const std::string& title,
                       const std::function<void()>& measure) {
  suites_.push_back({suite});
  fmt::print("\n{}\n", title);
  measure();
  const std::vector<Row>& rows = suites_.back().rows;
  if (rows.size() == 1) return;
  for (const Summary& summary : summarise(rows)) {
    fmt::print("{}'s time over ours: geometric mean {:.3f}, worst {:.3f} ({})\n", summary.peer,
               summary.geometric_mean, summary.worst_ratio, summary.worst->name);
  }
}

void Report::write_json(const std::filesystem::path& path) const {
  Json record{{"format", "repro-bench"}, {"version", kRecordVersion},  {"notes", notes_},
              {"rows", Json::array()},   {"summaries", Json::array()}, {"distinct_results", Json::array()}};
  for (const Suite& suite : suites_) {
    for (const Row& row : suite.rows) record["rows"].push_back(to_json(suite.name, row));
    for (const Summary& summary : summarise(suite.rows)) {
      record["summaries"].push_back({{"suite", suite.name},
                                     {"peer", summary.peer},
                                     {"geometric_mean", summary.geometric_mean},
                                     {"worst", summary.worst_ratio}});
    }
    for (const DistinctResults& results : suite.distinct) {
      Json entry{
          {"suite", suite.name}, {"n", results.n}, {"k", results.k}, {"batch_sizes", results.batch_sizes}};
      for (const auto& [contender, count] : results.counts) entry["results"][contender] = count;
      record["distinct_results"].push_back(entry);
    }
  }
  const std::string text = record.dump(1, ' ', false, Json::error_handler_t::replace) + "\n";
  support::write_file(path, {std::as_bytes(std::span(text))});
}

}  // namespace repro::bench
