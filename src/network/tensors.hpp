#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "network/plan.hpp"

// The flat buffers seen as scvi-tools' tensors, under its names and in its shapes.
namespace syncyte {

struct Tensor {
  std::string name;
  std::vector<Index> shape;
  std::vector<float> values;  // row-major

  friend bool operator==(const Tensor&, const Tensor&) = default;
};

// Draws the initial values as scvi-tools would. Each depends only on the seed, its tensor's name and its
// place.
void initialize_weights(const NetworkPlan& plan, std::uint64_t seed, std::span<float> weights);
void initialize_statistics(const NetworkPlan& plan, std::span<float> statistics);

// With no `statistics`, only the trained tensors: the way to name a gradient.
std::vector<Tensor> to_tensors(const NetworkPlan& plan, std::span<const float> weights,
                               std::span<const float> statistics);

// The same in order, with no copy of the whole: `take` gets a tensor that has only the values of some rows.
void for_each_tensor_piece(const NetworkPlan& plan, std::span<const float> weights,
                           std::span<const float> statistics,
                           const std::function<void(const Tensor& piece, Range rows)>& take);

// Those of `tensors` that the plan has. If one is missing or has another shape, it refuses with a clause
// such as "it has no tensor X", before it allocates anything by the plan's sizes.
std::vector<Tensor> needed_tensors(const NetworkPlan& plan, std::span<const Tensor> tensors);

// The reverse of to_tensors. It refuses likewise.
void from_tensors(const NetworkPlan& plan, std::span<const Tensor> tensors, std::span<float> weights,
                  std::span<float> statistics);
// The same for only some of the plan's tensors. The others stay as they are.
void overlay_tensors(const NetworkPlan& plan, std::span<const Tensor> tensors, std::span<float> weights,
                     std::span<float> statistics);

// The tensors that scvi-tools requires and the loss never touches, at their initial values.
std::vector<Tensor> unused_tensors(const NetworkPlan& plan, std::uint64_t seed);

}  // namespace syncyte
