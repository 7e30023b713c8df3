#pragma once

#include <cstdint>
#include <string>
#include <string_view>

// What the names in people's files stand for.
namespace syncyte {

// In lower case, and without the marks that part its words: "Gene ID" and "gene_id" are both "geneid".
std::string bare_name(std::string_view name);

// 1 if a name is surely a gene's, -1 if a cell's, and otherwise 0.
int gene_likeness(std::string_view name);
// The same for the heading of a column of names.
int heading_likeness(std::string_view heading);

// What a row or a column of a table of counts is, going by its name.
enum class LineRole : std::uint8_t { counts, description, tally };
LineRole role_of_line(std::string_view name);

// Whether it is how pandas, R or a spreadsheet writes a missing value.
bool means_missing(std::string_view text);

}  // namespace syncyte
