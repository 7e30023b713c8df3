#include "atlas/counts/row_reader.hpp"

#include <cmath>

#include "atlas/counts/held_counts.hpp"
#include "atlas/counts/row_source.hpp"
#include "core/progress_meter.hpp"
#include "core/text.hpp"
#include "parallel/agreement.hpp"
#include "store/data_identity.hpp"

namespace syncyte {
namespace {

// With more inputs than this, or than there are ranks, each is mostly read by one rank.
constexpr Index most_shared_inputs = 8;

bool is_rising(std::span<const std::int32_t> genes) {
  int disorder = 0;
  for (std::size_t i = 1; i < genes.size(); ++i) disorder |= static_cast<int>(genes[i] <= genes[i - 1]);
  return disorder == 0;
}

bool are_all_counts_from(float least, std::span<const float> values) {
  int faults = 0;
  for (const float value : values)
    faults |= (static_cast<int>(value >= least) & static_cast<int>(value <= max_count)) ^ 1;
  return faults == 0;
}

}  // namespace

std::uint64_t RowSlab::digest() const {
  std::uint64_t sum = 0;
  for (std::size_t i = 0; i < cells.size(); ++i) sum += digest_of_row(cells[i], rows[i]);
  return sum;
}

// One thread's way from a row as a file has it to a CountRow, in the row's own memory.
class RowReader::Tidier {
 public:
  // Drops zeros and unwanted genes, sorts, and sums repeated genes as SciPy does. Returns how many are left.
  Index tidy(std::span<std::int32_t> genes, std::span<float> values, std::span<const std::int32_t> map) {
    Index n = 0;
    for (std::size_t i = 0; i < genes.size(); ++i) {
      const std::int32_t gene = map.empty() ? genes[i] : map[genes[i]];
      const float value = values[i];
      genes[n] = gene;
      values[n] = value;
      n += static_cast<Index>(gene >= 0) & static_cast<Index>(value != 0);
    }
    return is_rising(genes.first(n)) ? n : sort_and_merge(genes.first(n), values);
  }

 private:
  // Through a dense row and a bit for each gene, which is many times faster than comparing.
  Index sort_and_merge(std::span<std::int32_t> genes, std::span<float> values) {
    const std::size_t words = std::ranges::max(genes) / 64 + 1;
    seen_.resize(std::max(seen_.size(), words));
    dense_.resize(64 * seen_.size());
    for (std::size_t i = 0; i < genes.size(); ++i) {
      const auto gene = static_cast<std::uint32_t>(genes[i]);
      dense_[gene] += values[i];
      seen_[gene / 64] |= std::uint64_t{1} << (gene % 64);
    }
    Index n = 0;
    for (std::size_t word = 0; word < words; ++word) {
      for (std::uint64_t bits = std::exchange(seen_[word], 0); bits != 0; bits &= bits - 1) {
        genes[n] = static_cast<std::int32_t>(64 * word + std::countr_zero(bits));
        values[n] = std::exchange(dense_[genes[n]], 0);
        ++n;
      }
    }
    return n;
  }

