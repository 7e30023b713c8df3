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
  set.add_repeated(
      "obs", "FILE",
      "add columns to obs from an earlier run's folder or a table, matched by cell name or by the "
      "column that heads the table; it may be repeated",
      [&data](std::string_view option, std::string_view text) {
        std::string table;
        parse(option, text, table);
        if (std::ranges::count(data.obs_tables(), table) == 0)
          (data.obs.empty() ? data.obs : data.more_obs.emplace_back()) = table;
      });
  set.add("listed-only", data.listed_only, "", "use only the cells that every table of --obs lists");
}

void add_cells_option(OptionSet& set, DataOptions& data) {
  set.add("cells", data.cells, "EXPR",
          "use only these cells, as in pandas' query: \"tissue in ['brain', 'eye'] and pct_counts_mt < 10\"; "
          "@FILE gives True or False for each cell");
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

void add_gene_sets_option(OptionSet& set, DataOptions& data) {
  set.add_repeated(
      "qc-vars", "NAME=GENES",
      "a set of genes besides mt, ribo and hb, for metrics such as pct_counts_NAME: a file or a "
      "pattern, or without =GENES a column of var; it may be repeated",
      [&data](std::string_view /*option*/, std::string_view text) { data.qc_vars.emplace_back(text); });
}

void add_cell_options(OptionSet& set, DataOptions& data) {
  set.heading("Cells");
  add_cells_option(set, data);
  set.add("min-genes", data.min_genes, "N", "use only cells with at least this many genes");
  set.add("min-counts", data.min_counts, "X", "use only cells with at least this many counts");
  set.add("max-genes", data.max_genes, "N", "use only cells with at most this many genes");
  set.add("max-counts", data.max_counts, "X", "use only cells with at most this many counts");
  add_gene_sets_option(set, data);
  if (set.has("sample-key")) return;
  set.add_key("sample-key", data.sample_key,
              "the column of obs with each cell's sample, within which outliers are found (default: each of "
              "several inputs, or else the batch)");
}

void add_join_option(OptionSet& set, DataOptions& data) {
  set.add("join", data.join, "KIND", "keep the genes that all inputs have (inner), or that any has (outer)");
}

void add_gene_filter_options(OptionSet& set, DataOptions& data) {
  set.add("min-cells", data.min_cells, "N", "keep the genes that are detected in at least this many cells");
  set.add("gene-mask", data.gene_mask, "COLUMN",
          "keep the genes marked True in this column of var, such as highly_variable");
  set.add("gene-list", data.gene_list, "FILE", "keep the genes that this file names");
  set.add(
      "exclude-genes", data.exclude_genes, "FILE",
      "leave these genes out, before any are ranked: a file, or a pattern such as 'MT-*,XIST' or '^RP[LS]'");
  set.add("include-genes", data.include_genes, "FILE", "keep these genes, whatever the other options say");
}

void add_ranking_options(OptionSet& set, DataOptions& data) {
  set.add("n-top-genes", data.n_top_genes, "N",
          data.n_top_genes
              ? fmt::format("the highly variable genes to train on (default {})", *data.n_top_genes)
              : "keep this many highly variable genes, by Seurat v3");
  set.add_key("hvg-batch-key", data.hvg_batch_key,
              "find the highly variable genes within each batch of this column");
  set.add("hvg-flavor", data.hvg_flavor, "KIND",
          "whether genes go first by their median rank in those batches, or by the number in which they are "
          "variable");
  set.add("span", data.span, "X", "the fraction of genes in each loess fit of variance against mean");
}

void add_data_options(OptionSet& set, DataOptions& data) {
  add_input_options(set, data);
  add_join_option(set, data);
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
  add_ranking_options(set, data);
  add_gene_filter_options(set, data);
}

}  // namespace syncyte::cli
