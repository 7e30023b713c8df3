#include "atlas/columns/table_join.hpp"

#include "atlas/columns/grouping.hpp"
#include "atlas/labels/gene_list.hpp"
#include "core/text.hpp"
#include "parallel/agreement.hpp"

namespace syncyte {
namespace {

// A column of the table, which is its index if that is empty, and one of obs.
struct JoinKey {
  std::string in_table;
  std::string in_obs;
};

// As pandas and R write them, from 0 or from 1.
bool has_numbered_rows(const Table& table) {
  if (table.index_name() != "_index" || table.rows() == 0) return false;
  const std::vector<std::string> names = table.read_index();
  const Index first = names[0] == "0" ? 0 : 1;
  for (Index i = 0; i < table.rows(); ++i) {
    if (names[i] != std::to_string(first + i)) return false;
  }
  return true;
}

std::string describe_no_match(const Table& table, const Obs& obs) {
  if (table.rows() == 0)
    return fmt::format("{} lists no cells. Give --obs a table with a header and a row for each cell.",
                       table.file_name());
  return fmt::format(
      "{} lists none of the cells: its first name is {}, and the data's is {}. Give --obs a table whose "
      "first "
      "column has the cells' names, or is headed as the column of obs whose values it has.",
      table.file_name(), in_quotes(table.read_index({0, 1})[0]),
      in_quotes(to_text(obs.read_stored_index({0, 1})[0].value_or(std::string()))));
}

class TableJoin {
 public:
  TableJoin(const Table& table, const Obs& obs, const SharedArray<Index>& entries, const DataContext& context)
      : table_(table), obs_(obs), entries_(entries), context_(context) {}

  // Collective over the world. Nothing unless the column groups the cells, and the table has some of its
  // values, each once.
  std::optional<CellMatch> join(const JoinKey& key) {
    const Cluster& cluster = context_.cluster;
    std::vector<std::string> labels;
    agree(cluster.world, [&] { labels = read_labels(key); });
    if (labels.empty() || !groups_cells(key.in_obs)) return std::nullopt;
    const Grouping groups(obs_, key.in_obs, "--obs", cluster.world);
    std::vector<std::string> unused;
    const std::vector<Index> entry_of_group = find_entries(labels, groups.categories(), unused);
    std::vector<std::string> unlisted;
    for (std::size_t group = 0; group < entry_of_group.size(); ++group) {
      if (entry_of_group[group] < 0) unlisted.push_back(to_text(groups.categories()[group]));
    }
    if (unlisted.size() == entry_of_group.size()) {
      if (key.in_obs != obs_.source_column() || key.in_table == key.in_obs ||
          table_.index_name() == key.in_obs)
        note_fault(fmt::format(
            "{} has none of the values of {}: it has {}, and the data {}. Spell them as the data does.",
            table_.file_name(), in_quotes(key.in_obs), list_some(unused), list_some(unlisted)));
      return std::nullopt;
    }
    Index n_cells = 0;
    share_pieces(obs_.rows(), cluster.node, cluster.world, [&](Range cells) {
      std::vector<std::int32_t> codes(cells.size());
      groups.read_codes(cells, codes);
      for (Index cell = cells.begin; const std::int32_t code : codes) {
        entries_[cell] = code < 0 ? -1 : entry_of_group[code];
        n_cells += entries_[cell++] >= 0 ? 1 : 0;
      }
    });
    entries_.publish();
    if (!unlisted.empty() && !unused.empty())
      context_.reporter.warn(fmt::format("{} has no row for {}, and its rows for {} match no cell.",
                                         table_.file_name(), list_some(unlisted), list_some(unused)));
    return CellMatch{cluster.node.combine(n_cells, Combine::sum), {key.in_table}, key.in_obs};
  }

  // Why a join that the table seems meant for could not be made. It may be empty.
  const std::string& fault() const { return fault_; }

 private:
  void note_fault(const std::string& fault) {
    if (fault_.empty()) fault_ = fault;
  }

