#include "report/cell_sample.hpp"

#include "core/permutation.hpp"
#include "io/tables/table.hpp"

namespace syncyte {
namespace {

constexpr Index most_random_cells = 10'000;
// A category is made up to 20 cells, or to fewer where a column has too many categories for that.
constexpr Index most_cells_for_category = 20;
constexpr Index most_extras_for_column = 3000;
constexpr Index most_extras = 8000;
constexpr Index values_in_a_read = 1 << 14;

// Collective. The rows of these cells, which rise, from an array that read(rows, out) gives.
template <class T, class Read>
void append_rows_at(std::span<const Index> cells, Range own, Index width, const Read& read,
                    const ReportWorkers& workers, std::vector<T>& out) {
  std::vector<T> values;
  agree(workers.ranks, [&] {
    std::vector<T> run;
    for (auto next = std::ranges::lower_bound(cells, own.begin); next != cells.end() && *next < own.end;) {
      const auto end =
          std::lower_bound(next, cells.end(), std::min(own.end, *next + divide_up(values_in_a_read, width)));
      const Range rows{*next, *(end - 1) + 1};
      run.resize(rows.size() * width);
      read(rows, std::span(run));
      for (; next != end; ++next)
        std::copy_n(&run[(*next - rows.begin) * width], width, std::back_inserter(values));
    }
  });
  values = workers.join(std::move(values));
  out.insert(out.end(), values.begin(), values.end());
}

class CellSampler {
 public:
  CellSampler(Index n_cells, std::uint64_t key, const ReportWorkers& workers)
      : order_(n_cells, key), own_(workers.own_part(n_cells)), workers_(workers) {}

  std::vector<Index> first_cells() const {
    std::vector<Index> cells(std::min(order_.size(), most_random_cells));
    for (Index i = 0; i < std::ssize(cells); ++i) cells[i] = order_(i);
    std::ranges::sort(cells);
    return cells;
  }

  // The rest are collective.

  void append_codes(const ColourColumn& column, std::span<const Index> cells,
                    std::vector<std::int32_t>& codes) const {
    append_rows_at(cells, own_, 1, column.read_codes, workers_, codes);
  }

  std::vector<Index> count_categories(const ColourColumn& column) const {
    std::vector<Index> sizes(column.categories.size());
    for_each_own_code(column, [&](Index /*cell*/, std::int32_t code) { ++sizes[code]; });
    workers_.ranks.combine_each<Index>(sizes, Combine::sum);
    return sizes;
  }

  // Adds up to `room` cells, beyond the first ones, of the categories that have too few among those.
  void add_extras(const ColourColumn& column, std::span<const Index> sizes,
                  std::span<const std::int32_t> first_codes, Index room, std::vector<Index>& extras) const {
    const Index n_present = std::ssize(sizes) - std::ranges::count(sizes, 0);
    const Index quota = std::clamp<Index>(room / std::max<Index>(1, n_present), 1, most_cells_for_category);
    std::vector<std::int32_t> n_drawn(sizes.size());
    for (const std::int32_t code : first_codes) {
      if (code >= 0) ++n_drawn[code];
    }
    std::vector<std::int32_t> shortage_of(sizes.size(), -1);
    std::vector<Shortage> shortages;
    for (std::size_t code = 0; code < sizes.size(); ++code) {
      const Index lacking = std::min(room, std::min(quota, sizes[code]) - n_drawn[code]);
      if (lacking <= 0) continue;
      room -= lacking;
      shortage_of[code] = static_cast<std::int32_t>(shortages.size());
      shortages.push_back({lacking, {}});
    }
    if (shortages.empty()) return;

    for_each_own_code(column, [&](Index cell, std::int32_t code) {
      if (shortage_of[code] < 0) return;
      if (const Index place = order_.inverse(cell); place >= most_random_cells)
        shortages[shortage_of[code]].offer(place);
    });
    for (Index round = 0; round < quota; ++round) take_earliest(shortages, extras);
  }

