// Counts in a delimited text table, with the cells in its rows or in its columns.
#include <cmath>

#include "core/text.hpp"
#include "io/formats/count_rows.hpp"
#include "io/formats/known_names.hpp"

namespace syncyte {
namespace {

// The sum of each row or of each column, as far as it takes to find one that tallies the others.
class LineSums {
 public:
  void add(std::string_view name, double sum) {
    ++n_lines_;
    total_ += sum;
    if (sum > largest_) std::tie(largest_, name_of_largest_) = std::pair(sum, name);
  }

  // A spreadsheet's sums would pass for a gene or a cell. In a small table one may be half of all by chance.
  void require_no_tally(const std::string& file) const {
    if (n_lines_ < 10 || total_ < 1000 || std::isinf(total_) || 2 * largest_ != total_) return;
    refuse("{}: {} is the sum of all the others, and not a gene or a cell. Remove that row or column.", file,
           in_quotes(name_of_largest_));
  }

 private:
  Index n_lines_ = 0;
  double total_ = 0;
  double largest_ = 0;
  std::string name_of_largest_;
};

// From how like genes the names of the rows are, and those of the columns.
bool has_genes_in_rows(const CountRows& table, Index n_rows, Index rows_score, const std::string& given) {
  if (!given.empty()) return given == "rows";
  Index columns_score = 0;
  for (const std::size_t column : table.numbers()) columns_score += gene_likeness(table.heading(column));
  if (rows_score == columns_score ||
      (rows_score != 0 && columns_score != 0 && (rows_score > 0) == (columns_score > 0))) {
    refuse(
        "{}: its names do not tell whether its {} or its {} are the genes. Give --genes-in rows or "
        "--genes-in columns.",
        table.name(), counted(n_rows, "row"), counted(std::ssize(table.numbers()), "column"));
  }
  return rows_score > columns_score;
}

TableSurvey survey_wide_table(CountRows& table, const OpenRequest& request) {
  const auto& file = request.scratch->file();
  const Index n_columns = std::ssize(table.numbers());
  Index rows_score = table.labels().empty() ? 0 : heading_likeness(table.heading(0));
  std::vector<SpooledTexts> labels(table.labels().size(), SpooledTexts(file));
  Index n_rows = 0;
  Index nonzeros = 0;
  std::vector<float> first_values;
  std::vector<double> column_sums(n_columns);
  double row_sum = 0;
  const auto take = [&](Index column, float value) {
    if (nonzeros++ < sampled_values) first_values.push_back(value);
    column_sums[column] += value;
    row_sum += value;
  };
  LineSums of_rows;
  for (; table.next(take); ++n_rows) {
    of_rows.add(table.field(0), std::exchange(row_sum, 0));
    for (std::size_t i = 0; i < labels.size(); ++i) {
      labels[i].add(table.field(table.labels()[i]));
      rows_score += gene_likeness(table.field(table.labels()[i]));
    }
  }
  LineSums of_columns;
  auto headings = std::make_shared<SpooledTexts>(file);
  for (Index i = 0; i < n_columns; ++i) {
    headings->add(table.heading(table.numbers()[i]));
    of_columns.add(table.heading(table.numbers()[i]), column_sums[i]);
  }
  headings->finish();
  of_rows.require_no_tally(table.name());
  of_columns.require_no_tally(table.name());

  const bool genes_in_rows = has_genes_in_rows(table, n_rows, rows_score, request.options.genes_in);
  Remarks remarks = table.remarks();
  if (request.options.genes_in.empty()) {
    remarks.notes.push_back(fmt::format("{}: by their names, the genes are the {}. If not, give --genes-in.",
                                        table.name(), genes_in_rows ? "rows" : "columns"));
  }
  const char* const rows_are = genes_in_rows ? "var" : "obs";
  const Table rows = labels.empty()
                         ? names_table(table.name(), rows_are, n_rows, numbered_rows())
                         : spooled_table(table.reader(), rows_are, table.labels(), std::move(labels));
  const Table columns =
      names_table(table.name(), genes_in_rows ? "obs" : "var", n_columns, spooled_column(headings));
  const auto scan = [=](CountRows& again, CellSorter& sorter) {
    Index n = 0;
    for (Index row = 0; std::ssize(again.numbers()) == n_columns && row < n_rows; ++row) {
      again.next([&](Index column, float value) {
        sorter.add(genes_in_rows ? column : row, genes_in_rows ? row : column, value);
        ++n;
      });
    }
    return n;
  };
  return {genes_in_rows ? columns : rows,
          genes_in_rows ? rows : columns,
          nonzeros,
          std::move(first_values),
          std::move(remarks),
          scan};
}

class TextMatrix final : public SortedMatrix {
 public:
  TextMatrix(std::filesystem::path path, std::string encoding, std::shared_ptr<const TableSurvey> survey,
             MatrixContext context)
      : SortedMatrix(std::move(context)),
        path_(std::move(path)),
        encoding_(std::move(encoding)),
        survey_(std::move(survey)) {}

  std::string_view layout() const override { return "text"; }
  Index n_entries() const override { return survey_->nonzeros; }
  std::vector<float> sample_values() override { return survey_->first_values; }
  Index bytes_read() const override { return bytes_read_; }
  std::string_view method() const override { return "posix"; }

 private:
  void scan(CellSorter& sorter, ThreadTeam* /*team*/) override {
    CountRows table(path_, encoding_);
    if (survey_->scan(table, sorter) != n_entries()) refuse_changed(table.name());
    bytes_read_ += table.reader().rows().bytes_read();
  }

  std::filesystem::path path_;
  std::string encoding_;
  std::shared_ptr<const TableSurvey> survey_;
  Index bytes_read_ = 0;
};

}  // namespace

FileParts open_text_matrix(const std::filesystem::path& path, const OpenRequest& request) {
  const auto survey = request.scratch->remember<TableSurvey>("text\n" + request.address, [&] {
    CountRows table(path, request.options.encoding);
    std::optional<TableSurvey> of_long = survey_long_table(table);
    return of_long ? std::move(*of_long) : survey_wide_table(table, request);
  });
  const MatrixContext context{survey->obs.file_name(), "the table",     survey->obs.rows(),
                              survey->var.rows(),      request.scratch, request.address};
  require_within_limits(context.file, context.n_cells, context.n_genes);
  return {.name = context.file,
          .format = "text table",
          .obs = [survey] { return survey->obs; },
          .var = [survey](bool) { return survey->var; },
          .open_matrix =
              [=, encoding = request.options.encoding](const MatrixName&) {
                return std::make_unique<TextMatrix>(path, encoding, survey, context);
              },
          .remarks = survey->remarks};
}

}  // namespace syncyte
