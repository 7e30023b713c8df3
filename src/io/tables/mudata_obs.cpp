// The columns that a MuData has for all its modalities, in the order of one modality's cells.
#include "core/text.hpp"
#include "io/tables/tables.hpp"

namespace syncyte {
namespace {

constexpr Index map_piece_rows = 1 << 14;

// obsmap has, for each of the file's cells, its row in the modality from 1, or 0 if it is not there. Calls
// visit(some of the file's rows, the modality's from 0).
void read_obsmap(Node& map, const std::function<void(Range, std::span<const Index>)>& visit) {
  const Range all{0, map.rows()};
  std::vector<Index> places;
  for (Index i = 0; i < all.pieces(map_piece_rows); ++i) {
    const Range piece = all.piece(i, map_piece_rows);
    places.resize(piece.size());
    map.read({piece}, std::span(places), nullptr);
    for (Index& place : places) place = place > 0 ? place - 1 : -1;
    visit(piece, places);
  }
}

enum class CellOrder : std::uint8_t { unknown, same, other };

CellOrder order_of_cells(const NodePtr& map, Index n_shared, Index n_own) {
  if (!map || map->is_group() || map->rows() != n_shared || map->kind() != ValueKind::integer)
    return CellOrder::unknown;
  std::vector<bool> is_found(n_own);
  bool is_same = n_shared == n_own;
  bool is_sound = true;
  read_obsmap(*map, [&](Range rows, std::span<const Index> places) {
    for (Index row = rows.begin; const Index place : places) {
      is_same = is_same && place == row++;
      is_sound = is_sound && place < n_own;
      if (place >= 0 && place < n_own) is_found[place] = true;
    }
  });
  if (!is_sound || std::ranges::count(is_found, false) > 0) return CellOrder::unknown;
  return is_same ? CellOrder::same : CellOrder::other;
}

// Holds a window of the modality's rows, which it fills in one pass over the file's.
template <class T>
class ReorderedValues {
 public:
  using Read = std::function<std::vector<T>(Range)>;

  ReorderedValues(NodePtr map, Index n_rows, Read read)
      : map_(std::move(map)), n_rows_(n_rows), read_(std::move(read)) {}

  void copy(Range rows, std::span<T> out) {
    for (Index row = rows.begin; row < rows.end; ++row) {
      if (!window_.contains(row)) fill(row);
      out[row - rows.begin] = values_[row - window_.begin];
    }
  }

 private:
  // A sixteenth of the rows at the least, so that the passes do not grow in number with them.
  void fill(Index row) {
    const Index size = std::max<Index>(1 << 16, divide_up(n_rows_, 16));
    const Range window = Range{0, n_rows_}.piece(row / size, size);
    window_ = {};
    values_.assign(window.size(), T());
    read_obsmap(*map_, [&](Range rows, std::span<const Index> places) {
      if (std::ranges::none_of(places, [&](Index place) { return window.contains(place); })) return;
      std::vector<T> stored = read_(rows);
      for (std::size_t i = 0; i < places.size(); ++i) {
        if (window.contains(places[i])) values_[places[i] - window.begin] = std::move(stored[i]);
      }
    });
    window_ = window;
  }

  NodePtr map_;
  Index n_rows_;
  Read read_;
  Range window_;
  std::vector<T> values_;
};

Column reordered(const Column& shared, const NodePtr& map, Index n_rows) {
  if (shared.is_categorical()) {
    const auto codes = std::make_shared<ReorderedValues<std::int32_t>>(map, n_rows, [shared](Range rows) {
      std::vector<std::int32_t> stored(rows.size());
      shared.read_codes(rows, stored);
      return stored;
    });
    return Column({shared.type(), nullptr,
                   [codes](Range rows, std::span<std::int32_t> out) { codes->copy(rows, out); }});
  }
  const auto values = std::make_shared<ReorderedValues<std::optional<Category>>>(
      map, n_rows, [shared](Range rows) { return shared.read(rows); });
  return column_from(shared.type(), [values](Range rows) {
    Values out(rows.size());
    values->copy(rows, out);
    return out;
  });
}

}  // namespace

Table with_shared_columns(const Table& own, const Node& root, const std::string& modality,
                          std::vector<std::string>& notes) {
  if (!root.find("obs")) return own;
  const Table shared = anndata_table(root.at("obs"), nullptr);
  std::vector<std::string> modalities = root.at("mod")->children();
  modalities.push_back(modality);
  std::vector<std::string> added = shared.columns();
  std::erase_if(added, [&](const std::string& name) {
    return own.has(name) || name == own.index_name() ||
           std::ranges::any_of(modalities,
                               [&](const std::string& other) { return name.starts_with(other + ":"); });
  });
  if (added.empty()) return own;
  const NodePtr map = root.find("obsmap/" + modality);
  const CellOrder order = order_of_cells(map, shared.rows(), own.rows());
  if (order == CellOrder::unknown) {
    notes.push_back(
        fmt::format("{}: the columns {} belong to the whole file, which does not say where the cells of {} "
                    "are, and are left out.",
                    own.file_name(), list_names(added), in_quotes(modality)));
    return own;
  }
  added.insert(added.begin(), own.columns().begin(), own.columns().end());
  return Table({own.file_name(), own.name(), own.rows(), own.index_name(), added, own.index(),
                [=](const std::string& name) {
                  if (own.has(name)) return own.column(name, "");
                  const Column column = shared.column(name, "");
                  return order == CellOrder::same ? column : reordered(column, map, own.rows());
                }});
}

}  // namespace syncyte