 private:
  struct Shortage {
    Index lacking;
    std::vector<Index> places;  // the earliest in the order that this rank has, rising

    void offer(Index place) {
      places.insert(std::ranges::lower_bound(places, place), place);
      if (std::ssize(places) > lacking) places.pop_back();
    }
  };

  template <class Visit>
  void for_each_own_code(const ColourColumn& column, const Visit& visit) const {
    agree(workers_.ranks, [&] {
      std::vector<std::int32_t> codes;
      for (Index i = 0; i < own_.pieces(values_in_a_read); ++i) {
        const Range cells = own_.piece(i, values_in_a_read);
        codes.resize(cells.size());
        column.read_codes(cells, codes);
        for (Index j = 0; j < cells.size(); ++j) {
          if (codes[j] >= 0) visit(cells.begin + j, codes[j]);
        }
      }
    });
  }

  // Each shortage takes the earliest cell that any rank has for it.
  void take_earliest(std::span<Shortage> shortages, std::vector<Index>& extras) const {
    std::vector<Index> earliest;
    for (const Shortage& each : shortages)
      earliest.push_back(each.places.empty() ? order_.size() : each.places[0]);
    workers_.ranks.combine_each<Index>(earliest, Combine::min);
    for (std::size_t i = 0; i < shortages.size(); ++i) {
      if (shortages[i].lacking-- <= 0) continue;
      extras.push_back(order_(earliest[i]));
      std::erase(shortages[i].places, earliest[i]);
    }
  }

  Permutation order_;
  Range own_;
  const ReportWorkers& workers_;
};

SampledColumn list_sampled(const ColourColumn& column, std::span<const Index> sizes,
                           std::vector<std::int32_t> codes) {
  SampledColumn sampled{column.key, column.use};
  sampled.n_categories = std::ssize(sizes) - std::ranges::count(sizes, 0);
  std::vector<std::int32_t> listed = codes;
  std::erase(listed, -1);
  std::ranges::sort(listed);
  listed.erase(std::ranges::unique(listed).begin(), listed.end());
  for (const std::int32_t code : listed) {
    sampled.names.push_back(to_text(column.categories[code]));
    sampled.sizes.push_back(sizes[code]);
  }
  for (std::int32_t& code : codes) {
    if (code >= 0) code = static_cast<std::int32_t>(std::ranges::lower_bound(listed, code) - listed.begin());
  }
  sampled.codes = std::move(codes);
  return sampled;
}

}  // namespace

CellSample sample_cells(const Hdf5Node& latent, std::span<const ColourColumn> columns, std::uint64_t key,
                        const ReportWorkers& workers) {
  const CellSampler sampler(latent.rows(), key, workers);
  const std::vector<Index> first = sampler.first_cells();
  std::vector<Index> extras;
  std::vector<std::vector<Index>> sizes;
  std::vector<std::vector<std::int32_t>> codes;
  for (const ColourColumn& column : columns) {
    sizes.push_back(sampler.count_categories(column));
    sampler.append_codes(column, first, codes.emplace_back());
    const Index room = std::min(most_extras_for_column, most_extras - std::ssize(extras));
    sampler.add_extras(column, sizes.back(), codes.back(), room, extras);
  }
  std::ranges::sort(extras);
  extras.erase(std::ranges::unique(extras).begin(), extras.end());

  CellSample sample{.n_random = std::ssize(first)};
  for (const std::span<const Index> cells : {std::span(first), std::span<const Index>(extras)}) {
    sample.cells.insert(sample.cells.end(), cells.begin(), cells.end());
    append_rows_at(
        cells, workers.own_part(latent.rows()), latent.shape()[1],
        [&](Range rows, std::span<float> out) { latent.read(rows, out); }, workers, sample.latent);
  }
  for (std::size_t i = 0; i < columns.size(); ++i) {
    sampler.append_codes(columns[i], extras, codes[i]);
    sample.columns.push_back(list_sampled(columns[i], sizes[i], std::move(codes[i])));
  }
  return sample;
}

}  // namespace syncyte
