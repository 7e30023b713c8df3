#include "atlas/columns/annotations.hpp"

#include "atlas/columns/cell_matching.hpp"
#include "core/text.hpp"
#include "parallel/agreement.hpp"

namespace syncyte {
namespace {

// A row of units, a spreadsheet's error or a thousands separator turns a column of numbers into text.
void warn_of_spoilt_numbers(const Table& table, const std::string& name, Reporter& reporter) {
  const Column column = table.column(name, "--obs");
  if (column.kind() != ValueKind::text) return;
  std::set<std::string> like_numbers;
  std::vector<std::string> others;
  for (const auto& value : column.read({0, std::min(table.rows(), piece_rows)})) {
    const std::string text = value ? to_text(*value) : "";
    if (!text.empty() && text.find_first_not_of("0123456789.,- ") == std::string::npos)
      like_numbers.insert(text);
    if (!text.empty() && !parse_number(text)) others.push_back(text);
  }
  const auto is_word = [&](const std::string& text) { return !like_numbers.contains(text); };
  if (others.empty() || std::ssize(like_numbers) < 3 + 2 * std::ranges::count_if(others, is_word)) return;
  std::ranges::stable_partition(others, is_word);
  reporter.warn(fmt::format("{}: column {} is taken as text, since {} is not a plain number.",
                            table.file_name(), in_quotes(name), in_quotes(others[0])));
}

// The columns whose values are to be labels.
std::set<std::string> label_columns(const DataOptions& options) {
  std::set<std::string> columns;
  for (const std::string& key : label_keys(options)) {
    if (options.known.follow_former_rules || std::ranges::count(options.known.numeric_keys, key) > 0)
      continue;
    columns.insert(key);
    for (const std::string& column : split_key(key)) columns.insert(column);
  }
  return columns;
}

}  // namespace

Annotations::Annotations(const DataOptions& options, const Obs& obs, const DataContext& context)
    : entries_(context.cluster, obs.rows(), "the cells' rows in --obs") {
  const Cluster& cluster = context.cluster;
  const std::set<std::string> labels = label_columns(options);
  std::unique_ptr<Table> table;
  std::vector<std::string> readable;
  agree(cluster.world, [&] {
    table = std::make_unique<Table>(obs.inputs().opener().open_table(options.obs, context.reporter));
    for (const std::string& name : table->columns()) {
      try {
        warn_of_spoilt_numbers(*table, name, context.reporter);
        readable.push_back(name);
      } catch (const InputError& error) {
        context.reporter.warn(fmt::format("A column of --obs is left out. {}", error.what()));
      }
    }
  });

  const CellMatch match = match_cells(*table, readable, obs, entries_, context);
  n_matched_ = match.n_cells;
  for (const std::string& name : readable) {
    if (std::ranges::count(match.key_columns, name) > 0) continue;
    std::optional<Column> column;
    agree(cluster.world, [&] {
      column = labels.contains(name) ? table->labels(name, "--obs") : table->column(name, "--obs");
    });
    columns_.emplace_back(column.value(), table->rows(), cluster);
    names_.push_back(name);
  }
  const std::string summary = fmt::format("{} lists {} of the {}, and gives them {}: {}.", table->file_name(),
                                          with_commas(n_matched_), counted(obs.rows(), "cell"),
                                          counted(std::ssize(names_), "column"), list_names(names_));
  lists_every_cell() ? context.reporter.say(summary) : context.reporter.warn(summary);
}

const SharedColumn* Annotations::find(const std::string& name) const {
  const auto found = std::ranges::find(names_, name);
  return found == names_.end() ? nullptr : &columns_[found - names_.begin()];
}

}  // namespace syncyte
