// Counts in a table with a line for each gene and cell, as UMI-tools writes them.
#include <set>
#include <unordered_map>

#include "core/text.hpp"
#include "io/formats/count_rows.hpp"
#include "io/formats/known_names.hpp"

namespace syncyte {
namespace {

// Names, numbered as they first appear.
class NameNumbers {
 public:
  void add(std::string_view name) {
    if (numbers_.try_emplace(std::string(name), std::ssize(numbers_)).second) names_.emplace_back(name);
  }
  // -1 for one that was not added.
  Index find(std::string_view name) const {
    const auto found = numbers_.find(std::string(name));
    return found == numbers_.end() ? -1 : found->second;
  }
  Table take_table(const std::string& file, std::string name) {
    return names_table(file, std::move(name), std::ssize(numbers_), text_column(std::move(names_)));
  }

 private:
  std::unordered_map<std::string, Index> numbers_;
  std::vector<std::string> names_;
};

// Above 0 for a column of genes, and below for one of cells.
Index likeness_of_column(const CountRows& table, std::size_t column) {
  Index score = heading_likeness(table.heading(column));
  for (const TextRow& row : table.reader().sample()) score += gene_likeness(row.fields[column]);
  return score;
}

bool mostly_repeats(const CountRows& table, std::size_t column) {
  std::set<std::string_view> distinct;
  for (const TextRow& row : table.reader().sample()) distinct.insert(row.fields[column]);
  return 2 * distinct.size() <= table.reader().sample().size();
}

}  // namespace

std::optional<TableSurvey> survey_long_table(CountRows& table) {
  std::vector<std::size_t> texts = table.labels();
  std::erase_if(texts, [&](std::size_t column) { return !table.is_text(column); });
  std::vector<std::size_t> of_genes;
  std::vector<std::size_t> of_cells;
  for (const std::size_t column : texts) {
    if (const Index score = likeness_of_column(table, column); score != 0)
      (score > 0 ? of_genes : of_cells).push_back(column);
  }
  const bool names_both = !of_genes.empty() && !of_cells.empty();
  const bool has_repeats = std::ranges::any_of(texts, [&](std::size_t column) {
    return mostly_repeats(table, column) &&
           (column == 0 || role_of_line(table.heading(column)) == LineRole::counts);
  });
  if (table.numbers().size() > 3 || !(names_both || (has_repeats && table.numbers().size() == 1)))
    return std::nullopt;
  if (!names_both || texts.size() != 2 || table.numbers().size() != 1) {
    refuse(
        "{} looks like a long table, with a line for each gene and cell. Give it just three columns, headed "
        "gene, cell and count.",
        table.name());
  }

  const auto genes = std::make_shared<NameNumbers>();
  const auto cells = std::make_shared<NameNumbers>();
  const std::size_t gene_column = of_genes[0];
  const std::size_t cell_column = of_cells[0];
  Index nonzeros = 0;
  std::vector<float> first_values;
  while (table.next([&](Index, float value) {
    if (nonzeros++ < sampled_values) first_values.push_back(value);
  })) {
    for (const std::size_t column : texts)
      table.require_name(table.field(column), table.reader().rows().line());
    genes->add(table.field(gene_column));
    cells->add(table.field(cell_column));
  }
  Remarks remarks = table.remarks();
  remarks.notes.push_back(
      fmt::format("{} has a line for each gene and cell, which are in the columns {} and {}.", table.name(),
                  in_quotes(table.heading(gene_column)), in_quotes(table.heading(cell_column))));
  const auto scan = [=](CountRows& again, CellSorter& sorter) {
    Index n = 0;
    for (bool has_more = again.reader().header().size() > std::max(gene_column, cell_column); has_more;) {
      has_more = again.next([&](Index, float value) {
        const Index gene = genes->find(again.field(gene_column));
        const Index cell = cells->find(again.field(cell_column));
        if (gene < 0 || cell < 0) refuse_changed(again.name());
        sorter.add(cell, gene, value);
        ++n;
      });
    }
    return n;
  };
  return TableSurvey{cells->take_table(table.name(), "obs"),
                     genes->take_table(table.name(), "var"),
                     nonzeros,
                     std::move(first_values),
                     std::move(remarks),
                     scan};
}

}  // namespace syncyte
