#include <gmock/gmock.h>

#include "io/tables/table.hpp"
#include "support/checks.hpp"
#include "training/fit/fit.hpp"
#include "training/fit/schedule_choice.hpp"

namespace syncyte::test {
namespace {

// All that a fit needs of a dataset, on one group of ranks.
struct LoadedCells {
  LoadedCells(TrainRequest given, const Cluster& ranks)
      : request(std::move(given)),
        group(ranks),
        dataset(request.inputs, request.data, {group, team, silent, scratch}),
        start(start_on(load_cell_columns(dataset, request.data, group), request)),
        atlas({request, dataset, start.columns.bytes(), start.layout, EngineKind::cpu, scratch}, group, team,
              silent) {}

  static RunStart start_on(CellColumns columns, const TrainRequest& request) {
    const Model model{.options = request.model, .registry = columns.registry};
    return {std::move(columns), model, model.layout()};
  }

  // The weights of this one's model, after training on a view of `source`.
  std::vector<float> fit(const LoadedAtlas& source, const RowSubset& subset) {
    settle_steps(request.training, start, EngineKind::cpu, dataset.n_cells(), team.size(), group.world);
    const AtlasView view(source, {request.training, start.columns, {}, subset}, group);
    Compute compute(request.running, request.model, false, group, silent);
    const Stopwatch watch;
    Fit one({request.training, request.running, view, start, compute, group, team, silent, watch});
    one.start();
    one.train([] {});
    std::vector<float> weights;
    const Model model = one.model();
    for (const Tensor& tensor : model.tensors)
      weights.insert(weights.end(), tensor.values.begin(), tensor.values.end());
    return weights;
  }

  TrainRequest request;
  const Cluster& group;
  ThreadTeam team{1};
  Reporter silent;
  std::filesystem::path scratch = std::filesystem::temp_directory_path();
  Dataset dataset;
  RunStart start;
  LoadedAtlas atlas;
};

TEST(Ranks, GroupsFitViewsOfOneAtlasAsIfEachHadLoadedItsOwn) {
  const Cluster all(Communicator::world());
  TrainRequest request{.inputs = {SYNCYTE_TEST_DATA "/cells.h5ad"},
                       .data = {.batch_key = "batch"},
                       .model = {.n_hidden = 6, .n_latent = 2},
                       .training = {.max_epochs = 3, .batch_size = 16, .schedule = ScheduleKind::scvi_tools},
                       .running = {.device = "cpu"}};
  const LoadedCells whole(request, all);

  const int side = all.world.rank() % 2;
  const Cluster group(all.world.split(side));
  const CellColumns& columns = whole.start.columns;
  std::vector<Index> cells;
  for (Index cell = 0; cell < whole.dataset.n_cells(); ++cell) {
    if (columns.codes[batch_column][cell] != side) cells.push_back(cell);
  }
  std::vector<std::int32_t> genes;
  std::string names;
  for (std::int32_t gene = side; gene < std::ssize(whole.dataset.gene_names()); gene += 2 + side) {
    genes.push_back(gene);
    names += whole.dataset.gene_names()[gene] + '\n';
  }
  const TemporaryFolder folder;
  request.data.gene_list = folder.write("genes.txt", names).string();
  request.data.cells =
      fmt::format("batch != '{}'", to_text(columns.registry.categorical[batch_column].categories[side]));
  LoadedCells part(request, group);

  const std::vector<float> of_view = part.fit(whole.atlas, {cells, genes});
  EXPECT_EQ(of_view, part.fit(part.atlas, {}));
  std::ranges::reverse(cells);
  EXPECT_NE(of_view, part.fit(whole.atlas, {cells, genes}));
  all.world.barrier();
}

}  // namespace
}  // namespace syncyte::test
