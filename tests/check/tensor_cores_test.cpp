// repro-check tensor-cores, on recordings of the plain model and of this machine's GPU.
#include "tests/check/stored_tensors.hpp"
#include "tests/probe/modelled_probe.hpp"
#include "tests/support/files.hpp"

namespace repro::tests {
namespace {

using ::testing::HasSubstr;

class TensorCoresCommand : public ::testing::Test {
 protected:
  void SetUp() override {
    const std::string gpu = "Some\x1b GPU";
    const auto text = std::as_bytes(std::span(gpu));
    tensors.push_back(
        {"gpu", DType::i8, {std::ssize(gpu)}, {text.begin(), text.end()}, compare::ElementType::u8});
    for (const core::Recording& one : modelled_probes(Arithmetic::ampere)) {
      const auto add = [&](const char* part, const std::vector<float>& values, std::int64_t rows) {
        const auto bytes = std::as_bytes(std::span(values));
        tensors.push_back({std::string(name(one.type)) + part,
                           DType::f32,
                           {rows, std::ssize(values) / rows},
                           {bytes.begin(), bytes.end()}});
      };
      add(".a", one.a, one.rows());
      add(".b", one.b, one.cols());
      add(".out", one.out, one.rows());
    }
  }

  void expect_verdict(int status, const std::string& text) {
    write_tensors(folder / "gpu.safetensors", tensors);
    const Outcome outcome = run_program("repro-check", {"tensor-cores", folder / "gpu.safetensors"});
    EXPECT_EQ(outcome.status, status);
    EXPECT_THAT(outcome.output, HasSubstr(text));
    EXPECT_THAT(outcome.output, ::testing::Not(HasSubstr("\x1b")));
  }

  TemporaryFolder folder;
  std::vector<Stored> tensors;
};

TEST_F(TensorCoresCommand, NamesTheArithmeticUntilOneBitChanges) {
  expect_verdict(0, "KNOWN: these tensor cores have the ampere arithmetic");
  tensors.back().bytes.front() ^= std::byte{1};
  expect_verdict(1, ", 1 differ from ampere\nUNKNOWN");
}

TEST_F(TensorCoresCommand, NamesWhatIsWrongWithARecording) {
  --tensors.back().shape[0];
  expect_verdict(2, "f32.out must have 96 rows");
  --tensors[1].shape[1];
  expect_verdict(2, "bf16.a must be f32, with 1 to 1024 rows of 32 values");
  tensors.erase(tensors.begin() + 1);
  expect_verdict(2, "bf16.a");
}

using TensorCoresOnGpu = OnGpu<DeviceTest>;

TEST_F(TensorCoresOnGpu, ARecordingGetsTheGpusOwnReport) {
  const TemporaryFolder folder;
  const Outcome live = run_program("repro-check", {"tensor-cores", "-o", folder / "gpu.safetensors"});
  EXPECT_EQ(live.status, 0) << live.output;
  EXPECT_THAT(live.output, HasSubstr("have the " + std::string(name(arithmetic()))));
  EXPECT_EQ(run_program("repro-check", {"tensor-cores", folder / "gpu.safetensors"}).output, live.output);
}

}  // namespace
}  // namespace repro::tests
