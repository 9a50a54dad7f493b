// repro-check diff, run as a user runs it.
#include <gmock/gmock.h>

#include <fstream>
#include <nlohmann/json.hpp>
#include <numeric>

#include "tests/support/device_testing.hpp"
#include "tests/support/files.hpp"

namespace repro::tests {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::StartsWith;
using Json = nlohmann::json;

struct Floats {
  std::string name;
  std::vector<float> values;
  std::vector<std::size_t> shape = {values.size()};
};

std::string bytes_of(const std::vector<float>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(float)};
}

class Diff : public ::testing::Test {
 protected:
  std::string write(const std::string& name, const std::string& contents) {
    std::filesystem::create_directories((folder / name).parent_path());
    write_text(folder / name, contents);
    return folder / name;
  }

  std::string save(const std::string& stem, const std::vector<Floats>& tensors) {
    Json header = Json::object();
    std::string data;
    for (const auto& [name, values, shape] : tensors) {
      header[name] = {{"dtype", "F32"},
                      {"shape", shape},
                      {"data_offsets", {data.size(), data.size() + 4 * values.size()}}};
      data += bytes_of(values);
    }
    const std::string text = header.dump();
    const std::uint64_t length = text.size();
    return write(stem + ".safetensors", std::string(reinterpret_cast<const char*>(&length), 8) + text + data);
  }

  static std::string report(int status, std::vector<std::string> arguments) {
    arguments.insert(arguments.begin(), "diff");
    const Outcome outcome = run_program("repro-check", arguments);
    EXPECT_EQ(outcome.status, status) << outcome.output;
    return outcome.output;
  }

  TemporaryFolder folder;
};

TEST_F(Diff, GivesEverySharedPairItsExitStatus) {
  const auto cases = test_data("cases/dumps");
  if (!cases) GTEST_SKIP() << "REPRO_TEST_DATA is not set";
  std::ifstream table(*cases / "cases.tsv");
  std::string left, right, what;
  std::getline(table, what);
  int pairs = 0;
  for (int status = 0; table >> left >> right >> status && std::getline(table, what); ++pairs) {
    SCOPED_TRACE(left + what);
    const std::string output = report(status, {*cases / left, *cases / right});
    EXPECT_THAT(
        output,
        HasSubstr(std::array<std::string, 3>{"IDENTICAL", "DIFFERENT", left.substr(0, 4)}.at(status)));
    if (what.find("convention:") != std::string::npos) {
      EXPECT_THAT(output, HasSubstr("Note: "));
    }
  }
  EXPECT_TRUE(table.eof());
  EXPECT_GT(pairs, 0);
}

TEST_F(Diff, LeadsWithTheVerdictAndTheFirstLayerInNaturalOrder) {
  const std::string a = save("a", {{"layer1", {1}}, {"layer2", {1, 2, 3, 4}, {2, 2}}, {"layer10", {5}}});
  const std::string b = save("b", {{"layer1", {1}}, {"layer2", {1, 2, 3, 8}, {2, 2}}, {"layer10", {NAN}}});
  EXPECT_THAT(
      report(1, {a, b}),
      AllOf(StartsWith("DIFFERENT: 2 of 3 tensors differ; 1 is identical\n"),
            HasSubstr("First difference: layer2  f32 [2, 2]"), HasSubstr("in 1 of 2 rows\n  rows    1\n"),
            HasSubstr("[1, 1]  A 4 (0x40800000)  B 8 (0x41000000)  gap 4, 8,388,608 ULPs"),
            HasSubstr("1 NaN only in B"), HasSubstr("a real fault"), Not(HasSubstr("\x1b"))));
  EXPECT_THAT(report(0, {"--only", "layer1", a, b}), HasSubstr("left out 2 tensors"));
  report(0, {a, b, "--ignore", "*2", "--ignore", "*10"});
  EXPECT_THAT(report(2, {a, b, "--only", "layer"}), HasSubstr("nothing to compare"));
}

