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

// Strata 0 to n_comparisons - 1 are the first sides. Then comes --group2, if it is given, and last the
// others.
struct Comparisons {
  Index size = 0;
  std::vector<std::string> names;  // by stratum, but for the last
  std::vector<Index> stratum_of_group;
};

Comparisons plan_comparisons(const DeOptions& test, const CellGroups& groups) {
  const std::vector<Category>& categories = groups.column.categories;
  Bytes is_used(categories.size());
  for (const std::int32_t code : groups.codes.values()) {
    if (code >= 0) is_used[code] = 1;
  }
  std::vector<Category> present = categories;
  const std::vector<std::int32_t> place_of_group = drop_unused(present, is_used);
  if (present.size() < 2) {
    refuse("Column {} has {}, and a comparison needs two. Give --groupby another column.",
           in_quotes(test.groupby),
           present.empty() ? "no group" : "the single group " + in_quotes(to_text(present[0])));
  }

  const std::string what = fmt::format("the groups of {} that have cells", in_quotes(test.groupby));
  std::vector<Index> chosen = find_labels(test.group1, present, "--group1", what);
  if (test.group1.empty()) {
    chosen.resize(present.size());
    std::iota(chosen.begin(), chosen.end(), 0);
  }
  if (!test.group2.empty()) {
    const Index second = find_labels({&test.group2, 1}, present, "--group2", what)[0];
    if (std::erase(chosen, second) > 0 && !test.group1.empty())
      refuse("--group1 and --group2 both have {}. Give two different groups.", in_quotes(test.group2));
    chosen.push_back(second);
  }

  Comparisons plan{std::ssize(chosen) - (test.group2.empty() ? 0 : 1)};
  std::vector<Index> stratum_of_place(present.size(), std::ssize(chosen));
  for (const Index place : chosen) {
    stratum_of_place[place] = std::ssize(plan.names);
    plan.names.push_back(to_text(present[place]));
  }
  for (const std::int32_t place : place_of_group)
    plan.stratum_of_group.push_back(place < 0 ? std::ssize(chosen) : stratum_of_place[place]);
  plan.stratum_of_group.push_back(std::ssize(chosen));
  return plan;
}

std::string run_comparison(const Comparisons& plan, const DeStrata& strata, Index number,
                           GeneComparer& comparer) {
  const bool against_rest = plan.size == std::ssize(plan.names);
  std::vector<Index> others{plan.size};
  for (Index stratum = 0; against_rest && stratum < plan.size; ++stratum) {
    if (stratum != number) others.push_back(stratum);
  }
  ComparisonSide first = strata.side({&number, 1}, 2 * number);
  ComparisonSide second = strata.side(others, 2 * number + 1);
  first.name = plan.names[number];
  second.name = against_rest ? "Rest" : plan.names.back();
  return comparer.compare(first, second);
}

// The model puts down to the batch whatever sets a batch apart. So where no batch has cells on both sides,
// decoding both as one batch takes away the very difference that is asked for.
void warn_of_confounding(const Comparisons& plan, const CellGroups& groups, const ModelJob& job) {
  const std::string& key = job.options.batch_key;
  if (key.empty() || !has_key(job.dataset.obs(), key)) return;
  const CellGroups batches =
      load_groups(job.dataset.obs(), key, "--batch-key", Missing::allowed, job.context.cluster);
  std::vector<std::set<Index>> strata_of_batch(batches.column.categories.size());
  for (Index cell = 0; job.world.is_first() && cell < groups.codes.size(); ++cell) {
    const std::int32_t group = groups.codes[cell];
    if (batches.codes[cell] >= 0)
      strata_of_batch[batches.codes[cell]].insert(group < 0 ? plan.stratum_of_group.back()
                                                            : plan.stratum_of_group[group]);
  }
  const bool against_rest = plan.size == std::ssize(plan.names);
  std::set<Index> sharing;
  for (const std::set<Index>& strata : strata_of_batch) {
    if (against_rest ? strata.size() > 1 : strata.contains(plan.size))
      sharing.insert(strata.begin(), strata.end());
  }
  std::vector<std::string> apart;
  for (Index stratum = 0; stratum < plan.size; ++stratum) {
    if (!sharing.contains(stratum)) apart.push_back(plan.names[stratum]);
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
  const CellGroups groups =
      load_groups(job.dataset.obs(), test.groupby, "--groupby", Missing::allowed, cluster);
  Comparisons plan;
  agree(world, [&] { plan = plan_comparisons(test, groups); });
  if (groups.n_missing > 0 && test.group2.empty()) {
    reporter.warn(fmt::format("{} no value for {}. They are in no group, and count among the rest.",
                              counted(groups.n_missing, "cell has", "cells have"), in_quotes(test.groupby)));
  }
  if (job.stored.any())
    reporter.warn(
        "Minified cells count as zeros in the columns raw_mean, non_zeros_proportion and "
        "raw_normalized_mean.");
  if (test.batch_correction) warn_of_confounding(plan, groups, job);
  const DeStrata strata(job, request, groups, plan.stratum_of_group);

  std::optional<BinaryFile> file;
  Index written = 0;
  const auto append_rows = [&](int /*rank*/, ByteView text) {
    file.value().write(written, text);
    written += std::ssize(text);
  };
  on_first_rank(world, [&] {
    write_text_file(job.out.pending(), comparison_header(test));
    written = file.emplace(BinaryFile::open_for_update(job.out.pending())).size();
  });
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
  const Range all{0, plan.size};
  for (Index round = 0; round < all.pieces(world.size() * n_threads); ++round) {
    const Range of_round = all.piece(round, world.size() * n_threads);
    const Range own = of_round.part(world.rank(), world.size());
    std::vector<std::string> tables(own.size());
    agree(world, [&] {
      job.team.run([&](int thread) {
        if (thread < own.size())
          tables[thread] = run_comparison(plan, strata, own.begin + thread, comparers[thread]);
      });
    });
    const std::string text = std::accumulate(tables.begin(), tables.end(), std::string());
    send_in_turn(world, bytes_of(std::span(text)), append_rows);
    const auto done = static_cast<double>(of_round.end);
    reporter.progress({"Comparing", done, static_cast<double>(plan.size),
                       2 * done * static_cast<double>(test.n_samples_overall) / watch.seconds(), ""});
  }
  return plan.size;
}

}  // namespace

void differential_expression(const DeRequest& request, const Cluster& cluster, Reporter& reporter) {
  const Stopwatch watch;
  agree(cluster.world, [&] { check_test(request.test); });
  Index n_comparisons = 0;
  std::string features;
  run_model_job(request, {OutputKind::csv, request.test.groupby, "", false, request.test.n_samples_overall},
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
