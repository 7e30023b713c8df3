#include "cli/data_options.hpp"

#include "cli/shared_options.hpp"

namespace syncyte::cli {

void add_modality_option(OptionSet& set, DataOptions& data) {
  set.add("modality", data.modality, "NAME", "the modality of an h5mu file");
}

void add_encoding_option(OptionSet& set, DataOptions& data) {
  set.add("encoding", data.encoding, "NAME",
          "the text encoding of tables and lists, such as CP932 or GBK (default: UTF-8)");
}

void add_obs_option(OptionSet& set, DataOptions& data) {
  set.add("obs", data.obs, "FILE",
          "add columns to obs from a table or an earlier run's latent.h5ad, matched by cell name");
}

void add_cells_option(OptionSet& set, DataOptions& data) {
  set.add("cells", data.cells, "EXPR",
          "use only these cells, as in pandas' query: \"tissue in ['brain', 'eye'] and age > 18\"");
}

void add_input_options(OptionSet& set, DataOptions& data) {
  set.heading("Data");
  set.add("layer", data.layer, "NAME", "take the counts from this layer, not from X");
  set.add("use-raw", data.use_raw, "", "take the counts and the genes from raw");
  add_modality_option(set, data);
  set.add("genome", data.genome, "NAME", "the genome of a 10x file that has several");
  set.add_custom(
      "genes-in", "rows|columns",
      "whether a text table's genes are its rows or its columns (default: detected from the names)",
      [&data](std::string_view option, std::string_view text) {
        data.genes_in = is_none(text) ? "" : lower_case(trim(text));
        if (!is_none(text) && data.genes_in != "rows" && data.genes_in != "columns")
          refuse("{} is {}. Give rows or columns.", option, in_quotes(text));
      });
  set.offer({"rows", "columns"});
  add_encoding_option(set, data);
  set.add_key("gene-key", data.gene_key, "name the genes by this column of var, in each input that has it");
  add_obs_option(set, data);
  set.add("index-unique", data.index_unique, "SEP",
          "make cell names unique by appending this separator and the input's name, as anndata.concat does");
  set.add("allow-non-counts", data.allow_non_counts, "", "continue even if the values look normalised");
}

void add_protein_options(OptionSet& set, DataOptions& data) {
  ProteinPlace& place = data.proteins;
  set.heading("Proteins, for totalVI");
  set.add("protein-expression-obsm-key", place.obsm_key, "KEY",
          "the array in obsm with the proteins' counts (default: where the model had them, or a 10x file's "
          "Antibody Capture features)");
  set.add("protein-names-uns-key", place.names_key, "KEY",
          "the list in uns that names its columns, if it is not a data frame");
  set.add("protein-modality", place.modality, "NAME",
          "the modality of an h5mu file with the proteins' counts");
  set.add("protein-layer", place.layer, "NAME", "take them from this layer of that modality, not from its X");
}

void add_cell_options(OptionSet& set, DataOptions& data) {
  set.heading("Cells");
  add_cells_option(set, data);
  set.add("min-genes", data.min_genes, "N", "use only cells with at least this many genes");
  set.add("min-counts", data.min_counts, "X", "use only cells with at least this many counts");
}

void add_data_options(OptionSet& set, DataOptions& data) {
  add_input_options(set, data);
  set.add("join", data.join, "KIND", "keep the genes that all inputs have (inner), or that any has (outer)");
  set.add_key("batch-key", data.batch_key,
              "the column of obs with each cell's batch, or several columns to combine; the column source "
              "names each cell's input file");
  set.add("labels-key", data.labels_key, "COLUMN", "the column with labels, for gene-label dispersion");
  set.add("size-factor-key", data.size_factor_key, "COLUMN",
          "a column of size factors, to use in place of the library size");
  set.add("categorical-covariate-keys", data.categorical_covariate_keys, "A,B",
          "further categorical columns to correct for");
  set.add("continuous-covariate-keys", data.continuous_covariate_keys, "A,B",
          "numeric columns to correct for; standardise them first");

  add_cell_options(set, data);
  set.add("train-cells", data.train_cells, "EXPR",
          "choose genes and train on these cells only, and then embed every cell");

  set.heading("Genes");
  set.add("n-top-genes", data.n_top_genes, "N", "keep this many highly variable genes, by Seurat v3");
  set.add_key("hvg-batch-key", data.hvg_batch_key,
              "find the highly variable genes within each batch of this column");
  set.add("span", data.span, "X", "the fraction of genes in each loess fit of variance against mean");
  set.add("gene-mask", data.gene_mask, "COLUMN",
          "keep the genes marked True in this column of var, such as highly_variable");
  set.add("gene-list", data.gene_list, "FILE", "keep the genes that this file names");
  set.add("exclude-genes", data.exclude_genes, "FILE", "leave these genes out, before any are ranked");
  set.add("include-genes", data.include_genes, "FILE", "keep these genes, whatever the other options say");
}

}  // namespace syncyte::cli
