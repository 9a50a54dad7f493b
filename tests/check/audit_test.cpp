// repro-check audit, on outputs of the plain model and of MPFR, as they are and spoiled.
#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "tests/check/stored_tensors.hpp"
#include "tests/support/files.hpp"

namespace repro::tests {
namespace {

using ::testing::HasSubstr;

class Audit : public OnEachDevice<GemmTest> {
 protected:
  using Json = nlohmann::json;

  static Json way(const char* arithmetic, int split_k, bool or_more = false) {
    return {{"mode", "ordered"}, {"arithmetic", arithmetic}, {"split_k", split_k}, {"or_more", or_more}};
  }
  static Json exact_way() {
    return Json::parse(R"({"mode":"exact", "arithmetic":null, "split_k":null, "or_more":false})");
  }

  void take(const Sample& sample, const std::vector<std::int64_t>& scale_a = {},
            const std::vector<std::int64_t>& scale_b = {}) {
    tensors = inputs_of(sample, scale_a, scale_b);
    tensors.push_back(output_of(
        sample, sample.spec.arithmetic == Arithmetic::ampere ? Arithmetic::ampere : Arithmetic::hopper));
  }

  void set_out(std::int64_t row, std::int64_t col, std::uint64_t bits) {
    reference::set_element(tensors.back().view(), row, col, bits);
  }
  void move_out(std::int64_t row, std::int64_t col, int steps) {
    set_out(row, col, reference::element_bits(tensors.back().view(), row, col) + steps);
  }

  Outcome audit(std::vector<std::string> flags = {}) {
    if (!tensors.empty()) write_tensors(input, tensors);
    flags.insert(flags.begin(), {"audit", input, "--device", device() == Device::cpu ? "cpu" : "cuda"});
    return run_program("repro-check", flags);
  }

  // Notes come before it.
  Json report(int status) {
    const Outcome outcome = audit({"--json"});
    EXPECT_EQ(outcome.status, status) << outcome.output;
    return Json::parse(outcome.output.substr(outcome.output.find('{')));
  }

  void expect_refusal(std::vector<Stored> given, const std::string& cause) {
    tensors = std::move(given);
    const Outcome outcome = audit();
    EXPECT_EQ(outcome.status, 2);
    EXPECT_THAT(outcome.output, HasSubstr(cause));
  }