  // By row, and empty where there is none. No labels at all if one is there twice.
  std::vector<std::string> read_labels(const JoinKey& key) {
    const Column column = key.in_table.empty() ? table_.index() : table_.labels(key.in_table, "--obs");
    std::vector<std::string> labels;
    std::set<std::string> seen;
    for (const auto& value : column.read({0, table_.rows()})) {
      const std::string& label = labels.emplace_back(value ? to_text(*value) : "");
      if (label.empty() || seen.insert(label).second) continue;
      if (key.in_table.empty() && table_.index_name() == key.in_obs)
        note_fault(
            fmt::format("{} has {} twice under {}. Give each value one row, or give the table a column with "
                        "the cells' names.",
                        table_.file_name(), in_quotes(label), in_quotes(key.in_obs)));
      return {};
    }
    return labels;
  }

  bool groups_cells(const std::string& column) const {
    const ColumnType& type = obs_.type(column, "--obs");
    const auto values = type.categorical
                            ? type.categories
                            : gather_distinct(context_.cluster.world, {0, obs_.rows()},
                                              [&](Range cells) { return obs_.read(column, cells); });
    return values && 2 * std::ssize(*values) <= obs_.rows();
  }

  // By their text, or where obs has numbers by their value, since pandas may have written 2 as 2.0.
  static std::vector<Index> find_entries(std::span<const std::string> labels,
                                         std::span<const Category> groups, std::vector<std::string>& unused) {
    std::map<std::string, std::size_t> by_text;
    for (const Category& group : groups) by_text.emplace(to_text(group), by_text.size());
    const bool has_numbers = !groups.empty() && !std::holds_alternative<std::string>(groups[0]);
    std::vector<Index> entries(groups.size(), -1);
    for (Index entry = 0; entry < std::ssize(labels); ++entry) {
      const std::string label(without_formula_guard(labels[entry]));
      auto found = by_text.find(label);
      if (const auto number = parse_number(label); number && has_numbers && found == by_text.end())
        found = by_text.find(to_text(*number));
      if (const auto flag = as_flag(label); flag && has_numbers && found == by_text.end())
        found = by_text.find(to_text(*flag));
      if (found != by_text.end()) {
        entries[found->second] = entry;
      } else if (!label.empty()) {
        unused.push_back(label);
      }
    }
    return entries;
  }

  const Table& table_;
  const Obs& obs_;
  const SharedArray<Index>& entries_;
  const DataContext& context_;
  std::string fault_;
};

}  // namespace

CellMatch match_table(const Table& table, const std::vector<std::string>& columns, const Obs& obs,
                      const SharedArray<Index>& entries, const DataContext& context) {
  const bool is_short = table.rows() < obs.rows() && table.rows() <= max_categories;
  std::vector<JoinKey> keys;
  if (obs.can_read(table.index_name()) && table.index_name() != obs.index_name())
    keys.push_back({"", table.index_name()});
  std::size_t n_before_names = keys.size();
  for (const std::string& column : columns) {
    if (obs.can_read(column)) keys.push_back({column, column});
  }
  // Cells too may be named 0, 1, 2, so the numbers of a table's rows are the last thing to match them by.
  agree(context.cluster.world, [&] {
    if (is_short && has_numbered_rows(table)) n_before_names = keys.size();
  });
  if (!obs.source_column().empty()) keys.push_back({"", obs.source_column()});
  if (!is_short) keys.resize(n_before_names = 0);

  TableJoin join(table, obs, entries, context);
  for (const JoinKey& key : std::span(keys).first(n_before_names)) {
    if (auto match = join.join(key)) return std::move(*match);
  }
  if (auto match = match_cells(table, columns, obs, entries, context)) return std::move(*match);
  for (const JoinKey& key : std::span(keys).subspan(n_before_names)) {
    if (auto match = join.join(key)) return std::move(*match);
  }
  std::string fault = join.fault();
  agree(context.cluster.world, [&] {
    if (fault.empty()) fault = describe_no_match(table, obs);
  });
  throw AgreedError(fault, true);
}

}  // namespace syncyte
