#include "io/formats/market_lists.hpp"

#include <array>
#include <ranges>
#include <set>

#include "core/text.hpp"
#include "io/formats/delimited_reader.hpp"
#include "io/formats/known_names.hpp"

namespace syncyte {
namespace {

namespace fs = std::filesystem;

// What a file's name says that it lists.
enum class Listed : std::uint8_t { nothing, cells, genes, rows, columns };

// In lower case.
std::vector<std::string> words_of_name(const fs::path& path) {
  std::vector<std::string> words(1);
  for (const char letter : lower_case(path.filename().string())) {
    if (std::string_view("_.- ").find(letter) == std::string_view::npos) {
      words.back() += letter;
    } else if (!words.back().empty()) {
      words.emplace_back();
    }
  }
  if (words.size() > 1 && words.back() == "gz") words.pop_back();
  return words;
}

// The last word that says anything counts: cells_x_genes.barcodes.txt lists cells.
Listed listed_by(std::span<const std::string> words) {
  using enum Listed;
  static const std::map<std::string_view, Listed> known{
      {"barcode", cells},    {"barcodes", cells}, {"cell", cells},     {"cellinfo", cells},
      {"cellnames", cells},  {"cells", cells},    {"obs", cells},      {"feature", genes},
      {"features", genes},   {"gene", genes},     {"geneinfo", genes}, {"genenames", genes},
      {"genes", genes},      {"var", genes},      {"rownames", rows},  {"rows", rows},
      {"colnames", columns}, {"cols", columns},   {"columns", columns}};
  const std::string& ending = words.back();
  if (ending != "tsv" && ending != "csv" && ending != "txt" && ending != "rows" && ending != "cols")
    return nothing;
  for (const std::string& word : words | std::views::reverse)
    if (known.contains(word)) return known.at(word);
  return std::ranges::count(words, "metadata") > 0 ? cells : nothing;
}

bool is_heading_of_list(const Fields& fields) {
  static const std::set<std::string_view> headings{
      "", "0", "bc", "bcwells", "id", "index", "name", "names", "obsnames", "v1", "varnames", "x"};
  const auto is_heading = [](std::string_view field) {
    return headings.contains(bare_name(field)) || role_of_line(field) == LineRole::description ||
           (heading_likeness(field) != 0 && field.find_first_of("0123456789") == std::string_view::npos);
  };
  return is_heading(fields[0]);
}

// As Cell Ranger writes them: with no header, and with commas in names unless it is a CSV file.
NameList read_plain_list(const fs::path& path, std::size_t n_columns, const OpenRequest& request,
                         bool& has_heading) {
  request.options.watch->note(path);
  DelimitedReader reader(path, path.filename().string().find(".csv") == std::string::npos ? "\t" : ",",
                         request.options.encoding);
  std::vector<SpooledTexts> columns(n_columns, SpooledTexts(request.scratch->file()));
  for (Fields fields; reader.next(fields);) {
    if (columns[0].size() == 0) has_heading = is_heading_of_list(fields);
    while (fields.back().empty()) fields.pop_back();
    while (columns[0].size() == 0 && columns.size() > fields.size()) columns.pop_back();
    // A row that lacks a symbol is named by its identifier.
    for (std::size_t i = 0; i < columns.size(); ++i)
      columns[i].add(i < fields.size() ? fields[i] : i == 1 ? fields[0] : "");
  }
  for (SpooledTexts& column : columns) column.finish();
  return {path, std::move(columns), std::nullopt, reader.doubt()};
}

// Its first line is a header if it looks like one, and the list is then as long as a side of the matrix.
NameList read_name_list(const fs::path& path, Listed listed, std::array<Index, 2> sides,
                        const OpenRequest& request) {
  bool has_heading = false;
  NameList list = read_plain_list(path, listed == Listed::cells ? 1 : 3, request, has_heading);
  if (!has_heading || std::ranges::count(sides, list.size() - 1) == 0) return list;
  TextTableReader reader(path, request.options.encoding);
  const Table table = open_text_table(reader, "obs", *request.scratch);
  // Where the sides differ by one, a first name such as 0 may only look like a heading.
  if (table.rows() == list.size() - 1 &&
      (std::ranges::count(sides, list.size()) == 0 || !parse_number(reader.header()[0])))
    list.table = table;
  return list;
}

std::vector<std::string> texts_of(const Column& column, Index rows) {
  std::vector<std::string> texts;
  for (const auto& value : column.read({0, rows})) texts.push_back(value ? to_text(*value) : "");
  return texts;
}

// R and pandas put the numbers of the rows first, under no heading. The names are then in the next column.
Table without_row_numbers(const Table& table) {
  const std::vector<std::string> first = table.read_index({0, std::min<Index>(2, table.rows())});
  const bool is_numbered =
      first == std::vector<std::string>{"0", "1"} || first == std::vector<std::string>{"1", "2"};
  if (!is_numbered || table.index_name() != "_index" || table.columns().empty()) return table;
  const Column names = table.labels(table.columns()[0], "");
  if (names.kind() != ValueKind::text || names.is_categorical()) return table;
  return Table({table.file_name(),
                table.name(),
                table.rows(),
                "_index",
                {table.columns().begin() + 1, table.columns().end()},
                names,
                [table](const std::string& name) { return table.column(name, ""); }});
}

// Cell Ranger's own names. GEO puts a sample's name before all three files.
std::optional<fs::path> usual_list(const fs::path& matrix, std::initializer_list<std::string_view> stems) {
  std::string prefix = matrix.filename().string();
  prefix.resize(std::min({prefix.size(), prefix.rfind("matrix"), prefix.rfind(".mtx")}));
  for (const std::string& start : {prefix, prefix + '_', prefix + '.', std::string()}) {
    for (const std::string_view stem : stems) {
      for (const char* const ending : {".tsv.gz", ".tsv", ".txt.gz", ".txt", ".csv.gz", ".csv"}) {
        fs::path path = matrix.parent_path() / fmt::format("{}{}{}", start, stem, ending);
        if (std::error_code ignored; fs::exists(path, ignored)) return path;
      }
    }
  }
  return std::nullopt;
}

struct ListCandidate {
  fs::path path;
  Listed listed;
  std::pair<Index, Index> nearness;  // the words that its name shares with the matrix's, and less the others
};

// The nearest first. One that has a word of another matrix's name, and not of this one's, is another
// sample's; so is a list of cells with a number that this one lacks.
std::vector<ListCandidate> lists_beside(const fs::path& matrix) {
  const std::vector<std::string> own = words_of_name(matrix);
  std::set<std::string> foreign;
  std::set<fs::path> files;
  std::error_code error;
  for (const auto& entry :
       fs::directory_iterator(matrix.has_parent_path() ? matrix.parent_path() : ".", error)) {
    const std::vector<std::string> words = words_of_name(entry.path());
    if (entry.path().filename().string().starts_with('.') || !entry.is_regular_file(error)) continue;
    if (words.back() == "mtx") foreign.insert(words.begin(), words.end());
    files.insert(matrix.parent_path() / entry.path().filename());
  }
  std::vector<ListCandidate> candidates;
  for (const fs::path& path : files) {
    const std::vector<std::string> words = words_of_name(path);
    ListCandidate candidate{path, listed_by(words), {}};
    for (const std::string& word : words) {
      const bool is_own = std::ranges::count(own, word) > 0;
      is_own ? ++candidate.nearness.first : --candidate.nearness.second;
      const bool is_numbered =
          candidate.listed != Listed::genes && word.find_first_of("0123456789") != std::string::npos;
      if (!is_own && (foreign.contains(word) || is_numbered)) candidate.listed = Listed::nothing;
    }
    if (candidate.listed != Listed::nothing) candidates.push_back(candidate);
  }
  std::ranges::stable_sort(candidates, std::greater(), &ListCandidate::nearness);
  return candidates;
}

class ListSearch {
 public:
  ListSearch(const fs::path& matrix, std::array<Index, 2> sides, const OpenRequest& request)
      : matrix_(matrix), name_(printable(matrix.string())), sides_(sides), request_(request) {}

