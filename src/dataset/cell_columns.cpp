#include "dataset/cell_columns.hpp"

#include <cmath>

#include "atlas/query/cell_query.hpp"
#include "core/text.hpp"
#include "dataset/dataset.hpp"
#include "parallel/agreement.hpp"

namespace syncyte {
namespace {

constexpr std::string_view categorical_option = "--categorical-covariate-keys";
constexpr std::string_view continuous_option = "--continuous-covariate-keys";

std::string describe_column(const Obs& obs, const std::string& key) {
  return fmt::format("{}: column {} of obs", obs.inputs().name(), in_quotes(key));
}

// The cells that lack a value.
class Gaps {
 public:
  void note(Index cell) {
    ++count_;
    last_ = cell;
  }

  // Collective over the world, as is the next.
  Index count(const Cluster& cluster) const { return cluster.node.combine(count_, Combine::sum); }

  void require_none(const Obs& obs, const std::string& key, std::string_view option,
                    const Cluster& cluster) const {
    const Index missing = count(cluster);
    const Index example = cluster.node.combine(last_, Combine::max);
    agree(cluster.world, [&] {
      if (missing == 0) return;
      const Inputs& inputs = obs.inputs();
      std::string query;
      for (const std::string& column : columns_of_key(obs, key))
        query += fmt::format("{}{}.notna()", query.empty() ? "" : " and ", query_name(column));
      refuse(
          "{} is missing for {} of {}{}. Fill in the missing values, leave those cells out with --cells {}, "
          "or give {} "
          "another column.",
          describe_column(obs, key), with_commas(missing), counted(obs.rows(), "cell"),
          inputs.size() == 1 ? ""
                             : ", as in " + inputs[inputs.input_of_row(obs.selection().row(example))].name,
          shell_word(query), option);
    });
  }

 private:
  Index count_ = 0;
  Index last_ = 0;
};

void require_no_repeats(std::vector<std::string> keys, std::string_view option) {
  std::ranges::sort(keys);
  const auto repeat = std::ranges::adjacent_find(keys);
  if (repeat != keys.end()) refuse("{} has {} twice. Give it once.", option, in_quotes(*repeat));
}

}  // namespace

Index CellColumns::bytes() const {
  Index total = size_factors.bytes() + proteins.bytes();
  for (const auto& column : codes) total += column.bytes();
  for (const auto& column : continuous) total += column.bytes();
  return total;
}

void CellColumns::load_proteins(const Dataset& dataset, bool zeros_are_counts, const Cluster& cluster) {
  if (dataset.proteins() == nullptr) return;
  proteins =
      ProteinStore(*dataset.proteins(), dataset.n_cells(), codes[batch_column].values(),
                   std::ssize(registry.categorical[batch_column].categories), zeros_are_counts, cluster);
  proteins.register_in(registry.proteins);
  dataset.obs().close();
}

CellGroups load_groups(const Obs& obs, const std::string& key, std::string_view option, Missing missing,
                       const Cluster& cluster) {
  const Grouping grouping(obs, key, option, cluster.world);
  CellGroups groups{{key, grouping.categories()},
                    SharedArray<std::int32_t>(cluster, obs.rows(), "a column of obs")};
  Gaps gaps;
  share_pieces(obs.rows(), cluster.node, cluster.world, [&](Range cells) {
    grouping.read_codes(cells, slice(groups.codes.values(), cells));
    for (Index cell = cells.begin; cell < cells.end; ++cell) {
      if (groups.codes[cell] < 0) gaps.note(cell);
    }
  });
  if (missing == Missing::refused) gaps.require_none(obs, key, option, cluster);
  groups.n_missing = gaps.count(cluster);
  groups.codes.publish();
  return groups;
}

SharedArray<float> load_numbers(const Obs& obs, const std::string& key, std::string_view option,
                                bool may_be_negative, const Cluster& cluster) {
  agree(cluster.world, [&] { obs.type(key, option); });
  SharedArray<float> numbers(cluster, obs.rows(), "a column of obs");
  Gaps gaps;
  share_pieces(obs.rows(), cluster.node, cluster.world, [&](Range cells) {
    for (Index cell = cells.begin; const auto& value : obs.read(key, cells)) {
      if (!value) gaps.note(cell);
      const double number = value ? as_number(*value).value_or(NAN) : 0;
      if (!(std::abs(number) < 1e30) || (!may_be_negative && number < 0)) {
        refuse("{} holds {}. Give {} a column of finite numbers{}.", describe_column(obs, key),
               in_quotes(to_text(value.value_or(number))), option,
               may_be_negative ? "" : " that are not negative");
      }
      numbers[cell++] = static_cast<float>(number);
    }
  });
  gaps.require_none(obs, key, option, cluster);
  numbers.publish();
  return numbers;
}

void require_columns(const Obs& obs, const DataOptions& options) {
  require_no_repeats(options.categorical_covariate_keys, categorical_option);
  require_no_repeats(options.continuous_covariate_keys, continuous_option);
  const auto require = [&](const std::string& key, std::string_view option) {
    if (key.empty()) return;
    for (const std::string& column : columns_of_key(obs, key)) obs.type(column, option);
  };
  require(options.batch_key, "--batch-key");
  require(options.hvg_batch_key, "--hvg-batch-key");
  require(options.sample_key, "--sample-key");
  require(options.stratify, "--stratify");
  require(options.groupby, "--groupby");
  require(options.within, "--within");
  for (const auto& [option, key] : options.later_keys) require(key, option);
  require(options.labels_key, "--labels-key");
  require(options.size_factor_key, "--size-factor-key");
  for (const auto& key : options.categorical_covariate_keys) require(key, categorical_option);
  for (const auto& key : options.continuous_covariate_keys) require(key, continuous_option);
}

CellColumns load_cell_columns(const Dataset& dataset, const DataOptions& options, const Cluster& cluster) {
  const Obs& obs = dataset.obs();
  agree(cluster.world, [&] { require_columns(obs, options); });
  CellColumns columns{.registry = {.genes = dataset.gene_names(),
                                   .categorical = {},
                                   .continuous_keys = options.continuous_covariate_keys,
                                   .size_factor_key = options.size_factor_key}};

  dataset.register_in(columns.registry);
  const auto add_categorical = [&](const std::string& key, std::string_view option) {
    CellGroups groups = key.empty() ? CellGroups() : load_groups(obs, key, option, Missing::refused, cluster);
    columns.registry.categorical.push_back(std::move(groups.column));
    columns.codes.push_back(std::move(groups.codes));
  };
  add_categorical(options.batch_key, "--batch-key");
  add_categorical(options.labels_key, "--labels-key");
  for (const auto& key : options.categorical_covariate_keys) add_categorical(key, categorical_option);
  for (const auto& key : options.continuous_covariate_keys)
    columns.continuous.push_back(load_numbers(obs, key, continuous_option, true, cluster));
  if (!options.size_factor_key.empty())
    columns.size_factors = load_numbers(obs, options.size_factor_key, "--size-factor-key", false, cluster);
  obs.close();
  return columns;
}

}  // namespace syncyte
