#include "engine/cuda/operations/class_mixture.hpp"

#include "core/error.hpp"

namespace syncyte::cuda {

ClassMixture::ClassMixture(DeviceMemory& memory, const ClassParts& parts, LatentDraw& latent,
                           Capacity capacity)
    : latent_(latent),
      n_classes_(static_cast<int>(parts.classifier.head.matrix.columns)),
      n_latent_(static_cast<int>(parts.z_decoder.head.matrix.columns / 2)),
      class_rows_(narrow<int>(capacity.rows() * n_classes_, "The cells of a rank's step times the classes")),
      classifier_(memory, parts.classifier, n_latent_, 2 * capacity.rows(), 2 * capacity.blocks),
      u_encoder_(memory, parts.u_encoder, n_latent_, class_rows_, capacity.blocks),
      z_decoder_(memory, parts.z_decoder, n_latent_, class_rows_, capacity.blocks),
      u_kl_(memory.plan<float>(class_rows_)),
      probabilities_(memory.plan<float>(class_rows_)),
      label_tallies_(memory.plan<float>(3 * capacity.rows())) {
  latent.set_prior(*this);
  const Index rows = capacity.rows();
  std::vector<int> table(2 + 3 * class_rows_);
  for (int row = 0; row < class_rows_; ++row) {
    const Index place = row % n_classes_ * rows + row / n_classes_;
    table[2 + row] = table[2 + 2 * class_rows_ + place] = row % n_classes_;
    table[2 + class_rows_ + place] = row;
  }
  classes_ = memory.plan_copy<int>(table);
}

LayerPass ClassMixture::class_pass(const LayerPass& pass, Groups& classes) const {
  static constexpr OneHot of_class{};
  int* const table = classes_.data();
  classes = {static_cast<int>(class_rows_), n_classes_, table + 2 + class_rows_, table + 2 + 2 * class_rows_};
  LayerPass result = pass;
  result.rows = pass.rows.unlabelled();
  result.rows.copies = n_classes_;
  result.rows.block_rows *= n_classes_;
  result.categories = {table + 2, 1, table, 1};
  result.one_hots = {&of_class, 1};
  result.groups = {&classes, 1};
  return result;
}

ClassJob ClassMixture::class_job(const LayerPass& pass, const LatentJob& latent,
                                 float* reconstruction) const {
  return {.n_classes = n_classes_,
          .latent = latent,
          .labels = pass.categories.codes + label_column,
          .n_codes = pass.categories.n_codes,
          .classifier_input = classifier_.input.values,
          .classifier_input_gradient = classifier_.input.gradient,
          .logits = classifier_.output.values,
          .logit_gradient = classifier_.output.gradient,
          .u_input = u_encoder_.input.values,
          .u_input_gradient = u_encoder_.input.gradient,
          .u_kl = u_kl_.data(),
          .z_head = z_decoder_.output.values,
          .z_head_gradient = z_decoder_.output.gradient,
          .probabilities = probabilities_.data(),
          .reconstruction = reconstruction,
          .label_tallies = label_tallies_.data()};
}

LatentJob ClassMixture::u_job(const LayerPass& by_class) const {
  return {.n_latent = n_latent_,
          .head = u_encoder_.head_map(by_class),
          .next = z_decoder_.first_map(by_class),
          .kl = u_kl_.data(),
          .kl_weights = probabilities_.data()};
}

void ClassMixture::forward(const Turn& turn) const {
  const LayerPass& pass = turn.all;
  const Stream& stream = pass.lanes.main.stream();
  const ClassJob job = class_job(pass, latent_.job(pass), turn.reconstruction);
  Groups classes;
  const LayerPass by_class = class_pass(pass, classes);
  spread_latent(stream, pass.rows, job);
  classifier_.forward(pass);
  map_rows(stream, by_class.rows.size(), u_encoder_.first_map(by_class));
  u_encoder_.stack.forward(by_class);
  cross_latent(stream, by_class.rows, u_job(by_class));
  z_decoder_.stack.forward(by_class);
  map_rows(stream, by_class.rows.size(), z_decoder_.head_map(by_class));
  mix_classes(stream, pass.rows, job);
}

void ClassMixture::sum_statistics(const Turn& turn) const {
  const LayerPass& pass = turn.all;
  Groups classes;
  classifier_.stack.sum_statistics(pass);
  for (const Tower* part : {&u_encoder_, &z_decoder_}) part->stack.sum_statistics(class_pass(pass, classes));
}

void ClassMixture::backward(const Turn& turn) const {
  const LayerPass& pass = turn.all;
  Groups classes;
  const LayerPass by_class = class_pass(pass, classes);
  const Stream& stream = pass.lanes.main.stream();
  map_rows_backward(stream, pass.rows.size(), classifier_.head_map(pass));
  classifier_.backward(pass);
  if (!classifier_.place.layers.empty())
    map_rows_backward(stream, pass.rows.size(), classifier_.first_map(pass));
  map_rows_backward(stream, by_class.rows.size(), z_decoder_.head_map(by_class));
  z_decoder_.backward(by_class);
  cross_latent_backward(stream, by_class.rows, u_job(by_class));
  u_encoder_.backward(by_class);
  map_rows_backward(stream, by_class.rows.size(), u_encoder_.first_map(by_class));
}

void ClassMixture::finish_backward(const LayerPass& pass, const LatentJob& latent) const {
  const Stream& stream = pass.lanes.main.stream();
  map_rows_backward(stream, pass.rows.unlabelled().size(), latent.next);
  collect_latent_gradient(stream, pass.rows, class_job(pass, latent, nullptr));
  map_rows_backward(stream, pass.rows.size(), latent.head);
}

}  // namespace syncyte::cuda
