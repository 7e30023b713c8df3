#include "io/bytes/node_file.hpp"
#include "io/matrices/matrices.hpp"
#include "parallel/agreement.hpp"

namespace syncyte {

SortedCopy SortedMatrix::sort_into(const std::shared_ptr<ScratchFile>& file, ThreadTeam* team) {
  // Sorted runs of 12 bytes an entry, then the copy with 8. The zeros of a dense array are not kept.
  if (layout() != "dense") require_room(context_.scratch->folder(), 20 * n_entries(), "--scratch");
  CellSorter sorter(n_cells(), context_.scratch->folder());
  scan(sorter, team);
  return sorter.finish(file);
}

const SortedCopy& SortedMatrix::copy(ThreadTeam* team) {
  Scratch& scratch = *context_.scratch;
  if (!copy_)
    copy_ = scratch.remember<SortedCopy>("sorted\n" + context_.key,
                                         [&] { return sort_into(scratch.file(), team); });
  return *copy_;
}

void SortedMatrix::read_offsets(Range cells, std::span<Index> out) {
  copy(nullptr).read_offsets(cells, out);
}

void SortedMatrix::read(Range cells, CsrRows& out, ThreadTeam& team) {
  copy(&team).read(cells, out);
}

void SortedMatrix::share(const Cluster& cluster, ThreadTeam& team) {
  if (cluster.world.all(cluster.node.size() == 1)) return agree(cluster.world, [&] { copy(&team); });
  Scratch& scratch = *context_.scratch;
  const auto shared = scratch.remember<SortedCopy>("shared\n" + context_.key, [&] {
    agree(cluster.world, [&] { scratch.folder(); });
    auto opened = file_of_node(scratch.folder(), cluster);
    const auto file = opened ? std::make_shared<ScratchFile>(std::move(*opened)) : nullptr;
    agree(cluster.world, [&] {
      if (file && cluster.node.is_first()) sort_into(file, &team);
    });
    return SortedCopy{file, 0, n_cells()};
  });
  if (shared->file) copy_ = scratch.remember<SortedCopy>("sorted\n" + context_.key, [&] { return *shared; });
}

}  // namespace syncyte
