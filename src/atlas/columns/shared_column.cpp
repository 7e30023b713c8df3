#include "atlas/columns/shared_column.hpp"

#include <cmath>
#include <numeric>

#include "atlas/columns/obs.hpp"
#include "parallel/agreement.hpp"
#include "store/records.hpp"

namespace syncyte {

SharedColumn::SharedColumn(const Column& column, Index rows, const Cluster& cluster) : type_(column.type()) {
  constexpr std::string_view what = "a column of --obs";
  if (type_.categorical) {
    codes_ = SharedArray<std::int32_t>(cluster, rows, what);
    share_pieces(rows, cluster.node, cluster.world,
                 [&](Range piece) { column.read_codes(piece, slice(codes_.values(), piece)); });
    codes_.publish();
    return;
  }

  if (type_.values == ValueType::float32) {
    floats_ = SharedArray<float>(cluster, rows, what);
    share_pieces(rows, cluster.node, cluster.world, [&](Range piece) {
      for (Index row = piece.begin; const auto& value : column.read(piece))
        floats_[row++] = value ? static_cast<float>(std::get<double>(*value)) : NAN;
    });
    floats_.publish();
    return;
  }
  // Once to measure, and once to fill.
  Index place = 0;
  const auto sweep = [&](bool fills) {
    share_pieces(rows, cluster.node, cluster.world, [&](Range piece) {
      Bytes plain;
      Bytes sized;
      for (Index row = piece.begin; const auto& value : column.read(piece)) {
        if (fills && row % rows_per_place == 0) places_[row / rows_per_place] = place + std::ssize(sized);
        ++row;
        plain.clear();
        if (value) append_category(plain, *value);
        append_sized(sized, plain);
      }
      if (fills) std::ranges::copy(sized, bytes_.values().begin() + place);
      place += std::ssize(sized);
    });
  };
  sweep(false);
  const std::vector<Index> sizes = cluster.node.gather_all(place);
  bytes_ = SharedArray<std::uint8_t>(cluster, std::reduce(sizes.begin(), sizes.end()), what);
  places_ = SharedArray<Index>(cluster, divide_up(rows, rows_per_place), what);
  place = std::reduce(sizes.begin(), sizes.begin() + cluster.node.rank());
  sweep(true);
  bytes_.publish();
  places_.publish();
}

std::optional<Category> SharedColumn::value(Index row) const {
  if (type_.categorical) return code(row) < 0 ? std::nullopt : std::optional(type_.categories[code(row)]);
  if (floats_.size() > 0)
    return std::isnan(floats_[row]) ? std::nullopt : std::optional<Category>(double{floats_[row]});
  ByteReader in(bytes_.values().subspan(places_[row / rows_per_place]));
  for (Index i = 0; i < row % rows_per_place; ++i) take_sized(in);
  ByteReader found(take_sized(in));
  return found.done() ? std::nullopt : std::optional(take_category(found));
}

}  // namespace syncyte
