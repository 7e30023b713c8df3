#pragma once

#include "network/description.hpp"

namespace syncyte {

Description describe_scvi();
Description describe_linear();
Description describe_totalvi();
Description describe_solo();
Description describe_scanvi();

// For the models that are built on scVI.

// An FCLayers with the options' layers, norms and dropout for an encoder or a decoder.
StackSpec stack_of(Stacks side, std::string name, const ModelOptions& options);
// An Encoder, which gives a normal variable of this width.
TowerSpec normal_encoder(const std::string& name, Index width, const ModelOptions& options);

struct Latents {
  Outlet z;
  std::optional<Outlet> library;
};
// z_encoder and l_encoder, with their draws.
Latents encode_as_scvi(Planner& net);
// The whole network. Returns z.
Outlet build_scvi(Planner& net);

}  // namespace syncyte
