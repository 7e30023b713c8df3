#pragma once

#include "io/formats/delimited_reader.hpp"
#include "io/formats/formats.hpp"

namespace syncyte {

// The rows of a table of counts, each as its labels and its numbers. Rows and columns that describe the
// others, or tally them, are not among the numbers.
class CountRows {
 public:
  CountRows(const std::filesystem::path& path, const std::string& encoding);

  const TextTableReader& reader() const { return reader_; }
  const std::string& name() const { return reader_.rows().name(); }
  // Places in the header. The first label names the row.
  const std::vector<std::size_t>& labels() const { return labels_; }
  const std::vector<std::size_t>& numbers() const { return numbers_; }
  const std::string& heading(std::size_t column) const { return reader_.header()[column]; }
  // Whether most of the first rows have text there.
  bool is_text(std::size_t column) const;

  // Calls visit(place among numbers(), value) for the next row's nonzeros. False at the end.
  template <class Visit>
  bool next(const Visit& visit) {
    if (!next_row()) return false;
    for (std::size_t i = 0; i < numbers_.size(); ++i) {
      if (fields_[numbers_[i]] == "0" || fields_[numbers_[i]] == "0.0") continue;
      if (const auto value = static_cast<float>(number(numbers_[i])); value != 0)
        visit(static_cast<Index>(i), value);
    }
    return true;
  }
  std::string_view field(std::size_t column) const { return fields_[column]; }

  void require_name(std::string_view label, Index line) const;

  // Once all is read.
  Remarks remarks() const;

 private:
  std::size_t count_leading_labels() const;
  void require_header() const;
  bool next_row();
  double number(std::size_t column);

  TextTableReader reader_;
  std::vector<std::size_t> labels_;
  std::vector<std::size_t> numbers_;
  Fields fields_;
  std::vector<std::string> left_out_;  // the first few rows
  bool has_decimal_point_ = false;
  std::string doubtful_point_;  // where the first is
};

// What one pass over a table finds.
struct TableSurvey {
  Table obs;
  Table var;
  Index nonzeros = 0;
  std::vector<float> first_values;
  Remarks remarks;
  // Reads the table again, and gives the sorter its counts. Returns how many.
  std::function<Index(CountRows&, CellSorter&)> scan;
};

// Of a table with a line for each gene and cell. Nothing if it is of the usual kind.
std::optional<TableSurvey> survey_long_table(CountRows& table);

}  // namespace syncyte
