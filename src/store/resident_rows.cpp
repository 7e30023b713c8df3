#include <numeric>

#include "core/machine.hpp"
#include "core/text.hpp"
#include "parallel/agreement.hpp"
#include "store/cell_selection.hpp"
#include "store/records.hpp"
#include "store/rows.hpp"

namespace syncyte {
namespace {

// Sends each row to a rank of every node that holds it.
class Courier {
 public:
  Courier(const ResidentPlan& plan, const Cluster& cluster)
      : plan_(plan), cluster_(cluster), parcels_(cluster.n_nodes()) {}

  // Collective over the world. Returns the records that this rank is to add to its node.
  ByteView deliver(ByteView records) {
    if (cluster_.n_nodes() == 1) return records;
    if (!plan_.holdings.empty()) sort_into_parcels(records);
    std::vector<ByteView> outgoing(cluster_.world.size());
    for (int node = 0; node < cluster_.n_nodes(); ++node) {
      const std::vector<int>& ranks = cluster_.ranks_of_node[node];
      const int receiver =
          node == cluster_.node_index ? cluster_.world.rank() : ranks[cluster_.world.rank() % ranks.size()];
      outgoing[receiver] = plan_.holdings.empty() ? records : parcels_[node];
    }
    cluster_.world.exchange(outgoing, inbox_);
    return inbox_;
  }

 private:
  void sort_into_parcels(ByteView records) {
    using Placed = std::pair<Index, Record>;
    std::vector<Placed> by_slot;
    for_each_record(records,
                    [&](const Record& row) { by_slot.emplace_back(plan_.shuffle.inverse(row.key), row); });
    std::ranges::sort(by_slot, {}, &Placed::first);
    for (Bytes& parcel : parcels_) parcel.clear();
    for (const Holding& holding : plan_.holdings) {
      auto row = std::ranges::lower_bound(by_slot, holding.slots.begin, {}, &Placed::first);
      for (; row != by_slot.end() && row->first < holding.slots.end; ++row)
        append_record(parcels_[holding.node], row->second);
    }
  }

  const ResidentPlan& plan_;
  const Cluster& cluster_;
  std::vector<Bytes> parcels_;  // by node
  Bytes inbox_;
};

// The coded size is not known until all is read, so rows go into a list of windows that grows by rounds.
class ResidentRows final : public Rows {
 public:
  ResidentRows(CountReader& counts, const ResidentPlan& plan, const Cluster& cluster, ThreadTeam& team,
               Reporter& reporter)
      : code_(counts.survey().code), places_(cluster, counts.n_cells(), "the cells' offsets") {
    const Index n_cells = counts.n_cells();
    places_.fill(cluster.node, absent);
    const SharedArray<std::uint8_t> is_empty(cluster, n_cells, "marks on the cells");
    is_empty.fill(cluster.node, 0);

    Index held_slots = plan.holdings.empty() ? n_cells : 0;
    for (const Holding& holding : plan.holdings)
      held_slots += holding.node == cluster.node_index ? holding.slots.size() : 0;
    const double share = static_cast<double>(held_slots) / static_cast<double>(n_cells);
    expected_bytes_ =
        static_cast<Index>(1.02 * share * static_cast<double>(counts.survey().coded_bytes + 2 * n_cells));

    // A round must fit a window, at the code's worst.
    const Index most =
        std::max<Index>(1, max_window_bytes() / (CountCode::max_row_bytes(1) * cluster.world.size()));
    Courier courier(plan, cluster);
    totals_ = read_in_rounds(counts, std::min(plan.slab_nonzeros, most), cluster.world, team, reporter,
                             [&](ByteView records) {
                               for_each_record(records, [&](const Record& row) {
                                 if (CountCode::nonzeros(row.payload) == 0)
                                   is_empty[plan.shuffle.inverse(row.key)] = 1;
                               });
                               add(courier.deliver(records), plan.max_node_bytes, cluster);
                             });
    for (const auto& window : windows_) window.publish();
    places_.publish();
    unite_marks(is_empty, cluster);
    empty_slots_ = list_marked(is_empty, cluster, "the list of empty cells");
  }

