#include "inference/expression/minified.hpp"

#include "inference/label_outputs.hpp"
#include "io/write/h5ad_writer.hpp"
#include "network/description.hpp"

namespace syncyte {
namespace {

// scvi-tools reads the first. It looks for the second before it lets a model that was saved with its counts
// open data that has none.
std::array<std::string, 2> posterior_keys(const Model& model) {
  return {fmt::format("{}latent_qz", description_of(model.options).posterior_stem), "_scvi_latent_qz"};
}

void add_empty_counts(const Hdf5Node& parent, const std::string& name, Index n_cells, Index n_genes) {
  const Hdf5Node matrix = parent.add_group(name);
  set_encoding(matrix, "csr_matrix", "0.1.0");
  matrix.set_numbers("shape", std::array{n_cells, n_genes});
  matrix.add_array<float>("data", {0});
  matrix.add_array<std::int32_t>("indices", {0});
  const Hdf5Node offsets = matrix.add_array<std::int32_t>("indptr", {n_cells + 1});
  const std::vector<std::int32_t> zeros(1 << 16);
  const Range all{0, n_cells + 1};
  for (Index i = 0; i < all.pieces(std::ssize(zeros)); ++i) {
    const Range piece = all.piece(i, std::ssize(zeros));
    offsets.write(piece, slice(zeros, {0, piece.size()}));
  }
}

}  // namespace

void lay_out_minified(const Hdf5Node& root, const Model& model, Index n_cells, Reporter& reporter) {
  const Registry& registry = model.registry;
  add_empty_counts(root, "X", n_cells, std::ssize(registry.genes));
  if (!registry.layer.empty())
    add_empty_counts(add_dictionary(root, "layers"), registry.layer, n_cells, std::ssize(registry.genes));
  for (const std::string& key : posterior_keys(model)) {
    for (const char moment : {'m', 'v'})
      add_dense(root["obsm"], key + moment, n_cells, model.options.n_latent);
  }
  add_real_column(root, "observed_lib_size", n_cells, reporter);
  set_encoding(add_dictionary(root, "uns").add_text("_scvi_adata_minify_type", "latent_posterior_parameters"),
               "string", "0.2.0");
}

void write_minified(const SharedOutput& out, const Model& model, const EncodedSlab& slab) {
  for (const std::string& key : posterior_keys(model)) {
    out.write<float>("obsm/" + key + 'm', slab.cells, slab.posteriors.means);
    out.write<float>("obsm/" + key + 'v', slab.cells, slab.posteriors.variances);
  }
  out.write<float>("obs/observed_lib_size", slab.cells, slab.library_sizes);
}

}  // namespace syncyte
