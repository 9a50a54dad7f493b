// repro-check tensor-cores: records a GPU's tensor cores, and says which arithmetic fits a recording.
#include <cstring>

#include "src/check/commands.hpp"
#include "src/compare/describe.hpp"
#include "src/core/probe/probe.hpp"
#include "src/dumps/faults.hpp"
#include "src/dumps/named_tensors.hpp"
#include "src/dumps/safetensors_writer.hpp"
#include "src/support/output_file.hpp"

namespace repro::check {
namespace {

using core::kProbeDepth;
using core::Recording;

constexpr std::int64_t kMostRecordedRows = 1024;
constexpr std::size_t kMostGpuNameBytes = 200;

struct RecordedGpu {
  std::string description;
  std::vector<Recording> recordings;
};

std::string recorded_name(DType type, const char* part) { return fmt::format("{}.{}", name(type), part); }

RecordedGpu record_gpu() {
  const Context gpu = Context::cuda();
  return {gpu.description(), core::record_tensor_cores(gpu)};
}

void write_recordings(const std::filesystem::path& path, const RecordedGpu& gpu) {
  using enum compare::ElementType;
  std::vector<dumps::Tensor> tensors{
      {"gpu", u8, {std::ssize(gpu.description)}, std::as_bytes(std::span(gpu.description))}};
  for (const Recording& one : gpu.recordings) {
    const auto add = [&](const char* part, const std::vector<float>& values, std::int64_t cols) {
      tensors.push_back({recorded_name(one.type, part),
                         f32,
                         {std::ssize(values) / cols, cols},
                         std::as_bytes(std::span(values))});
    };
    add("a", one.a, kProbeDepth);
    add("b", one.b, kProbeDepth);
    add("out", one.out, one.cols());
  }
  dumps::write_safetensors(path, tensors);
}

std::vector<float> read_recorded(const dumps::NamedTensors& file, const std::string& key, std::int64_t cols) {
  const compare::TensorInfo& info = file.info(key);
  if (info.type != compare::ElementType::f32 || info.shape.size() != 2 || info.shape[0] < 1 ||
      info.shape[0] > kMostRecordedRows || info.shape[1] != cols) {
    dumps::refuse("{} must be f32, with 1 to {} rows of {} values", key, kMostRecordedRows, cols);
  }
  const std::vector<std::byte> bytes = file.read(key);
  std::vector<float> values(bytes.size() / sizeof(float));
  std::memcpy(values.data(), bytes.data(), bytes.size());
  return values;
}

RecordedGpu read_recordings(const std::filesystem::path& path) {
  const dumps::NamedTensors file(path);
  const std::vector<std::byte> text = file.read("gpu", kMostGpuNameBytes);
  RecordedGpu gpu{compare::printable({reinterpret_cast<const char*>(text.data()), text.size()}), {}};
  for (const DType type : core::kProbedTypes) {
    Recording one{type,
                  read_recorded(file, recorded_name(type, "a"), kProbeDepth),
                  read_recorded(file, recorded_name(type, "b"), kProbeDepth),
                  {}};
    one.out = read_recorded(file, recorded_name(type, "out"), one.cols());
    if (std::ssize(one.out) != one.rows() * one.cols())
      dumps::refuse("{} must have {} rows, as a has", recorded_name(type, "out"), one.rows());
    gpu.recordings.push_back(std::move(one));
  }
  return gpu;
}

bool report_fit(const RecordedGpu& gpu) {
  std::string report = gpu.description + "\n";
  for (const Recording& one : gpu.recordings) {
    report +=
        fmt::format("  {}: of {} results", one.type == DType::f32 ? "tf32" : name(one.type), one.out.size());
    for (const Arithmetic arithmetic : core::kTensorCoreArithmetics)
      report +=
          fmt::format(", {} differ from {}", core::count_differences(one, arithmetic), name(arithmetic));
    report += "\n";
  }
  const std::optional<Arithmetic> fitting = core::fitting_arithmetic(gpu.recordings);
  report += fitting ? fmt::format("KNOWN: these tensor cores have the {} arithmetic.\n", name(*fitting))
                    : "UNKNOWN: the results single out no arithmetic.\n";
  support::print_report(report);
  return fitting.has_value();
}

}  // namespace

void add_tensor_cores_command(CLI::App& app, int& exit_status) {
  struct Paths {
    std::optional<std::string> input;
    std::optional<std::string> output;
  };
  const auto paths = std::make_shared<Paths>();
  CLI::App& command = *app.add_subcommand("tensor-cores", "Say which arithmetic a GPU's tensor cores have");
  CLI::Option* input =
      command.add_option("recording", paths->input, "Judge this recording. Default: this machine's GPU")
          ->type_name("FILE");
  command.add_option("-o,--output", paths->output, "Write the GPU's results to this safetensors file")
      ->type_name("FILE")
      ->excludes(input);
  command.footer("Exit status: 0 if one arithmetic fits, 1 if none does, 2 on bad input or with no GPU.");
  command.callback([paths, &exit_status] {
    const RecordedGpu gpu = paths->input ? read_recordings(*paths->input) : record_gpu();
    if (paths->output) write_recordings(*paths->output, gpu);
    exit_status = report_fit(gpu) ? 0 : support::kExitDifferent;
  });
}

}  // namespace repro::check
