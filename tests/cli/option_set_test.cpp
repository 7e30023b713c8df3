#include "cli/parsing/option_set.hpp"

#include "cli/shared_options.hpp"
#include "commands/train.hpp"
#include "support/checks.hpp"

namespace syncyte::test {
namespace {

TrainRequest parse(const std::vector<std::string>& arguments) {
  TrainRequest request;
  std::string config;
  cli::OptionSet set("train");
  cli::add_data_options(set, request.data);
  cli::add_model_options(set, request.model);
  cli::add_training_options(set, request.training);
  cli::add_memory_options(set, request.running);
  set.add("config", config, "FILE", "");
  request.inputs = set.parse(arguments);
  return request;
}

TEST(Options, TakeEverySpelling) {
  const TrainRequest request =
      parse({"--n_latent=30", "--early-stopping", "atlas.h5ad", "--deeply_inject_covariates", "False",
             "--dispersion", "gene_batch", "--categorical-covariate-keys", "a,b",
             "--categorical-covariate-keys", "c", "--max-memory", "1.5G", "--max-steps", "1e3"});
  EXPECT_THAT(request.inputs, testing::ElementsAre("atlas.h5ad"));
  EXPECT_EQ(request.model,
            (ModelOptions{
                .n_latent = 30, .dispersion = Dispersion::gene_batch, .deeply_inject_covariates = false}));
  EXPECT_TRUE(request.training.early_stopping);
  EXPECT_THAT(request.data.categorical_covariate_keys, testing::ElementsAre("a", "b", "c"));
  EXPECT_EQ(request.running.max_memory, 1'610'612'736);
  EXPECT_EQ(request.training.max_steps, 1000);
}

TEST(Options, KeepTheTextsOfAJsonList) {
  EXPECT_THAT(
      parse({R"(--categorical-covariate-keys=["a, b", " 'c' ", "\u03b2"])"}).data.categorical_covariate_keys,
      testing::ElementsAre("a, b", " 'c' ", "\u03b2"));
}

TEST(Options, OverrideAPresetInAnyOrder) {
  const ModelOptions model = parse({"--use-layer-norm", "encoder", "--preset", "reference"}).model;
  EXPECT_EQ(model.use_layer_norm, Stacks::encoder);
  EXPECT_EQ(model.use_batch_norm, Stacks::none);
}

TEST(Options, MistakesNameTheCure) {
  using Mistake = std::pair<std::vector<std::string>, std::string>;
  for (const auto& [arguments, words] :
       {Mistake{{"--n-latnet", "3"}, "Did you mean \"--n-latent\"?"},
        Mistake{{"--n-latent"}, "needs a value"}, Mistake{{"--n-latent", "2.5"}, "whole number"},
        Mistake{{"--max-steps", "1.000"}, "digits only"}, Mistake{{"--lr", "0,001"}, "such as 0.5"},
        Mistake{{"--lr", "1", "--lr", "2"}, "given twice"}, Mistake{{"--batch-key", ""}, "is empty"},
        Mistake{{"--gene-likelihood", "zimb"}, "Give one of zinb, nb"},
        Mistake{{"--max-memory", "lots"}, "such as 500M"}}) {
    EXPECT_THAT([&] { parse(arguments); }, refuses(words));
  }
}

TEST(ConfigFile, ReadsAsEditorsSaveItAndGivesWayToArguments) {
  const TemporaryFolder folder;
  const std::string plain =
      "# model\n[train]\nn_latent = 30  # wide\nbatch-key: 'donor #1'\n--n-layers "
      "2\nencode_covariates\nlayer = None\n";
  std::string windows = "\xEF\xBB\xBF";
  std::string utf16 = "\xFF\xFE";
  for (const char letter : plain) {
    windows += letter == '\n' ? "\r\n" : std::string(1, letter);
    utf16 += {letter, '\0'};
  }
  for (const std::string& text : {plain, windows, utf16}) {
    const TrainRequest request = parse({"--config", folder.write("run.cfg", text), "--n-layers", "3"});
    EXPECT_EQ(request.model, (ModelOptions{.n_latent = 30, .n_layers = 3, .encode_covariates = true}));
    EXPECT_EQ(request.data.batch_key, "donor #1");
    EXPECT_EQ(request.data.layer, "");
  }
  EXPECT_THAT([&] { parse({"--config", folder.write("run.cfg", "\nlr = fast")}); },
              refuses("run.cfg, line 2: lr"));
}

}  // namespace
}  // namespace syncyte::test
