#include "h5ad_counts.hpp"

#include <cmath>
#include <ranges>

#include "normalization.hpp"
#include "syncyte/core/text.hpp"
#include "syncyte/parallel/agreement.hpp"
#include "syncyte/store/dataset.hpp"

namespace syncyte {
namespace {

// Far above any real count, and low enough that the likelihood cannot overflow a float.
constexpr float max_count = 1e12F;
// A cell costs about as much as this many nonzeros, which also bounds the cells in a slab of empty ones.
constexpr Index work_per_cell = 8;

class NotCounts : public InputError {
 public:
  using InputError::InputError;
};

}  // namespace

bool holds_counts(const H5adReader& file, const MatrixName& matrix) {
  try {
    Hdf5Node array = file.root()[matrix.path()];
    if (array.is_group()) array = array["data"];
    const std::vector<Index> shape = array.shape();
    const Index width = shape.size() == 2 ? shape[1] : 1;
    if (!Range{1, max_genes + 1}.contains(width)) return false;
    const Index rows = std::min(array.rows(), divide_up(20'000, width));
    std::vector<float> values(rows * width);
    array.read({0, rows}, std::span(values));
    return rows > 0 && std::ranges::all_of(
                           values, [](float v) { return v >= 0 && v <= max_count && v == std::round(v); });
  } catch (const InputError&) {
    return false;
  }
}

std::string point_to_counts(const H5adReader& file, const MatrixName& instead_of) {
  std::vector<MatrixName> others = file.matrices();
  std::erase_if(others,
                [&](const MatrixName& other) { return other == instead_of || !holds_counts(file, other); });
  if (others.empty()) return "";
  std::ranges::stable_partition(others, [&](const MatrixName& other) { return file.layout(other) == "csr"; });
  return fmt::format(" Counts are in {}: {}.", others[0].label(), others[0].option());
}

H5adCounts::H5adCounts(const Source& source, const Cluster& cluster, ThreadTeam& team)
    : source_(source),
      arrays_(source.file.csr(source.matrix)),
      offsets_(cluster, arrays_.n_cells + 1, "the cells' offsets"),
      plain_{LongArrayReader(arrays_.genes), LongArrayReader(arrays_.values)},
      coders_(team.size(), RowCoder(source.gene_map)) {
  load_offsets(cluster);

  Bytes shared;
  on_first_rank(cluster.world, [&] {
    pointing_to_counts([&] { take_survey(team); });
    survey_.code.save(shared);
    append_varint(shared, survey_.coded_bytes);
  });
  cluster.world.broadcast(shared);
  ByteReader in(shared);
  survey_.code = CountCode::load(in);
  survey_.coded_bytes = in.varint();

  if (const auto together = Hdf5Node::open_together(source.path, cluster.world, false)) {
    agree(cluster.world, [&] {
      const Hdf5Node group = (*together)[source.matrix.path()];
      parallel_ = Readers{LongArrayReader(group["indices"]), LongArrayReader(group["data"])};
    });
  }
}

void H5adCounts::load_offsets(const Cluster& cluster) {
  const Range own = Range{0, offsets_.size()}.part(cluster.node.rank(), cluster.node.size());
  agree(cluster.world, [&] { arrays_.offsets.read(own, slice(offsets_.values(), own)); });
  offsets_.publish();

  Index longest = 0;
  agree(cluster.world, [&] {
    const auto refuse_offsets = [&](const std::string& fault) {
      refuse("{} is damaged: the offsets (indptr) of {} {}. Write it again.", source_.file.name(),
             source_.matrix.label(), fault);
    };
    const Index n_values = arrays_.values.rows();
    if (offsets_[0] != 0) refuse_offsets(fmt::format("start at {}, not 0", offsets_[0]));
    for (Index i = std::max<Index>(1, own.begin); i < own.end; ++i) {
      if (offsets_[i] > n_values) {
        refuse_offsets(fmt::format("overrun its {} at row {}", counted(n_values, "value"), i - 1));
      }
      if (offsets_[i] < offsets_[i - 1])
        refuse_offsets(fmt::format("fall from {} to {} at row {}", offsets_[i - 1], offsets_[i], i - 1));
      longest = std::max(longest, offsets_[i] - offsets_[i - 1]);
    }
    if (offsets_[n_cells()] < n_values) {
      refuse_offsets(
          fmt::format("end at {}, short of its {}", offsets_[n_cells()], counted(n_values, "value")));
    }
  });
  const Index n_selected = std::ranges::max(source_.gene_map) + 1;
  survey_.max_cell_nonzeros = std::min(n_selected, cluster.world.combine(longest, Combine::max));
}

// Atlases are sorted by donor, so the sample is taken in spots spread over the file.
void H5adCounts::take_survey(ThreadTeam& team) {
  constexpr Index spot_work = 1 << 16;
  const Index spots = std::clamp<Index>(work() / (32 * spot_work), 1, 32);
  const Index parts = std::max(spots, work() / spot_work);
  std::vector<std::vector<float>> stored_values;
  PairHistogram histogram;
  Index sampled_work = 0;
  for (Index spot = 0; spot < spots; ++spot) {
    Range cells = part_by_work({0, n_cells()}, (2 * spot + 1) * parts / (2 * spots), parts);
    if (cells.empty()) cells.begin = cells.end - 1;  // one cell is more than a spot
    fetch(cells, team);
    sampled_work += work_before(cells.end) - work_before(cells.begin);
    for (Index cell = cells.begin; cell < cells.end; ++cell) {
      const CountRow stored = checked_row(cell);
      histogram.add(coders_[0].tidy(stored.genes, stored.counts));
      if (spot == spots / 2) stored_values.emplace_back(stored.counts.begin(), stored.counts.end());
    }
  }

  if (const auto verdict = detect_normalization(stored_values); verdict && !source_.allow_non_counts) {
    const std::string elsewhere = point_to_counts(source_.file, source_.matrix);
    refuse(
        "{}: {} looks {}, and scVI needs raw counts.{} To train on these values anyway, give "
        "--allow-non-counts.",
        source_.file.name(), source_.matrix.label(), *verdict,
        elsewhere.empty() ? " No other matrix in the file holds counts." : elsewhere);
  }

  survey_.code = CountCode(histogram);
  const auto sampled_bytes = static_cast<double>(survey_.code.coded_bytes(histogram));
  survey_.coded_bytes =
      std::llround(sampled_bytes / static_cast<double>(sampled_work) * static_cast<double>(work()));
}

Index H5adCounts::work_before(Index cell) const {
  return offsets_[cell] + work_per_cell * cell;
}

Range H5adCounts::part_by_work(Range cells, Index i, Index n) const {
  const Range part = Range{work_before(cells.begin), work_before(cells.end)}.part(i, n);
  const auto first_cell_from = [&](Index work) {
    const auto all = std::views::iota(cells.begin, cells.end + 1);
    return *std::ranges::partition_point(all, [&](Index cell) { return work_before(cell) < work; });
  };
  return {first_cell_from(part.begin), first_cell_from(part.end)};
}

void H5adCounts::fetch(Range cells, ThreadTeam& team) {
  const Range entries{offsets_[cells.begin], offsets_[cells.end]};
  first_fetched_ = entries.begin;
  if (std::cmp_greater(entries.size(), genes_.size())) {
    // Slabs differ by a cell or so. Some spare room avoids growing twice, and the old contents are not
    // wanted.
    genes_ = std::vector<std::int32_t>();
    values_ = std::vector<float>();
    genes_.resize(entries.size() + entries.size() / 64);
    values_.resize(genes_.size());
  }
  const auto read_with = [&](Readers& readers) {
    readers.genes.read(entries, slice(genes_, {0, entries.size()}), team);
    readers.values.read(entries, slice(values_, {0, entries.size()}), team);
  };
  if (parallel_ && !parallel_failed_) {
    try {
      return read_with(*parallel_);
    } catch (const InputError&) {
      // Some mounts let MPI-IO open a file and not read it. If the file is at fault, plain reads fail too.
      parallel_failed_ = true;
    }
  }
  read_with(plain_);
}

CountRow H5adCounts::checked_row(Index cell) const {
  const Range entries{offsets_[cell] - first_fetched_, offsets_[cell + 1] - first_fetched_};
  const CountRow row{slice(genes_, entries), slice(values_, entries)};
  const auto n_genes = static_cast<std::uint32_t>(arrays_.n_genes);
  // A negative index wraps to a large one.
  const auto bad_gene = [n_genes](std::uint32_t gene) { return gene >= n_genes; };
  const auto bad_value = [](float value) {
    return (static_cast<int>(value >= 0) & static_cast<int>(value <= max_count)) == 0;
  };
  int faults = 0;
  for (const std::int32_t gene : row.genes) faults |= static_cast<int>(bad_gene(gene));
  for (const float value : row.counts) faults |= static_cast<int>(bad_value(value));
  if (faults == 0) return row;

  if (const auto gene = std::ranges::find_if(row.genes, bad_gene); gene != row.genes.end()) {
    refuse("{} is damaged: row {} of {} has gene index {}, which is out of range for {}. Write it again.",
           source_.file.name(), cell, source_.matrix.label(), *gene, counted(arrays_.n_genes, "gene"));
  }
  const float value = *std::ranges::find_if(row.counts, bad_value);
  std::string_view fault = value < 0 ? "negative" : "above the limit of 1e12";
  if (!std::isfinite(value)) fault = "not finite";
  throw NotCounts(fmt::format("{}: row {} of {} holds {}, which is {}, and scVI needs raw counts.",
                              source_.file.name(), cell, source_.matrix.label(), value, fault));
}

CountTotals H5adCounts::read(Index slab, Index n_slabs, Bytes& records, ThreadTeam& team) {
  const Range cells = part_by_work({0, n_cells()}, slab, n_slabs);
  fetch(cells, team);
  pointing_to_counts([&] {
    team.run([&](int thread) {
      RowCoder& coder = coders_[thread];
      const Range own = part_by_work(cells, thread, team.size());
      for (Index cell = own.begin; cell < own.end; ++cell) {
        const CountRow stored = checked_row(cell);
        coder.add(cell, coder.tidy(stored.genes, stored.counts), survey_.code);
      }
    });
  });
  CountTotals totals;
  for (RowCoder& coder : coders_) totals += coder.flush(records);
  return totals;
}

// Only the main thread may call HDF5, so the cure is added here and not where the fault is found.
void H5adCounts::pointing_to_counts(const std::function<void()>& work) const {
  try {
    work();
  } catch (const NotCounts& error) {
    const std::string elsewhere = point_to_counts(source_.file, source_.matrix);
    refuse("{}{}", error.what(), elsewhere.empty() ? " Give a file that holds them." : elsewhere);
  }
}

Index H5adCounts::bytes_read() const {
  const auto of = [](const Readers& readers) {
    return readers.genes.bytes_read() + readers.values.bytes_read();
  };
  return of(plain_) + (parallel_ ? of(*parallel_) : 0);
}

}  // namespace syncyte
