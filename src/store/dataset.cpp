#include "syncyte/store/dataset.hpp"

#include <map>
#include <numeric>

#include "h5ad_counts.hpp"
#include "packed_counts.hpp"
#include "syncyte/core/text.hpp"
#include "syncyte/parallel/agreement.hpp"

namespace syncyte {
namespace {

// R and merged tables turn booleans into numbers, text or categories.
std::optional<bool> as_flag(const Category& value) {
  const std::string text = lower_case(to_text(value));
  if (text == "true" || text == "1") return true;
  if (text == "false" || text == "0") return false;
  return std::nullopt;
}

std::vector<bool> read_mask(const Table& var, const std::string& key) {
  const auto values = var.column(key, "--gene-mask").read({0, var.rows()});
  const std::string subject =
      fmt::format("{}: column {} of {}", var.node().file_name(), in_quotes(key), var.node().name());
  if (const Index missing = std::ranges::count(values, std::optional<Category>()); missing > 0) {
    refuse("{} is missing for {}. Fill in True or False.", subject, counted(missing, "gene"));
  }
  std::vector<bool> mask;
  for (const auto& maybe : values) {
    const Category value = maybe.value_or(false);
    const auto flag = as_flag(value);
    if (!flag)
      refuse("{} holds {}. Give --gene-mask a column of True and False.", subject, in_quotes(to_text(value)));
    mask.push_back(*flag);
  }
  return mask;
}

// Scanpy marks variable genes in var, after raw was put aside with all the genes.
std::vector<bool> mask_raw_by_name(const H5adReader& file, const std::string& key,
                                   const std::vector<std::string>& raw_names) {
  const Table var = file.var(false);
  std::vector<bool> mask = read_mask(var, key);
  const std::vector<std::string> names = var.read_index();
  if (names == raw_names) return mask;

  std::multimap<std::string_view, std::size_t> raw_rows;
  for (std::size_t row = 0; row < raw_names.size(); ++row) raw_rows.emplace(raw_names[row], row);
  std::vector<bool> raw_mask(raw_names.size());
  for (std::size_t row = 0; row < names.size(); ++row) {
    if (!mask[row]) continue;
    if (const auto matches = static_cast<Index>(raw_rows.count(names[row])); matches != 1) {
      refuse(
          "{}: column {} is in var and not in raw.var, and its gene {} has {} in raw.var. Add the column to "
          "raw.var.",
          file.name(), in_quotes(key), in_quotes(names[row]), counted(matches, "match", "matches"));
    }
    raw_mask[raw_rows.find(names[row])->second] = true;
  }
  return raw_mask;
}

}  // namespace

Dataset::Dataset(const std::vector<std::string>& inputs, const DataOptions& options, const Context& context)
    : path_(inputs.at(0)), cluster_(context.cluster), allow_non_counts_(options.allow_non_counts) {
  const Cluster& cluster = cluster_;
  const std::filesystem::path& path = path_;
  bool is_packed = false;
  agree(cluster.world, [&] {
    if (inputs.size() > 1)
      refuse("syncyte reads one file, and is given {}: {}.", inputs.size(), list_names(inputs));
    if (options.use_raw && !options.layer.empty())
      refuse("--layer and --use-raw name different matrices. Give one of them.");
    require_readable_file(path);
    is_packed = PackedFile::is_packed(path);
  });
  if (!cluster.world.all(!is_packed)) packed_ = std::make_shared<PackedFile>(path, cluster);
  agree(cluster.world, [&] {
    file_ = std::make_unique<H5adReader>(path);
    choose_matrix(options);
    choose_genes(options.gene_mask);
  });
}

void Dataset::choose_matrix(const DataOptions& options) {
  matrix_ = {options.layer, options.use_raw};
  n_cells_ = file_->obs().rows();
  if (packed_) {
    const PackedDescription& description = packed_->description();
    if (matrix_ != MatrixName{} && matrix_ != description.matrix) {
      refuse("{} was packed from {}, and holds no other matrix. Leave out --layer and --use-raw.",
             file_->name(), description.matrix.label());
    }
    matrix_ = description.matrix;
    gene_rows_ = description.gene_rows;
    if (description.n_cells != n_cells_ || std::ranges::max(gene_rows_) >= file_->var(matrix_.raw).rows()) {
      refuse("{} is a damaged packed file: its counts do not match its obs and var. Pack the data again.",
             file_->name());
    }
    return;
  }

  try {
    gene_rows_.resize(file_->csr(matrix_).n_genes);
  } catch (const InputError& error) {
    const auto matrices = file_->matrices();
    if (std::ranges::find(matrices, matrix_) == matrices.end() || holds_counts(*file_, matrix_)) throw;
    refuse("{}{}", error.what(), point_to_counts(*file_, matrix_));
  }
  std::iota(gene_rows_.begin(), gene_rows_.end(), 0);
  if (n_cells_ == 0 || gene_rows_.empty()) {
    refuse("{} has no {}. Give a file that holds counts.", file_->name(), n_cells_ == 0 ? "cells" : "genes");
  }
}

void Dataset::choose_genes(const std::string& mask_key) {
  const Table var = file_->var(matrix_.raw);
  const std::vector<std::string> names = var.read_index();
  std::vector<bool> mask(names.size(), true);
  if (!mask_key.empty()) {
    const bool by_name =
        matrix_.raw && !var.has(mask_key) && (file_->var(false).has(mask_key) || var.columns().empty());
    mask = by_name ? mask_raw_by_name(*file_, mask_key, names) : read_mask(var, mask_key);
  }
  for (const std::int32_t row : gene_rows_) {
    gene_map_.push_back(mask[row] ? static_cast<std::int32_t>(gene_names_.size()) : -1);
    if (mask[row]) gene_names_.push_back(names[row]);
  }
  std::erase_if(gene_rows_, [&](std::int32_t row) { return !mask[row]; });
  if (gene_rows_.empty())
    refuse("{}: column {} is False for every gene. Give another --gene-mask.", file_->name(),
           in_quotes(mask_key));
}

std::unique_ptr<CountReader> Dataset::open_counts(ThreadTeam& team) const {
  if (!packed_) {
    return std::make_unique<H5adCounts>(
        H5adCounts::Source{path_, *file_, matrix_, gene_map_, allow_non_counts_}, cluster_, team);
  }
  std::unique_ptr<CountReader> counts;
  agree(cluster_.world, [&] { counts = std::make_unique<PackedCounts>(*packed_, gene_map_); });
  return counts;
}

std::shared_ptr<const PackedFile> Dataset::streamable() const {
  return gene_rows_.size() == gene_map_.size() ? packed_ : nullptr;
}

}  // namespace syncyte
