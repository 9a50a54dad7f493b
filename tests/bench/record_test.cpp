// repro-bench's record. Nothing here depends on how long a call takes.
#include <nlohmann/json.hpp>

#include "tests/support/device_testing.hpp"
#include "tests/support/files.hpp"

namespace repro::tests {
namespace {

using BenchRecord = OnEachDevice<DeviceTest>;
REPRO_RUN_ON_EACH_DEVICE(BenchRecord);

TEST_P(BenchRecord, HasARowForEachCaseAndCountsTheResults) {
  const TemporaryFolder folder;
  const Outcome outcome = run_program(
      "repro-bench", {"layer", "-m", "1,5", "-n", "64", "-k", "96", "--json", folder / "record.json",
                      "--device", GetParam() == Device::cpu ? "cpu" : "cuda"});
  ASSERT_EQ(outcome.status, 0) << outcome.output;
  const auto record = nlohmann::json::parse(read_text(folder / "record.json"));
  EXPECT_EQ(record.at("version"), 1);
  ASSERT_EQ(record.at("rows").size(), 2U);
  const nlohmann::json& row = record["rows"][1];
  EXPECT_EQ(row.at("case"), "M=5 N=64 K=96 bf16");
  EXPECT_EQ(row.at("first_row_fingerprint"), record["rows"][0].at("first_row_fingerprint"));
  EXPECT_EQ(record.at("distinct_results").at(0).at("results").at("repro"), 1);
  if (row.at("peer").is_null()) GTEST_SKIP() << "the peer library is not installed";
  const nlohmann::json& times = row.at("microseconds");
  EXPECT_DOUBLE_EQ(row.at("ratio"),
                   times.at(row["peer"].get<std::string>()).get<double>() / times.at("repro").get<double>());
}

}  // namespace
}  // namespace repro::tests
