#include "training/data/cell_split.hpp"

#include "parallel/agreement.hpp"
#include "store/cell_selection.hpp"

namespace syncyte {

CellSplit::CellSplit(const Permutation& shuffle, std::span<const Index> empty_slots,
                     std::span<const std::uint8_t> marks, const TrainingOptions& options,
                     const Cluster& cluster) {
  std::span<const Index> unused = empty_slots;
  if (!marks.empty()) {
    const CellMarks is_unused(cluster, shuffle.size(), "marks on the cells");
    const Range own = Range{0, shuffle.size()}.part(cluster.node.rank(), cluster.node.size());
    for (Index slot = own.begin; slot < own.end; ++slot)
      is_unused[slot] = marks[shuffle(slot)] == 0 || std::ranges::binary_search(empty_slots, slot) ? 1 : 0;
    is_unused.publish();
    unused_slots_ = list_marked(is_unused, cluster, "the list of unused cells");
    unused = unused_slots_.values();
  }
  const SplitOptions sizes{options.train_size, options.batch_size,
                           options.blocks_per_step.value_or(cluster.world.size()), options.validation_slots};
  agree(cluster.world, [&] { split_ = std::make_unique<Split>(shuffle, unused, sizes); });
}

}  // namespace syncyte
