#include "store/cell_selection.hpp"

namespace syncyte {

void unite_marks(const CellMarks& marks, const Cluster& cluster) {
  marks.publish();
  if (cluster.node.is_first()) cluster.lane.merge(marks.values());
  marks.publish();
}

SharedArray<Index> list_marked(const CellMarks& marks, const Cluster& cluster, std::string_view what) {
  SharedArray<Index> places(cluster, std::ranges::count(marks.values(), 1), what);
  for (Index place = 0, n = 0; cluster.node.is_first() && n < places.size(); ++place) {
    if (marks[place] != 0) places[n++] = place;
  }
  places.publish();
  return places;
}

Range CellSelection::cells_in(Range rows) const {
  if (is_all_) return rows;
  const auto all = rows_.values();
  return {std::ranges::lower_bound(all, rows.begin) - all.begin(),
          std::ranges::lower_bound(all, rows.end) - all.begin()};
}

CellSelection CellSelection::narrowed(const CellMarks& marks, const Cluster& cluster) const {
  CellSelection result(0);
  result.is_all_ = false;
  result.rows_ = list_marked(marks, cluster, "the list of chosen cells");
  result.size_ = result.rows_.size();
  for (Index& place :
       slice(result.rows_.values(), Range{0, result.size_}.part(cluster.node.rank(), cluster.node.size())))
    place = row(place);
  result.rows_.publish();
  return result;
}

}  // namespace syncyte
