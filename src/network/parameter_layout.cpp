#include "network/parameter_layout.hpp"

#include <utility>

namespace syncyte {

ParameterLayout::ParameterLayout(const ModelOptions& model_options, DataShape data_shape, bool with_unused)
    : NetworkPlan(model_options, std::move(data_shape), with_unused) {
  if (find<op::DrawLatent>() == nullptr) return;
  z_encoder = latent_encoder().encoder;
  if (const auto* const library = find<op::DrawLibrary>()) l_encoder = encoder_at(library->posterior).encoder;
  if (const auto* const stack = find<op::Decode>()) decoder = stack->layers;
  const auto& counts = the<op::ScoreCounts>();
  scale_head = counts.scale.linear;
  if (counts.dropout) dropout_head = counts.dropout->linear;
  if (counts.dispersion) dispersion_head = counts.dispersion->linear;
  dispersion = counts.dispersion_table;
  if (const auto* const mixture = find<op::MixClasses>()) scanvi = mixture->parts;
}

std::vector<Encoder> ParameterLayout::stacks() const {
  std::vector<Encoder> all{z_encoder, {decoder, scale_head}};
  if (l_encoder) all.push_back(*l_encoder);
  if (scanvi) all.insert(all.end(), {scanvi->classifier, scanvi->u_encoder, scanvi->z_decoder});
  return all;
}

}  // namespace syncyte
