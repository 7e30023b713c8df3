#pragma once

#include <functional>
#include <optional>
#include <span>

#include "io/formats/text_rows.hpp"

// Lists of genes as people keep them: one a line, all on one line, or a column of a table.
namespace syncyte {

struct GeneList {
  std::vector<std::string> found;
  std::vector<std::string> absent;
};

// The column is the one in which most names are genes. Rows before its first gene that look like a title or a
// header are passed over. If there is a column highly_variable, only the rows with True there count.
GeneList read_gene_list(std::span<const TextRow> typed_rows,
                        const std::function<bool(const std::string&)>& is_gene);

// Whether a spreadsheet made this of a name such as MARCH1: "1-Mar", "Mar-01", "01/03/2024", "2024-03-01".
bool looks_like_date(std::string_view name);
// A sentence on those of these names that look like dates, or nothing. With `or_numbers` it counts those that
// look like a date's serial number or like a RIKEN name as a number, such as 45352 and 2.31E+13.
std::string describe_dates(std::span<const std::string> names, bool or_numbers);

// The first few of some names.
std::string list_some(std::span<const std::string> names);

// R and merged tables turn booleans into numbers, text or categories.
std::optional<bool> as_flag(std::string_view text);

}  // namespace syncyte
