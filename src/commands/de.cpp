#include "commands/de.hpp"

#include <numeric>
#include <set>

#include "core/stopwatch.hpp"
#include "core/text.hpp"
#include "inference/expression/de_strata.hpp"
#include "job/shared_output.hpp"

namespace syncyte {
namespace {

void check_test(const DeOptions& test) {
  if (test.groupby.empty())
    refuse("--groupby is missing. Give the column of obs that has each cell's group.");
  require_between("--delta", test.delta, 0, 100);
  require_between("--fdr-target", test.fdr_target, 0, 1);
  require_between("--n-samples-overall", test.n_samples_overall, 2, 100'000);
}

std::string run_comparison(const ComparisonPlan& plan, const DeStrata& strata, Index number,
                           GeneComparer& comparer) {
  const Comparison& comparison = plan.comparisons()[number];
  ComparisonSide first = strata.side({&comparison.stratum, 1}, 2 * number);
  ComparisonSide second = strata.side(plan.second_side(comparison), 2 * number + 1);
  first.name = comparison.group;
  first.within = comparison.within;
  second.name = plan.is_against_rest() ? "Rest" : comparison.reference;
  return comparer.compare(first, second);
}

// The model puts down to the batch whatever sets a batch apart. So where no batch has cells on both sides,
// decoding both as one batch takes away the very difference that is asked for.
void warn_of_confounding(const ComparisonPlan& plan, const ModelJob& job) {
  const std::string& key = job.options.batch_key;
  if (key.empty() || !has_key(job.dataset.obs(), key)) return;
  const CellGroups batches =
      load_groups(job.dataset.obs(), key, "--batch-key", Missing::allowed, job.context.cluster);
  std::vector<std::set<std::int32_t>> batches_of(plan.n_strata());
  for (Index cell = 0; job.world.is_first() && cell < plan.n_cells(); ++cell) {
    if (batches.codes[cell] >= 0) batches_of[plan.stratum_of(cell)].insert(batches.codes[cell]);
  }
  std::vector<std::string> apart;
  for (const Comparison& comparison : plan.comparisons()) {
    const auto shares_a_batch = [&](Index other) {
      return std::ranges::any_of(batches_of[other], [&](std::int32_t batch) {
        return batches_of[comparison.stratum].contains(batch);
      });
    };
    if (std::ranges::none_of(plan.second_side(comparison), shares_a_batch))
      apart.push_back(comparison.group + (comparison.within ? " within " + *comparison.within : ""));
  }
  if (apart.empty()) return;
  job.context.reporter.warn(fmt::format(
      "No batch of {} has cells on both sides in {}: {}. The model takes their differences for batch "
      "effects, so "
      "with --batch-correction little or nothing will be found. Leave it out, or test the sums of syncyte "
      "pseudobulk across samples.",
      in_quotes(key), counted(std::ssize(apart), "comparison"), list_names(apart)));
}

// Returns the number of comparisons.
Index write_comparisons(const DeRequest& request, ModelJob& job, const Stopwatch& watch) {
  const Cluster& cluster = job.context.cluster;
  const Communicator& world = cluster.world;
  Reporter& reporter = job.context.reporter;
  const DeOptions& test = request.test;
  const ComparisonPlan plan(job.dataset.obs(),
                            {test.groupby, test.within, test.group1, test.group2, 1, "--group1", "--group2"},
                            job.context);
  const Range all{0, std::ssize(plan.comparisons())};
  if (job.stored.any())
    reporter.warn(
        "Minified cells count as zeros in the columns raw_mean, non_zeros_proportion and "
        "raw_normalized_mean.");
  if (test.batch_correction) warn_of_confounding(plan, job);
  const DeStrata strata(job, request, plan);

  TextOutput out(job.out.pending(), comparison_header(test), world);

  // Each thread of each rank, or its GPU, takes a whole comparison in a round.
  GpuEvaluator* const gpu = job.evaluators.gpu();
  const auto n_threads = world.combine<Index>(gpu != nullptr ? 1 : job.team.size(), Combine::min);
  const Registry& registry = job.model.registry;
  const ProteinDecoder proteins(registry.proteins);
  std::vector<std::string> names = registry.genes;
  for (const std::string& protein : registry.proteins.names) names.push_back(protein + "_protein");
  std::vector<GeneComparer> comparers;
  comparers.reserve(n_threads);
  for (Index thread = 0; thread < n_threads; ++thread)
    comparers.emplace_back(job.evaluators.weights(), names, test, gpu, &proteins);
  for (Index round = 0; round < all.pieces(world.size() * n_threads); ++round) {
    const Range of_round = all.piece(round, world.size() * n_threads);
    const Range own = of_round.part(world.rank(), world.size());
    out.append_in_turn(own.size(), job.team, [&](Index thread) {
      return run_comparison(plan, strata, own.begin + thread, comparers[thread]);
    });
    const auto done = static_cast<double>(of_round.end);
    reporter.progress({"Comparing", done, static_cast<double>(all.size()),
                       2 * done * static_cast<double>(test.n_samples_overall) / watch.seconds(), ""});
  }
  return all.size();
}

}  // namespace

void differential_expression(const DeRequest& request, const Cluster& cluster, Reporter& reporter) {
  const Stopwatch watch;
  agree(cluster.world, [&] { check_test(request.test); });
  Index n_comparisons = 0;
  std::string features;
  DeRequest keyed = request;
  keyed.data.within = request.test.within;
  run_model_job(keyed, {OutputKind::csv, request.test.groupby, "", false, request.test.n_samples_overall},
                cluster, reporter, [&](ModelJob& job) {
                  const Registry& registry = job.model.registry;
                  DeRequest settled = request;
                  features = counted(std::ssize(registry.genes), "gene");
                  if (registry.proteins.size() > 0) {
                    if (!request.named.contains("mode")) settled.test.mode = DeMode::change;
                    features += " and " + counted(registry.proteins.size(), "protein");
                  }
                  n_comparisons = write_comparisons(settled, job, watch);
                });
  reporter.say(fmt::format("Wrote {} of {} to {} in {}.", counted(n_comparisons, "comparison"), features,
                           printable(request.out), format_duration(watch.seconds())));
}

}  // namespace syncyte
