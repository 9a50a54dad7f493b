// repro-check run, record and verify, run as a user runs them.
#include <fmt/format.h>
#include <gmock/gmock.h>
#include <unistd.h>

#include <cstdlib>
#include <nlohmann/json.hpp>

#include "tests/support/files.hpp"

namespace repro::tests {
namespace {

namespace fs = std::filesystem;
using ::testing::HasSubstr;
using Json = nlohmann::json;
using Words = std::vector<std::string>;

void expect(const Outcome& outcome, int status, const Words& phrases = {}) {
  EXPECT_EQ(outcome.status, status) << outcome.output;
  for (const std::string& phrase : phrases) EXPECT_THAT(outcome.output, HasSubstr(phrase));
}

class InFolder : public ::testing::Test {
 protected:
  InFolder() {
    fs::create_directory(folder / "kept");
    fs::create_directory(out);
    setenv("TMPDIR", (folder / "kept").c_str(), 1);
  }
  ~InFolder() override { setenv("TMPDIR", old_temporary_folder.c_str(), 1); }

  fs::path old_temporary_folder = fs::temp_directory_path();
  TemporaryFolder folder;
  fs::path out = folder / "out";
};

class Rerun : public InFolder {
 protected:
  // The script gets the output folder as $0.
  Outcome run(Words flags, const std::string& script) {
    flags.insert(flags.begin(), "run");
    flags.insert(flags.end(), {"--", "sh", "-c", script, out});
    return run_program("repro-check", flags);
  }
  [[nodiscard]] fs::path kept() const { return fs::directory_iterator(folder / "kept")->path(); }
};

TEST_F(Rerun, PassesASteadyCommandAndLeavesNothingBehind) {
  expect(run({"-n", "4"}, "echo x >> $0/count; echo 0.5 1.5"), 0, {"IDENTICAL"});
  EXPECT_EQ(read_text(out / "count"), "x\nx\nx\nx\n");
  expect(run({}, "echo hello"), 0, {"3 runs wrote the same 6 bytes"});
  EXPECT_TRUE(fs::is_empty(folder / "kept"));
}

TEST_F(Rerun, VariesTheEnvironmentAndArgumentsWithNoShell) {
  expect(run_program("repro-check",
                     {"run", "--vary", "A=1,{B}", "--vary", "B=$HOME *", "--", "sh", "-c",
                      R"(printf '%s|' "$A" "$@")", "sh", "[x,y]", "{A}-{B}-{C}", "", "--json", "--", "diff"}),
         1, {"A=1 B=$HOME *"});
  EXPECT_EQ(read_text(kept() / "run-1/stdout"), "1|[x,y]|1-$HOME *-{C}||--json|--|diff|");
  EXPECT_EQ(read_text(kept() / "run-2/stdout"), "{B}|[x,y]|{B}-$HOME *-{C}||--json|--|diff|");
}

TEST_F(Rerun, TakesDiffsOptions) {
  const std::string batch = "for i in $(seq $N); do echo $i.5 2.5; done";
  expect(run({"--vary", "N=1,3"}, batch), 1);
  expect(run({"--vary", "N=1,3", "--slice", "0"}, batch), 0);
  expect(run({"--vary", "N=1,3", "--slice", "-1"}, batch), 1);
  expect(run({"--vary", "X=1.0,1.001", "--atol", "0.01"}, "echo loss $X"), 0);
  expect(run({"--vary", "X=1.0,1.1", "--atol", "0.01", "--json"}, "echo $X"), 1, {"\"X=1.1\""});
}

TEST_F(Rerun, IgnoresNoLineOfALog) {
  expect(run({"--vary", "W=cat,dog,cat"}, R"(printf 'same\nthe %s\033[2J sat\n' $W)"), 1,
         {"line 2, byte 5", "| the cat\\x1b[2J sat", "| the dog", "{run 1 (W=cat), run 3 (W=cat)} {W=dog}"});
  for (const char* log : {"# seed $N\n0.5", "Began at $N today\n0.5 1.5", "word$N 0.5"}) {
    expect(run({"--vary", "N=1,2", "--atol", "9"}, fmt::format("echo \"{}\"", log)), 1,
           {"first differ at line 1"});
  }
  expect(run({"--vary", "W=true,1"}, "echo The answer is $W"), 1, {"first differ"});
  expect(run({"--vary", "W=,\n"}, "printf \"text$W\""), 1, {"text(end)"});
  expect(run({"--vary", "W=a,b", "--json"}, "echo $W"), 1, {"first differ at line 1", "\"runs\""});
}

TEST_F(Rerun, NeverPassesAFailedRunOrAnEmptyOutput) {
  expect(run({"--vary", "S=0,3"}, "echo 1; exit $S"), 2, {"S=3: sh exited with status 3", "is kept in"});
  expect(run({}, "echo 1; kill -9 $$"), 2, {"killed by signal 9"});
  expect(run({}, "echo"), 2, {"empty output"});
  expect(run({"--output", out}, "true"), 2, {"empty output"});
  expect(run({"--output", out / "x.npy"}, "true"), 2, {"did not write"});
  expect(run({"--output", out / "x.npy"}, "echo damaged > $0/x.npy"), 2, {"x.npy is not an npy file"});
  expect(run_program("repro-check", {"run", "--", out / "absent"}), 2, {"could not be started"});
}

TEST_F(Rerun, NeverPassesAStaleOutputNorTouchesIt) {
  write_text(out / "old.csv", "7\n");
  expect(run({"--output", out / "old.csv"}, "true"), 2, {"run 1", "stale"});
  expect(run({"--output", out / "once.csv"}, "[ -e $0/once.csv ] || echo 1 > $0/once.csv"), 2,
         {"run 2", "stale"});
  expect(run({"--output", out}, "echo 1 > $0/once.csv"), 2, {"old.csv, which is stale"});
  expect(run({"--output", out, "--ignore", "old.csv"}, "cp $0/old.csv $0/once.csv"), 0);
  EXPECT_EQ(read_text(out / "old.csv"), "7\n");
}

TEST_F(Rerun, KeepsEachRunsFolderWhenTheyDiffer) {
  expect(run({"--vary", "X=1,2", "--output", out / "{X}"}, "mkdir -p $0/$X/deep; echo $X > $0/$X/deep/y.csv"),
         1, {"deep/y", "is kept in"});
  EXPECT_EQ(read_text(kept() / "run-2/deep/y.csv"), "2\n");
  EXPECT_EQ(read_text(out / "1/deep/y.csv"), "1\n");
}

TEST_F(Rerun, ComparesAllThatAFolderHolds) {
  const Words flags{"--vary", "X=1,2", "--output", out};
  const std::string steady = "echo 1.5 > $0/y.csv; ";
  expect(run(flags, steady + "echo same > $0/result.json"), 0);
  expect(run(flags, steady + "echo $X > $0/result.json"), 1, {"First difference: result.json"});
  expect(run(flags, "echo same > $0/result.json; printf '# checksum x%s\\n1.5\\n' $X > $0/y.csv"), 1,
         {"first differ in y.csv"});
  expect(run({"--vary", "X=1,2", "--output", out, "--ignore", "*.json"}, steady + "echo $X > $0/result.json"),
         0);
}

TEST_F(Rerun, ComparesAFoldersOtherFilesAsBytesWhateverTheyAreNamedOrHold) {
  const auto in_folder = [&](const std::string& script, Words flags = {}) {
    fs::remove_all(out);
    flags.insert(flags.end(), {"--vary", "X=1,2", "--output", out / "{X}"});
    return run(flags, "mkdir -p $0/$X; cd $0/$X; " + script);
  };
  for (const std::string dump : {"", "echo 1.5 > y.csv; "}) {
    expect(in_folder(dump + "echo done > log.txt; : > empty; ln -s . loop; ln -s self self"), 0);
    expect(in_folder(dump + "echo a > bytes.raw; echo $X > notes"), 1, {"first differ in notes"});
    expect(in_folder(dump + "echo run$X done > log.txt", {"--ulp", "9"}), 1, {"| run2 done"});
    expect(in_folder(dump + R"(printf "PK\003\004$X" > logs.zip)"), 1, {"at line 1, byte 5"});
    expect(in_folder(dump + "echo a > a; seq 2 $X > errors"), 1, {"| (end)"});
    expect(in_folder(dump + "echo same > log$X"), 1, {"log2", "missing from X=1"});
    expect(in_folder(dump + "echo $X > notes", {"--json"}), 1, {R"("first_difference":"notes")"});
  }
  expect(in_folder("echo 1.5 > y.csv; echo $X > notes", {"--only", "y"}), 0);
  expect(in_folder("echo $X > notes", {"--only", "y"}), 2, {"nothing to compare"});
}

TEST_F(Rerun, PassesOnASignalAndSaysWhereTheOutputsAre) {
  const std::string script =
      "trap 'echo > $0/told; exit' TERM; sleep 0.1; kill $PPID; for i in $(seq 99); do sleep 0.05; done";
  expect(run({}, script), -1, {"interrupted. Each run's output is kept in"});
  for (int waits = 0; waits < 500 && !fs::exists(out / "told"); ++waits) usleep(10'000);
  EXPECT_TRUE(fs::exists(out / "told"));
}

TEST_F(Rerun, NewPermissionsDoNotMakeAnOutputFresh) {
  write_text(out / "y.csv", "1.5\n");
  expect(run({"--output", out / "y.csv"}, "chmod 600 $0/y.csv"), 2, {"stale"});
}

using VerifyFilters = InFolder;

TEST_F(VerifyFilters, SelectByFileNameAsDiffsDo) {
  write_text(out / "h.csv", "1.5\n");
  write_text(out / "z.txt", "2.5\n");
  const std::string manifest = folder / "golden.json";
  expect(run_program("repro-check", {"record", out, "-o", manifest}), 0);
  const Words both{"verify", manifest, out, "--only", "*.csv", "--only", "z"};
  write_text(out / "h.csv", "3.5\n");
  expect(run_program("repro-check", both), 1, {"1 changed"});
  expect(run_program("repro-check", {"verify", manifest, out, "--ignore", "h.csv"}), 0);
  fs::remove(out / "h.csv");
  expect(run_program("repro-check", both), 1, {"1 missing"});
}

TEST_F(VerifyFilters, LeaveOutFilesThatCannotBeRead) {
  write_text(out / "h.csv", "1.5\n");
  write_text(out / "z.csv", "2.5\n");
  const std::string manifest = folder / "golden.json";
  expect(run_program("repro-check", {"record", out, "-o", manifest}), 0);
  write_text(out / "notes.npy", "words\n");
  expect(run_program("repro-check", {"verify", manifest, out}), 2, {"notes.npy", "pass --ignore"});
  expect(run_program("repro-check", {"verify", manifest, out, "--ignore", "notes.npy"}), 0, {"2 tensors"});
  write_text(out / "h.csv", "damaged\n");
  const Words both{"verify", manifest, out, "--ignore", "*.npy", "--ignore", "h.csv"};
  expect(run_program("repro-check", both), 0, {"IDENTICAL: 1 tensor", "left out 1 tensor"});
  fs::remove(out / "z.csv");
  expect(run_program("repro-check", both), 1, {"1 missing"});
}

TEST_F(Rerun, RefusesBadUsageBeforeAnyRun) {
  const std::vector<Words> mistakes{{"-n", "1"},
                                    {"-n", "-1"},
                                    {"--vary", "X"},
                                    {"--vary", "X=1,2", "--vary", "X=3"},
                                    {"--vary", "X=1,2", "-n", "501"},
                                    {"--slice", "a"},
                                    {"--slice", "0", "--slice", "1"},
                                    {"--html", folder / "absent/page.html"},
                                    {"--html", out},
                                    {"--tolerance"}};
  for (const Words& flags : mistakes) expect(run(flags, "echo 1 | tee $0/ran"), 2);
  EXPECT_TRUE(fs::is_empty(out));
  expect(run_program("repro-check", {"run", "echo", "1"}), 2, {"goes after --"});
}

// Never change it: users have committed such files. The hashes are from xxh128sum.
constexpr std::string_view kVersion1 = R"({
  "format": "repro-check manifest",
  "version": 1,
  "library": "0.0.1",
  "machine": {"cpu": "Abacus", "gpu": "none", "system": "Linux x86_64"},
  "dtype": "u8",
  "ignore": ["time*"],
  "tensors": [
    {"file": "layer2", "name": "", "type": "u8", "shape": [3], "xxh128": "06b05ab6733a618578af5f94892f3950"},
    {"file": "layer10", "name": "", "type": "u8", "shape": [2, 2], "xxh128": "8d6b60383dfa90c21be79eecd1b1353d"},
    {"file": [120, 255], "name": "", "type": "u8", "shape": [3], "xxh128": "06b05ab6733a618578af5f94892f3950"}
  ]
}
)";

class Manifest : public InFolder {
 protected:
  Manifest() {
    write_text(out / "layer2.bin", "abc");
    write_text(out / "layer10.csv", "97,98\n99,100\n");
    write_text(out / "x\xFF.bin", "abc");
    write_text(out / "times.csv", "1\n");
    write_text(manifest, std::string(kVersion1));
  }
  Outcome verify() { return run_program("repro-check", {"verify", manifest, out}); }
  Outcome record(const fs::path& dumps, const fs::path& target) {
    return run_program("repro-check", {"record", dumps, "-o", target, "--dtype", "u8", "--ignore", "time*"});
  }

