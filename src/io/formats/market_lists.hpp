#pragma once

#include "io/formats/features.hpp"

// The lists of cells and of genes that lie beside a Matrix Market file.
namespace syncyte {

// A list's first columns, without its header.
struct NameList {
  std::filesystem::path path;
  std::vector<SpooledTexts> columns;
  std::optional<Table> table;  // in their place, if it has a header
  std::string doubt;           // about its encoding

  Index size() const { return table ? table->rows() : columns[0].size(); }
};

struct MarketLists {
  NameList cells;
  NameList genes;
  std::optional<NameList> symbols;  // kb-python's
  bool genes_in_rows = true;
  Remarks remarks;

  Table obs(const std::string& file) const;
  Features features() const;
};

// Those that fit a matrix of this size. Refuses if none do, or if that leaves a choice.
MarketLists find_market_lists(const std::filesystem::path& matrix, Index n_rows, Index n_columns,
                              const OpenRequest& request);

}  // namespace syncyte