  MarketLists find() {
    const auto barcodes = usual_list(matrix_, {"barcodes"});
    const auto features = usual_list(matrix_, {"features", "genes"});
    std::optional<NameList> cells = barcodes ? std::optional(read(*barcodes, Listed::cells)) : std::nullopt;
    std::optional<NameList> genes = features ? std::optional(read(*features, Listed::genes)) : std::nullopt;
    if (cells && genes) return pair_up(std::move(*cells), std::move(*genes));

    candidates_ = lists_beside(matrix_);
    if (!cells) cells = nearest(Listed::cells, sides_);
    if (!genes) genes = nearest(Listed::genes, sides_);
    MarketLists lists =
        cells && genes ? pair_up(std::move(*cells), std::move(*genes)) : by_position(cells.has_value());
    lists.remarks.notes.push_back(fmt::format("{}: its cells are named by {}, and its genes by {}.", name_,
                                              printable(lists.cells.path.filename().string()),
                                              printable(lists.genes.path.filename().string())));
    return lists;
  }

 private:
  NameList read(const fs::path& path, Listed listed) {
    NameList list = read_name_list(path, listed, sides_, request_);
    seen_.push_back(fmt::format("{} has {}", path.filename().string(), counted(list.size(), "name")));
    return list;
  }

  std::optional<NameList> nearest(Listed listed, std::array<Index, 2> sizes) {
    std::optional<NameList> found;
    std::pair<Index, Index> nearness;
    for (const ListCandidate& candidate : candidates_) {
      // A list may be there both gzipped and not.
      if (candidate.listed != listed || (found && (candidate.nearness < nearness ||
                                                   candidate.path.string() == found->path.string() + ".gz")))
        continue;
      NameList list = read(candidate.path, listed);
      if (std::ranges::count(sizes, list.size()) == 0) continue;
      if (found) {
        refuse("{}: both {} and {} fit it. Move away the one that does not belong to it.", name_,
               printable(found->path.filename().string()), printable(list.path.filename().string()));
      }
      found = std::move(list);
      nearness = candidate.nearness;
    }
    return found;
  }

