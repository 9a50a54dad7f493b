#include "src/check/replay/weight_inputs.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <deque>

#include "kernels/arith/host_device.hpp"
#include "src/dumps/faults.hpp"

namespace repro::check {
namespace {

using compare::ElementType;
using weights::kGgufFormats;
using TensorNames = std::initializer_list<const char*>;

// What the kinds of checkpoint call each tensor.
constexpr TensorNames kCodeNames{"qweight", "weight_packed", "weight", "blocks"};
constexpr TensorNames kScaleNames{"scales", "weight_scale", "weight_scale_inv", "scales_and_zeros"};
constexpr TensorNames kZeroPointNames{"qzeros", "weight_zero_point"};
constexpr TensorNames kRowScaleNames{"weight_global_scale", "weight_scale_2"};
constexpr TensorNames kGroupIndexNames{"g_idx", "weight_g_idx"};

const compare::TensorInfo* find_one(const dumps::NamedTensors& file, TensorNames names) {
  const compare::TensorInfo* found = nullptr;
  for (const char* name : names) {
    if (!file.has(name)) continue;
    if (found != nullptr) dumps::refuse("the input has both {} and {}, but must have one", found->name, name);
    found = &file.info(name);
  }
  return found;
}

const compare::TensorInfo& require_one(const dumps::NamedTensors& file, TensorNames names) {
  if (const compare::TensorInfo* found = find_one(file, names)) return *found;
  dumps::refuse("the input has none of {}; it has {}", fmt::join(names, ", "), file.listed_names());
}

// At most one power of two cuts `size` into two or more such parts.
std::int64_t power_of_two_part(std::int64_t size, std::int64_t parts) {
  return static_cast<std::int64_t>(std::bit_ceil<std::uint64_t>(arith::ceil_div(size, parts)));
}

// Describes a checkpoint's tensors to the library, which checks their shapes.
class CheckpointReader {
 public:
  CheckpointReader(const dumps::NamedTensors& file, support::Device device, const WeightFlags& flags,
                   std::int64_t cols)
      : file_(file), device_(device), flags_(flags), codes_(require_one(file, kCodeNames)) {
    weights.cols = cols;
    const std::string& kind = flags.kind;
    if (kind == "gptq" || kind == "gptq_v2" || kind == "awq") {
      read_transposed_integers();
    } else if (kind == "int") {
      read_integer_rows();
    } else if (kind == "torch_int4") {
      read_torch_int4();
    } else if (kind == "fp8" || kind == "mxfp4" || kind == "nvfp4") {
      read_floats();
    } else {
      read_gguf_blocks();
    }
    refuse_activation_order();
  }

  QuantisedWeights weights;
  bool has_experts = false;

 private:
  void require_codes(std::initializer_list<ElementType> types, bool shape_fits) const {
    if (std::ranges::count(types, codes_.type) > 0 && shape_fits) return;
    dumps::refuse("{} is {} {}, which cannot be {} weights with a K of {}", codes_.name, codes_.type_name(),
                  codes_.shape, flags_.kind, weights.cols);
  }

  PlacedTensor& load(const compare::TensorInfo& info) {
    const bool is_bytes = compare::size_of(info.type) == 1 && !library_dtype(info.type);
    return placed_.emplace_back(
        load_tensor(file_, info.name, device_, is_bytes ? std::optional(DType::i8) : std::nullopt));
  }

  MatrixBatch take_codes(const PlacedTensor& codes) {
    has_experts = codes.is_batch();
    if (codes.shape.size() != 2 && !has_experts)
      dumps::refuse("{} has shape {}, but must be a matrix, or one for each expert", codes_.name,
                    codes_.shape);
    const MatrixBatch matrices = codes.matrices();
    weights.codes.elements = matrices;
    weights.rows = matrices.first.rows;
    return matrices;
  }

  // With as many axes as the codes. Those that it lacks come last, and one matrix serves every expert.
  MatrixBatch load_matrices(const compare::TensorInfo& info) {
    PlacedTensor& tensor = load(info);
    const std::size_t axes = has_experts ? 3 : 2;
    if (tensor.shape.size() > axes)
      dumps::refuse("{} has shape {}, with more axes than {}", info.name, info.shape, codes_.name);
    tensor.shape.resize(axes, 1);
    const MatrixBatch matrices = tensor.matrices();
    return matrices.count == 1 ? strided_batch(matrices.first, weights.codes.elements.count, 0) : matrices;
  }

  // The same, where one row serves all.
  MatrixBatch load_by_row(const compare::TensorInfo& info) {
    MatrixBatch matrices = load_matrices(info);
    if (matrices.first.rows == 1) {
      matrices.first.rows = weights.rows;
      matrices.first.row_stride = 0;
    }
    return matrices;
  }