  std::vector<float> dense_;
  std::vector<std::uint64_t> seen_;
};

RowReader::RowReader(const RowChoice& choice, const Cluster& cluster, ThreadTeam& team)
    : choice_(choice),
      cluster_(cluster),
      team_(team),
      held_(choice.genes.empty() ? nullptr : choice.inputs.held()),
      is_shared_(held_ == nullptr &&
                 choice.inputs.size() <= std::min<Index>(most_shared_inputs, cluster.world.size())),
      has_address_(held_ == nullptr && std::ranges::any_of(choice.inputs.list(), is_remote, &Input::address)),
      tidiers_(team.size()) {
  choice.inputs.tally() = {};
  for (Index input = 0; is_shared_ && input < choice.inputs.size(); ++input) {
    agree(cluster.world, [&] { source(input); });
    source(input).share(cluster, team);
  }
}

RowReader::~RowReader() = default;

RowReader::Source& RowReader::source(Index input) {
  if (const auto found = sources_.find(input); found != sources_.end()) return *found->second;
  if (!is_shared_) {
    closed_bytes_read_ = bytes_read();
    sources_.clear();
  }
  auto opened = std::make_unique<Source>(choice_.inputs, input);
  return *(sources_[input] = std::move(opened));
}

void RowReader::for_each_input(Range work, const std::function<void(Index, Range)>& visit) const {
  const std::vector<Input>& list = choice_.inputs.list();
  auto input =
      std::ranges::partition_point(list, [&](const Input& each) { return each.work.end <= work.begin; });
  for (; input != list.end() && input->work.begin < work.end; ++input) {
    const Range own{std::max(work.begin, input->work.begin) - input->work.begin,
                    std::min(work.end, input->work.end) - input->work.begin};
    if (!own.empty() && !choice_.cells.cells_in(input->rows).empty()) visit(input - list.begin(), own);
  }
}

void RowReader::map_genes(Index input) {
  if (choice_.genes.empty() || mapped_list_ == choice_.inputs[input].gene_list) return;
  gene_map_ = choice_.inputs.gene_places(input);
  bool changes = false;
  for (std::int32_t gene = 0; std::int32_t& place : gene_map_) {
    if (place >= 0) place = choice_.genes[place];
    changes = place != gene++ || changes;
  }
  if (!changes) gene_map_.clear();
  mapped_list_ = choice_.inputs[input].gene_list;
}

void RowReader::tidy(Index input, const CellSelection& cells) {
  const Index n = std::ssize(slab_.cells);
  slab_.rows.resize(n);
  std::vector<Index> faulty(team_.size(), n);
  team_.run([&](int thread) {
    const Range own = Range{0, n}.part(thread, team_.size());
    for (Index i = own.begin; i < own.end; ++i) {
      const auto genes = slice(stored_.genes, stored_.entries(stored_rows_[i]));
      const auto values = slice(stored_.values, stored_.entries(stored_rows_[i]));
      const bool is_positive = are_all_counts_from(std::numeric_limits<float>::min(), values);
      if (!is_positive && !choice_.takes_any_value && !are_all_counts_from(0, values)) {
        faulty[thread] = i;
        return;
      }
      const bool is_tidy = is_positive && gene_map_.empty() && is_rising(genes);
      const Index size = is_tidy ? std::ssize(genes) : tidiers_[thread].tidy(genes, values, gene_map_);
      slab_.rows[i] = {genes.first(size), values.first(size)};
    }
  });
  const Index i = std::ranges::min(faulty);
  if (i == n) {
    Index entries = 0;
    for (const CountRow row : slab_.rows) entries += std::ssize(row.genes);
    slab_.arrays = entries == std::ssize(stored_.genes) ? &stored_ : nullptr;
    return;
  }

  const Input& from = choice_.inputs[input];
  const float value =
      *std::ranges::find_if(slice(stored_.values, stored_.entries(stored_rows_[i])),
                            [](const float& each) { return !are_all_counts_from(0, {&each, 1}); });
  std::string_view fault = value < 0 ? "negative" : "above the limit of 1e12";
  if (!std::isfinite(value)) fault = "not finite";
  const std::string elsewhere = choice_.inputs.point_to_counts(input);
  refuse("{}: row {} of {} holds {}, which is {}, and scVI needs raw counts.{}", from.name,
         cells.row(slab_.cells[i]) - from.rows.begin, from.matrix.label(), value, fault,
         elsewhere.empty() ? " No other matrix in the file holds counts. Give a file that does." : elsewhere);
}

void RowReader::read(Range work, const CellSelection& cells, const Visit& visit) {
  for_each_input(work, [&](Index input, Range own_work) {
    slab_.cells.clear();
    stored_rows_.clear();
    Source& from = source(input);
    from.read(own_work, cells, slab_, stored_rows_, stored_, team_);
    if (slab_.cells.empty()) return;
    map_genes(input);
    tidy(input, cells);
    visit(slab_);
  });
}

Index RowReader::held_cell_work() const {
  return held_->rows.totals().nonzeros / held_->cells.size() + work_per_cell;
}

void RowReader::read_held(Range work, const Visit& visit) {
  const Range cells{divide_up(work.begin, held_cell_work()), divide_up(work.end, held_cell_work())};
  if (cells.empty()) return;
  gene_map_.resize(held_->n_genes);
  for (std::size_t gene = 0; gene < held_->places.size(); ++gene) {
    if (held_->places[gene] >= 0) gene_map_[held_->places[gene]] = choice_.genes[gene];
  }
  std::vector<Index> wanted;
  slab_.cells.clear();
  for (Index cell = cells.begin; cell < cells.end; ++cell) {
    slab_.cells.push_back(cell);
    wanted.push_back(held_->cell_of_row(choice_.cells.row(cell)));
  }
  std::vector<ByteView> coded(wanted.size());
  held_->rows.locate(wanted, coded);
  decode_rows(coded, held_->rows.code(), held_->n_genes, stored_, team_);
  stored_rows_.resize(wanted.size());
  std::iota(stored_rows_.begin(), stored_rows_.end(), 0);
  slab_.work = work.size();
  tidy(0, choice_.cells);
  visit(slab_);
}

void RowReader::read(Range work, const Visit& visit) {
  if (held_ != nullptr) return read_held(work, visit);
  read(work, choice_.cells, [&](const RowSlab& slab) {
    for (std::size_t i = 0; i < slab.cells.size(); ++i)
      choice_.inputs.tally().add(slab.cells[i], slab.rows[i].counts);
    visit(slab);
  });
}

void RowReader::read_dealt(Range slab, const Visit& visit) {
  if (!has_address_) return read(slab, visit);
  const Range share = Range{0, work()}.part(cluster_.world.rank(), cluster_.world.size());
  for_each_input(slab, [&](Index input, Range own) {
    const Range whole = choice_.inputs[input].work;
    source(input).expect({own.begin, std::max(own.end, std::min(share.end, whole.end) - whole.begin)},
                         choice_.cells);
    read({whole.begin + own.begin, whole.begin + own.end}, visit);
  });
}

void RowReader::sample(Range work, const Visit& visit) {
  read(work, CellSelection(choice_.inputs.n_rows()), visit);
}

void RowReader::read_all(Index slab_work, std::string_view activity, Reporter& reporter, const Visit& visit) {
  const Communicator& ranks = cluster_.world;
  const Index rounds = divide_up(work(), slab_work * ranks.size());
  const ProgressMeter meter(activity, n_cells(), reporter);
  choice_.inputs.tally() = {};
  agree(ranks, [&] {
    for (Index round = 0; round < rounds; ++round) {
      const Index slab =
          prefers_turns() ? round * ranks.size() + ranks.rank() : ranks.rank() * rounds + round;
      read_dealt(Range{0, work()}.part(slab, rounds * ranks.size()), visit);
      meter.show(round + 1, rounds);
    }
  });
}

RowReader::Extent RowReader::measure() {
  const Communicator& ranks = cluster_.world;
  Extent own;
  agree(ranks, [&] {
    for_each_input(Range{0, work()}.part(ranks.rank(), ranks.size()),
                   [&](Index input, Range own_work) { source(input).measure(own_work, choice_.cells, own); });
  });
  return {ranks.combine(own.work, Combine::sum), ranks.combine(own.most_entries, Combine::max)};
}

Index RowReader::bytes_read() const {
  Index bytes = closed_bytes_read_;
  for (const auto& [input, open] : sources_) bytes += open->bytes_read();
  return bytes;
}

std::string_view RowReader::method() const {
  return sources_.empty() ? "posix" : sources_.begin()->second->method();
}

}  // namespace syncyte