  fs::path manifest = folder / "golden.json";
};

TEST_F(Manifest, Version1StillVerifiesAndItsTensorsAreWrittenAlike) {
  expect(verify(), 0, {"IDENTICAL: 3 tensors", "cpu differs: recorded with Abacus", "recorded with 0.0.1"});
  expect(record(out, manifest), 0, {"Recorded 3 tensors"});
  EXPECT_THAT(read_text(manifest), HasSubstr("\"version\": 2,"));
  EXPECT_THAT(read_text(manifest),
              ::testing::EndsWith(std::string(kVersion1.substr(kVersion1.find("\"dtype\"")))));
  expect(verify(), 0, {"The machine and the library version are as recorded"});
}

TEST_F(Manifest, SaysWhatChanged) {
  write_text(out / "layer2.bin", "abd");
  write_text(out / "layer10.csv", "97,98,99,100\n");
  fs::rename(out / "x\xFF.bin", out / "y.bin");
  expect(verify(), 1,
         {"2 changed, 1 missing, 1 new; 0 as recorded", "changed  layer2  u8 [3] has other values",
          "was u8 [2, 2], is u8 [1, 4]", "missing  x\\xff", "new      y"});
  expect(run_program("repro-check", {"verify", manifest, out, "--only", "layer2"}), 1,
         {"1 changed, 0 missing"});
  expect(run_program("repro-check", {"verify", manifest, out, "--only", "none"}), 2, {"nothing to verify"});
}

TEST_F(Manifest, SaysWhatChangedInJson) {
  const auto report = [&](int status) {
    const Outcome outcome = run_program("repro-check", {"verify", manifest, out, "--json"});
    expect(outcome, status);
    return Json::parse(outcome.output);
  };
  const Json same = report(0);
  EXPECT_EQ(same["verdict"], "identical");
  EXPECT_EQ(same["first_difference"], nullptr);
  EXPECT_EQ(same["recorded"]["machine"]["cpu"], "Abacus");

  write_text(out / "layer2.bin", "abd");
  write_text(out / "layer10.csv", "97,98,99,100\n");
  fs::rename(out / "x\xFF.bin", out / "y.bin");
  const Json changed = report(1);
  EXPECT_EQ(changed["verdict"], "different");
  EXPECT_EQ(changed["first_difference"], "layer2");
  EXPECT_EQ(changed["counts"], Json::parse(R"({"tensors": 4, "identical": 0, "values_differ": 1,
                                               "layout_differs": 1, "missing": 1, "new": 1})"));
  EXPECT_EQ(changed["tensors"][1], Json::parse(R"({"name": "layer10", "status": "layout_differs",
      "recorded": {"dtype": "u8", "shape": [2, 2]}, "now": {"dtype": "u8", "shape": [1, 4]}})"));
  EXPECT_EQ(changed["tensors"][2], Json::parse(R"({"name": "x\ufffd", "status": "missing",
      "recorded": {"dtype": "u8", "shape": [3]}, "now": null})"));
}

TEST_F(Manifest, HoldsAcrossFormats) {
  const std::string header = R"({"w":{"dtype":"U8","shape":[3],"data_offsets":[0,3]}})";
  fs::remove(out / "layer2.bin");
  write_text(out / "layer2.safetensors",
             static_cast<char>(header.size()) + std::string(7, '\0') + header + "abc");
  expect(verify(), 0, {"lone tensors"});
  expect(record(out / "layer2.safetensors", manifest), 0);
  expect(run_program("repro-check", {"verify", manifest, out / "x\xFF.bin"}), 0);
}

TEST_F(Manifest, DamageAndLaterVersionsAreNamed) {
  const std::vector<std::array<std::string, 3>> edits{
      {"\"version\": 1", "\"version\": 3", "manifest of version 3"},
      {"\"version\": 1", "\"version\": \"1\"", "version is not a positive integer"},
      {"repro-check manifest", "other", "is not a manifest file"},
      {"  \"tensors\"", "<<<<<<< HEAD\n  \"tensors\"", "line 8"},
      {"\"xxh128\": \"", "\"xxh128\": \"0", "hexadecimal digits"},
      {"\"xxh128\"", "\"md5\"", "'xxh128' not found"},
      {"[3]", "[-3]", "not a list of sizes"},
      {"\"type\": \"u8\"", "\"type\": \"u7\"", "no type \"u7\""},
      {"layer10", "layer2", "twice"}};
  for (const auto& [from, to, message] : edits) {
    write_text(manifest, std::string(kVersion1).replace(kVersion1.find(from), from.size(), to));
    expect(verify(), 2, {"golden.json", message});
  }
}

TEST_F(Manifest, AFailedRecordingLosesNothing) {
  expect(record(out, out / "layer2.bin"), 2, {"the name of a dump"});
  EXPECT_EQ(read_text(out / "layer2.bin"), "abc");
  expect(record(folder / "kept", manifest), 2, {"nothing to record"});
  write_text(out / "layer10.csv", "1,2\n3\n");
  expect(record(out, manifest), 2, {"layer10.csv"});
  EXPECT_EQ(read_text(manifest), kVersion1);
}

}  // namespace
}  // namespace repro::tests
