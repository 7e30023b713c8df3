#include "engine/torch/torch_model.hpp"

#include <ATen/ATen.h>

#include <numbers>
#include <utility>

#include "engine/protein_inputs.hpp"

namespace syncyte {
namespace {

using at::Tensor;

// Both give a value for each row.
Tensor kl_divergence(const TorchModel::Normal& q, const TorchModel::Normal& p) {
  const Tensor ratio = q.variance / p.variance;
  return 0.5 * ((q.mean - p.mean).square() / p.variance + ratio - 1 - ratio.log()).sum(1);
}

Tensor log_density(const TorchModel::Normal& p, const Tensor& x) {
  return -0.5 * ((x - p.mean).square() / p.variance + (2 * std::numbers::pi * p.variance).log()).sum(1);
}

// The log likelihood of a zero, and what any other count adds to that.
std::pair<Tensor, Tensor> negative_binomial(const Tensor& x, const Tensor& mu, const Tensor& theta) {
  constexpr double epsilon = likelihood_epsilon;
  const Tensor log_total = (theta + mu + epsilon).log();
  const Tensor a = theta * ((theta + epsilon).log() - log_total);
  return {a,
          x * ((mu + epsilon).log() - log_total) + (x + theta).lgamma() - theta.lgamma() - (x + 1).lgamma()};
}

TorchModel::Normal standard_like(const TorchModel::Normal& q) {
  return {at::zeros_like(q.mean), at::ones_like(q.mean)};
}

}  // namespace

Tensor view_of(std::span<const float> values, std::optional<int> gpu) {
  const at::Device device =
      gpu ? at::Device(at::kCUDA, static_cast<at::DeviceIndex>(*gpu)) : at::Device(at::kCPU);
  // LibTorch has no tensors of const; views of the weights are only read.
  return at::from_blob(const_cast<float*>(values.data()), {std::ssize(values)},
                       at::device(device).dtype(at::kFloat));
}

TorchModel::TorchModel(const EngineSetup& setup, Tensor weights, const Block& block, const Pass& pass,
                       bool is_paired)
    : setup_(setup),
      layout_(setup.layout),
      weights_(std::move(weights)),
      block_(block),
      pass_(pass),
      is_paired_(is_paired) {
  counts_ = at::zeros({block.size(), layout_.data.n_genes}, at::kFloat);
  auto dense = counts_.accessor<float, 2>();
  for (Index cell = 0; cell < block.size(); ++cell) {
    for (Index i = block.offsets[cell]; i < block.offsets[cell + 1]; ++i)
      dense[cell][block.genes[i]] = block.counts[i];
  }
  counts_ = counts_.to(weights_.options());
  proteins_ = constant(block.proteins, {block.size(), layout_.data.n_proteins});
}

Tensor TorchModel::constant(std::span<const float> values, at::IntArrayRef shape) const {
  Tensor result = at::empty(shape, at::kFloat);
  std::copy_n(values.begin(), result.numel(), result.data_ptr<float>());
  return result.to(weights_.options());
}

template <class Draw>
Tensor TorchModel::noise(Index width, Rows rows, const Draw& draw) const {
  const Index repeats = rows == Rows::by_class ? layout_.options.n_classes : 1;
  std::vector<float> values(block_.size() * repeats * width);
  for (Index i = 0; i < block_.size() * repeats; ++i) {
    draw(rows == Rows::by_class ? pass_.noise.of_class(i % repeats) : pass_.noise, block_.cells[i / repeats],
         slice(values, {i * width, (i + 1) * width}));
  }
  return constant(values, {block_.size() * repeats, width});
}

Tensor TorchModel::draw_from(const Normal& normal, Rows rows) const {
  const auto draw = [](const Noise& source, Index cell, std::span<float> row) { source.latent(cell, row); };
  return normal.mean + normal.variance.sqrt() * noise(layout_.options.n_latent, rows, draw);
}

// [rows, columns], from the panels in the flat buffer.
Tensor TorchModel::matrix(const Matrix& place) const {
  return weights_.narrow(0, place.offset, place.size())
      .view({place.panels(), place.rows, panel_width})
      .transpose(0, 1)
      .flatten(1)
      .narrow(1, 0, place.columns);
}

Tensor TorchModel::codes(Index column) const {
  std::vector<Index> values(block_.size());
  for (Index i = 0; i < block_.size(); ++i)
    values[i] = block_.codes[i * layout_.data.n_code_columns() + column];
  return at::tensor(values).to(weights_.device());
}

Tensor TorchModel::with_cell_features(const Tensor& x) const {
  std::vector<Tensor> parts{x, constant(block_.continuous, {block_.size(), layout_.data.n_continuous})};
  if (layout_.embedding) parts.push_back(matrix(*layout_.embedding).index_select(0, codes(batch_column)));
  return at::cat(parts, 1);
}

Tensor TorchModel::linear(const Linear& place, const Tensor& x, Rows rows) const {
  const Tensor map = matrix(place.matrix);
  const Tensor of_inputs = map.narrow(0, 0, place.bias_row());
  Tensor y = place.has_bias ? at::addmm(map[place.bias_row()], x, of_inputs) : at::mm(x, of_inputs);
  if (place.n_one_hot == 0) return y;
  const Tensor categories = map.narrow(0, place.bias_row() + 1, place.n_one_hot);
  if (rows == Rows::by_class) return y + categories.repeat({block_.size(), 1});
  for (const OneHot& one_hot : layout_.one_hots)
    y = y + categories.index_select(0, codes(one_hot.column) + one_hot.first_row);
  return y;
}

Tensor TorchModel::batch_norm(const BatchNorm& norm, const Tensor& x, Rows rows) {
  const Index width = x.size(1);
  Tensor mean;
  Tensor variance;
  if (pass_.mode == Mode::training) {
    mean = x.mean(0);
    variance = (x - mean).square().mean(0);
    if (!pass_.statistics.empty()) {
      const auto n = static_cast<double>(x.size(0));
      view_of(pass_.statistics.subspan(norm.statistics, 2 * width), setup_.gpu)
          .add_(at::cat({mean, variance * (n / (n - 1))}).detach().to(at::kFloat),
                is_paired_ && rows == Rows::shared ? 0.5 : 1);
    }
  } else {
    const Tensor running =
        view_of(setup_.statistics.subspan(norm.statistics, 2 * width), setup_.gpu).to(weights_.scalar_type());
    mean = running.narrow(0, 0, width);
    variance = running.narrow(0, width, width);
  }
  const Tensor affine = matrix(norm.affine);
  return (x - mean) * (variance + batch_norm_epsilon).rsqrt() * affine[0] + affine[1];
}

Tensor TorchModel::stack(const std::vector<Layer>& layers, Tensor x, Rows rows) {
  for (const Layer& layer : layers) {
    x = linear(layer.linear, x, rows);
    if (layer.batch_norm) x = batch_norm(*layer.batch_norm, x, rows);
    if (layer.layer_norm) x = at::layer_norm(x, {x.size(1)}, {}, {}, layer_norm_epsilon);
    x = x.relu();
    if (pass_.mode == Mode::training && layer.dropout_rate > 0) {
      x = x * noise(x.size(1), rows, [&](const Noise& source, Index cell, std::span<float> row) {
            source.dropout(cell, layer.id, layer.dropout_rate, row);
          });
    }
  }
  return x;
}

Tensor TorchModel::head_after_stack(const Encoder& part, const Tensor& x, Rows rows) {
  return linear(part.head, stack(part.layers, x, rows));
}

TorchModel::Normal TorchModel::encode(const op::EncodeGenes& spec) {
  const auto logarithms = [&](const Tensor& counts) {
    return (spec.divides_by_mean ? counts / (1 + counts.mean(1, true)) : counts).log1p();
  };
  Tensor x = logarithms(counts_);
  if (layout_.data.n_proteins > 0) x = at::cat({x, logarithms(proteins_.relu())}, 1);
  if (spec.takes_features) x = with_cell_features(x);
  const auto halves =
      head_after_stack(spec.encoder, x, &spec == &layout_.latent_encoder() ? Rows::shared : Rows::own)
          .chunk(2, 1);
  const bool is_exp = layout_.options.var_activation == VarActivation::exp;
  return {halves[0], (is_exp ? halves[1].exp() : at::softplus(halves[1])) + variance_floor};
}

Tensor TorchModel::gene_head(const Layer& head, const Tensor& x) {
  const Tensor y = linear(head.linear, x);
  return head.batch_norm ? batch_norm(*head.batch_norm, y, Rows::own) : y;
}

Tensor TorchModel::log_theta(const Tensor& hidden) {
  const auto& heads = layout_.the<op::ScoreCounts>();
  if (heads.dispersion) return gene_head(*heads.dispersion, hidden);
  const Tensor rows = matrix(heads.dispersion_table.value());
  const auto column = heads.dispersion_column;
  return column ? rows.index_select(0, codes(*column)) : rows;
}

// [cells, genes]
Tensor TorchModel::log_likelihood(const Tensor& hidden, const Tensor& mu) {
  const Tensor& x = counts_;
  const Likelihood likelihood = layout_.options.gene_likelihood;
  if (likelihood == Likelihood::poisson) {
    // The floor keeps the gradient finite where a mean has underflowed to 0.
    return x * mu.clamp_min(1e-37).log() - mu - (x + 1).lgamma();
  }

  const Tensor theta = log_theta(hidden).exp();
  if (likelihood == Likelihood::normal) {
    return -0.5 * ((x - mu) / theta).square() - theta.log() - 0.5 * std::log(2 * std::numbers::pi);
  }

  const auto [a, c] = negative_binomial(x, mu, theta);
  if (likelihood == Likelihood::nb) return a + c;

  const auto& heads = layout_.the<op::ScoreCounts>();
  const Tensor pi = gene_head(heads.dropout.value(), outputs_.at(heads.dropout_input.value_or(heads.input)));
  return at::where(x > 0, a - pi + c, at::softplus(a - pi)) - at::softplus(-pi);
}

TorchModel::Losses TorchModel::losses() {
  const Tensor zero = weights_.new_zeros({});
  Losses result{zero, zero, zero, zero, zero};
  if (const auto* const alone = layout_.find<op::Classify>()) {
    const Tensor logits = head_after_stack(alone->classifier, with_cell_features(counts_), Rows::own);
    result.reconstruction = at::cross_entropy_loss(logits, codes(label_column), {}, at::Reduction::Sum);
    return result;
  }
  const Normal qz = encode(layout_.latent_encoder());
  result.kl_latent = kl_divergence(qz, standard_like(qz)).sum();
  Tensor z = draw_from(qz, Rows::own);
  if (layout_.options.latent_distribution == LatentDistribution::logistic_normal) z = z.softmax(1);

  Tensor scale = constant(block_.scale, {block_.size(), 1});
  if (const auto* const library = layout_.find<op::DrawLibrary>()) {
    const Normal ql = encode(layout_.encoder_at(library->posterior));
    const auto of_batch = [&](const std::vector<float>& values) {
      return constant(values, {std::ssize(values), 1}).index_select(0, codes(batch_column));
    };
    const LibraryPrior& prior = setup_.library_prior;
    result.kl_library = kl_divergence(ql, {of_batch(prior.log_means), of_batch(prior.log_variances)}).sum();
    const Tensor draws = noise(1, Rows::own, [](const Noise& source, Index cell, std::span<float> row) {
      row[0] = source.library(cell);
    });
    scale =
        (ql.mean + ql.variance.sqrt() * draws).clamp_max(library->largest_logarithm.value_or(INFINITY)).exp();
  }

  for (op::Source source = 0; source < layout_.operations.size(); ++source) {
    const auto& what = layout_.operations[source].what;
    if (std::holds_alternative<op::DrawLatent>(what)) outputs_[source] = with_cell_features(z);
    if (const auto* const decoder = std::get_if<op::Decode>(&what)) {
      const Tensor& input = outputs_.at(decoder->latent);
      const Tensor output = stack(decoder->layers, input, Rows::own);
      outputs_[source] = decoder->passes_input_on ? at::cat({output, input}, 1) : output;
    }
  }
  const auto& heads = layout_.the<op::ScoreCounts>();
  const Tensor& hidden = outputs_.at(heads.input);
  const Tensor logits = gene_head(heads.scale, hidden);
  const Tensor rho = layout_.data.has_size_factor ? at::softplus(logits) : logits.softmax(1);
  result.reconstruction = -log_likelihood(hidden, scale * rho).sum(1).sum();
  if (const auto* const mixture = layout_.find<op::MixClasses>())
    add_class_terms(mixture->parts, qz, z, result);
  if (const auto* const proteins = layout_.find<op::ScoreProteins>()) add_protein_terms(*proteins, result);
  if (const auto* const adversary = layout_.find<op::OpposeBatches>();
      adversary != nullptr && !pass_.gradient.empty())
    result.adversary = adversary_weight(pass_.kl_weight) * adversary_losses(adversary->classifier, z);
  return result;
}

void TorchModel::add_protein_terms(const op::ScoreProteins& spec, Losses& losses) {
  const auto head = [&](std::size_t i) {
    return linear(spec.heads.at(i).linear, outputs_.at(spec.heads.at(i).input));
  };
  const auto table = [&](int input) {
    const Tensor rows = matrix(spec.tables.at(input - protein_input::first_table));
    return rows.size(0) == 1 ? rows.expand({block_.size(), -1}) : rows.index_select(0, codes(batch_column));
  };
  const auto background = head(0).chunk(2, 1);
  const Tensor deviation = at::softplus(background[1]) + spread_floor;
  const Tensor draws =
      noise(spec.n_proteins(), Rows::own,
            [](const Noise& source, Index cell, std::span<float> row) { source.background(cell, row); });
  const Tensor efficiency = table(protein_input::log_efficiency);
  const Tensor mu = (background[0] + deviation * draws + efficiency).exp();
  const Tensor mixing = head(2);
  const auto log_part = [&](const Tensor& mean, const Tensor& logit) {
    const auto [a, c] = negative_binomial(proteins_.relu(), mean, table(protein_input::log_theta).exp());
    return a + c + at::log_sigmoid(logit);
  };
  const Tensor is_measured = proteins_ >= 0;
  const Tensor log_likelihood =
      at::logaddexp(log_part(mu, mixing), log_part(mu * (1 + head(1).relu()), -mixing));
  losses.proteins = -at::where(is_measured, log_likelihood, 0).sum();
  losses.reconstruction = losses.reconstruction + losses.proteins;

  const auto column = [&](const Tensor& values) { return values.masked_select(is_measured).unsqueeze(1); };
  const Normal posterior{column(background[0]), column(deviation).square()};
  const Normal prior{column(table(protein_input::prior_mean)),
                     column(2 * table(protein_input::prior_log_scale)).exp()};
  const Tensor of_efficiency = efficiency.sum() - log_density(standard_like({efficiency}), efficiency).sum();
  losses.kl_latent = losses.kl_latent + kl_divergence(posterior, prior).sum() + of_efficiency -
                     background_preference * at::log_sigmoid(mixing).sum();
}

// The classifier learns from the first term, and the rest of the model from the second.
Tensor TorchModel::adversary_losses(const Encoder& classifier, const Tensor& z) {
  const Index n_batches = classifier.head.matrix.columns;
  const Tensor own = at::one_hot(codes(batch_column), n_batches).to(weights_.options());
  pass_.mode = Mode::training;
  const Tensor telling = -(own * head_after_stack(classifier, z.detach(), Rows::own).log_softmax(1)).sum();
  pass_.statistics = {};
  weights_ = weights_.detach();
  return telling -
         ((1 - own) * head_after_stack(classifier, z, Rows::own).log_softmax(1)).sum() / (n_batches - 1);
}

// The prior of z becomes a mixture over the classes. As in scvi-tools, the two terms in z count as
// reconstruction, and the KL weight damps the library's divergence too.
void TorchModel::add_class_terms(const ClassParts& parts, const Normal& qz, const Tensor& z, Losses& losses) {
  const Index n_classes = layout_.options.n_classes;
  const Tensor log_p = head_after_stack(parts.classifier, z, Rows::shared).log_softmax(1).flatten();
  const Tensor repeated = z.repeat_interleave(n_classes, 0);
  const auto of_u = head_after_stack(parts.u_encoder, repeated, Rows::by_class).chunk(2, 1);
  const Normal qu{of_u[0], of_u[1].exp() + variance_floor};
  const auto of_z =
      head_after_stack(parts.z_decoder, draw_from(qu, Rows::by_class), Rows::by_class).chunk(2, 1);
  const Normal pz{of_z[0], of_z[1].exp()};
  losses.reconstruction =
      losses.reconstruction + log_density(qz, z).sum() - (log_p.exp() * log_density(pz, repeated)).sum();
  losses.kl_latent =
      (log_p.exp() * (kl_divergence(qu, standard_like(qu)) + log_p + std::log(n_classes))).sum() +
      losses.kl_library;
  losses.kl_library = at::zeros_like(losses.kl_library);
}

TorchModel::Classification TorchModel::classification() {
  const Tensor logits = head_after_stack(layout_.the<op::MixClasses>().parts.classifier,
                                         encode(layout_.latent_encoder()).mean, Rows::shared);
  const Tensor labels = codes(label_column);
  return {at::cross_entropy_loss(logits, labels), (logits.argmax(1) == labels).to(at::kDouble).mean()};
}

}  // namespace syncyte
