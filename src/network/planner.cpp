#include "network/planner.hpp"

#include <fmt/format.h>

namespace syncyte {

std::string name_in_stack(const std::string& stack, Index layer, int module) {
  return fmt::format("{}.fc_layers.Layer {}.{}", stack, layer, module);
}

// The last `n_category_rows` rows belong to categories.
Matrix Planner::matrix(Index rows, Index columns, Index n_category_rows) {
  const Matrix result{plan_.n_weights, rows, columns, n_category_rows};
  plan_.matrices.push_back(result);
  plan_.n_weights += result.size();
  plan_.n_category_weights += result.size() / rows * n_category_rows;
  return result;
}

Linear Planner::linear(Index n_genes, Index n_dense, Index n_one_hot, Index outputs) {
  return {matrix(n_genes + n_dense + 1 + n_one_hot, outputs, n_one_hot), n_genes, n_dense, n_one_hot};
}

BatchNorm Planner::batch_norm(Index width) {
  const BatchNorm norm{matrix(2, width), plan_.n_statistics};
  plan_.n_statistics += 2 * width;
  return norm;
}

std::vector<Layer> Planner::stack(const StackSpec& spec, Index n_genes, Index n_dense) {
  const bool takes_classes = spec.one_hots == StackSpec::OneHots::classes;
  Index n_one_hot = takes_classes ? options().n_classes : n_one_hot_;
  if (spec.one_hots == StackSpec::OneHots::none) n_one_hot = 0;
  const Index width = spec.width.value_or(options().n_hidden);
  const auto own_rate = options().dropout_of_stacks.find(spec.name);
  const double rate = own_rate == options().dropout_of_stacks.end() ? spec.dropout_rate : own_rate->second;
  std::vector<Layer> layers(spec.n_layers);
  for (Index i = 0; i < spec.n_layers; ++i) {
    Layer& layer = layers[i];
    layer.linear = i == 0 ? linear(n_genes, n_dense, n_one_hot, width)
                          : linear(0, width, spec.in_every_layer ? n_one_hot : 0, width);
    layer.linear.takes_classes = takes_classes;
    plan_.modules.push_back({name_in_stack(spec.name, i, 0), layer.linear, {0, width}, false, spec.maps});
    if (spec.batch_norm) {
      layer.batch_norm = batch_norm(width);
      plan_.modules.push_back(
          {name_in_stack(spec.name, i, 1), *layer.batch_norm, {0, width}, false, spec.norms});
    }
    layer.layer_norm = spec.layer_norm;
    layer.dropout_rate = static_cast<float>(rate);
    layer.id = std::ssize(plan_.hidden_layers);
    plan_.hidden_layers.push_back(layer);
  }
  return layers;
}

Encoder Planner::tower(const TowerSpec& spec, Index n_genes, Index n_dense) {
  Encoder result{stack(spec.stack, n_genes, n_dense), {}};
  const Range outputs{0, std::ssize(spec.heads) * spec.head_width};
  result.head = linear(0, result.layers.empty() ? n_dense : result.layers.back().linear.matrix.columns, 0,
                       outputs.size());
  for (Index i = 0; const std::string& name : spec.heads)
    plan_.modules.push_back({name, result.head, outputs.piece(i++, spec.head_width), false, spec.adapts});
  return result;
}

Outlet Planner::add(const Operation& operation, Index width) {
  plan_.operations.push_back(operation);
  return {plan_.operations.size() - 1, width};
}

void Planner::take_covariates(const std::string& embedding) {
  if (!embedding.empty()) {
    const Index n_batches = data().n_categories[batch_column];
    plan_.embedding = matrix(n_batches, embedding_width, n_batches);
    plan_.modules.push_back({embedding, LookUp{*plan_.embedding}, {0, embedding_width}});
  }
  for (Index column = 0; column < data().n_code_columns(); ++column) {
    const bool is_input = column == batch_column ? embedding.empty() : column != label_column;
    // As in scvi-tools, a column with one category says nothing and gets no row.
    if (!is_input || data().n_categories[column] == 1) continue;
    plan_.one_hots.push_back({column, n_one_hot_});
    n_one_hot_ += data().n_categories[column];
  }
}

Outlet Planner::encode_genes(const TowerSpec& spec, VarActivation activation, bool divides_by_mean) {
  const bool takes_features = spec.stack.one_hots == StackSpec::OneHots::covariates;
  const Encoder encoder =
      tower(spec, data().n_genes, data().n_proteins + (takes_features ? plan_.n_cell_features() : 0));
  return add({op::EncodeGenes{encoder, takes_features, activation, divides_by_mean}}, spec.head_width);
}

Outlet Planner::draw_latent(Outlet posterior, LatentDistribution distribution) {
  return add({op::DrawLatent{posterior.source, distribution}}, posterior.width + plan_.n_cell_features());
}

Outlet Planner::draw_library(Outlet posterior, std::optional<float> largest_logarithm) {
  return add({op::DrawLibrary{posterior.source, false, largest_logarithm}}, 1);
}

Outlet Planner::decode(Outlet latent, const StackSpec& spec, bool passes_input_on) {
  return add({op::Decode{latent.source, stack(spec, 0, latent.width), passes_input_on}},
             options().n_hidden + (passes_input_on ? latent.width : 0));
}

void Planner::name_gene_head(const std::string& name, const Layer& head, Adapts adapts) {
  const Range genes{0, data().n_genes};
  plan_.modules.push_back(
      {head.batch_norm ? name_in_stack(name, 0, 0) : name, head.linear, genes, true, adapts});
  if (head.batch_norm) plan_.modules.push_back({name_in_stack(name, 0, 1), *head.batch_norm, genes, true});
}

void Planner::score_counts(Outlet input, std::optional<Outlet> library, const CountsSpec& spec) {
  const Index n_genes = data().n_genes;
  const auto head = [&] {
    Layer layer{
        .linear = linear(0, input.width,
                         spec.heads_are_normalized || spec.heads_take_covariates ? n_one_hot_ : 0, n_genes),
        .rectifies = false};
    layer.linear.has_bias = !spec.heads_are_normalized;
    return layer;
  };
  const bool has_theta = spec.likelihood != Likelihood::poisson;
  const bool theta_by_cell = spec.dispersion == Dispersion::gene_cell;
  op::ScoreCounts counts{.input = input.source, .likelihood = spec.likelihood, .scale = head()};
  if (library) counts.library = library->source;
  if (spec.dropout_input) counts.dropout_input = spec.dropout_input->source;
  if (keeps(spec.likelihood == Likelihood::zinb)) counts.dropout = head();
  if (!spec.dispersion_head.empty() && keeps(has_theta && theta_by_cell)) counts.dispersion = head();

  const auto finish = [&](const std::string& name, Layer& layer) {
    if (spec.heads_are_normalized) layer.batch_norm = batch_norm(n_genes);
    name_gene_head(name, layer, spec.heads_take_covariates ? Adapts::categories : Adapts::nothing);
  };
  finish(spec.scale_head, counts.scale);
  if (counts.dispersion) finish(spec.dispersion_head, *counts.dispersion);
  if (counts.dropout) finish(spec.dropout_head, *counts.dropout);

  if (spec.dispersion == Dispersion::gene_batch) counts.dispersion_column = batch_column;
  if (spec.dispersion == Dispersion::gene_label) counts.dispersion_column = label_column;
  if (!theta_by_cell && keeps(has_theta)) {
    const auto column = counts.dispersion_column;
    const Index rows = column ? data().n_categories[*column] : 1;
    const Matrix table = matrix(rows, n_genes, column ? rows : 0);
    counts.dispersion_table = table;
    // PyTorch lists a module's own parameters before those of its children.
    plan_.modules.insert(plan_.modules.begin(),
                         {spec.dispersion_table, LookUp{table, true, !column}, {0, n_genes}, true});
  }
  add({counts});
}

void Planner::score_proteins(const ProteinsSpec& spec) {
  const Index n_proteins = data().n_proteins;
  op::ScoreProteins proteins;
  for (std::size_t h = 0; const ProteinsSpec::Head& head : spec.heads) {
    const Range outputs{0, std::ssize(head.names) * n_proteins};
    const Linear map = linear(0, head.input.width, n_one_hot_, outputs.size());
    for (Index i = 0; const std::string& name : head.names)
      plan_.modules.push_back({name, map, outputs.piece(i++, n_proteins), false, Adapts::categories});
    proteins.heads.at(h++) = {head.input.source, map};
  }
  for (std::size_t t = 0; const ProteinsSpec::Table& table : spec.tables) {
    const Index n_batches = data().n_categories[batch_column];
    const Matrix values =
        table.is_by_batch ? matrix(n_batches, n_proteins, n_batches) : matrix(1, n_proteins);
    plan_.modules.push_back({table.name,
                             LookUp{values, true, !table.is_by_batch, table.start},
                             {0, n_proteins},
                             false,
                             table.adapts});
    proteins.tables.at(t++) = values;
  }
  add({proteins});
}

void Planner::oppose_batches(Outlet latent, const TowerSpec& classifier) {
  add({op::OpposeBatches{latent.source, tower(classifier, 0, options().n_latent)}});
}

void Planner::classify(const TowerSpec& classifier) {
  add({op::Classify{tower(classifier, 0, plan_.n_cell_features())}});
}

void Planner::mix_classes(Outlet latent, const TowerSpec& classifier, const TowerSpec& u_encoder,
                          const TowerSpec& z_decoder) {
  auto& draw = std::get<op::DrawLatent>(plan_.operations[latent.source].what);
  draw.has_standard_prior = false;
  for (const op::Source source : {draw.posterior, latent.source})
    plan_.operations[source].takes_labelled = true;
  for (Operation& operation : plan_.operations) {
    if (auto* const library = std::get_if<op::DrawLibrary>(&operation.what)) library->has_kl_weight = true;
  }
  const Index width = plan_.encoder_at(draw.posterior).width();
  const ClassParts parts{tower(classifier, 0, width), tower(u_encoder, 0, width), tower(z_decoder, 0, width)};
  add({op::MixClasses{latent.source, parts}, true});
}

}  // namespace syncyte
