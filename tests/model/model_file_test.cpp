#include "io/bytes/seal.hpp"
#include "io/containers/hdf5/hdf5.hpp"
#include "model/model.hpp"
#include "support/checks.hpp"

namespace syncyte::test {
namespace {

Model small_model() {
  Model model{
      .options = {.n_hidden = 3, .dispersion = Dispersion::gene_batch, .use_observed_lib_size = false},
      .registry = {.layer = "counts",
                   .n_cells = 9,
                   .genes = {"A", "\u03B2", "A"},
                   .categorical = {{"donor", {Index{1}, Index{5}}},
                                   {"type", {"1", "x/y"}},
                                   {"sick", {false, true}},
                                   {"dose", {0.5}}},
                   .continuous_keys = {"age"}},
      .library_prior = {{1, 2}, {3, 4}},
      .seed = 7};
  const ParameterLayout layout = model.layout();
  std::vector<float> weights(layout.n_weights);
  const std::vector<float> statistics(layout.n_statistics, 0.5F);
  initialize_weights(layout, 1, weights);
  model.tensors = to_tensors(layout, weights, statistics);
  return model;
}

TEST(ModelFile, KeepsEverything) {
  const TemporaryFolder folder;
  const Model model = small_model();
  save_model(model, folder.path() / "model.h5");
  const Model loaded = load_model(folder.path() / "model.h5");
  EXPECT_EQ(loaded.options, model.options);
  EXPECT_EQ(loaded.registry, model.registry);
  EXPECT_EQ(loaded.seed, model.seed);
  EXPECT_EQ(loaded.library_prior.log_variances, model.library_prior.log_variances);
  EXPECT_THAT(loaded.tensors, testing::UnorderedElementsAreArray(model.tensors));
}

TEST(ModelFile, OpensVersion1) {
  const Model model = load_model(SYNCYTE_TEST_DATA "/model_v1.h5");
  EXPECT_EQ(model.options, (ModelOptions{.n_hidden = 4, .n_latent = 2}));
  EXPECT_EQ(model.seed, 5);
  EXPECT_EQ(model.registry.genes.back(), "gene19");
  EXPECT_EQ(model.registry.categorical[batch_column], (CategoricalColumn{"batch", {"c", "never", "a", "b"}}));
  // Every weight that such a model has, and no other.
  const ParameterLayout layout = model.layout();
  std::vector<float> weights(layout.n_weights);
  std::vector<float> statistics(layout.n_statistics);
  from_tensors(layout, model.tensors, weights, statistics);
  EXPECT_THAT(to_tensors(layout, weights, statistics), testing::UnorderedElementsAreArray(model.tensors));
}

TEST(ModelFile, OpensVersion2) {
  const Model model = load_model(SYNCYTE_TEST_DATA "/model_v2.h5");
  EXPECT_EQ(model.options, (ModelOptions{.n_hidden = 4, .n_latent = 2, .n_classes = 2}));
  EXPECT_EQ(model.registry.categorical[label_column], (CategoricalColumn{"batch", {"c", "b", "a"}}));
  EXPECT_EQ(model.unlabeled_code, 2);
  EXPECT_THAT(model.unused, testing::IsEmpty());
}

TEST(ModelFile, RefusesANewerVersionAndOtherFiles) {
  const TemporaryFolder folder;
  const auto path = folder.path() / "model.h5";
  save_model(small_model(), path);
  Hdf5Node::open_for_update(path).set_number("format_version", model_format_version + 1);
  EXPECT_THAT([&] { load_model(path); }, refuses("does not match its checksum"));
  seal(path);
  EXPECT_THAT([&] { load_model(path); }, refuses("Use a newer syncyte"));
  EXPECT_THAT([&] { load_model(folder.write("notes", "text")); }, refuses("not a syncyte model"));
}

}  // namespace
}  // namespace syncyte::test
