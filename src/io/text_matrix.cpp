// Counts in a delimited text table, with the cells in its rows or in its columns.
#include <array>
#include <set>

#include "delimited_reader.hpp"
#include "formats.hpp"
#include "syncyte/core/text.hpp"

namespace syncyte {
namespace {

// 1 if a name is surely a gene's, -1 if a cell's, and otherwise 0.
int gene_likeness(std::string_view name) {
  // Barcodes, alone or within a longer name.
  for (std::size_t run = 0; const char letter : name) {
    run = letter == 'A' || letter == 'C' || letter == 'G' || letter == 'T' ? run + 1 : 0;
    if (run == 8) return -1;
  }
  const std::string lower = lower_case(name);
  const auto is_numbered = [&](std::string_view stem) {
    if (!lower.starts_with(stem)) return false;
    const std::size_t digit = lower.find_first_not_of("_-. ", stem.size());
    return digit != std::string::npos && lower[digit] >= '0' && lower[digit] <= '9';
  };
  if (is_numbered("cell")) return -1;
  // Identifiers of Ensembl, FlyBase and WormBase, and large families of symbols.
  constexpr std::array<std::string_view, 21> stems{
      "gene", "ensg", "ensmusg", "ensrnog", "ensdarg", "fbgn", "wbgene", "ercc", "rpl",   "rps",  "mrpl",
      "slc",  "znf",  "zfp",     "tmem",    "linc",    "ccdc", "eif",    "atp",  "mt-nd", "mt-co"};
  constexpr std::array<std::string_view, 10> symbols{"actb", "b2m",  "gapdh", "malat1", "cd3e",
                                                     "cd4",  "cd14", "cd74",  "ms4a1",  "lyz"};
  return std::ranges::any_of(stems, is_numbered) || std::ranges::count(symbols, lower) > 0 ? 1 : 0;
}

// The same for the heading of the row names.
int heading_likeness(const std::string& heading) {
  const std::string lower = lower_case(heading);
  const auto has = [&](std::string_view word) { return lower.find(word) != std::string::npos; };
  return static_cast<int>(has("gene") || has("symbol") || has("feature") || has("ensembl")) -
         static_cast<int>(has("cell") || has("barcode"));
}

// A table's rows, each as its labels and then its numbers.
class CountRows {
 public:
  explicit CountRows(const std::filesystem::path& path) : reader_(path) {
    const std::vector<std::string>& header = reader_.header();
    const std::vector<TextRow>& sample = reader_.sample();
    // Labels are the leading columns of text, such as an identifier and a symbol.
    const auto is_text = [&](std::size_t column) {
      return 2 * std::ranges::count_if(
                     sample, [&](const TextRow& row) { return !parse_decimal(row.fields[column]); }) >
             std::ssize(sample);
    };
    while (n_labels_ < header.size() && is_text(n_labels_)) ++n_labels_;
    // Row names may be numbers too, but then they are distinct.
    std::set<std::string_view> distinct;
    for (const TextRow& row : sample) distinct.insert(row.fields[0]);
    if (n_labels_ == 0 && (header[0].empty() || distinct.size() == sample.size())) n_labels_ = 1;
    if (sample.empty() || n_labels_ == header.size()) {
      refuse(
          "{} is not a format that syncyte reads: it is text, and not a table of counts below a row of "
          "names. Give h5ad, zarr, 10x, loom or such a table.",
          name());
    }
    const auto is_count = [](const std::string& field) { return parse_decimal(field).has_value(); };
    if (const auto names = headings();
        std::ranges::all_of(names, is_count) &&
        std::set<std::string>(names.begin(), names.end()).size() < names.size()) {
      refuse("{} starts with numbers. Add a first row that names its columns.", name());
    }
    for (const std::string& heading : headings()) require_name(heading, reader_.header_line());
  }

  const TextTableReader& reader() const { return reader_; }
  const std::string& name() const { return reader_.rows().name(); }
  std::size_t n_labels() const { return n_labels_; }
  std::span<const std::string> headings() const { return std::span(reader_.header()).subspan(n_labels_); }

  // Calls visit(column, value) for the next row's nonzeros. False at the end.
  template <class Visit>
  bool next(const Visit& visit) {
    if (!reader_.next(fields_)) {
      require_sure_points();
      return false;
    }
    if (n_labels_ > 0) require_name(fields_[0], reader_.rows().line());
    for (std::size_t i = n_labels_; i < fields_.size(); ++i) {
      if (fields_[i] == "0" || fields_[i] == "0.0") continue;
      if (const auto value = static_cast<float>(number(i)); value != 0)
        visit(static_cast<Index>(i - n_labels_), value);
    }
    return true;
  }
  std::string_view label(std::size_t i) const { return fields_[i]; }

 private:
  // A spreadsheet's sums would pass for a gene or a cell.
  void require_name(std::string_view label, Index line) const {
    constexpr std::array<std::string_view, 5> sums{"total", "totals", "grand total", "sum", "summe"};
    if (label.empty())
      refuse("{}: a name is missing on line {}. Name that row or column, or remove it.", name(),
             with_commas(line));
    if (std::ranges::count(sums, lower_case(label)) == 0) return;
    refuse("{}: {} on line {} is a sum, and not a gene or a cell. Remove that row or column.", name(),
           in_quotes(label), with_commas(line));
  }

  // Where 1.234 is the only form with a point, the points may well mark thousands.
  void require_sure_points() const {
    if (has_decimal_point_ || doubtful_point_.empty()) return;
    refuse(
        "{}: {}, whose point may mark decimals or thousands. Save the table with no marks for thousands, or "
        "as h5ad.",
        name(), doubtful_point_);
  }

