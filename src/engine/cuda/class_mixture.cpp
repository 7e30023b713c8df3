#include "class_mixture.hpp"

#include "syncyte/core/error.hpp"

namespace syncyte::cuda {

ClassMixture::Part::Part(DeviceMemory& memory, const Encoder& part, Index n_latent, Index rows, Index blocks)
    : place(part),
      stack(memory, part.layers, rows, blocks),
      input(memory.plan_grid(rows, n_latent + 1)),
      input_gradient(memory.plan_grid(rows, n_latent)),
      output(memory.plan_grid(rows, part.head.matrix.columns)),
      output_gradient(memory.plan_grid(rows, part.head.matrix.columns)) {}

void ClassMixture::Part::forward(const LayerPass& pass) const {
  if (place.layers.empty()) return multiply_forward(pass, place.head, input, output);
  multiply_forward(pass, place.layers[0].linear, input, stack.first_linear());
  stack.forward(pass);
  multiply_forward(pass, place.head, stack.output(), output);
}

void ClassMixture::Part::backward(const LayerPass& pass) const {
  const bool is_linear = place.layers.empty();
  pass.lanes.branch();
  multiply_backward(pass, place.head, output_gradient, is_linear ? input_gradient : stack.output_gradient());
  add_weight_gradient(pass, place.head, is_linear ? input : stack.output(), output_gradient);
  if (is_linear) return;
  stack.backward(pass, input);
  multiply_backward(pass, place.layers[0].linear, stack.first_gradient(), input_gradient);
}

ClassMixture::ClassMixture(DeviceMemory& memory, const ParameterLayout& layout, Index rows, Index blocks)
    : n_classes_(static_cast<int>(layout.options.n_classes)),
      n_latent_(static_cast<int>(layout.options.n_latent)),
      class_rows_(narrow<int>(rows * n_classes_, "The cells of a rank's step times the classes")),
      classifier_(memory, layout.scanvi.value().classifier, n_latent_, 2 * rows, 2 * blocks),
      u_encoder_(memory, layout.scanvi.value().u_encoder, n_latent_, class_rows_, blocks),
      z_decoder_(memory, layout.scanvi.value().z_decoder, n_latent_, class_rows_, blocks),
      u_kl_(memory.plan<float>(class_rows_)),
      probabilities_(memory.plan<float>(class_rows_)),
      label_tallies_(memory.plan<float>(3 * rows)) {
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
          .classifier_input = classifier_.input,
          .classifier_input_gradient = classifier_.input_gradient,
          .logits = classifier_.output,
          .logit_gradient = classifier_.output_gradient,
          .u_input = u_encoder_.input,
          .u_input_gradient = u_encoder_.input_gradient,
          .u_kl = u_kl_.data(),
          .z_head = z_decoder_.output,
          .z_head_gradient = z_decoder_.output_gradient,
          .probabilities = probabilities_.data(),
          .reconstruction = reconstruction,
          .label_tallies = label_tallies_.data()};
}

LatentJob ClassMixture::u_job() const {
  return {n_latent_,        VarActivation::exp, u_encoder_.output,
          z_decoder_.input, u_kl_.data(),       probabilities_.data()};
}

void ClassMixture::forward(const LayerPass& pass, const LatentJob& latent, float* reconstruction) const {
  const Stream& stream = pass.lanes.main.stream();
  const ClassJob job = class_job(pass, latent, reconstruction);
  Groups classes;
  const LayerPass by_class = class_pass(pass, classes);
  spread_latent(stream, pass.rows, job);
  classifier_.forward(pass);
  u_encoder_.forward(by_class);
  draw_latent(stream, by_class.rows, u_job());
  write_features(stream, by_class.rows, {.out = z_decoder_.input.view().from_column(n_latent_)});
  z_decoder_.forward(by_class);
  mix_classes(stream, pass.rows, job);
}

void ClassMixture::sum_statistics(const LayerPass& pass) const {
  Groups classes;
  classifier_.stack.sum_statistics(pass);
  for (const Part* part : {&u_encoder_, &z_decoder_}) part->stack.sum_statistics(class_pass(pass, classes));
}

void ClassMixture::backward(const LayerPass& pass) const {
  Groups classes;
  const LayerPass by_class = class_pass(pass, classes);
  classifier_.backward(pass);
  z_decoder_.backward(by_class);
  latent_backward(pass.lanes.main.stream(), by_class.rows, u_job(), z_decoder_.input_gradient,
                  u_encoder_.output_gradient);
  u_encoder_.backward(by_class);
}

void ClassMixture::finish_backward(const LayerPass& pass, const LatentJob& latent, Grid z_gradient,
                                   Grid head_gradient) const {
  collect_latent_gradient(pass.lanes.main.stream(), pass.rows, class_job(pass, latent, nullptr), z_gradient,
                          head_gradient);
}

}  // namespace syncyte::cuda
