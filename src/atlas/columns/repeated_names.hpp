#pragma once

#include "atlas/columns/obs.hpp"
#include "store/record_sorter.hpp"

namespace syncyte {

// Finds the cells that share a name, on one rank and in bounded memory: hashes of the names are sorted in the
// scratch folder.
class RepeatedNames {
 public:
  RepeatedNames(const Obs& obs, const std::filesystem::path& scratch);

  void add(Range cells, const ColumnValues& names);
  // After the last `add`.
  void warn(Reporter& reporter);

 private:
  const Obs& obs_;
  RecordSorter sorter_;
};

}  // namespace syncyte
