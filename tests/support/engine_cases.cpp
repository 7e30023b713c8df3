#include "support/engine_cases.hpp"

#include <cmath>
#include <numeric>

#include "network/mapping.hpp"
#include "network/tensors.hpp"

namespace syncyte::test {
namespace {

constexpr double tolerance = 1e-4;

double largest(std::span<const float> values) {
  double result = 0;
  for (const float value : values) result = std::max<double>(result, std::abs(value));
  return result;
}

}  // namespace

std::vector<Case> cases() {
  using enum Likelihood;
  using enum Dispersion;
  std::vector<Case> all;
  for (const Likelihood likelihood : {zinb, nb, poisson}) {
    const std::string name(name_of(likelihood));
    for (const Dispersion dispersion : {gene, gene_batch, gene_label, gene_cell}) {
      all.push_back({name + " by " + std::string(name_of(dispersion)),
                     {.dispersion = dispersion, .gene_likelihood = likelihood}});
    }
    all.push_back(
        {name + " with extreme theta", {.gene_likelihood = likelihood}, {203, {1, 1}}, {}, {37}, 16});
    all.push_back({name + " with large and fractional counts",
                   {.gene_likelihood = likelihood},
                   {203, {2, 1}},
                   {0.3F, 0.02F, 0.3F},
                   {37},
                   8});
    all.push_back({name + " with a size factor", {.gene_likelihood = likelihood}, {130, {1, 1}, 0, true}});
  }
  for (const Stacks batch_norm : {Stacks::encoder, Stacks::decoder, Stacks::none, Stacks::both}) {
    for (const Stacks layer_norm : {Stacks::encoder, Stacks::decoder, Stacks::both}) {
      all.push_back(
          {fmt::format("norms {} and {}", name_of(batch_norm), name_of(layer_norm)),
           {.n_hidden = 40, .n_layers = 2, .use_batch_norm = batch_norm, .use_layer_norm = layer_norm}});
    }
  }
  for (const bool encoded : {false, true}) {
    for (const bool deep : {false, true}) {
      for (const auto representation : {BatchRepresentation::one_hot, BatchRepresentation::embedding}) {
        all.push_back(
            {fmt::format("covariates encoded {}, deep {}, {}", encoded, deep, name_of(representation)),
             {.n_hidden = 70,
              .n_layers = 3,
              .encode_covariates = encoded,
              .deeply_inject_covariates = deep,
              .batch_representation = representation},
             {90, {3, 2, 41, 1, 2}, 2}});
      }
    }
  }
  all.push_back({"brain", {.n_layers = 2, .dispersion = gene_batch}, {2000, {3, 1, 40}}, {}, {128}});
  all.push_back({"census",
                 {.n_latent = 50, .n_layers = 2, .dispersion = gene_batch, .gene_likelihood = nb},
                 {150, {900, 1}},
                 {},
                 {300}});
  all.push_back({"softplus", {.var_activation = VarActivation::softplus}});
  all.push_back({"several blocks", {.dispersion = gene_cell}, {129, {2, 1}}, {}, {129, 5, 64}});
  all.push_back(
      {"one gene more than a panel, all seen", {.n_hidden = 1, .n_latent = 1}, {65, {1, 1}}, {1}, {9}});
  all.push_back({"scANVI", {.n_classes = 4}, {203, {3, 4}}, {}, {37}, 0, {21}});
  all.push_back({"scANVI with no labelled cell", {.n_hidden = 24, .n_classes = 4}});
  all.push_back({"scANVI with 70 classes, deep, in three blocks",
                 {.n_hidden = 70,
                  .n_latent = 35,
                  .n_layers = 2,
                  .use_layer_norm = Stacks::decoder,
                  .encode_covariates = true,
                  .n_classes = 70},
                 {90, {3, 70, 5}, 2},
                 {},
                 {9, 7, 8},
                 0,
                 {0, 9, 5}});
  all.push_back({"scANVI with a linear classifier",
                 {.n_hidden = 40,
                  .use_batch_norm = Stacks::none,
                  .use_layer_norm = Stacks::both,
                  .n_classes = 2,
                  .linear_classifier = true},
                 {70, {1, 2}},
                 {},
                 {2},
                 0,
                 {1}});
  all.push_back({"mapping",
                 {.n_hidden = 70, .n_layers = 2, .encode_covariates = true, .n_classes = 3},
                 {90, {4, 3, 5}, 1},
                 {},
                 {20, 9},
                 0,
                 {8, 20},
                 true});
  all.push_back({"a latent library size",
                 {.n_hidden = 40,
                  .use_observed_lib_size = false,
                  .encode_covariates = true,
                  .batch_representation = BatchRepresentation::embedding},
                 {90, {3, 1, 4}, 1},
                 {},
                 {20, 9}});
  all.push_back({"scANVI with a latent library size",
                 {.n_hidden = 24, .use_observed_lib_size = false, .n_classes = 3},
                 {70, {2, 3}},
                 {},
                 {20},
                 0,
                 {11}});
  ModelOptions linear = defaults_of(ModelKind::linear);
  all.push_back({"linear", linear});
  linear.gene_likelihood = zinb;
  linear.dispersion = gene_batch;
  all.push_back({"linear with zinb, in two blocks", linear, {129, {4, 1}}, {}, {131, 7}});
  linear.gene_likelihood = poisson;
  linear.use_observed_lib_size = true;
  all.push_back({"linear with poisson, and one batch", linear, {70, {1, 1}}});
  ModelOptions totalvi = defaults_of(ModelKind::totalvi);
  totalvi.n_hidden = 40;
  totalvi.n_latent = 7;
  all.push_back({"totalVI", totalvi, {203, {3, 1}, 0, false, 14}});
  totalvi.has_adversary = true;
  all.push_back({"totalVI in mapping", totalvi, {90, {4, 3, 5}, 1, false, 5}, {}, {20, 9}, 0, {}, true});
  totalvi.dispersion = gene_batch;
  totalvi.totalvi = {
      .n_layers_encoder = 1, .n_layers_decoder = 2, .protein_dispersion = ProteinDispersion::protein_batch};
  all.push_back({"totalVI with an adversary, covariates and a wide panel",
                 totalvi,
                 {70, {3, 1, 4}, 2, true, 71},
                 {},
                 {21, 9}});
  totalvi.has_adversary = totalvi.encode_covariates = false;
  totalvi.use_batch_norm = Stacks::none;
  totalvi.use_layer_norm = Stacks::both;
  all.push_back({"totalVI with one protein and one batch", totalvi, {70, {1, 1}, 0, false, 1}});
  all.push_back({"SOLO", defaults_of(ModelKind::solo), {0, {1, 2}, 11}, {}, {37, 8}});
  all.push_back({"fewer cells than threads", {.use_batch_norm = Stacks::none}, {5, {1, 1}}, {}, {2, 1}});
  return all;
}

Bench::Bench(const Case& c, const EngineMaker& make, int threads)
    : layout(c.options, c.data),
      weights(layout.n_weights),
      statistics(layout.n_statistics),
      cells(c.data, c.counts),
      team(threads),
      numbers(std::reduce(c.block_sizes.begin(), c.block_sizes.end())) {
  if (c.is_mapping) freeze_for_mapping(layout, {90, {2, 3, 1}}, false);
  for (Index batch = 0; layout.draws_library() && batch < c.data.n_categories[batch_column]; ++batch) {
    prior.log_means.push_back(4 + 0.5F * static_cast<float>(batch));
    prior.log_variances.push_back(0.3F + 0.2F * static_cast<float>(batch));
  }
  initialize_weights(layout, 3, weights);
  initialize_statistics(layout, statistics);
  auto tensors = to_tensors(layout, weights, statistics);
  RandomStream stream(5, 0);
  for (Tensor& tensor : tensors) {
    for (float& value : tensor.values) value += 0.1F * (2 * stream.uniform() - 1);
    if (tensor.name != "px_r" || c.log_theta_spread == 0) continue;
    for (float& value : tensor.values) value = c.log_theta_spread * (2 * stream.uniform() - 1);
  }
  from_tensors(layout, tensors, weights, statistics);

  std::iota(numbers.begin(), numbers.end(), 100);
  const Index* next = numbers.data();
  for (const Index size : c.block_sizes) blocks.emplace_back(std::exchange(next, next + size), size);
  for (const Index size : c.labelled_sizes) labelled.push_back(CellList(numbers).last(size));
  if (make) engine = make({layout, prior, weights, statistics, cells, std::ranges::max(c.block_sizes), team});
}

Pass Bench::pass(Mode mode, Index step) const {
  return {.mode = mode,
          .noise = Noise(1, Purpose::training, step),
          .kl_weight = 0.4F,
          .loss_scale = 1 / static_cast<float>(numbers.size()),
          .labelled = labelled};
}

LossTerms Bench::run(Mode mode, Index step, const AdamStep* update) {
  gradient.assign(layout.n_weights, NAN);
  block_statistics.assign(layout.n_statistics, NAN);
  Pass whole = pass(mode, step);
  whole.gradient = gradient;
  whole.statistics = block_statistics;
  whole.update = update;
  return engine->run(blocks, whole);
}

std::vector<float> Bench::encode() {
  if (layout.find<op::DrawLatent>() == nullptr) return {};
  std::vector<float> both(2 * blocks[0].size() * layout.options.n_latent, NAN);
  engine->encode(blocks[0], std::span(both).first(both.size() / 2), std::span(both).last(both.size() / 2));
  return both;
}

std::vector<float> Bench::trained_gradient() const {
  std::vector<float> result(gradient.begin(), gradient.end());
  for (std::size_t row = 0; row < layout.frozen_rows.size(); ++row) {
    if (layout.frozen_rows[row] != 0) std::fill_n(&result[row * panel_width], panel_width, 0.0F);
  }
  return result;
}

std::string compare_values(std::span<const float> actual, std::span<const float> expected,
                           const std::string& what, double least_scale) {
  const double bound = tolerance * std::max(largest(expected), least_scale);
  for (std::size_t i = 0; i < expected.size(); ++i) {
    if (!(std::abs(actual[i] - expected[i]) <= bound))
      return fmt::format("{}[{}] is {}, not {}", what, i, actual[i], expected[i]);
  }
  return "";
}

// A bias before batch norm has a gradient of exactly zero, of which rounding leaves a trace. So a bias is
// held to the scale of its map's weights too.
std::string compare_tensors(const ParameterLayout& layout, std::span<const float> actual,
                            std::span<const float> expected) {
  const auto ours = to_tensors(layout, actual, {});
  const auto theirs = to_tensors(layout, expected, {});
  for (std::size_t i = 0; i < ours.size(); ++i) {
    std::string difference =
        compare_values(ours[i].values, theirs[i].values, ours[i].name,
                       ours[i].name.ends_with(".bias") ? largest(theirs[i - 1].values) : 0);
    if (!difference.empty()) return difference;
  }
  return std::ranges::all_of(actual, [](float value) { return std::isfinite(value); })
             ? ""
             : "some padding is not finite";
}

std::string compare_pass(const Bench& bench, const LossTerms& terms, const Bench& oracle,
                         const LossTerms& expected) {
  for (const auto term :
       {&LossTerms::cells, &LossTerms::reconstruction, &LossTerms::kl_latent, &LossTerms::kl_library,
        &LossTerms::classified, &LossTerms::classification, &LossTerms::correct, &LossTerms::proteins}) {
    if (!(std::abs(terms.*term - expected.*term) <= tolerance / 10 * std::abs(expected.*term)))
      return fmt::format("a term of the loss is {}, not {}", terms.*term, expected.*term);
  }
  return compare_tensors(bench.layout, bench.trained_gradient(), oracle.trained_gradient()) +
         compare_values(bench.block_statistics, oracle.block_statistics, "statistics");
}

}  // namespace syncyte::test
