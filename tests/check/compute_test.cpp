// repro-check, run as a user runs it.
#include <cstring>

#include "reference/exact_mpfr.hpp"
#include "reference/formats.hpp"
#include "reference/ordered_model.hpp"
#include "reference/ordered_tree.hpp"
#include "src/dumps/named_tensors.hpp"
#include "tests/check/stored_tensors.hpp"
#include "tests/support/files.hpp"
#include "tests/support/gemm_testing.hpp"

namespace repro::tests {
namespace {

using ::testing::HasSubstr;

class Compute : public OnEachDevice<GemmTest> {
 protected:
  void write_input(std::vector<Stored> described) {
    tensors = std::move(described);
    write_tensors(input, tensors);
  }

  Outcome compute(std::vector<std::string> flags = {}) {
    flags.insert(flags.begin(), {"compute", operation, input, "-o", output, "--device",
                                 GetParam() == Device::cpu ? "cpu" : "cuda"});
    return run_program("repro-check", flags);
  }

  void expect_models_output(const std::vector<std::string>& flags, DType dtype, GemmOptions options) {
    const Outcome outcome = compute(flags);
    ASSERT_EQ(outcome.status, 0) << outcome.output;
    Stored expected{"out", dtype, {tensors[0].shape[0], tensors[1].shape[0]}};
    expected.bytes.resize(expected.shape[0] * expected.shape[1] * size_of(dtype));
    if (tensors.size() > 2) options.bias = {tensors[2].bytes.data(), tensors[2].dtype, tensors[2].shape[0]};
    options.arithmetic = options.arithmetic.value_or(arithmetic());
    reference::ordered_gemm(tensors[0].view(), tensors[1].view().transposed(), expected.view(), options);
    expect_output(expected);
  }

  // Writes a sample, with scales of these shapes. Returns what the program printed.
  std::string expect_sample(const SampleSpec& spec, const std::vector<std::string>& flags = {},
                            const std::vector<std::int64_t>& scale_a = {},
                            const std::vector<std::int64_t>& scale_b = {}) {
    Sample sample(spec);
    write_input(inputs_of(sample, scale_a, scale_b));
    const Outcome outcome = compute(flags);
    EXPECT_EQ(outcome.status, 0) << outcome.output;
    sample.c.fill(0);
    SCOPED_TRACE(describe(spec));
    expect_output(output_of(sample, arithmetic()));
    return outcome.output;
  }

  // Returns what the program printed.
  std::string expect_scalar(const std::vector<std::string>& flags, DType dtype, std::uint64_t bits) {
    const Outcome outcome = compute(flags);
    EXPECT_EQ(outcome.status, 0) << outcome.output;
    Stored expected{"out", dtype, {1}, std::vector<std::byte>(size_of(dtype))};
    reference::set_element(expected.view(), 0, 0, bits);
    expect_output(expected);
    return outcome.output;
  }

  void expect_output(const Stored& expected) {
    dumps::NamedTensors file(output);
    EXPECT_EQ(library_dtype(file.info("out").type), expected.dtype);
    EXPECT_EQ(file.info("out").shape, expected.shape);
    EXPECT_TRUE(file.read("out") == expected.bytes);
  }

  void expect_refusal(const std::vector<std::string>& flags, const std::string& cause) {
    write_text(output, "old");
    const Outcome outcome = compute(flags);
    EXPECT_EQ(outcome.status, 2) << cause;
    EXPECT_THAT(outcome.output, HasSubstr(cause));
    EXPECT_EQ(read_text(output), "old");
  }

