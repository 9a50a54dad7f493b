// Benchmark results: tables as they come, and one JSON record at the end (docs/results/method.md).
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "bench/harness/timing.hpp"

namespace repro::bench {

struct Row {
  std::string name;
  std::int64_t m;
  std::int64_t n;
  std::int64_t k;
  std::vector<Timing> timings;  // ours, then the peer that `ratio` is about, then any others
  std::string plan = {};
  std::uint64_t first_row_fingerprint = 0;                 // of our result, or zero
  std::int64_t bytes = 0;                                  // that a reduction reads
  std::optional<std::uint64_t> recomputed = std::nullopt;  // of its results, in one call
  bool by_fastest = false;  // the peers vary by row, and the report puts the fastest first
};

// The different results that row 0 got over many batch sizes.
struct DistinctResults {
  std::int64_t n;
  std::int64_t k;
  std::size_t batch_sizes;
  std::vector<std::pair<std::string, std::size_t>> counts;
};

// Of the file that `flag` names. Better to learn now than after the run.
void check_writable(const std::filesystem::path& path, const std::string& flag);

class Report {
 public:
  // A fact about the run, such as the device.
  void note(const std::string& key, const std::string& text);

  // Only `measure` may add results.
  void run_suite(const std::string& suite, const std::string& title, const std::function<void()>& measure);
  void add(Row row);
  void add(const DistinctResults& results);

  // Whether our results agreed wherever they were compared.
  [[nodiscard]] bool bits_held() const { return bits_held_; }

  void write_json(const std::filesystem::path& path) const;

 private:
  struct Suite {
    std::string name;
    std::vector<Row> rows = {};
    std::vector<DistinctResults> distinct = {};
  };

  std::map<std::string, std::string> notes_;
  std::vector<Suite> suites_;
  bool bits_held_ = true;
};

}  // namespace repro::bench
