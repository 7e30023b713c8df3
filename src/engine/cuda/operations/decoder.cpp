#include "engine/cuda/operations/decoder.hpp"

namespace syncyte::cuda {

PassingDecoder::PassingDecoder(DeviceMemory& memory, const op::Decode& spec, LatentDraw& latent,
                               Capacity capacity)
    : latent_(latent),
      width_(static_cast<int>(spec.layers.back().linear.matrix.columns)),
      stack_(memory, spec.layers, capacity.rows(), capacity.blocks),
      joined_(memory, capacity.rows(), width_ + latent.n_values()),
      input_gradient_(memory.plan_grid(capacity.rows(), latent.n_values())) {
  latent.share_output();
}

void PassingDecoder::forward(const Turn& turn) const {
  const LayerPass& pass = turn.own;
  const Stream& stream = pass.lanes.main.stream();
  map_rows(stream, pass.rows.size(), first_map(pass));
  stack_.forward(pass);
  move_columns(stream, pass.rows.size(), {stack_.output().values, joined_.values, width_},
               {latent_.output().values, joined_.values.view().from_column(width_), latent_.n_values()});
}

void PassingDecoder::backward(const Turn& turn) const {
  const LayerPass& pass = turn.own;
  const Stream& stream = pass.lanes.main.stream();
  const Signal input = latent_.output();
  move_columns(stream, pass.rows.size(), {joined_.gradient, stack_.output().gradient, width_},
               {joined_.gradient.view().from_column(width_), input.gradient, latent_.n_values(), true});
  stack_.backward(pass, input.values);
  map_rows_backward(stream, pass.rows.size(), first_map(pass));
  move_columns(stream, pass.rows.size(), {input_gradient_, input.gradient, latent_.n_values(), true});
}

}  // namespace syncyte::cuda
