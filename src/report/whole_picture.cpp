#include "report/whole_picture.hpp"

#include <boost/archive/iterators/base64_from_binary.hpp>
#include <boost/archive/iterators/transform_width.hpp>
#include <cmath>
#include <nlohmann/json.hpp>
#include <numeric>

#include "core/random.hpp"
#include "io/tables/table.hpp"
#include "report/page_frame.hpp"

namespace syncyte {
namespace {

// Base64 makes a third more of the marks. With the rest of the page, that stays under 20 MB.
constexpr Index marks_bytes = 10'000'000;
constexpr Index names_bytes = 3'000'000;
constexpr Index most_marks = 400'000;
constexpr std::size_t most_pictured_columns = 100;  // of each kind
constexpr Index cells_in_a_read = 1 << 14;
// Places and numbers have this many levels, and the next means none.
constexpr std::uint16_t top_level = 65'534;

template <class T>
std::string as_base64(const std::vector<T>& values) {
  namespace iterators = boost::archive::iterators;
  using Letters = iterators::base64_from_binary<iterators::transform_width<const std::uint8_t*, 6, 8>>;
  const ByteView bytes = bytes_of(std::span(values));
  return {Letters(bytes.data()), Letters(bytes.data() + bytes.size())};
}

template <class T, class Read, class Visit>
void for_each_value(Index n_cells, const Read& read, const Visit& visit) {
  std::vector<T> values;
  for (Index i = 0; i < divide_up(n_cells, cells_in_a_read); ++i) {
    const Range cells = Range{0, n_cells}.piece(i, cells_in_a_read);
    values.resize(cells.size());
    read(cells, std::span(values));
    for (Index j = 0; j < cells.size(); ++j) visit(cells.begin + j, values[j]);
  }
}

class Marks {
 public:
  explicit Marks(std::span<const PlanePoint> layout) : layout_(layout), mark_of_(layout.size(), pooled) {
    const auto [left, right] = std::ranges::minmax(layout, {}, &PlanePoint::x);
    const auto [low, high] = std::ranges::minmax(layout, {}, &PlanePoint::y);
    corner_ = {left.x, low.y};
    scale_ = top_level /
             std::max({static_cast<double>(right.x) - left.x, static_cast<double>(high.y) - low.y, 1e-6});
  }

  void keep_all() {
    for (Index cell = 0; cell < n_cells(); ++cell) keep(cell);
  }

  // The first few cells of each category.
  void keep_some(const ColourColumn& column, Index room) {
    std::vector<Index> wanted(column.categories.size(),
                              std::clamp<Index>(room / std::ssize(column.categories), 1, 200));
    for_each_value<std::int32_t>(n_cells(), column.read_codes, [&](Index cell, std::int32_t code) {
      if (code >= 0 && wanted[code]-- > 0 && room-- > 0) keep(cell);
    });
  }

  // The other cells, on about the finest grid that keeps the marks within `limit`.
  void pool_rest(Index limit, std::uint64_t key) {
    std::vector<std::int32_t> grid;
    const auto square_of = [&](Index cell) -> std::int32_t& {
      const auto [x, y] = level_of(cell);
      return grid[y / side_ * (top_level / side_ + 1) + x / side_];
    };
    for (side_ = 32;; side_ += side_ / 4) {
      grid.assign((top_level / side_ + 1) * (top_level / side_ + 1), pooled);
      Index n_marks = size();
      for (Index cell = 0; cell < n_cells() && n_marks <= limit; ++cell) {
        if (mark_of_[cell] == pooled && square_of(cell) == pooled)
          square_of(cell) = static_cast<std::int32_t>(n_marks++);
      }
      if (n_marks > limit) continue;
      cell_of_.resize(n_marks);
      weights_.resize(n_marks);
      break;
    }
    RandomStream random(key, 0);
    for (Index cell = 0; cell < n_cells(); ++cell) {
      if (mark_of_[cell] != pooled) continue;
      const std::int32_t mark = mark_of_[cell] = square_of(cell);
      if (random.bits() % ++weights_[mark] == 0) cell_of_[mark] = cell;
    }
  }

  Json places_json() const {
    std::vector<std::uint16_t> xs(size());
    std::vector<std::uint16_t> ys(size());
    for (Index mark = 0; mark < size(); ++mark) std::tie(xs[mark], ys[mark]) = level_of(cell_of_[mark]);
    Json picture{{"n_cells", n_cells()}, {"square", side_}, {"x", as_base64(xs)}, {"y", as_base64(ys)}};
    if (side_ > 0) picture["weights"] = as_base64(weights_);
    return picture;
  }

  // A code is stored with 1 added.
  template <class Code>
  void add_codes(const ColourColumn& column, Json& json) const {
    std::vector<Code> codes(size());
    std::vector<Index> sizes(column.categories.size());
    for_each_value<std::int32_t>(n_cells(), column.read_codes, [&](Index cell, std::int32_t code) {
      if (code >= 0) ++sizes[code];
      if (cell_of_[mark_of_[cell]] == cell) codes[mark_of_[cell]] = static_cast<Code>(code + 1);
    });
    json.update({{"sizes", sizes}, {"code_bytes", sizeof(Code)}, {"codes", as_base64(codes)}});
  }