  double number(std::size_t column) {
    const std::string_view text = fields_[column];
    if (!has_decimal_point_ && text.find('.') != std::string_view::npos) {
      has_decimal_point_ = !may_mark_thousands(text, '.');
      if (doubtful_point_.empty())
        doubtful_point_ = fmt::format("line {} has {}", with_commas(reader_.rows().line()), in_quotes(text));
    }
    const auto value = parse_decimal(text);
    if (value && !may_mark_thousands(text, ',')) return *value;
    refuse("{}: line {} has {} under {}, {}.", name(), with_commas(reader_.rows().line()),
           text.empty() ? "nothing" : in_quotes(text.substr(0, 80)), in_quotes(reader_.header()[column]),
           value ? "whose comma may mark decimals or thousands. Save the table with decimal points and no "
                   "marks for thousands"
                 : "where a number should be. Fill in the count, or remove that row or column");
  }

  TextTableReader reader_;
  std::size_t n_labels_ = 0;
  Fields fields_;
  bool has_decimal_point_ = false;
  std::string doubtful_point_;  // where the first is
};

// What one pass over the table finds.
struct TableSurvey {
  Table rows;
  Table columns;
  bool genes_in_rows;
  Index nonzeros;
  std::vector<float> first_values;
};

TableSurvey survey_table(const std::filesystem::path& path, const OpenRequest& request) {
  CountRows table(path);
  const auto& file = request.scratch->file();
  // How like genes the names of the rows are, and those of the columns.
  Index rows_score = table.n_labels() > 0 ? heading_likeness(table.reader().header()[0]) : 0;
  Index columns_score = 0;
  auto headings = std::make_shared<SpooledTexts>(file);
  for (const std::string& heading : table.headings()) {
    headings->add(heading);
    columns_score += gene_likeness(heading);
  }
  headings->finish();

  std::vector<SpooledTexts> labels(table.n_labels(), SpooledTexts(file));
  Index n_rows = 0;
  Index nonzeros = 0;
  std::vector<float> first_values;
  for (; table.next([&](Index, float value) {
         if (nonzeros++ < sampled_values) first_values.push_back(value);
       });
       ++n_rows) {
    for (std::size_t i = 0; i < labels.size(); ++i) {
      labels[i].add(table.label(i));
      rows_score += gene_likeness(table.label(i));
    }
  }

  const std::string& given = request.options.genes_in;
  if (given.empty() && (rows_score == columns_score ||
                        (rows_score != 0 && columns_score != 0 && (rows_score > 0) == (columns_score > 0)))) {
    refuse(
        "{}: its names do not tell whether its {} or its {} are the genes. Give --genes-in rows or "
        "--genes-in columns.",
        table.name(), counted(n_rows, "row"), counted(headings->size(), "column"));
  }
  const bool genes_in_rows = given.empty() ? rows_score > columns_score : given == "rows";
  const char* const rows_are = genes_in_rows ? "var" : "obs";
  return {
      labels.empty() ? names_table(table.name(), rows_are, n_rows, numbered_rows())
                     : spooled_table(table.reader(), rows_are, std::move(labels)),
      names_table(table.name(), genes_in_rows ? "obs" : "var", headings->size(), spooled_column(headings)),
      genes_in_rows, nonzeros, std::move(first_values)};
}

class TextMatrix final : public SortedMatrix {
 public:
  TextMatrix(std::filesystem::path path, std::shared_ptr<const TableSurvey> survey, MatrixContext context)
      : SortedMatrix(std::move(context)), path_(std::move(path)), survey_(std::move(survey)) {}

  std::string_view layout() const override { return "text"; }
  Index n_entries() const override { return survey_->nonzeros; }
  std::vector<float> sample_values() override { return survey_->first_values; }
  Index bytes_read() const override { return bytes_read_; }
  std::string_view method() const override { return "posix"; }

 private:
  void scan(CellSorter& sorter, ThreadTeam* /*team*/) override {
    CountRows table(path_);
    const bool same_width = std::ssize(table.headings()) == survey_->columns.rows();
    const bool genes_in_rows = survey_->genes_in_rows;
    Index nonzeros = 0;
    for (Index row = 0; same_width && row < survey_->rows.rows(); ++row) {
      table.next([&](Index column, float value) {
        sorter.add(genes_in_rows ? column : row, genes_in_rows ? row : column, value);
        ++nonzeros;
      });
    }
    if (nonzeros != n_entries())
      refuse("{} changed while it was read. Start again once it is complete.", table.name());
    bytes_read_ += table.reader().rows().bytes_read();
  }

  std::filesystem::path path_;
  std::shared_ptr<const TableSurvey> survey_;
  Index bytes_read_ = 0;
};

}  // namespace

FileParts open_text_matrix(const std::filesystem::path& path, const OpenRequest& request) {
  const auto survey = request.scratch->remember<TableSurvey>("text\n" + request.address,
                                                             [&] { return survey_table(path, request); });
  const Table& obs = survey->genes_in_rows ? survey->columns : survey->rows;
  const Table& var = survey->genes_in_rows ? survey->rows : survey->columns;
  FileParts parts{.name = obs.file_name(),
                  .format = "text table",
                  .obs = [obs] { return obs; },
                  .var = [var](bool) { return var; }};
  require_within_limits(parts.name, obs.rows(), var.rows());
  if (request.options.genes_in.empty()) {
    parts.notes.push_back(fmt::format("{}: by their names, the genes are the {}. If not, give --genes-in.",
                                      parts.name, survey->genes_in_rows ? "rows" : "columns"));
  }
  parts.open_matrix = [=, context = MatrixContext{parts.name, "the table", obs.rows(), var.rows(),
                                                  request.scratch, request.address}](const MatrixName&) {
    return std::make_unique<TextMatrix>(path, survey, context);
  };
  return parts;
}

}  // namespace syncyte