  MarketLists pair_up(NameList cells, NameList genes) const {
    const std::array listed{genes.size(), cells.size()};
    if (listed != sides_ && listed != std::array{sides_[1], sides_[0]}) {
      refuse("{} is {} by {}, and the lists beside it have {} and {}. Give the lists that belong to it.",
             name_, with_commas(sides_[0]), with_commas(sides_[1]), counted(listed[0], "feature"),
             counted(listed[1], "barcode"));
    }
    return {.cells = std::move(cells), .genes = std::move(genes), .genes_in_rows = listed == sides_};
  }

  static Index likeness_of(const NameList& list) {
    const Range first{0, std::min<Index>(1000, list.size())};
    Index score = 0;
    for (const std::string& name :
         list.table ? without_row_numbers(*list.table).read_index(first) : list.columns[0].read(first))
      score += gene_likeness(name);
    return score;
  }

  // Lists of rows and of columns, whose names must tell which are the genes.
  MarketLists by_position(bool has_cells) {
    std::optional<NameList> rows = nearest(Listed::rows, {sides_[0], sides_[0]});
    std::optional<NameList> columns = nearest(Listed::columns, {sides_[1], sides_[1]});
    if (!rows || !columns) {
      refuse(
          "{} has no {}.tsv beside it, nor another list of {} that fits its {} by {}.{} Put the three files "
          "of a 10x folder together.",
          name_, has_cells ? "features" : "barcodes", has_cells ? "genes" : "cells", with_commas(sides_[0]),
          with_commas(sides_[1]), seen_.empty() ? "" : ' ' + list_names(seen_) + '.');
    }
    const std::string& given = request_.options.genes_in;
    const Index of_rows = likeness_of(*rows);
    const Index of_columns = likeness_of(*columns);
    if (given.empty() && (of_rows == of_columns || of_rows * of_columns > 0))
      refuse(
          "{}: the names do not tell whether its rows or its columns are the genes. Give --genes-in rows or "
          "--genes-in columns.",
          name_);
    const bool genes_in_rows = given.empty() ? of_rows > of_columns : given == "rows";
    if (genes_in_rows) std::swap(rows, columns);
    return {.cells = std::move(*rows), .genes = std::move(*columns), .genes_in_rows = genes_in_rows};
  }

