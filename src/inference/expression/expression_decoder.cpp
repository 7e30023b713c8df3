#include "inference/expression/expression_decoder.hpp"

#include <cmath>
#include <unordered_set>

#include "atlas/labels/gene_list.hpp"
#include "core/random.hpp"
#include "core/text.hpp"

namespace syncyte {

ExpressionDecoder::ExpressionDecoder(const Model& model, const ExpressionOptions& options, Index seed,
                                     const std::string& encoding, Reporter& reporter)
    : options_(options), seed_(seed), proteins_(model.registry.proteins) {
  require_between("--n-samples", options.n_samples, 0, 100'000);
  if (options.library_size && !(*options.library_size > 0 && *options.library_size < 1e30))
    refuse("--library-size is {}. Give a number above 0, such as 1e4, or latent.", *options.library_size);
  if (!options.library_size && model.layout().draws_library())
    refuse(
        "--library-size latent takes each cell's observed size, and this model infers its own. Give a "
        "number, such as 1e4.");
  const CategoricalColumn& batches = model.registry.categorical[batch_column];
  if (!options.transform_batch.empty() && batches.key.empty())
    refuse("The model was trained without batches. Leave out --transform-batch.");
  batches_ =
      find_labels(options.transform_batch, batches.categories, "--transform-batch", "the model's batches");
  choose_genes(model.registry.genes, encoding, reporter);
}

void ExpressionDecoder::choose_genes(const std::vector<std::string>& all, const std::string& encoding,
                                     Reporter& reporter) {
  std::unordered_set<std::string> wanted(all.begin(), all.end());
  if (!options_.gene_list.empty()) {
    const GeneList list = read_gene_list(read_text_rows(options_.gene_list, encoding, reporter),
                                         [&](const std::string& name) { return wanted.contains(name); });
    if (list.found.empty()) {
      refuse("{} names none of the model's genes, which are {}. Give --gene-list some of those.",
             printable(options_.gene_list), list_some(all));
    }
    if (!list.absent.empty()) {
      reporter.warn(fmt::format("{} of {} not in the model, and left out: {}.",
                                counted(std::ssize(list.absent), "gene"),
                                printable(options_.gene_list) + (list.absent.size() == 1 ? " is" : " are"),
                                list_some(list.absent)));
    }
    wanted = {list.found.begin(), list.found.end()};
  }
  for (Index gene = 0; gene < std::ssize(all); ++gene) {
    if (!wanted.contains(all[gene])) continue;
    genes_.push_back(gene);
    names_.push_back(all[gene]);
  }
}

// Adds the wanted genes of the cells that the evaluator has just decoded, times each cell's factor.
void ExpressionDecoder::add_decoded(Evaluator& evaluator, std::span<const float> factors,
                                    std::span<float> out) const {
  for (auto first = genes_.begin(); first != genes_.end();) {
    const Index panel = *first / panel_width;
    const auto last = std::lower_bound(first, genes_.end(), (panel + 1) * panel_width);
    const std::span<const float> tile = evaluator.expression(panel);
    for (std::size_t cell = 0; cell < factors.size(); ++cell) {
      float* total = &out[cell * genes_.size() + (first - genes_.begin())];
      for (auto gene = first; gene != last; ++gene)
        *total++ += factors[cell] * tile[cell * panel_width + *gene - panel * panel_width];
    }
    first = last;
  }
}

// Calls add(draws, factors) for each draw and batch.
template <class Add>
void ExpressionDecoder::for_each_draw(const ParameterLayout& layout, const EncodedSlab& slab, Range cells,
                                      const Add& add) const {
  const DataShape& shape = layout.data;
  const Index n_latent = layout.options.n_latent;
  const Index n_draws = std::max<Index>(1, options_.n_samples);
  const Index n_batches = std::max<Index>(1, std::ssize(batches_));
  const std::vector<float>& sizes = shape.has_size_factor ? slab.columns.size_factors : slab.library_sizes;
  const Covariates covariates = Covariates{slab.columns.codes, slab.columns.continuous}.of(cells, shape);
  std::vector<std::int32_t> codes(covariates.codes.begin(), covariates.codes.end());
  std::vector<float> factors;
  for (Index cell = cells.begin; cell < cells.end; ++cell)
    factors.push_back(static_cast<float>((options_.library_size ? *options_.library_size : sizes[cell]) /
                                         static_cast<double>(n_draws * n_batches)));
  const auto means = rows_of(slab.posteriors.means, cells, n_latent);
  const auto variances = rows_of(slab.posteriors.variances, cells, n_latent);
  std::vector<float> z(means.size());
  for (Index draw = 0; draw < n_draws; ++draw) {
    const Noise noise(seed_, Purpose::expression, draw);
    for (Index i = 0; i < cells.size(); ++i)
      noise.latent(slab.cells.begin + cells.begin + i, rows_of(z, {i, i + 1}, n_latent));
    for (std::size_t i = 0; i < z.size(); ++i)
      z[i] = means[i] + (options_.n_samples == 0 ? 0 : std::sqrt(variances[i]) * z[i]);
    for (Index batch = 0; batch < n_batches; ++batch) {
      for (Index i = 0; i < cells.size() && !batches_.empty(); ++i)
        codes[i * shape.n_code_columns() + batch_column] = static_cast<std::int32_t>(batches_[batch]);
      add(Draws{z, {codes, covariates.continuous}}, factors);
    }
  }
}

void ExpressionDecoder::decode(Evaluators& evaluators, const EncodedSlab& slab, Range cells,
                               std::vector<float>& out) const {
  out.assign(cells.size() * genes_.size(), 0);
  if (GpuEvaluator* const gpu = evaluators.gpu()) {
    for_each_draw(evaluators.layout(), slab, cells, [&](Draws draws, std::span<const float> factors) {
      gpu->add_expression(draws, factors, genes_);
    });
    return gpu->take_expression(out);
  }
  evaluators.share(cells.size(), [&](Evaluator& evaluator, Range part) {
    for_each_draw(evaluators.layout(), slab, {cells.begin + part.begin, cells.begin + part.end},
                  [&](Draws draws, std::span<const float> factors) {
                    evaluator.decode(draws.z, draws.covariates);
                    add_decoded(evaluator, factors, rows_of(out, part, std::ssize(genes_)));
                  });
  });
}

void ExpressionDecoder::decode_proteins(Evaluators& evaluators, const EncodedSlab& slab, Range cells,
                                        Proteins& out) const {
  const DataShape& shape = evaluators.layout().data;
  const float weight = 1 / static_cast<float>(std::max<Index>(1, options_.n_samples) *
                                              std::max<Index>(1, std::ssize(batches_)));
  for (auto* const values : {&out.denoised, &out.foreground_probability})
    values->assign(cells.size() * shape.n_proteins, 0);
  evaluators.share(cells.size(), [&](Evaluator& evaluator, Range part) {
    std::vector<ProteinLevel> levels;
    for_each_draw(evaluators.layout(), slab, {cells.begin + part.begin, cells.begin + part.end},
                  [&](Draws draws, std::span<const float> /*factors*/) {
                    proteins_.decode(evaluator, draws, shape, levels);
                    for (Index i = part.begin * shape.n_proteins; const ProteinLevel& level : levels) {
                      out.denoised[i] +=
                          weight * (options_.n_samples == 0 ? denoised(level, 0) : mean_denoised(level));
                      out.foreground_probability[i++] += weight * level.foreground_probability;
                    }
                  });
  });
}

}  // namespace syncyte