  const CountCode& code() const override { return code_; }
  const CountTotals& totals() const override { return totals_; }
  std::span<const Index> empty_slots() const override { return empty_slots_.values(); }
  Index node_bytes() const override { return row_bytes_ + places_.bytes(); }

  void locate(CellList cells, std::span<ByteView> rows) override {
    // In two passes, so that the cache misses of each overlap.
    for (std::size_t i = 0; i < cells.size(); ++i) {
      const Index place = places_[cells[i]];
      if (place == absent) fail("Cell {} is not on this node. This is a fault in syncyte.", cells[i]);
      rows[i] = windows_[place / window_step].values().subspan(place % window_step);
      __builtin_prefetch(rows[i].data());
    }
    for (ByteView& row : rows) {
      ByteReader in(row);
      row = take_sized(in);
      for (std::size_t line = 64; line < std::min<std::size_t>(row.size(), 512); line += 64)
        __builtin_prefetch(&row[line]);
    }
  }

 private:
  static constexpr Index absent = -1;
  static constexpr Index window_step = Index{1} << 40;

  // Collective over the world.
  void add(ByteView records, Index max_node_bytes, const Cluster& cluster) {
    Index own_bytes = 0;
    for_each_record(records, [&](const Record& row) {
      own_bytes += varint_bytes(row.payload.size()) + std::ssize(row.payload);
    });
    const std::vector<Index> sizes = cluster.node.gather_all(own_bytes);
    const Index round_bytes = std::reduce(sizes.begin(), sizes.end());
    agree(cluster.world, [&] {
      if (row_bytes_ + round_bytes <= max_node_bytes) return;
      refuse(
          "The counts take more room than a sample of them showed, and pass the {} that {} has for them. "
          "Give "
          "--placement stream, more memory, or more nodes.",
          format_bytes(max_node_bytes), host_name());
    });
    make_room(round_bytes, cluster);

    Index offset = used_ + std::reduce(sizes.begin(), sizes.begin() + cluster.node.rank());
    std::uint8_t* const window = windows_[current_].values().data();
    for_each_record(records, [&](const Record& row) {
      places_[row.key] = current_ * window_step + offset;
      offset =
          std::ranges::copy(row.payload, write_varint(window + offset, std::ssize(row.payload))).out - window;
    });
    used_ += round_bytes;
    row_bytes_ += round_bytes;
  }

  // Pages of a window that are never written take no memory. A node that needs no window takes an empty one.
  void make_room(Index round_bytes, const Cluster& cluster) {
    const bool fits = !windows_.empty() && used_ + round_bytes <= windows_[current_].size();
    if (cluster.world.all(fits)) return;
    const Index wanted =
        std::min(max_window_bytes(), std::max(expected_bytes_ - row_bytes_, row_bytes_ / 32));
    windows_.emplace_back(cluster, fits ? 0 : std::max(round_bytes, wanted), "the counts");
    if (fits) return;
    current_ = std::ssize(windows_) - 1;
    used_ = 0;
  }

  CountCode code_;
  CountTotals totals_;
  SharedArray<Index> places_;  // by cell: its window times window_step, plus its offset there
  SharedArray<Index> empty_slots_;
  std::vector<SharedArray<std::uint8_t>> windows_;
  Index current_ = 0;
  Index used_ = 0;  // of the current window
  Index row_bytes_ = 0;
  Index expected_bytes_ = 0;
};

}  // namespace

std::unique_ptr<Rows> load_resident_rows(CountReader& counts, const ResidentPlan& plan,
                                         const Cluster& cluster, ThreadTeam& team, Reporter& reporter) {
  return std::make_unique<ResidentRows>(counts, plan, cluster, team, reporter);
}

}  // namespace syncyte
