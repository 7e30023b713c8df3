#include "report/survey.hpp"

#include <malloc.h>

#include "core/random.hpp"
#include "inference/label_outputs.hpp"

namespace syncyte {
namespace {

const SampledColumn* column_used_as(const CellSample& sample, ColumnUse use) {
  const auto found = std::ranges::find(sample.columns, use, &SampledColumn::use);
  return found == sample.columns.end() ? nullptr : &*found;
}

CellSample read_sample(const RunOutput& output, std::uint64_t key, const ReportWorkers& workers) {
  std::optional<Hdf5Node> latent;
  std::vector<ColourColumn> columns;
  agree(workers.ranks, [&] {
    const Hdf5Node root = Hdf5Node::open(output.path);
    latent = root["obsm/" + latent_key(output.model.options)];
    columns = choose_colour_columns(output, root["obs"]);
  });
  return sample_cells(latent.value(), columns, key, workers);
}

// Each stage gives its memory back before the next, so that the report seldom sets a rank's peak.
CellSurvey survey_with(const RunOutput& output, Index seed, const ReportWorkers& workers) {
  const auto key_for = [&](Index use) { return derive_key(seed, Purpose::embedding, 0, use); };
  CellSurvey survey{read_sample(output, key_for(1), workers)};
  malloc_trim(0);
  const std::vector<float> values = std::move(survey.sample.latent);
  const Index n_latent = output.model.options.n_latent;

  agree(workers.ranks, [&] {
    if (!are_coordinates(values))
      fail("The latent of some cells is huge or not a number. Standardise any continuous covariates.");
  });
  on_first_rank(workers.ranks, [&] {
    Crew crew(Communicator::self(), output.context.cluster, workers.team);
    const SharedArray<PlanePoint> layout =
        umap({values.data(), std::ssize(survey.sample.cells), n_latent}, default_min_dist, key_for(2), crew);
    survey.layout.assign(layout.values().begin(), layout.values().end());
  });
  malloc_trim(0);

  const Index n_random = survey.sample.n_random;
  const auto random_codes = [&](const SampledColumn* column) {
    return column == nullptr ? std::span<const std::int32_t>() : slice(column->codes, {0, n_random});
  };
  survey.scores = score_integration({slice(values, {0, n_random * n_latent}), n_latent,
                                     random_codes(survey.batches()), random_codes(survey.labels())},
                                    key_for(3), workers);
  malloc_trim(0);
  return survey;
}

}  // namespace

const SampledColumn* CellSurvey::batches() const {
  return column_used_as(sample, ColumnUse::batch);
}

const SampledColumn* CellSurvey::labels() const {
  const SampledColumn* const given = column_used_as(sample, ColumnUse::label);
  return given != nullptr ? given : column_used_as(sample, ColumnUse::guessed_label);
}

CellSurvey survey_cells(const RunOutput& output, Index seed) {
  const DataContext& context = output.context;
  const Communicator& world = context.cluster.world;
  CellSurvey survey;
  try {
    std::error_code unseen;
    if (world.all(std::filesystem::exists(output.path, unseen)))
      return survey_with(output, seed, {world, context.team});
    on_first_rank(world, [&] { survey = survey_with(output, seed, {Communicator::self(), context.team}); });
  } catch (const AgreedError& error) {
    survey.failure = error.what();
    context.reporter.warn(
        fmt::format("The report has no picture of the cells, and no scores. {}", error.what()));
  }
  return survey;
}

}  // namespace syncyte