  const fs::path& matrix_;
  std::string name_;
  std::array<Index, 2> sides_;
  const OpenRequest& request_;
  std::vector<ListCandidate> candidates_;
  std::vector<std::string> seen_;  // for the message if none fits
};

Features features_under_headings(const Table& table) {
  const auto column = [&](std::initializer_list<std::string_view> headings) {
    for (const std::string_view heading : headings) {
      if (bare_name(table.index_name()) == heading) return table.read_index();
      const auto found = std::ranges::find(table.columns(), heading, bare_name);
      if (found != table.columns().end()) return texts_of(table.labels(*found, ""), table.rows());
    }
    return std::vector<std::string>();
  };
  Features features{
      column({"geneid", "geneids", "ensemblid", "featureid", "id"}),
      column({"genename", "genesymbol", "genesymbols", "symbol", "featurename", "geneshortname", "name"}),
      column({"featuretype", "featuretypes", "type"}), column({"genome"})};
  const std::vector<std::string> first = table.read_index();
  if (features.ids.empty()) features.ids = first;
  if (features.names.empty()) features.names = first;
  for (std::size_t i = 0; i < first.size(); ++i) {
    if (features.names[i].empty()) features.names[i] = first[i];
  }
  return features;
}

}  // namespace

MarketLists find_market_lists(const fs::path& matrix, Index n_rows, Index n_columns,
                              const OpenRequest& request) {
  MarketLists lists = ListSearch(matrix, {n_rows, n_columns}, request).find();
  const fs::path symbols = fs::path(lists.genes.path).replace_extension(".names.txt");
  if (std::error_code ignored; fs::is_regular_file(symbols, ignored)) {
    bool has_heading = false;
    NameList list = read_plain_list(symbols, 1, request, has_heading);
    if (list.size() == lists.genes.size()) lists.symbols = std::move(list);
  }
  for (const NameList* list : {&lists.cells, &lists.genes}) lists.remarks.take_doubt(list->doubt);
  return lists;
}

Table MarketLists::obs(const std::string& file) const {
  if (cells.table) return without_row_numbers(*cells.table);
  return names_table(file, "obs", cells.size(),
                     spooled_column(std::make_shared<const SpooledTexts>(cells.columns[0])));
}

Features MarketLists::features() const {
  if (genes.table) return features_under_headings(without_row_numbers(*genes.table));
  const Range all{0, genes.size()};
  Features features{genes.columns[0].read(all)};
  features.names = features.ids;
  for (std::size_t i = 1; i < genes.columns.size(); ++i) {
    std::vector<std::string> texts = genes.columns[i].read(all);
    const bool are_types = 2 * std::ranges::count_if(texts, is_feature_type) > all.size();
    if (features.types.empty() && (are_types || std::ranges::any_of(texts, [i](const std::string& text) {
                                     return i > 1 && is_feature_type(text);
                                   }))) {
      features.types = std::move(texts);
    } else if (i == 1) {
      features.names = std::move(texts);
    }
  }
  if (symbols) features.symbols = symbols->columns[0].read(all);
  return features;
}

}  // namespace syncyte