TEST_F(Diff, NeverSaysIdenticalUnderATolerance) {
  const std::string a = save("a", {{"x", {1, 100}}});
  const std::string b = save("b", {{"x", {1 + 0x1p-22F, 100}}});
  EXPECT_THAT(report(0, {a, b, "--ulp", "2"}), StartsWith("WITHIN TOLERANCE (2 ULPs)"));
  EXPECT_THAT(report(1, {a, b, "--ulp", "1"}), HasSubstr("1 beyond 1 ULP"));
  report(0, {a, b, "--rtol", "1e-6"});
  report(1, {a, b, "--atol", "1e-7"});
  EXPECT_THAT(report(0, {a, a, "--atol", "0"}), AllOf(StartsWith("WITHIN"), Not(HasSubstr("identical"))));
  EXPECT_EQ(Json::parse(report(0, {a, a, "--ulp", "0", "--json"}))["verdict"], "within_tolerance");
  for (const char* bad :
       {"--ulp=-1", "--ulp=1.5", "--rtol=nan", "--atol=inf", "--dtype=f33", "--shape=2,-3"}) {
    EXPECT_THAT(report(2, {a, a, bad}), HasSubstr(std::string(bad, 5)));
  }
  report(2, {a});
}

TEST_F(Diff, ComparesARowOfEachBatch) {
  const std::string one = save("one", {{"h", {3, 4}, {1, 2}}, {"loss", {7}, {}}});
  const std::string three = save("three", {{"h", {1, 2, 3, 4, 5, 6}, {3, 2}}, {"loss", {7}, {}}});
  EXPECT_THAT(report(1, {one, three}), AllOf(HasSubstr("the shapes differ"), HasSubstr("--slice")));
  EXPECT_THAT(report(0, {one, three, "--slice", "0", "--slice", "-2"}), HasSubstr("compared whole"));
  report(1, {one, three, "--slice", "0"});
  EXPECT_THAT(report(2, {one, three, "--slice", "0", "--slice", "3"}), HasSubstr("selects nothing"));
  report(2, {one, one, "--slice", "9"});
  report(2, {one, one, one, "--slice", "0", "--slice", "0"});
}

TEST_F(Diff, SaysWhichRunsAgreeAndWhereTheArgmaxChanges) {
  const std::string a = save("a", {{"logits", {1, 2, 3, 4, 6, 5}, {3, 2}}, {"x", {0}}});
  const std::string b = save("b", {{"logits", {1, 3, 4, 3, 5, 6}, {3, 2}}});
  EXPECT_THAT(report(1, {a, b, a}),
              AllOf(HasSubstr("agree bit for bit: {A, C} {B}"), HasSubstr("missing from B"),
                    HasSubstr("changes in 2 of 3 rows, first in row 1: A picks 1, B picks 0")));
  const Json json = Json::parse(report(1, {a, b, a, "--json"}));
  EXPECT_EQ(json["version"], 1);
  EXPECT_EQ(json["groups"], Json::parse("[[0, 2], [1]]"));
  EXPECT_EQ(json["tensors"][1]["status"], "missing");
  EXPECT_EQ(json["tensors"][0]["differences"][0]["first"],
            Json::parse(R"({"index": [0, 1], "gap": 1, "ulps": 4194304,
      "a": {"value": "2", "bits": "0x40000000"}, "b": {"value": "3", "bits": "0x40400000"}})"));
  EXPECT_THAT(report(1, {a, b, "--logits", "x"}), Not(HasSubstr("argmax")));
}

TEST_F(Diff, MatchesFilesInFoldersAcrossFormats) {
  save("a/step/out", {{"y", {1, 2}}});
  save("a/state", {{"m", {3}}, {"v", {4}}});
  write("a/README.md", "words");
  write("b/README.md", "words");
  std::filesystem::create_directory_symlink("..", folder / "a/step/loop");
  write("b/step/out.bin", bytes_of({1, 2}));
  save("b/state", {{"m", {3}}, {"v", {4}}});
  EXPECT_THAT(report(0, {folder / "a", folder / "b", "--dtype", "f32"}),
              AllOf(HasSubstr("4 tensors"), HasSubstr("README.md"), HasSubstr("lone tensors")));
  EXPECT_THAT(report(1, {folder / "a", folder / "b"}), HasSubstr("step/out:y"));
  write("b/broken.npy", "");
  EXPECT_THAT(report(2, {folder / "a", folder / "b"}), HasSubstr("broken.npy"));
  report(0, {folder / "a", folder / "b", "--dtype", "f32", "--ignore", "*.npy"});
}

TEST_F(Diff, DoesNotTakeWhatAFilterLeftForLoneTensors) {
  const std::string a = save("a", {{"x1", {1}}, {"y", {2}}});
  report(1, {a, save("b", {{"x2", {1}}, {"y", {2}}}), "--only", "x*"});
  report(0, {a, write("x.bin", bytes_of({1})), "--only", "x*", "--dtype", "f32"});
}

