#include <unistd.h>

#include <cstdlib>

#include "matrices.hpp"
#include "syncyte/core/text.hpp"
#include "syncyte/parallel/agreement.hpp"

namespace syncyte {
namespace {

// Collective over the world. One file for each node, which has a name only until the node's ranks have opened
// it.
std::shared_ptr<ScratchFile> scratch_file_of_node(Scratch& scratch, const Cluster& cluster) {
  std::string path;
  agree(cluster.world, [&] {
    if (!cluster.node.is_first()) return;
    path = (std::filesystem::absolute(scratch.folder()) / ".syncyte-XXXXXX").string();
    const int descriptor = mkstemp(path.data());
    if (descriptor < 0)
      refuse("No file can be written in {}. Give another --scratch.", printable(scratch.folder().string()));
    close(descriptor);
  });
  path = cluster.node.broadcast(path);
  std::shared_ptr<ScratchFile> file;
  try {
    agree(cluster.world, [&] {
      file = std::make_shared<ScratchFile>(cluster.node.is_first() ? BinaryFile::open_for_update(path)
                                                                   : BinaryFile::open(path));
    });
  } catch (const AgreedError&) {
    file.reset();  // the ranks of a node do not see the same folder
  }
  if (cluster.node.is_first()) unlink(path.c_str());
  return file;
}

}  // namespace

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
    const auto file = scratch_file_of_node(scratch, cluster);
    agree(cluster.world, [&] {
      if (file && cluster.node.is_first()) sort_into(file, &team);
    });
    return SortedCopy{file, 0, n_cells()};
  });
  if (shared->file) copy_ = scratch.remember<SortedCopy>("sorted\n" + context_.key, [&] { return *shared; });
}

}  // namespace syncyte