  std::string operation = "gemm";
  TemporaryFolder folder;
  std::string input = folder / "in put.safetensors";
  std::string output = folder / "out.safetensors";
  std::vector<Stored> tensors;
};
REPRO_RUN_ON_EACH_DEVICE(Compute);

TEST_P(Compute, WritesTheModelsBits) {
  write_input({{"a", DType::f16, {5, 301}}, {"b", DType::f16, {19, 301}}});
  expect_models_output({}, DType::f16, {});
  write_input({{"a", DType::bf16, {5, 304}}, {"b", DType::bf16, {19, 304}}, {"bias", DType::f32, {19}}});
  expect_models_output({"--mode", "ordered", "--split-k", "4", "--out-dtype", "F32", "--threads", "2"},
                       DType::f32, {.split_k = 4});
  if (GetParam() == Device::cpu) {
    expect_models_output({"--arithmetic", "ampere", "--out-dtype", "f32"}, DType::f32,
                         {.arithmetic = Arithmetic::ampere});
  }
}

TEST_P(Compute, MultipliesEveryTypeIntoItsUsualOutput) {
  for (const Pairing& pairing : pairings()) {
    SampleSpec spec = pairing.in({.m = 3, .n = 5, .k = 150, .values = Values::fine_normal});
    if (pairing.a == pairing.b && size_of(pairing.a) == 2) spec.output = pairing.a;
    if (pairing.a == DType::i8) spec.output = DType::i32;
    std::vector<std::string> flags;
    if (spec.arithmetic) flags = {"--arithmetic", std::string(name(*spec.arithmetic))};
    const Arithmetic used = pinned(spec, arithmetic()).arithmetic.value_or(arithmetic());
    EXPECT_THAT(expect_sample(spec, flags), HasSubstr(std::string(name(used)) + " arithmetic"));
  }
}

TEST_P(Compute, TakesAScalesKindFromItsShape) {
  using enum Scaling;
  const auto scaled = [](DType dtype, std::int64_t k, Scaling a, Scaling b) {
    return SampleSpec{.m = 3, .n = 130, .k = k, .input = dtype, .scale_a = a, .scale_b = b};
  };
  const auto no_note = ::testing::Not(HasSubstr("note"));
  EXPECT_THAT(expect_sample(scaled(DType::i8, 100, row, row), {}, {3, 1}, {130}), no_note);
  EXPECT_THAT(expect_sample(scaled(DType::i8, 100, tensor, tensor), {}, {}, {1}), no_note);
  if (!offers({.input = DType::e4m3})) return;
  EXPECT_THAT(expect_sample(scaled(DType::e4m3, 300, block_1x128, block_128x128), {}, {3, 3}, {2, 3}),
              ::testing::AllOf(no_note, HasSubstr("1x128 scales for a, 128x128 scales for b")));

  // With one part, a row scale keeps the sign of a zero, and a block scale does not.
  for (const Scaling kind : {row, block_1x128}) {
    SampleSpec spec = scaled(DType::e4m3, 2, kind, row);
    spec.values = Values::sparse;
    if (kind == row) {
      EXPECT_THAT(expect_sample(spec, {}, {3, 1}, {130}),
                  HasSubstr("scale_a is taken as row; its shape also fits --scale-a 1x128"));
    } else {
      EXPECT_THAT(expect_sample(spec, {"--scale-a", "1x128"}, {3, 1}, {130}), no_note);
    }
  }
}

TEST_P(Compute, MultipliesBatchesAndGroups) {
  SampleSpec spec{.m = 9,
                  .n = 5,
                  .k = 40,
                  .input = DType::i8,
                  .bias = DType::f32,
                  .scale_a = Scaling::row,
                  .scale_b = Scaling::tensor,
                  .form = Form::strided,
                  .products = 6,
                  .repeat_b = 2};
  expect_sample(spec, {}, {6, 9}, {3});
  spec.repeat_a = 6;
  spec.per_product = false;
  spec.repeat_b = 1;
  expect_sample(spec, {}, {9}, {});
  spec.repeat_a = 1;
  spec.per_product = true;
  spec.form = Form::grouped;
  spec.scale_b = Scaling::row;
  EXPECT_THAT(expect_sample(spec, {}, {9, 1}, {6, 5, 1}), HasSubstr("the last 3 of 9 rows are in no group"));
}

TEST_P(Compute, RefusesScalesBatchesAndGroupsThatDoNotFit) {
  const Stored a{"a", DType::i8, {4, 3}};
  const Stored b{"b", DType::i8, {2, 5, 3}};
  const auto ends = [](std::array<std::int32_t, 2> values) {
    const auto bytes = std::as_bytes(std::span(values));
    return Stored{"group_ends", DType::i32, {2}, {bytes.begin(), bytes.end()}};
  };
  for (const auto& [tensor, cause] : std::vector<std::pair<Stored, std::string>>{
           {{"scale_a", DType::f32, {3}},
            "scale_a has shape [3], but a is 4x3, so it must be one of [] (tensor)"},
           {{"scale_b", DType::bf16, {5}}, "scale_b is bf16 but must be f32"},
           {{"bias", DType::f32, {3, 5}}, "bias has 3 rows, but must have 1, or one for each of the 2"},
           {{"group_ends", DType::i32, {3}}, "must be [M, K], [G, N, K] and [G]"},
           {{"group_ends", DType::f32, {2}}, "group_ends is f32 but must be i32 or i64"},
           {ends({3, 2}), "group_ends[1] is 2, but must be from 3 to 4"},
           {ends({-1, 2}), "group_ends[0] is -1"},
           {ends({3, 5}), "group_ends[1] is 5"}}) {
    write_input({a, b, tensor});
    expect_refusal({}, cause);
  }
  const std::array<std::int64_t, 2> wide{3, std::int64_t{1} << 32 | 3};
  const auto bytes = std::as_bytes(std::span(wide));
  write_input(
      {a, b, {"group_ends", DType::f64, {2}, {bytes.begin(), bytes.end()}, compare::ElementType::i64}});
  expect_refusal({}, "group_ends[1] is 4294967299, but must be from 3 to 4");
  write_input({a, b});
  expect_refusal({"--scale-b", "row"}, R"(has no tensor "scale_b")");
  expect_refusal({"--arithmetic", "ieee"}, "the nearest is integer");
  write_input({{"a", DType::i8, {3, 4, 3}}, b});
  expect_refusal({}, "b has 2 matrices, which does not divide c's 3");
}

TEST_P(Compute, GivesMpfrsBitsInExactMode) {
  SampleSpec spec{.m = 5, .n = 9, .k = 70, .values = Values::spread, .bias = DType::f64, .mode = Mode::exact};
  for (const DType type : kExactOutputs) {
    spec.input = spec.output = type;
    EXPECT_THAT(expect_sample(spec, {"--mode", "exact"}), HasSubstr(": exact mode, on"));
  }
  spec.input = DType::e4m3;
  spec.products = 3;
  for (const Form form : {Form::strided, Form::grouped}) {
    spec.form = form;
    EXPECT_THAT(
        expect_sample(spec,
                      {"--mode", "exact", "--out-dtype", "f64", "--arithmetic", "ampere", "--split-k", "4"}),
        ::testing::AllOf(HasSubstr("--arithmetic has no effect"), HasSubstr("--split-k has no effect")));
  }
  write_input({{"a", DType::e4m3, {2, 3}}, {"b", DType::e4m3, {2, 3}}, {"scale_a", DType::f32, {1}}});
  expect_refusal({"--mode", "exact"}, "exact mode takes no scales");
}

TEST_P(Compute, TakesEmptyTensors) {
  for (const auto& [m, n, k] : {std::array<std::int64_t, 3>{0, 3, 4}, {3, 0, 4}, {3, 5, 0}}) {
    write_input({{"a", DType::bf16, {m, k}}, {"b", DType::bf16, {n, k}}, {"bias", DType::bf16, {n}}});
    expect_models_output({}, DType::bf16, {});
  }
}

TEST_P(Compute, RefusesBadInputAndKeepsTheOldOutput) {
  expect_refusal({}, "No such file");
  write_input({{"x", DType::bf16, {2, 3}}, {"b", DType::bf16, {2, 3}}});
  expect_refusal({}, R"(has no tensor "a"; it has "b", "x")");
  write_input({{"a", DType::bf16, {2, 3}}, {"b", DType::bf16, {3, 4}}});
  expect_refusal({}, "a is 2x3 (M x K) and b is 3x4 (N x K)");
  write_input({{"a", DType::bf16, {3}}, {"b", DType::bf16, {3, 3}}});
  expect_refusal({}, "a has shape [3] but must be [M, K]");
  write_input({{"a", DType::bf16, {2, 3}}, {"b", DType::f16, {2, 3}}});
  expect_refusal({}, "a is bf16 but b is f16");
  write_input({{"a", DType::bf16, {1 << 30, 0}}, {"b", DType::bf16, {1 << 30, 0}}});
  expect_refusal({}, "more than this machine's");
  write_input({{"a", DType::bf16, {2, 3}}, {"b", DType::bf16, {2, 3}}});
  expect_refusal({"--split-k", "3"}, "split_k is 3");
  expect_refusal({"--out-dtype", "f16"}, "is f16 but must be bf16");
  expect_refusal({"--out-dtype", "f64"}, "is f64 but must be bf16");
  expect_refusal({"--mode", "exact", "--split-k", "3"}, "split_k is 3");
  expect_refusal({"--mode", "exact", "--out-dtype", "i32"}, "c is i32");
  expect_refusal({"--arithmetic", "volta"}, "volta");
  expect_refusal({"--threads", "-1"}, "--threads");
}

TEST_P(Compute, NeitherReplacesItsInputNorHidesAFailedWrite) {
  write_input({{"a", DType::bf16, {2, 3}}, {"b", DType::bf16, {2, 3}}});
  const std::string before = read_text(input);
  for (const auto& [path, cause] : {std::pair<std::string, std::string>{input, "would replace the input"},
                                    {folder / "missing" / "out", "No such file"},
                                    {folder / ".", "cannot write"},
                                    {"/dev/full", "No space left"}}) {
    output = path;
    const Outcome outcome = compute();
    EXPECT_EQ(outcome.status, 2);
    EXPECT_THAT(outcome.output, HasSubstr(cause));
  }
  EXPECT_EQ(read_text(input), before);
  EXPECT_EQ(std::ranges::distance(std::filesystem::directory_iterator(folder / ".")), 1);
}

TEST_P(Compute, ReadsOtherFormatsAndFoldersAsAuditDoes) {
  const auto bits = [](double value) { return reference::round_to(value, DType::f64); };
  write_text(folder / "x.csv", "loss\n1.5\n2\n");
  write_text(folder / "y.txt", "2\n3\n");
  write_text(folder / "notes.txt", "no table\n");
  operation = "sum";
  input = folder / "y.txt";
  expect_scalar({}, DType::f64, bits(5));
  operation = "dot";
  input = folder / ".";
  EXPECT_THAT(expect_scalar({}, DType::f64, bits(9)), HasSubstr("is a header"));
  write_text(folder / "x.tsv", "1\n1\n");
  expect_refusal({}, "has two files for x");
  operation = "gemm";
  expect_refusal({}, "such as a.npy");

  std::filesystem::remove(folder / "x.tsv");
  operation = "dot";
  output = folder / "y.txt";
  EXPECT_THAT(compute().output, HasSubstr("would replace the input"));
  EXPECT_EQ(read_text(output), "2\n3\n");
}

TEST_P(Compute, KeepsTheOutputsPermissionsAndLinks) {
  namespace fs = std::filesystem;
  write_input({{"a", DType::bf16, {2, 3}}, {"b", DType::bf16, {2, 3}}});
  fs::create_symlink("target", output);
  expect_models_output({}, DType::bf16, {});
  fs::permissions(folder / "target", fs::perms::owner_all);
  expect_models_output({"--out-dtype", "f32"}, DType::f32, {});
  EXPECT_TRUE(fs::is_symlink(output));
  EXPECT_EQ(fs::status(folder / "target").permissions(), fs::perms::owner_all);
}

TEST_P(Compute, SumsAndDotsEveryTypeInBothModes) {
  for (const DType dtype : {DType::f16, DType::bf16, DType::f32, DType::f64}) {
    write_input({{"x", dtype, {3, 5, 67}}, {"y", dtype, {3, 5, 67}}});
    const std::vector<double> x = tensors[0].values();
    const std::vector<double> y = tensors[1].values();
    operation = "sum";
    expect_scalar({}, dtype, reference::ordered_sum(x, dtype, dtype));
    expect_scalar({"--mode", "exact", "--out-dtype", "f64"}, DType::f64, reference::exact_sum(x, DType::f64));
    operation = "dot";
    expect_scalar({"--mode", "ordered", "--out-dtype", "f64", "--threads", "2"}, DType::f64,
                  reference::ordered_dot(x, y, dtype, DType::f64));
    expect_scalar({"--mode", "exact"}, dtype, reference::exact_dot(x, y, dtype));
  }
}

TEST_P(Compute, SumsAScalarAndAnEmptyTensor) {
  operation = "sum";
  write_input({{"x", DType::f32, {}}});
  expect_scalar({}, DType::f32, reference::round_to(tensors[0].values().at(0), DType::f32));
  write_input({{"x", DType::f64, {4, 0}}});
  expect_scalar({"--mode", "exact"}, DType::f64, 0);
}

TEST_P(Compute, SaysWhichFlagsDoNothingForASum) {
  operation = "sum";
  write_input({{"x", DType::f32, {300}}});
  const std::uint64_t ordered = reference::ordered_sum(tensors[0].values(), DType::f32, DType::f32);
  const std::uint64_t exact = reference::exact_sum(tensors[0].values(), DType::f32);
  EXPECT_THAT(expect_scalar({"--split-k", "1"}, DType::f32, ordered), ::testing::Not(HasSubstr("no effect")));
  EXPECT_THAT(expect_scalar({"--arithmetic", "ampere"}, DType::f32, ordered),
              HasSubstr("--arithmetic has no effect"));
  EXPECT_THAT(expect_scalar({"--mode", "exact", "--split-k", "4"}, DType::f32, exact),
              HasSubstr("--split-k has no effect"));
  expect_refusal({"--split-k", "4"}, "one fixed tree");
  expect_refusal({"--mode", "exact", "--split-k", "3"}, "must be a power of two");
}

TEST_P(Compute, RefusesADotOfTensorsThatDoNotMatch) {
  operation = "dot";
  write_input({{"x", DType::f32, {6}}});
  expect_refusal({}, R"(has no tensor "y")");
  write_input({{"x", DType::f32, {2, 3}}, {"y", DType::f32, {3, 2}}});
  expect_refusal({}, "x has shape [2, 3] but y has shape [3, 2]");
  write_input({{"x", DType::f32, {6}}, {"y", DType::f64, {6}}});
  expect_refusal({}, "x is f32 but y is f64");
  write_input({{"x", DType::i8, {6}}, {"y", DType::i8, {6}}});
  expect_refusal({}, "x is i8, but must be f16, bf16, f32 or f64");
  const std::string header = R"({"x":{"dtype":"U8","shape":[1],"data_offsets":[0,1]}})";
  write_text(input, static_cast<char>(header.size()) + std::string(7, '\0') + header + "1");
  expect_refusal({}, "x is u8, but");
}

TEST(Commands, ThatDoNotExistAreNamedWithTheChoices) {
  const Outcome misspelt = run_program("repro-check", {"selftst"});
  EXPECT_EQ(misspelt.status, 2);
  EXPECT_THAT(misspelt.output,
              HasSubstr(R"(no command "selftst"; the choices are diff, run, record, verify, compute, audit, )"
                        "tensor-cores, selftest"));
  EXPECT_THAT(run_program("repro-check", {"compute", "det", "in", "-o", "out"}).output,
              HasSubstr(R"("det"; the choices are gemm, sum, dot, attention)"));
  EXPECT_EQ(run_program("repro-check", {"selftest", "--devise", "cpu"}).status, 2);
  EXPECT_EQ(run_program("repro-check", {"--devise", "selftest"}).status, 2);
}

TEST(Selftest, PassesAndSaysWhatItTested) {
  const Outcome outcome = run_program("repro-check", {"selftest"});
  EXPECT_EQ(outcome.status, 0);
  for (const char* part :
       {"of the ieee arithmetic", "of the integer arithmetic", "of combining", "of reductions"}) {
    EXPECT_THAT(outcome.output, HasSubstr(part));
  }
  EXPECT_THAT(outcome.output, HasSubstr(support::has_gpu() ? "PASS: this GPU" : "No GPU was tested"));
}

TEST(Selftest, DoesNotPassAGpuThatIsMissing) {
  if (support::has_gpu()) GTEST_SKIP() << "there is a GPU";
  const Outcome outcome = run_program("repro-check", {"selftest", "--device", "cuda"});
  EXPECT_EQ(outcome.status, 2);
  EXPECT_THAT(outcome.output, HasSubstr("no GPU can be used"));
}

}  // namespace
}  // namespace repro::tests