TEST_F(Diff, FindsDamageInTensorsThatHaveNoPartner) {
  const auto damaged = test_data("cases/dumps/179-b.npz");
  if (!damaged) GTEST_SKIP() << "REPRO_TEST_DATA is not set";
  report(2, {*damaged, *damaged});
  report(2, {save("other", {{"p", {1}}, {"q", {2}}}), *damaged});
  report(2, {save("lone", {{"p", {1}}}), *damaged});
}

TEST_F(Diff, KeepsNamesAsText) {
  const std::string name = "\x1b[2J\"\n";
  const std::string a = save("a", {{name, {1}}});
  const std::string b = save("b\x1b\xff", {{name, {2}}});
  EXPECT_THAT(report(1, {a, b}), AllOf(HasSubstr("\\x1b[2J\"\\n"), Not(HasSubstr("\x1b"))));
  EXPECT_EQ(Json::parse(report(1, {a, b, "--json"}))["first_difference"], name);
  EXPECT_THAT(report(2, {a, b + "gone"}), Not(HasSubstr("\x1b")));
}

TEST_F(Diff, StaysShortWhenManyDifferAndStillShowsTheFirstFault) {
  std::vector<Floats> a, b;
  for (int layer = 0; layer < 300; ++layer) {
    a.push_back({"h" + std::to_string(layer), {1}});
    b.push_back({a.back().name, {layer < 123 ? 1 + 0x1p-23F : 2}});
  }
  const std::string output = report(1, {save("a", a), save("b", b)});
  EXPECT_LT(std::ranges::count(output, '\n'), 50);
  EXPECT_THAT(output, AllOf(HasSubstr("First difference: h0 "), HasSubstr("First likely fault: h123 "),
                            HasSubstr("h299")));
  EXPECT_THAT(report(1, {folder / "a.safetensors", folder / "b.safetensors", "--all"}),
              HasSubstr("Also: h298 "));
}

TEST_F(Diff, ReadsALargeTensorAheadInOrder) {
  std::string bytes(17 << 20, '\0');
  for (std::size_t page = 0; page < bytes.size() / 4096; ++page)
    bytes[page * 4096] = static_cast<char>(page % 251);
  const std::string a = write("a.bin", bytes);
  ++bytes[4096 * 4000];
  const std::vector<std::string> raw{a, write("b.bin", bytes), a, "--dtype", "u8", "--shape", "4352x4096"};
  const auto with_slice = [&raw](const char* slice) {
    std::vector<std::string> arguments = raw;
    arguments.insert(arguments.end(), {"--slice", slice});
    return arguments;
  };
  report(0, with_slice(":4000"));
  EXPECT_THAT(report(1, with_slice(":,0")), HasSubstr("[4000]  A 235 (0xeb)  B 236 (0xec)"));
}

TEST_F(Diff, WritesAPageThatMapsDifferencesAndKeepsNamesAsText) {
  const std::string name = "</title><script>alert('x')</script>&";
  const std::string a = save("a", {{"1", {1}}, {name, {1, 2, 3, 4, 5, 6}, {2, 3}}});
  const std::string b = save("<b>", {{"1", {1}}, {name, {1, 2, 3, 4, 5, 60}, {2, 3}}});
  report(1, {a, b, "--html", folder / "page.html"});
  const std::string page = read_text(folder / "page.html");
  EXPECT_THAT(page, AllOf(HasSubstr("DIFFERENT: 1 of 2 tensors"), HasSubstr("Growth by layer"),
                          HasSubstr("&#60;script&#62;"), HasSubstr("&#60;b&#62;.safetensors"),
                          Not(HasSubstr("<script")), Not(HasSubstr("src="))));
  EXPECT_THAT(page, HasSubstr(R"(d="M2 1h1v1H2z")")) << "the map should have one cell, at row 1 and column 2";

  report(0, {a, a, "--html", folder / "page.html"});
  EXPECT_THAT(read_text(folder / "page.html"), AllOf(HasSubstr("IDENTICAL"), Not(HasSubstr("<svg"))));
}

TEST_F(Diff, AGapThatOverflowsIsBeyondAnyTolerance) {
  report(1, {write("a.txt", "1.7e308\n"), write("b.txt", "-1.7e308\n"), "--rtol", "1.5"});
}

