#pragma once

#include "atlas/columns/obs.hpp"

namespace syncyte {

// The columns that a key names: itself, or those with commas between in it.
std::vector<std::string> columns_of_key(const Obs& obs, const std::string& key);
bool has_key(const Obs& obs, const std::string& key);

// The cells' groups by a key. As in scvi-tools, a categorical column keeps its categories, and any other
// takes its sorted distinct values. As in anndata, choosing cells drops the categories that none of them has.
// The labels of several columns are joined with underscores.
class Grouping {
 public:
  // Collective.
  Grouping(const Obs& obs, const std::string& key, std::string_view option, const Communicator& ranks);

  const std::vector<Category>& categories() const { return categories_; }
  // A cell that lacks a value gets -1.
  void read_codes(Range cells, std::span<std::int32_t> codes) const;

 private:
  ColumnValues read_values(Range cells) const;
  void label_combinations();

  const Obs& obs_;
  std::vector<std::string> columns_;
  bool has_own_codes_ = false;
  std::vector<Category> categories_;
  std::vector<Category> values_;     // sorted; none if the column has codes of its own
  std::vector<std::int32_t> codes_;  // by value, or by the column's own code
};

// Drops the categories whose mark is 0. Returns each old code's new one.
std::vector<std::int32_t> drop_unused(std::vector<Category>& categories,
                                      std::span<const std::uint8_t> is_used);
// Sets the mark of each category that one of these cells has.
void mark_used(const Obs& obs, const std::string& column, Range cells, std::span<std::uint8_t> is_used);

}  // namespace syncyte
