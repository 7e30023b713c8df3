#include "dataset/cell_choice.hpp"

#include <fmt/ranges.h>

#include <numeric>

#include "atlas/query/query_syntax.hpp"
#include "core/permutation.hpp"
#include "core/random.hpp"
#include "core/text.hpp"
#include "parallel/agreement.hpp"

namespace syncyte {
namespace {

bool may_name_metric(const QueryNode& node, const Obs& obs) {
  return (node.does == QueryNode::Does::column && !obs.has(node.name) && looks_like_metric(node.name)) ||
         std::ranges::any_of(node.operands,
                             [&](const QueryNode& operand) { return may_name_metric(operand, obs); });
}

std::string spell_limits(const DataOptions& options) {
  std::vector<std::string> limits;
  const auto add = [&](std::string_view name, const auto& limit) {
    if (limit) limits.push_back(fmt::format("--{} {}", name, *limit));
  };
  add("min-genes", options.min_genes);
  add("max-genes", options.max_genes);
  add("min-counts", options.min_counts);
  add("max-counts", options.max_counts);
  return fmt::format("{}", fmt::join(limits, " with "));
}

// Each group gets one cell, if there are enough for that, and the rest in proportion, by the largest
// remainders.
std::vector<Index> share_out(Index wanted, std::span<const Index> sizes) {
  const Index n_present = std::ssize(sizes) - std::ranges::count(sizes, 0);
  const Index least = wanted >= n_present ? 1 : 0;
  const auto n_left = static_cast<double>(std::reduce(sizes.begin(), sizes.end()) - least * n_present);
  std::vector<Index> shares(sizes.size());
  std::vector<std::pair<double, std::size_t>> remainders;
  for (std::size_t group = 0; group < sizes.size(); ++group) {
    if (sizes[group] == 0) continue;
    const double exact =
        static_cast<double>(wanted - least * n_present) * static_cast<double>(sizes[group] - least) / n_left;
    shares[group] = least + static_cast<Index>(exact);
    remainders.emplace_back(std::floor(exact) - exact, group);
  }
  std::ranges::sort(remainders);
  for (const auto& remainder :
       std::span(remainders).first(wanted - std::reduce(shares.begin(), shares.end())))
    ++shares[remainder.second];
  return shares;
}

}  // namespace

CellChooser::CellChooser(Obs& obs, const DataOptions& options, const DataContext& context)
    : obs_(obs), options_(options), context_(context) {
  if (options.cells.starts_with('@')) {
    keep_condition(read_cell_mask(obs, options.cells.substr(1), options.encoding, context));
  } else if (!options.cells.empty()) {
    parse_condition();
    if (condition_.value().other_columns().empty()) keep_condition(condition_.value().mark());
  }
}

void CellChooser::parse_condition() {
  const bool has_counts = std::ranges::all_of(
      obs_.inputs().list(), [](const Input& input) { return input.has_matrix && !input.is_minified; });
  bool wants_metrics = false;
  agree(context_.cluster.world,
        [&] { wants_metrics = may_name_metric(parse_query({options_.cells, "--cells"}), obs_); });
  OtherColumns metrics;
  if (has_counts && wants_metrics && !options_.ignores_counts) {
    const CellQuality& quality = quality_.emplace(obs_, options_, context_);
    const auto column_of = [&quality](const std::string& name) {
      return std::ranges::find(quality.columns(), name, &CellQuality::Column::name);
    };
    metrics.find = [&quality, column_of](const std::string& name) -> std::optional<QueryColumn> {
      if (column_of(name) == quality.columns().end()) return std::nullopt;
      for (Index set = 0; set < std::ssize(quality.sets().names()); ++set) {
        const std::string& ending = quality.sets().names()[set];
        if (name.ends_with("_counts_" + ending) && !quality.sets().has_genes(set))
          refuse(
              "--cells names {}, and the data has no gene that is known to be in the set {}. Give its genes "
              "with --qc-vars {}=FILE.",
              name, ending, ending);
      }
      const bool is_flag = column_of(name)->type == ValueType::boolean;
      return QueryColumn{.holds = is_flag ? QueryColumn::Holds::flags : QueryColumn::Holds::numbers,
                         .is_single_precision = !is_flag};
    };
    metrics.read = [column_of](const std::string& name, Range cells) {
      return CellQuality::read(*column_of(name), cells);
    };
  }
  condition_.emplace(obs_, options_.cells, "--cells", std::move(metrics), context_);
}

void CellChooser::keep_condition(const CellMarks& marks) {
  const Index before = obs_.rows();
  obs_.keep(marks, context_.cluster);
  context_.reporter.say(
      fmt::format("--cells keeps {} of the {}.", with_commas(obs_.rows()), counted(before, "cell")));
}

// The limits come first, so that empty droplets do not set a sample's medians.
void CellChooser::choose_by_counts() {
  if (options_.limits_cells()) keep_within_limits();
  if (quality_ && !condition_.value().other_columns().empty()) {
    const bool judges = condition_.value().other_columns().contains("outlier");
    if (judges) quality_->find_samples();
    quality_->measure();
    if (judges) quality_->judge(default_mads);
    keep_condition(condition_.value().mark());
  }
  quality_.reset();
  if (options_.sample) keep_sample();
}

// Over all the genes of a cell's own input, as scanpy's filter_cells before any are chosen.
void CellChooser::keep_within_limits() {
  const Cluster& cluster = context_.cluster;
  const CellMarks marks(cluster, obs_.rows(), "marks on the cells");
  marks.fill(cluster.node, 0);
  Index most_genes = 0;
  double most_counts = 0;
  RowReader({obs_.inputs(), obs_.selection(), {}, options_.only_describes}, cluster, context_.team)
      .read_all(cached_slab_work(context_.team), "Filtering", context_.reporter, [&](const RowSlab& slab) {
        for (std::size_t i = 0; i < slab.cells.size(); ++i) {
          const Index n_genes = std::ssize(slab.rows[i].counts);
          const double total = total_of(slab.rows[i]);
          if (flaw_by_limits(static_cast<double>(n_genes), total, options_) == Flaw::none)
            marks[slab.cells[i]] = 1;
          most_genes = std::max(most_genes, n_genes);
          most_counts = std::max(most_counts, total);
        }
      });
  unite_marks(marks, cluster);
  const Index before = obs_.rows();
  obs_.keep(marks, cluster);
  most_genes = cluster.world.combine(most_genes, Combine::max);
  most_counts = cluster.world.combine(most_counts, Combine::max);
  agree(cluster.world, [&] {
    if (obs_.rows() > 0) return;
    refuse("{} keeps none of the {}: the most that one has is {}, and {} counts. Give a {} limit.",
           spell_limits(options_), counted(before, "cell"), counted(most_genes, "gene"), most_counts,
           options_.max_genes || options_.max_counts ? "wider" : "lower");
  });
  context_.reporter.say(fmt::format("{} keeps {} of the {}.", spell_limits(options_),
                                    with_commas(obs_.rows()), counted(before, "cell")));
}

// Cells that lack a value are one more group.
void CellChooser::keep_sample() {
  const Cluster& cluster = context_.cluster;
  const Index n_cells = obs_.rows();
  const Index wanted = options_.sample.value();
  if (wanted >= n_cells)
    return context_.reporter.say(fmt::format("--sample keeps all {}.", counted(n_cells, "cell")));
  const CellGroups groups = options_.stratify.empty() ? CellGroups()
                                                      : load_groups(obs_, options_.stratify, "--stratify",
                                                                    Missing::allowed, cluster);
  const auto group_of = [&](Index cell) { return groups.codes.size() == 0 ? 0 : groups.codes[cell] + 1; };
  const CellMarks marks(cluster, n_cells, "marks on the cells");
  if (cluster.node.is_first()) {
    std::vector<Index> sizes(groups.column.categories.size() + 1);
    for (Index cell = 0; cell < n_cells; ++cell) ++sizes[group_of(cell)];
    const std::vector<Index> shares = share_out(wanted, sizes);
    std::vector<Permutation> orders;
    orders.reserve(sizes.size());
    for (const Index size : sizes)
      orders.emplace_back(std::max<Index>(1, size),
                          derive_key(options_.sample_seed, Purpose::subsample, std::ssize(orders)));
    for (Index cell = 0; cell < n_cells; ++cell)
      marks[cell] = orders[group_of(cell)](--sizes[group_of(cell)]) < shares[group_of(cell)] ? 1 : 0;
  }
  marks.publish();
  obs_.keep(marks, cluster);
  context_.reporter.say(
      fmt::format("--sample keeps {} of the {}.", with_commas(obs_.rows()), counted(n_cells, "cell")));
}

}  // namespace syncyte
