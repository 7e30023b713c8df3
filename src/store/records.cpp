#include "store/records.hpp"

#include <boost/sort/pdqsort/pdqsort.hpp>

namespace syncyte {

std::vector<Record> sorted_records(ByteView records) {
  std::vector<Record> sorted;
  for_each_record(records, [&](const Record& record) { sorted.push_back(record); });
  boost::sort::pdqsort_branchless(sorted.begin(), sorted.end(),
                                  [](const Record& a, const Record& b) { return a.key < b.key; });
  return sorted;
}

}  // namespace syncyte
