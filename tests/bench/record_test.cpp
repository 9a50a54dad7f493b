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

TEST_P(BenchRecord, OfWeightsHasOneResultAtEachBatchSize) {
  const TemporaryFolder folder;
  const Outcome outcome =
      run_program("repro-bench",
                  {"weights", "--formats", "q4_k", "-m", "1,5", "-n", "64", "-k", "256", "--threads=1",
                   "--json", folder / "record.json", "--device", GetParam() == Device::cpu ? "cpu" : "cuda"});
  ASSERT_EQ(outcome.status, 0) << outcome.output;
  const auto record = nlohmann::json::parse(read_text(folder / "record.json"));
  ASSERT_EQ(record.at("rows").size(), 2U);
  EXPECT_EQ(record["rows"][1].at("case"), "M=5 N=64 K=256 q4_k");
  EXPECT_TRUE(record["rows"][1].at("microseconds").contains("our bf16"));
  EXPECT_EQ(record.at("distinct_results").at(0).at("results").at("q4_k"), 1);
}

TEST_P(BenchRecord, OfPowerHasEveryPartForAUsersShapeAndTensor) {
  const TemporaryFolder folder;
  const std::string tensor = folder / "a \"$x$\" \xFF.csv";
  write_text(tensor, "0.5,3,-1\n");
  const bool gpu = GetParam() == Device::cuda;
  const Outcome outcome = run_program("repro-bench", {"power",
                                                      "--kernels",
                                                      "gemm-bf16,dot-f32-ex*",
                                                      "-m",
                                                      "5",
                                                      "-n",
                                                      "24",
                                                      "-k",
                                                      "64",
                                                      "--length=1000",
                                                      "--patterns=zeros",
                                                      "--operands=b",
                                                      "--tensor-a",
                                                      tensor,
                                                      "--rounds=2",
                                                      "--window=0.01",
                                                      "--threads=1",
                                                      "--json",
                                                      folder / "record.json",
                                                      "--device",
                                                      gpu ? "cuda" : "cpu"});
  ASSERT_EQ(outcome.status, 0) << outcome.output;
  EXPECT_THAT(outcome.output, ::testing::ContainsRegex("gemm-bf16 +repro .* held +held +held"));
  const auto record = nlohmann::json::parse(read_text(folder / "record.json"));
  EXPECT_EQ(record.at("format"), "repro-bench-power");
  EXPECT_EQ(record.at("version"), 1);
  EXPECT_THAT(record.at("notes").at("commit"), ::testing::MatchesRegex("unknown|[0-9a-f]{12,}(-dirty)?"));
  EXPECT_THAT(record["notes"].at("tensor_a"), ::testing::HasSubstr("$x$"));

  ASSERT_EQ(record.at("kernels").size(), 2U);
  EXPECT_EQ(record["kernels"][0].at("operations"), 2 * 5 * 24 * 64);
  EXPECT_EQ(record["kernels"][0].at("bytes"), 2 * (5 * 64 + 24 * 64 + 5 * 24));
  EXPECT_EQ(record["kernels"][1].at("bytes"), 8004);
  const nlohmann::json& dot = record["kernels"][1].at("contenders").at(0);
  EXPECT_GT(dot.at("sustained_rate").at("min"), 0);
  EXPECT_LE(dot.at("error").at("worst_ulps"), 0.5);
  EXPECT_EQ(dot.at("bits").at("streams").at("distinct"), 1);
  EXPECT_EQ(dot.at("watts").is_null(),
            record["notes"].at("energy").get<std::string>().starts_with("not measured"));

  std::vector<std::string> cases;
  for (const nlohmann::json& row : record.at("patterns")) {
    cases.push_back(row.at("pattern").get<std::string>() + " " + row.at("operand").get<std::string>());
  }
  EXPECT_THAT(cases, ::testing::ElementsAre("normal both", "zeros b", "file a"));
  EXPECT_EQ(record.at("repeat").at("kernel"), "gemm-bf16");
  EXPECT_GT(record.at("bandwidth").at("axpy").at("median"), 0);
  EXPECT_EQ(record.at("crossovers").size(), gpu ? 2U : 0U);
}

TEST(BenchPower, RefusesBadRequestsBeforeItMeasures) {
  const TemporaryFolder folder;
  const std::string samples =
      std::filesystem::read_symlink("/proc/self/exe").replace_filename("dump-samples");
  const std::vector<std::pair<std::vector<std::string>, std::string>> requests{
      {{"--kernels", "gemm-bf17"}, "no kernel is named \"gemm-bf17\""},
      {{"--patterns", "stripes"}, "stripes"},
      {{"--kernels", "sum-*", "-n", "8"}, "-n is for GEMMs"},
      {{"-n", "16000000", "-k", "16000000"}, " GB, but the device has"},
      {{"--parts", "limits", "--sweep", "dot-*"}, "leaves out the patterns"},
      {{"--window", "nan"}, "--window"},
      {{"--tensor-a", folder / "missing.npy"}, "missing.npy"},
      {{"--tensor-b", samples + "/types.safetensors"}, "several tensors"},
      {{"--tensor-b", samples + "/types.safetensors", "nothing"}, "no tensor \"nothing\""},
      {{"--json", folder / "missing/record.json"}, "its folder does not exist"},
      {{"--json", folder / "."}, "it is a folder"},
  };
  for (auto [arguments, message] : requests) {
    arguments.insert(arguments.begin(), {"power", "--device", "cpu"});
    const Outcome outcome = run_program("repro-bench", arguments);
    EXPECT_EQ(outcome.status, 2) << message;
    EXPECT_THAT(outcome.output, ::testing::HasSubstr(message));
    EXPECT_THAT(outcome.output, ::testing::Not(::testing::HasSubstr("[ 1/")));
  }
}

}  // namespace
}  // namespace repro::tests
