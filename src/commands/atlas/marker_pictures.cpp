#include "commands/atlas/marker_pictures.hpp"

#include <cmath>
#include <nlohmann/json.hpp>

#include "io/formats/delimited_reader.hpp"
#include "parallel/agreement.hpp"
#include "report/page_frame.hpp"

namespace syncyte {
namespace {

constexpr Index most_drawn_clusters = 60;
constexpr Index genes_for_a_cluster = 3;
constexpr Index most_coloured_genes = 60;
// Ribosomal genes and the like rank high by small differences in every cell, and tell little.
constexpr double least_log_fold_change = 1;
constexpr double most_share_elsewhere = 0.5;
constexpr Index most_rows_tried = 300;

}  // namespace

MarkerPictures::MarkerPictures(const std::filesystem::path& table, const Dataset& dataset,
                               const std::string& key, double target_sum, const DataContext& context)
    : clusters_(load_groups(dataset.obs(), key, "--groupby", Missing::refused, context.cluster)),
      sizes_(std::min(most_drawn_clusters, std::ssize(clusters_.column.categories))) {
  for (const std::int32_t cluster : clusters_.codes.values()) {
    if (cluster < std::ssize(sizes_)) ++sizes_[cluster];
  }
  agree(context.cluster.world, [&] { choose_genes(table, dataset); });
  // Each cluster's best, then each one's second, and so on.
  for (Index place = 0; place < genes_for_a_cluster; ++place) {
    for (std::int32_t i = 0; i < std::ssize(genes_) && std::ssize(coloured_) < most_coloured_genes; ++i) {
      if (i - (std::ranges::find(cluster_of_gene_, cluster_of_gene_[i]) - cluster_of_gene_.begin()) == place)
        coloured_.push_back(i);
    }
  }
  std::ranges::sort(coloured_);
  if (!genes_.empty()) measure(dataset, target_sum, context);
}

// A gene is shown once, for the first cluster that it marks.
void MarkerPictures::choose_genes(const std::filesystem::path& table, const Dataset& dataset) {
  const std::vector<std::string> groups =
      to_texts(std::span(clusters_.column.categories).first(sizes_.size()));
  const std::vector<std::string>& all_genes = dataset.gene_names();
  DelimitedReader rows(table, ",", "");
  Fields fields;
  rows.next(fields);
  std::string group;
  for (Index tried = 0, taken = 0; rows.next(fields);) {
    if (fields[0] != group) std::tie(group, tried, taken) = std::tuple{std::string(fields[0]), 0, 0};
    if (++tried > most_rows_tried || taken == genes_for_a_cluster) continue;
    const auto cluster = std::ranges::find(groups, group);
    if (cluster == groups.end()) break;
    const std::string name(without_formula_guard(fields.at(1)));
    const auto gene = std::ranges::find(all_genes, name);
    const bool marks = parse_number(fields.at(2)) > 0 &&
                       parse_number(fields.at(3)) >= least_log_fold_change &&
                       parse_number(fields.at(7)) < most_share_elsewhere;
    if (!marks || std::ranges::count(all_genes, name) != 1 || std::ranges::count(names_, name) > 0) continue;
    names_.push_back(name);
    genes_.push_back(static_cast<std::int32_t>(gene - all_genes.begin()));
    cluster_of_gene_.push_back(static_cast<std::int32_t>(cluster - groups.begin()));
    ++taken;
  }
}

void MarkerPictures::measure(const Dataset& dataset, double target_sum, const DataContext& context) {
  const Cluster& cluster = context.cluster;
  ThreadTeam& team = context.team;
  std::vector<std::int32_t> place_of(dataset.gene_names().size(), -1);
  for (std::int32_t i = 0; const std::int32_t gene : genes_) place_of[gene] = i++;
  std::vector<std::int32_t> colour_of(genes_.size(), -1);
  for (std::int32_t i = 0; const std::int32_t place : coloured_) colour_of[place] = i++;
  level_step_ = static_cast<float>(std::log1p(target_sum) / UINT8_MAX);
  levels_ = SharedArray<std::uint8_t>(cluster, dataset.n_cells() * std::ssize(coloured_),
                                      "the marker genes' levels");
  levels_.fill(cluster.node, 0);
  sums_.resize(2 * sizes_.size() * genes_.size());
  std::vector<std::vector<double>> of_thread(team.size(), sums_);
  RowReader(dataset.rows(), cluster, team)
      .read_all(cached_slab_work(team), "Reading markers", context.reporter, [&](const RowSlab& slab) {
        team.run([&](int thread) {
          const Range own = Range{0, std::ssize(slab.cells)}.part(thread, team.size());
          for (Index i = own.begin; i < own.end; ++i) {
            const CountRow row = slab.rows[i];
            const Index cell = slab.cells[i];
            const double scale = target_sum / total_of(row);
            for (std::size_t e = 0; e < row.genes.size(); ++e) {
              const Index place = place_of[row.genes[e]];
              if (place < 0) continue;
              const double value = std::log1p(scale * row.counts[e]);
              if (colour_of[place] >= 0)
                levels_[cell * std::ssize(coloured_) + colour_of[place]] =
                    static_cast<std::uint8_t>(std::lround(value / level_step_));
              if (clusters_.codes[cell] >= std::ssize(sizes_)) continue;
              double* const sums = &of_thread[thread][2 * (clusters_.codes[cell] * genes_.size() + place)];
              sums[0] += value;
              sums[1] += 1;
            }
          }
        });
      });
  unite_marks(levels_, cluster);
  for (const std::vector<double>& own : of_thread)
    std::ranges::transform(sums_, own, sums_.begin(), std::plus());
  cluster.world.combine_each(std::span(sums_), Combine::sum);
}

Json MarkerPictures::dot_plot() const {
  Json plot{{"key", clusters_.column.key},
            {"n_clusters", clusters_.column.categories.size()},
            {"genes", Json::array()},
            {"rows", Json::array()}};
  for (std::size_t i = 0; i < genes_.size(); ++i)
    plot["genes"].push_back({{"name", shortened_name(names_[i])}, {"cluster", cluster_of_gene_[i]}});
  for (std::size_t cluster = 0; cluster < sizes_.size(); ++cluster) {
    std::array<std::vector<double>, 2> means;
    for (std::size_t i = 0; i < 2 * genes_.size(); ++i)
      means.at(i % 2).push_back(
          std::round(1e4 * sums_[2 * cluster * genes_.size() + i] / static_cast<double>(sizes_[cluster])) /
          1e4);
    plot["rows"].push_back({{"name", shortened_name(to_text(clusters_.column.categories[cluster]))},
                            {"means", means[0]},
                            {"shares", means[1]}});
  }
  return plot;
}

std::vector<NumberColumn> MarkerPictures::columns() const {
  std::vector<NumberColumn> columns;
  columns.reserve(coloured_.size());
  for (Index i = 0; i < std::ssize(coloured_); ++i) {
    columns.push_back({names_[coloured_[i]],
                       [this, i](Range cells, std::span<float> out) {
                         for (Index cell = cells.begin; float& value : out)
                           value =
                               level_step_ * static_cast<float>(levels_[cell++ * std::ssize(coloured_) + i]);
                       },
                       true});
  }
  return columns;
}

}  // namespace syncyte