  void take_scales(const MatrixBatch& scales) {
    weights.scales = scales;
    const std::int64_t groups = scales.first.cols;
    if (flags_.group || groups < 2) {
      weights.group = flags_.group.value_or(0);
    } else {
      constexpr int kLongGroup = 128;  // any multiple of it is a group
      const bool are_even = weights.cols % groups == 0 && weights.cols / groups % kLongGroup == 0;
      weights.group = are_even ? weights.cols / groups : power_of_two_part(weights.cols, groups);
    }
  }

  [[nodiscard]] WeightFormat format_of_words(std::int64_t words) const {
    require_codes({ElementType::i32}, words * 8 == weights.cols || words * 4 == weights.cols);
    return words * 8 == weights.cols ? WeightFormat::int4 : WeightFormat::int8;
  }

  void read_transposed_integers() {
    const MatrixBatch codes = take_codes(load(codes_)).transposed();
    const bool is_awq = flags_.kind == "awq";
    if (is_awq) require_codes({ElementType::i32}, codes.first.cols == weights.cols);
    weights.format = is_awq ? WeightFormat::int4 : format_of_words(codes.first.cols);
    weights.rows = codes.first.rows * (is_awq ? 8 : 1);
    weights.codes = {codes, is_awq ? CodeOrder::awq : CodeOrder::along_rows};
    take_scales(load_matrices(require_one(file_, kScaleNames)).transposed());
    if (const auto* points =
            is_awq ? &require_one(file_, kZeroPointNames) : find_one(file_, kZeroPointNames)) {
      weights.zero_points = {load_matrices(*points).transposed(),
                             is_awq ? CodeOrder::awq : CodeOrder::along_cols};
      weights.zero_points_less_one = flags_.kind == "gptq";
    }
  }

  void read_integer_rows() {
    const std::int64_t stored_cols = take_codes(load(codes_)).first.cols;
    const bool is_signed = codes_.type == ElementType::i8;
    weights.format = is_signed ? WeightFormat::int8 : format_of_words(stored_cols);
    weights.codes.is_signed = is_signed;
    take_scales(load_by_row(require_one(file_, kScaleNames)));
    const compare::TensorInfo* points = find_one(file_, kZeroPointNames);
    if (points == nullptr) return;
    if (points->type == ElementType::i32 && !is_signed) {
      weights.zero_points = {load_matrices(*points), CodeOrder::along_cols};
      return;
    }
    if (points->type != ElementType::i8)
      dumps::refuse("{} is {} but must be i8", points->name, points->type_name());
    weights.zero_points = {load_by_row(*points), CodeOrder::one_each, is_signed};
    if (is_signed) return;
    // Packed codes count from 0, so their zero points must too.
    std::vector<std::byte> bytes = file_.read(points->name);
    for (std::byte& point : bytes)
      point ^= weights.format == WeightFormat::int4 ? std::byte{0x08} : std::byte{0x80};
    placed_.back().buffer.write(bytes);
  }

  // The layout of PyTorch's GPU kernel. A tile has 8 rows, and 4 threads to a row. A thread's word has 4 even
  // columns, 8 apart, and then the 4 odd ones after them.
  void read_torch_int4() {
    const compare::Shape& shape = codes_.shape;
    require_codes({ElementType::i32},
                  shape.size() == 4 && shape[2] == 32 && shape[1] * shape[3] * 32 == weights.cols);
    const std::vector<std::byte> stored = file_.read(codes_.name);
    std::vector<std::byte> codes(2 * stored.size());
    for (std::int64_t i = 0; i < std::ssize(codes); ++i) {
      const std::int64_t thread = i / 8 / shape[3] % 32;
      const std::int64_t span = i / 8 / shape[3] / 32;
      const std::int64_t row = span / shape[1] * 8 + thread / 4;
      const std::int64_t first_col = (span % shape[1] * shape[3] + i / 8 % shape[3]) * 32 + thread % 4 * 2;
      codes[row * weights.cols + first_col + i % 4 * 8 + i / 4 % 2] = stored[i / 2] >> (i % 2 * 4);
    }
    take_codes(placed_.emplace_back(PlacedTensor{DType::i8, {shape[0] * 8, weights.cols}, {device_, codes}}));
    weights.codes.order = CodeOrder::one_each;

    const PlacedTensor& pairs = load(file_.info("scales_and_zeros"));
    if (!pairs.is_batch() || pairs.shape[2] != 2)
      dumps::refuse("scales_and_zeros has shape {}, but must be [groups, N, 2]", pairs.shape);
    const auto entry = [&](std::int64_t index) {
      const MatrixView view{pairs.buffer.data() + index * size_of(pairs.dtype),
                            pairs.dtype,
                            pairs.shape[1],
                            pairs.shape[0],
                            2,
                            2 * pairs.shape[1]};
      return strided_batch(view, 1, 0);
    };
    take_scales(entry(0));
    weights.offsets = entry(1);
  }