  TemporaryFolder folder;
  std::filesystem::path input = folder / "layer.safetensors";
  std::vector<Stored> tensors;
};
REPRO_RUN_ON_EACH_DEVICE(Audit);

TEST_P(Audit, NamesTheOneWayThatGaveTheBits) {
  using enum Arithmetic;
  using enum DType;
  for (const auto& [spec, expected] : std::vector<std::pair<SampleSpec, Json>>{
           {{.input = bf16, .split_k = 4, .bias = bf16, .arithmetic = hopper}, way("hopper", 4)},
           {{.input = f16, .arithmetic = ampere, .form = Form::strided, .products = 2}, way("ampere", 1)},
           {{.input = f32, .split_k = 64, .arithmetic = hopper}, way("hopper", 32, true)},
           {{.input = f64, .output = f64, .split_k = 2, .form = Form::grouped, .products = 3},
            way("ieee", 2)},
           {{.input = f32, .mode = Mode::exact}, exact_way()}}) {
    SampleSpec sized = spec;
    std::tie(sized.m, sized.n, sized.k, sized.values) = std::tuple(80, 5, 200, Values::fine_normal);
    take(Sample(sized));
    EXPECT_EQ(report(0)["matches"], Json::array({expected})) << describe(sized);
  }
}

TEST_P(Audit, NamesEveryWayWhereSeveralAgree) {
  Sample sample({.m = 3, .n = 4, .k = 20});
  sample.a.fill(3);
  sample.b.fill(-2);
  take(sample);
  const Json found = report(0);
  EXPECT_EQ(found["matches"],
            Json::array({exact_way(), way("hopper", 1), way("hopper", 2, true), way("ampere", 1),
                         way("ampere", 2, true), way("ieee", 1), way("ieee", 2, true)}));
  EXPECT_EQ(found["error"]["correctly_rounded"], 12);
  EXPECT_EQ(found["format"], "repro-check-audit");
  take(Sample({3, 4, 500, DType::i8, DType::i32}));
  EXPECT_EQ(report(0)["matches"], Json::array({exact_way(), way("integer", 1, true)}));
}

// The first corner is all zeros, so it tells the ways apart no more than it sees the fault.
TEST_P(Audit, FindsOneWrongBitInTheLastElement) {
  Sample sample(
      {.m = 70, .n = 260, .k = 64, .values = Values::spread, .split_k = 2, .arithmetic = Arithmetic::ampere});
  for (int i = 0; i < 64 * 64; ++i) sample.a.set(i / 64, i % 64, 0);
  take(sample);
  EXPECT_THAT(audit().output, HasSubstr("these give every bit of out:\n  ampere arithmetic, split_k 2\n"));
  move_out(69, 259, 1);
  const Json found = report(1);
  EXPECT_EQ(found["matches"], Json::array());
  EXPECT_EQ(found["nearest"], Json::array({way("ampere", 2)}));
  EXPECT_EQ(found["differing"], 1);
}

TEST_P(Audit, MeasuresErrorsThatWerePlanted) {
  Sample sample(
      {.m = 10, .n = 10, .k = 50, .input = DType::f32, .values = Values::fine_normal, .mode = Mode::exact});
  for (int k = 0; k < 50; ++k) sample.a.set(0, k, 0);
  sample.a.set(1, 0, NAN);
  take(sample);
  set_out(0, 0, 0x80000000);
  set_out(1, 0, 0xFFC00000);
  set_out(1, 7, 0);
  set_out(2, 2, 0x7F800000);
  move_out(3, 3, -1);
  move_out(4, 4, 2);
  move_out(5, 5, -3);
  move_out(6, 8, 5000);
  const Json found = report(1);
  const Json& error = found["error"];
  EXPECT_EQ(error["histogram"], Json::parse(R"([{"from":0, "to":0, "count":94}, {"from":1, "to":1, "count":1},
                                                {"from":2, "to":3, "count":2}, {"from":4096, "to":5000, "count":1}])"));
  EXPECT_EQ(error["other_bits"], 2);
  EXPECT_EQ(error["not_finite"], 2);
  EXPECT_EQ(error["first_not_finite"]["index"], Json::array({1, 7}));
  EXPECT_EQ(error["worst"]["index"], Json::array({6, 8}));
  EXPECT_EQ(error["mean_ulps"], 5006.0 / 98);
  EXPECT_EQ(found["nearest"], Json::array({exact_way()}));
  EXPECT_EQ(found["differing"], 8);
  EXPECT_THAT(audit().output,
              ::testing::AllOf(HasSubstr("Correctly rounded: 94 of 100"), HasSubstr("max 5,000 ULPs"),
                               HasSubstr("worst at [6, 8]"), HasSubstr("NO MATCH")));
}

TEST_P(Audit, MatchesScaledInputsThoughTheyHaveNoExactResult) {
  take(Sample({.m = 130,
               .n = 3,
               .k = 400,
               .input = DType::e4m3,
               .split_k = 2,
               .scale_a = Scaling::block_128x128,
               .scale_b = Scaling::block_1x128}),
       {2, 4}, {3, 4});
  const Json found = report(0);
  EXPECT_EQ(found["matches"], Json::array({way("hopper", 2)}));
  EXPECT_EQ(found["error"], nullptr);
}

TEST_P(Audit, ReadsAFolderOfNumpyFiles) {
  take(Sample({.m = 3, .n = 4, .k = 90, .input = DType::f32, .values = Values::fine_normal, .split_k = 2}));
  for (const Stored& tensor : std::exchange(tensors, {})) {
    const std::string header = fmt::format("{{'descr': '<f4', 'fortran_order': False, 'shape': ({}, {})}}",
                                           tensor.shape[0], tensor.shape[1]);
    write_text(folder / (tensor.name + ".npy"),
               fmt::format("\x93NUMPY\x01{0}\x76{0}{1:117}\n", '\0', header) +
                   std::string(reinterpret_cast<const char*>(tensor.bytes.data()), tensor.bytes.size()));
  }
  input = folder / ".";
  EXPECT_EQ(report(0)["matches"], Json::array({way("ieee", 2)}));
}

TEST_P(Audit, RefusesBadFiles) {
  const Stored a{"a", DType::bf16, {2, 3}};
  const Stored b{"b", DType::bf16, {4, 3}};
  const Stored out{"out", DType::f32, {2, 4}};
  expect_refusal({}, "No such file");
  write_text(input, "not tensors");
  expect_refusal({}, "layer.safetensors");
  expect_refusal({a, b}, R"(has no tensor "out")");
  expect_refusal({a, b, {"out", DType::f32, {4, 2}}}, "out has shape [4, 2], but a is 2x3");
  expect_refusal({a, {"b", DType::bf16, {3, 4}}, out}, "their K differ");
  expect_refusal({a, {"b", DType::f16, {4, 3}}, out}, "a is bf16 but b is f16");
  expect_refusal({a, b, {"out", DType::i32, {2, 4}}}, "is i32 but must be");
  expect_refusal({a, b, out, {"bias", DType::f32, {3}}}, "the bias has 3 values");
  expect_refusal({a, b, out, {"scale_a", DType::f32, {1}}}, "scale_a is not offered for bf16");
}

}  // namespace
}  // namespace repro::tests
