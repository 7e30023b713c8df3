#include "atlas/columns/annotations.hpp"

#include "atlas/columns/table_join.hpp"
#include "atlas/labels/gene_list.hpp"
#include "core/text.hpp"
#include "io/formats/formats.hpp"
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

// Text that names groups is categorical, even if no two of its values are the same.
Column as_categories(const Column& column, Index rows) {
  if (column.kind() != ValueKind::text || column.is_categorical()) return column;
  ColumnValues values = column.read({0, rows});
  std::vector<Category> labels;
  for (const auto& value : values) {
    if (value) labels.push_back(*value);
  }
  std::ranges::sort(labels);
  labels.erase(std::ranges::unique(labels).begin(), labels.end());
  std::ranges::stable_sort(labels, naturally_before);
  return column_of_values({.categorical = true, .categories = std::move(labels)}, std::move(values));
}

}  // namespace

std::string table_at(const std::string& address) {
  const std::filesystem::path folder = address;
  std::error_code unseen;
  for (const char* const name : {"latent.h5ad", "qc.h5ad", "atlas.h5ad"}) {
    if (std::filesystem::exists(folder / name, unseen)) return folder / name;
  }
  return address;
}

Annotations::Annotations(const std::string& given, const DataOptions& options, const Obs& obs,
                         const DataContext& context)
    : inputs_(obs.inputs()),
      address_(table_at(given)),
      entries_(context.cluster, obs.rows(), "the cells' rows in --obs") {
  const Cluster& cluster = context.cluster;
  const std::set<std::string> labels = label_columns(options);
  std::unique_ptr<Table> table;
  std::vector<std::string> readable;
  agree(cluster.world, [&] {
    table = std::make_unique<Table>(inputs_.opener().open_table(address_, context.reporter));
    for (const std::string& name : table->columns()) {
      try {
        warn_of_spoilt_numbers(*table, name, context.reporter);
        readable.push_back(name);
      } catch (const InputError& error) {
        context.reporter.warn(fmt::format("A column of --obs is left out. {}", error.what()));
      }
    }
  });
  const CellMatch match = match_table(*table, readable, obs, entries_, context);
  lists_every_cell_ = options.listed_only || match.n_cells == obs.rows();
  for (const std::string& name : readable) {
    if (std::ranges::count(match.key_columns, name) > 0) continue;
    std::optional<Column> column;
    agree(cluster.world, [&] {
      column = labels.contains(name) ? table->labels(name, "--obs") : table->column(name, "--obs");
    });
    add(name == obs.source_column() ? name + "_table" : name, column.value(), table->rows(),
        !match.joined_on.empty(), cluster);
  }
  const std::string summary = fmt::format(
      "{} lists {} of the {}{}, and gives them {}{}.", table->file_name(), with_commas(match.n_cells),
      counted(obs.rows(), "cell"), match.joined_on.empty() ? "" : " by their " + in_quotes(match.joined_on),
      counted(std::ssize(names_), "column"), address_ == given ? ": " + list_some(names_) : "");
  lists_every_cell_ ? context.reporter.say(summary)
                    : context.reporter.warn(summary + " --listed-only leaves out the others.");
}

Annotations::Annotations(const SampleSheet& sheet, const DataOptions& options, const Obs& obs,
                         const DataContext& context)
    : inputs_(obs.inputs()) {
  const std::set<std::string> labels = label_columns(options);
  std::vector<std::string> shared;
  for (const auto& [heading, delimiter, texts] : sheet.columns) {
    std::string name = heading;
    // That column names each cell's input.
    if (name == "source" || name == obs.source_column() || name == obs.index_name()) name += "_sheet";
    if (obs.has(name)) shared.push_back(name);
    add(name, typed_column(texts, delimiter[0], labels.contains(name)), inputs_.size(), true,
        context.cluster);
  }
  context.reporter.say(fmt::format("The sample sheet gives the cells {}: {}.",
                                   counted(std::ssize(names_), "column"), list_some(names_)));
  if (!shared.empty())
    context.reporter.warn(fmt::format(
        "An input that has its own column {} keeps it. To use the sample sheet's, give that another heading.",
        list_names(shared)));
}

void Annotations::add(const std::string& name, const Column& column, Index rows, bool is_of_groups,
                      const Cluster& cluster) {
  columns_.emplace_back(is_of_groups ? as_categories(column, rows) : column, rows, cluster);
  names_.push_back(name);
}

const SharedColumn* Annotations::find(const std::string& name) const {
  const auto found = std::ranges::find(names_, name);
  return found == names_.end() ? nullptr : &columns_[found - names_.begin()];
}

}  // namespace syncyte