  void read_floats() {
    const compare::TensorInfo& scales = require_one(file_, kScaleNames);
    PlacedTensor& codes = load(codes_);
    if (flags_.kind == "fp8") {
      require_codes({ElementType::e4m3}, true);
      weights.format = WeightFormat::fp8;
    } else {
      require_codes({ElementType::u8, ElementType::packed_f4}, true);
      weights.format = flags_.kind == "mxfp4" ? WeightFormat::mxfp4 : WeightFormat::nvfp4;
      if (codes.shape.size() >
          std::max<std::size_t>(scales.shape.size(), 2)) {  // gpt-oss has an axis for a block
        codes.shape[codes.shape.size() - 2] *= codes.shape.back();
        codes.shape.pop_back();
      }
    }
    take_codes(codes);
    const MatrixBatch by_row = load_by_row(scales);
    take_scales(by_row);
    if (weights.format != WeightFormat::fp8) weights.group = flags_.group.value_or(0);
    if (weights.format == WeightFormat::fp8 && by_row.first.rows > 0)
      weights.rows_per_scale = power_of_two_part(weights.rows, by_row.first.rows);
    if (weights.format != WeightFormat::nvfp4) return;
    const compare::TensorInfo& second = require_one(file_, kRowScaleNames);
    weights.row_scales = load_by_row(second);
    weights.row_scales_divide = second.name == "weight_global_scale";
  }

  void read_gguf_blocks() {
    weights.format =
        *std::ranges::find(kGgufFormats, flags_.kind, [](WeightFormat format) { return name(format); });
    weights.group = flags_.group.value_or(0);
    // A GGUF file names the type, in capitals.
    const auto is_same_letter = [](unsigned char ours, unsigned char its) {
      return std::toupper(ours) == its;
    };
    const std::string wanted = weights.format == WeightFormat::gguf_mxfp4 ? "mxfp4" : flags_.kind;
    require_codes(
        {ElementType::u8, ElementType::opaque},
        codes_.type != ElementType::opaque || std::ranges::equal(wanted, codes_.opaque_type, is_same_letter));
    take_codes(load(codes_));
  }

  void refuse_activation_order() const {
    const compare::TensorInfo* indices = find_one(file_, kGroupIndexNames);
    if (indices == nullptr || weights.cols == 0) return;
    const std::int64_t group = weights.group > 0 ? weights.group : weights.cols;
    std::int64_t place = 0;
    for (const std::int64_t index : read_integers(file_, indices->name)) {
      if (index == place++ % weights.cols / group) continue;
      dumps::refuse(
          "{} does not take the columns in order, {} to a group. Checkpoints in activation order (desc_act, "
          "or "
          "actorder=group) are not supported",
          indices->name, group);
    }
  }

  const dumps::NamedTensors& file_;
  support::Device device_;
  const WeightFlags& flags_;
  const compare::TensorInfo& codes_;
  std::deque<PlacedTensor> placed_;
};

}  // namespace

std::vector<std::string> LoadedWeights::kinds() {
  std::vector<std::string> kinds{"gptq", "gptq_v2", "awq", "int", "torch_int4", "fp8", "mxfp4", "nvfp4"};
  for (const WeightFormat format : kGgufFormats) kinds.emplace_back(name(format));
  return kinds;
}

std::vector<std::string> LoadedWeights::names() {
  std::vector<std::string> names;
  for (const TensorNames each : {kCodeNames, kScaleNames, kZeroPointNames, kRowScaleNames, kGroupIndexNames})
    names.insert(names.end(), each.begin(), each.end());
  return names;
}

LoadedWeights::LoadedWeights(const dumps::NamedTensors& file, const Context& context, support::Device device,
                             const WeightFlags& flags, std::int64_t cols)
    : context_(context), device_(device), codes_(require_one(file, kCodeNames)) {
  const CheckpointReader reader(file, device, flags, cols);
  has_experts_ = reader.has_experts;
  const support::Buffer& bytes = bytes_.emplace(device, packed_size(layout_of(reader.weights)));
  packed_ = pack_weights(context, reader.weights, bytes.data());
}

std::vector<std::int64_t> LoadedWeights::shape() const {
  const WeightLayout& layout = packed_.layout;
  if (has_experts_) return {layout.count, layout.rows, layout.cols};
  return {layout.rows, layout.cols};
}

std::string LoadedWeights::description() const {
  const WeightLayout& layout = packed_.layout;
  return fmt::format("{} weights{}", name(layout.format),
                     layout.group > 0 ? fmt::format(" in groups of {}", layout.group) : "");
}

const PlacedTensor& LoadedWeights::decoded(DType dtype) const {
  if (decoded_) return *decoded_;
  const WeightLayout& layout = packed_.layout;
  PlacedTensor values = make_output(shape(), dtype, device_);
  decode_weights(context_, packed_,
                 row_major(values.buffer.data(), dtype, layout.count * layout.rows, layout.cols));
  return decoded_.emplace(std::move(values));
}

}  // namespace repro::check
