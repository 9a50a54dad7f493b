#include "bench/weights/packed_copies.hpp"

#include <array>

#include "src/cases/weights/checkpoint.hpp"
#include "src/core/fail.hpp"

namespace repro::bench {

PackedCopies::PackedCopies(const cases::WeightsSpec& spec, int copies, const Context& context,
                           support::Device device)
    : layout_(layout_of(spec)),
      copy_bytes_(arith::round_up<std::size_t>(packed_size(layout_), 512)),
      memory_(device, copies * copy_bytes_) {
  // A trained model's weights are some hundredths, and large scales take longer to decode.
  cases::WeightsSpec as_trained = spec;
  as_trained.scale_halvings = 4;
  const cases::Checkpoint checkpoint(as_trained);
  const cases::PlacedCheckpoint placed(checkpoint, device);
  pack_weights(context, placed.weights(), memory_.data());
  for (int copy = 1; copy < copies; ++copy) memory_.write({memory_.data(), copy_bytes_}, copy * copy_bytes_);
}

std::string name_of_weights(const cases::WeightsSpec& spec) {
  constexpr std::array kExtras{"", "+zeros", "+offsets", "", ""};
  std::string text = core::concatenate(name(spec.format), kExtras.at(static_cast<std::size_t>(spec.extra)));
  if (!spec.chooses_scales()) return text;
  if (spec.group != cases::WeightsSpec().group) text += core::concatenate("/", spec.group);
  return spec.scale_type == DType::bf16 ? text : core::concatenate(text, "/", name(spec.scale_type));
}

}  // namespace repro::bench
