#include "atlas/labels/gene_list.hpp"

#include <fmt/format.h>

#include <array>
#include <map>
#include <ranges>
#include <set>

#include "core/error.hpp"
#include "core/text.hpp"

namespace syncyte {
namespace {

using IsGene = std::function<bool(const std::string&)>;

// What is left of a name once a spreadsheet's or Python's marks are off it.
std::string bare_name(std::string_view field) {
  if (field.starts_with("=\"")) field.remove_prefix(1);
  if (field.starts_with('[')) field.remove_prefix(1);
  if (field.ends_with(']')) field.remove_suffix(1);
  field = unquote(trim(field));
  if (field.starts_with('\'')) field.remove_prefix(1);
  return std::string(field);
}

std::string name_in(const std::string& field, const IsGene& is_gene) {
  const std::string unguarded(without_formula_guard(field));
  return is_gene(unguarded) ? unguarded : bare_name(field);
}

bool is_heading(const std::string& text) {
  const std::string word = lower_case(text);
  const auto is_in = [&](std::string_view part) { return word.find(part) != std::string::npos; };
  return word == "x" || word == "0" || word == "v1" || word == "id" || is_in(" ") ||
         (word.find_first_of("0123456789") == std::string::npos &&
          std::ranges::any_of(std::array{"gene", "symbol", "name", "feature", "index", "ensembl", "hvg"},
                              is_in));
}

bool heads_the_marks(const std::string& field) {
  std::string word = lower_case(field);
  std::erase_if(word,
                [](char letter) { return std::string_view(" _-.").find(letter) != std::string_view::npos; });
  return word == "highlyvariable";
}

// A line with no other delimiter, if most of its words are genes.
void split_at_spaces(TextRow& row, const IsGene& is_gene) {
  if (row.fields.size() != 1 || is_gene(name_in(row.fields[0], is_gene))) return;
  std::vector<std::string> words;
  for (const auto word : std::views::split(row.fields[0], ' ')) {
    if (!word.empty()) words.push_back(bare_name({word.begin(), word.end()}));
  }
  if (2 * std::ranges::count_if(words, is_gene) >= std::ssize(words)) row.fields = std::move(words);
}

struct ListLayout {
  std::size_t column = 0;
  bool is_everywhere = false;  // the names run along the rows
};

ListLayout find_layout(std::span<const TextRow> rows, const IsGene& is_gene) {
  std::map<std::size_t, Index> genes_in_column;
  std::map<std::size_t, std::set<std::string_view>> words_in_column;
  Index n_genes = 0;
  for (const TextRow& row : rows) {
    for (std::size_t i = 0; i < row.fields.size(); ++i) {
      if (!parse_number(row.fields[i])) words_in_column[i].insert(row.fields[i]);
      if (!is_gene(name_in(row.fields[i], is_gene))) continue;
      ++genes_in_column[i];
      ++n_genes;
    }
  }
  if (n_genes == 0) {
    const auto most =
        std::ranges::max_element(words_in_column, {}, [](const auto& entry) { return entry.second.size(); });
    return {most == words_in_column.end() ? 0 : most->first};
  }
  const auto best =
      std::ranges::max_element(genes_in_column, {}, [](const auto& entry) { return entry.second; });
  return {best->first, n_genes > best->second};
}

// A name as its runs of digits, of letters and of anything else: "1-mar" has the shape "9-a".
std::string shape_of(std::string_view name, std::string& letters) {
  std::string shape;
  for (const char letter : lower_case(name)) {
    char kind = letter == '/' || letter == '.' || letter == ' ' ? '-' : letter;
    if (letter >= '0' && letter <= '9') kind = '9';
    if ((letter >= 'a' && letter <= 'z') || static_cast<unsigned char>(letter) >= 0x80) kind = 'a';
    if (kind == 'a') letters += letter;
    if (!shape.ends_with(kind)) shape += kind;
  }
  return shape;
}

}  // namespace

std::optional<bool> as_flag(std::string_view text) {
  const std::string word = lower_case(text);
  if (word == "true" || word == "1") return true;
  if (word == "false" || word == "0") return false;
  return std::nullopt;
}

GeneList read_gene_list(std::span<const TextRow> typed_rows, const IsGene& is_gene) {
  std::vector<TextRow> rows(typed_rows.begin(), typed_rows.end());
  for (TextRow& row : rows) split_at_spaces(row, is_gene);
  const ListLayout layout = find_layout(rows, is_gene);
  GeneList list;
  std::optional<std::size_t> flag_from_end;  // R writes no header over its row names
  std::size_t header_width = 0;
  for (const TextRow& row : rows) {
    const auto flag = std::ranges::find_if(row.fields, heads_the_marks);
    if (!flag_from_end && flag != row.fields.end()) {
      flag_from_end = row.fields.end() - flag;
      header_width = row.fields.size();
      list = {};
      continue;
    }
    if (flag_from_end) {
      const std::size_t place = std::max(header_width, row.fields.size()) - *flag_from_end;
      const std::string text = place < row.fields.size() ? row.fields[place] : "";
      if (!text.empty() && !as_flag(text))
        refuse("Line {} has {} under highly_variable. Write True or False there.", row.line, in_quotes(text));
      if (!as_flag(text).value_or(false)) continue;
    }
    for (std::size_t i = 0; i < row.fields.size(); ++i) {
      const std::string name = name_in(row.fields[i], is_gene);
      if (name.empty() || (i != layout.column && (!layout.is_everywhere || flag_from_end))) continue;
      if (is_gene(name)) {
        list.found.push_back(name);
      } else if (!list.found.empty() || !is_heading(name)) {
        list.absent.push_back(name);
      }
    }
  }
  return list;
}

bool looks_like_date(std::string_view name) {
  std::string letters;
  const std::string shape = shape_of(name, letters);
  if (letters.empty() || letters == "t") return shape.starts_with("9-9-9") && name.size() >= 6;
  // In English, and where they differ in German, French and Spanish.
  constexpr std::array months{"jan", "feb", "mar",  "march",    "apr",       "may", "jun", "jul",
                              "aug", "sep", "sept", "oct",      "nov",       "dec", "mrz", "m\u00e4r",
                              "okt", "dez", "mars", "d\u00e9c", "f\u00e9vr", "dic"};
  return (shape == "9-a" || shape == "9-a-" || shape == "a-9" || shape == "9-a-9") &&
         std::ranges::find(months, letters) != months.end();
}

std::string describe_dates(std::span<const std::string> names, bool or_numbers) {
  std::vector<std::string> dates;
  for (const std::string& name : names) {
    const double number = or_numbers ? parse_number(name).value_or(0) : 0;
    if (looks_like_date(name) || (number > 36'000 && number < 60'000) || number > 1e6) dates.push_back(name);
  }
  if (dates.empty()) return "";
  return fmt::format(
      "{} as if a spreadsheet had turned a gene such as MARCH1 or SEPT2 into a date or a number: {}. Restore "
      "the names, in a column formatted as text.",
      counted(std::ssize(dates), "name looks", "names look"), list_some(dates));
}

std::string list_some(std::span<const std::string> names) {
  constexpr std::size_t most = 12;
  const std::string first = list_names(names.first(std::min(most, names.size())));
  return names.size() <= most
             ? first
             : fmt::format("{} and {} more", first, with_commas(std::ssize(names) - Index{most}));
}

}  // namespace syncyte