TEST_F(Diff, SaysWhatTextAndRawBinaryDoNotShow) {
  const std::string matrix = save("m", {{"x", {1, 2}, {2, 1}}});
  EXPECT_THAT(report(1, {matrix, write("x.bin", bytes_of({1, 2})), "--dtype", "f32"}), HasSubstr("--shape"));
  EXPECT_THAT(report(1, {matrix, write("x.txt", "1\n2\n3\n")}), Not(HasSubstr("--shape")));
}

TEST_F(Diff, NeverWritesThePageOverADump) {
  const std::string a = save("a", {{"x", {1}}});
  const std::string raw = write("raw", bytes_of({1}));
  const std::string before = read_text(a);
  EXPECT_THAT(report(2, {"--html", a, raw, raw, "--dtype", "f32"}), HasSubstr("is not a page"));
  EXPECT_THAT(report(2, {raw, raw, "--dtype", "f32", "--html", raw}), HasSubstr("is not a page"));
  EXPECT_EQ(read_text(a), before);
  EXPECT_EQ(read_text(raw), bytes_of({1}));
}

TEST_F(Diff, JoinsShardsAlongAnAxis) {
  // Uneven shards, one of them empty, and enough that their order is not that of text.
  constexpr std::size_t kOuter = 3;
  constexpr std::size_t kInner = 2500;
  std::vector<float> whole(kOuter * 55 * kInner);
  std::iota(whole.begin(), whole.end(), 0.0F);
  for (std::size_t rank = 0, first = 0; rank <= 10; first += rank++) {
    std::vector<float> part;
    for (std::size_t outer = 0; outer < kOuter; ++outer) {
      const float* run = whole.data() + (outer * 55 + first) * kInner;
      part.insert(part.end(), run, run + rank * kInner);
    }
    save("rank" + std::to_string(rank), {{"y", part, {kOuter, rank, kInner}}, {"loss", {2}, {}}});
  }
  const auto save_whole = [&] {
    return save("whole", {{"y", whole, {kOuter, 55, kInner}}, {"loss", {2}, {}}});
  };
  const std::string shards = folder / "rank*";
  EXPECT_THAT(report(0, {save_whole(), shards, "--join", "1"}), HasSubstr("11 shards"));
  report(0, {shards, save_whole(), "--join", "y=-2", "--slice", "1"});
  EXPECT_THAT(report(2, {save_whole(), shards, "--join", "0"}), HasSubstr("cannot join \"y\" along axis 0"));
  whole[(2 * 55 + 54) * kInner + 7] = -1;
  EXPECT_THAT(report(1, {save_whole(), shards, "--join", "1"}), HasSubstr("[2, 54, 7]"));
}

TEST_F(Diff, ComparesEveryShardsCopyOfATensorThatIsNotJoined) {
  const std::string whole = save("whole", {{"y", {1, 2, 3}}, {"norm", {5}}});
  const std::string shards = folder / "rank?.safetensors";
  const auto save_norms = [&](const std::vector<float>& norms) {
    for (int rank = 0; rank < 3; ++rank)
      save("rank" + std::to_string(rank), {{"y", {static_cast<float>(rank + 1)}}, {"norm", {norms[rank]}}});
  };
  save_norms({5, 5, 5});
  report(0, {whole, shards, "--join", "y=0"});
  report(0, {whole, shards, "--join", "n*=copy", "--join", "0"});
  report(1, {whole, shards, "--join", "0"});
  save_norms({5, 5, 6});
  EXPECT_THAT(report(1, {whole, shards, "--join", "y=0"}), HasSubstr("rank2.safetensors)"));
  save_norms({6, 5, 5});
  report(1, {whole, shards, "--join", "y=0"});

  EXPECT_THAT(report(2, {whole, shards, "--join", "y=1"}), HasSubstr("has no such axis"));
  EXPECT_THAT(report(2, {whole, shards, "--join", "y=rows"}), HasSubstr("is none of AXIS"));
  EXPECT_THAT(report(2, {whole, whole, "--join", "0"}), HasSubstr("in quotes"));
  EXPECT_THAT(report(2, {whole, folder / "none*", "--join", "0"}), HasSubstr("no file matches"));
  EXPECT_THAT(report(2, {whole, shards}), HasSubstr("add --join"));
}

}  // namespace
}  // namespace repro::tests
