#include "inference/evaluator_check.hpp"

#include <numeric>

#include "core/random.hpp"
#include "inference/gene_comparison.hpp"
#include "job/distance.hpp"

namespace syncyte {
namespace {

constexpr double evaluation_tolerance = 2e-4;

// All its genes count as rare.
ComparisonSide made_up_side(const ParameterLayout& layout, RandomStream& stream) {
  const DataShape& shape = layout.data;
  ComparisonSide side{.n_cells = 1,
                      .sums = std::vector<double>(shape.n_genes * n_gene_sums),
                      .z = std::vector<float>(trial_draws * layout.options.n_latent),
                      .continuous = std::vector<float>(trial_draws * shape.n_continuous)};
  stream.fill_normal(side.z);
  stream.fill_normal(side.continuous);
  for (Index i = 0; i < trial_draws * shape.n_code_columns(); ++i)
    side.codes.push_back(
        static_cast<std::int32_t>(stream.bits() % shape.n_categories[i % shape.n_code_columns()]));
  return side;
}

void compare_latents(GpuEvaluator& gpu, const TrainedWeights& model, Covariates covariates,
                     RandomStream& stream, std::string& fault) {
  std::vector<Index> offsets{0};
  std::vector<std::int32_t> genes;
  std::vector<float> counts;
  for (Index cell = 0; cell < trial_draws; ++cell) {
    for (std::int32_t gene = 0; gene < model.layout.data.n_genes; ++gene) {
      if (stream.uniform() > 0.1F) continue;
      genes.push_back(gene);
      counts.push_back(static_cast<float>(1 + stream.bits() % 4));
    }
    offsets.push_back(std::ssize(genes));
  }
  const auto encode = [&](auto&& evaluator) {
    std::vector<float> both(2 * trial_draws * model.layout.options.n_latent);
    evaluator.encode({offsets, genes, counts}, covariates, std::span(both).first(both.size() / 2),
                     std::span(both).last(both.size() / 2));
    return both;
  };
  Distance(encode(gpu), encode(Evaluator(model))).judge("the latent", evaluation_tolerance, fault);
}

void compare_expression(GpuEvaluator& gpu, const TrainedWeights& model, Draws draws, std::string& fault) {
  std::vector<Index> genes(std::min(panel_width, model.layout.data.n_genes));
  std::iota(genes.begin(), genes.end(), 0);
  std::vector<float> ours(trial_draws * genes.size());
  for (const float share : {0.25F, 0.75F}) gpu.add_expression(draws, std::vector(trial_draws, share), genes);
  gpu.take_expression(ours);
  Evaluator reference(model);
  reference.decode(draws.z, draws.covariates);
  const std::span<const float> theirs = reference.expression(0);
  Distance expression;
  for (Index i = 0; i < trial_draws; ++i)
    expression.add(rows_of(ours, {i, i + 1}, std::ssize(genes)), rows_of(theirs, {i, i + 1}, panel_width));
  expression.judge("the expression", evaluation_tolerance, fault);
}

// A sample that ties with the threshold may fall on either side of it.
void compare_tests(GpuEvaluator& gpu, const TrainedWeights& model, const ComparisonSide& first,
                   const ComparisonSide& second, std::string& fault) {
  const std::vector<std::string> names(model.layout.data.n_genes);
  const DeOptions options{.mode = DeMode::change};
  GeneComparer on_gpu(model, names, options, &gpu);
  GeneComparer on_cpu(model, names, options);
  const std::span<const GeneChange> ours = on_gpu.measure(first, second);
  const std::span<const GeneChange> theirs = on_cpu.measure(first, second);
  Distance probabilities;
  Distance scales;
  Distance changes;
  for (std::size_t gene = 0; gene < names.size(); ++gene) {
    probabilities.add(ours[gene].probability, theirs[gene].probability);
    scales.add(ours[gene].scale1, theirs[gene].scale1);
    scales.add(ours[gene].scale2, theirs[gene].scale2);
    for (std::size_t i = 0; i < ours[gene].fold_change.size(); ++i)
      changes.add(ours[gene].fold_change[i], theirs[gene].fold_change[i]);
  }
  const double unit_length = std::sqrt(static_cast<double>(names.size()));
  scales.judge("the mean expression", evaluation_tolerance, fault);
  changes.judge("the fold change", evaluation_tolerance, fault, unit_length);
  probabilities.judge("the probability of a change", 0.02, fault, unit_length);
}

}  // namespace

std::string check_evaluator(GpuEvaluator& gpu, const TrainedWeights& model) {
  RandomStream stream(0, 0);
  const ComparisonSide first = made_up_side(model.layout, stream);
  const ComparisonSide second = made_up_side(model.layout, stream);
  std::string fault;
  compare_latents(gpu, model, first.draws().covariates, stream, fault);
  compare_expression(gpu, model, first.draws(), fault);
  compare_tests(gpu, model, first, second, fault);
  return fault;
}

}  // namespace syncyte
