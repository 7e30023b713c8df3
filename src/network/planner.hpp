#pragma once

#include "network/plan.hpp"

// The words in which a model is described. Names are those of scvi-tools' modules.
namespace syncyte {

// In an FCLayers, a layer's linear map is its module 0, and its batch norm its module 1.
std::string name_in_stack(const std::string& stack, Index layer = 0, int module = 0);

// An FCLayers.
struct StackSpec {
  enum class OneHots : std::uint8_t { none, covariates, classes };

  std::string name;
  Index n_layers = 1;
  bool batch_norm = true;
  bool layer_norm = false;
  double dropout_rate = 0;
  OneHots one_hots = OneHots::none;
  bool in_every_layer = true;  // the one-hots, or else only in the first
  Adapts maps = Adapts::nothing;
  Adapts norms = Adapts::nothing;
  std::optional<Index> width;  // in place of n_hidden
};

// A stack, which may have no layers, and linear modules side by side after it.
struct TowerSpec {
  StackSpec stack;
  std::vector<std::string> heads;
  Index head_width = 1;
  Adapts adapts = Adapts::nothing;  // of the heads
};

// What an operation passes on.
struct Outlet {
  op::Source source = 0;
  Index width = 0;
};

struct CountsSpec {
  Likelihood likelihood = Likelihood::zinb;
  Dispersion dispersion = Dispersion::gene;
  std::string scale_head;
  std::string dropout_head;
  std::string dispersion_head;  // for Dispersion::gene_cell
  std::string dispersion_table;
  // Each head is then an FCLayers of one layer, with the covariates' one-hots, batch norm, and neither bias
  // nor activation.
  bool heads_are_normalized = false;
  // Without that, whether they have the one-hots, which scArches then trains.
  bool heads_take_covariates = false;
  std::optional<Outlet> dropout_input;  // if it is not that of the scale head
};

// Every head has the covariates' one-hots.
struct ProteinsSpec {
  struct Head {
    Outlet input;
    std::vector<std::string> names;  // of modules side by side
  };
  struct Table {
    std::string name;
    bool is_by_batch = true;
    InitialValue start;
    Adapts adapts = Adapts::nothing;
  };
  // In the order of op::ScoreProteins.
  std::array<Head, 3> heads;
  std::array<Table, 4> tables;
};

// Each call adds an operation to the plan, gives its weights their places, and records their names.
class Planner {
 public:
  Planner(NetworkPlan& plan, bool with_unused) : plan_(plan), with_unused_(with_unused) {}

  const ModelOptions& options() const { return plan_.options; }
  const DataShape& data() const { return plan_.data; }
  // Whether to add a part that scvi-tools stores, used or not.
  bool keeps(bool is_used) const { return is_used || with_unused_; }

  // This comes first. With the name of an embedding, the batch is looked up in that, and has no one-hots.
  void take_covariates(const std::string& embedding = {});

  // The heads are the mean's and the variance's. With one-hots, the encoder also takes the cell's features.
  Outlet encode_genes(const TowerSpec& spec, VarActivation activation, bool divides_by_mean = false);
  Outlet draw_latent(Outlet posterior, LatentDistribution distribution);
  Outlet draw_library(Outlet posterior, std::optional<float> largest_logarithm = {});
  Outlet decode(Outlet latent, const StackSpec& spec, bool passes_input_on = false);
  void score_counts(Outlet input, std::optional<Outlet> library, const CountsSpec& spec);
  void score_proteins(const ProteinsSpec& spec);
  // This comes last.
  void oppose_batches(Outlet latent, const TowerSpec& classifier);
  void classify(const TowerSpec& classifier);
  // It replaces the standard prior of `latent`. As in scvi-tools, the KL weight then damps all divergences.
  void mix_classes(Outlet latent, const TowerSpec& classifier, const TowerSpec& u_encoder,
                   const TowerSpec& z_decoder);

 private:
  Matrix matrix(Index rows, Index columns, Index n_category_rows = 0);
  Linear linear(Index n_genes, Index n_dense, Index n_one_hot, Index outputs);
  BatchNorm batch_norm(Index width);
  std::vector<Layer> stack(const StackSpec& spec, Index n_genes, Index n_dense);
  Encoder tower(const TowerSpec& spec, Index n_genes, Index n_dense);
  void name_gene_head(const std::string& name, const Layer& head, Adapts adapts);
  Outlet add(const Operation& operation, Index width = 0);

  NetworkPlan& plan_;
  bool with_unused_;
  Index n_one_hot_ = 0;  // of the covariates
};

}  // namespace syncyte