  Json numbers_json(const NumberColumn& column) const {
    std::vector<double> means(size());
    std::vector<std::uint32_t> counts(size());
    for_each_value<float>(n_cells(), column.read, [&](Index cell, float value) {
      const std::int32_t mark = mark_of_[cell];
      if (std::isfinite(value)) means[mark] += (value - means[mark]) / ++counts[mark];
    });
    double least = INFINITY;
    double most = -INFINITY;
    for (Index mark = 0; mark < size(); ++mark) {
      if (counts[mark] > 0)
        std::tie(least, most) = std::pair{std::min(least, means[mark]), std::max(most, means[mark])};
    }
    if (least > most) return {};
    std::vector<std::uint16_t> levels(size(), top_level + 1);
    for (Index mark = 0; mark < size(); ++mark) {
      if (counts[mark] > 0)
        levels[mark] = static_cast<std::uint16_t>(
            std::lround((means[mark] - least) / (most - least + 1e-300) * top_level));
    }
    return {{"key", shortened_name(column.key)},
            {"least", least},
            {"most", most},
            {"is_gene", column.is_gene},
            {"levels", as_base64(levels)}};
  }

 private:
  static constexpr std::int32_t pooled = -1;

  Index n_cells() const { return std::ssize(layout_); }
  Index size() const { return std::ssize(cell_of_); }

  std::pair<std::uint16_t, std::uint16_t> level_of(Index cell) const {
    return {static_cast<std::uint16_t>((static_cast<double>(layout_[cell].x) - corner_.x) * scale_),
            static_cast<std::uint16_t>((static_cast<double>(layout_[cell].y) - corner_.y) * scale_)};
  }

  void keep(Index cell) {
    if (mark_of_[cell] != pooled) return;
    mark_of_[cell] = static_cast<std::int32_t>(size());
    cell_of_.push_back(cell);
    weights_.push_back(1);
  }

  std::span<const PlanePoint> layout_;
  PlanePoint corner_;
  double scale_ = 1;
  Index side_ = 0;  // of a square, in levels; 0 if no cells are pooled
  std::vector<std::int32_t> mark_of_;
  std::vector<Index> cell_of_;  // by mark: the one that stands for it
  std::vector<std::uint32_t> weights_;
};

Index code_bytes(const ColourColumn& column) {
  return column.categories.size() < 256 ? 1 : 2;
}

}  // namespace

Json whole_picture(std::span<const PlanePoint> layout, std::span<const ColourColumn> categorical,
                   std::span<const NumberColumn> numbers, std::uint64_t key) {
  std::vector<const ColourColumn*> shown;
  Json columns = Json::array();
  std::vector<std::string> left_out;
  Index bytes_in_a_mark = 8;
  Index room_for_names = names_bytes;
  for (const ColourColumn& column : categorical) {
    if (column.categories.empty()) continue;
    const Index n = std::ssize(column.categories);
    std::vector<std::string> names;
    for (Index i = 0; n <= most_pictured_categories && i < n; ++i)
      names.push_back(shortened_name(to_text(column.categories[i])));
    // With its sizes, and each "<" as the page spells it.
    const std::string text = json_text(names, -1);
    const Index bytes = std::ssize(text) + 5 * std::ranges::count(text, '<') + 8 * n;
    if (names.empty() || bytes > room_for_names || shown.size() == most_pictured_columns) {
      left_out.push_back(shortened_name(column.key));
      continue;
    }
    room_for_names -= bytes;
    bytes_in_a_mark += code_bytes(column);
    shown.push_back(&column);
    columns.push_back({{"key", shortened_name(column.key)}, {"use", name_of(column.use)}, {"names", names}});
  }
  for (; numbers.size() > most_pictured_columns; numbers = numbers.first(numbers.size() - 1))
    left_out.push_back(shortened_name(numbers.back().key));
  bytes_in_a_mark += 2 * std::ssize(numbers);

  Marks marks(layout);
  if (const Index limit = std::min(most_marks, marks_bytes / bytes_in_a_mark); std::ssize(layout) <= limit) {
    marks.keep_all();
  } else {
    for (const ColourColumn* const column : shown) marks.keep_some(*column, limit / 4 / std::ssize(shown));
    marks.pool_rest(limit, key);
  }
  for (std::size_t i = 0; i < shown.size(); ++i) {
    code_bytes(*shown[i]) == 1 ? marks.add_codes<std::uint8_t>(*shown[i], columns[i])
                               : marks.add_codes<std::uint16_t>(*shown[i], columns[i]);
  }
  for (const NumberColumn& column : numbers) {
    if (Json json = marks.numbers_json(column); !json.is_null()) columns.push_back(std::move(json));
  }
  Json picture = marks.places_json();
  picture["columns"] = std::move(columns);
  picture["left_out"] = list_names(left_out);
  return picture;
}

}  // namespace syncyte
