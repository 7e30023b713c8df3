#include "graph/base/crew.hpp"

#include <sys/mman.h>

#include <numeric>

#include "parallel/agreement.hpp"

namespace syncyte {
namespace {

Cluster sharing_surroundings(const Communicator& ranks, const Cluster& cluster) {
  Cluster node(ranks);
  node.surroundings = cluster.surroundings;
  return node;
}

}  // namespace

Crew::Crew(const Communicator& ranks, const Cluster& cluster, ThreadTeam& team)
    : node_(sharing_surroundings(ranks, cluster)),
      team_(team),
      n_workers_(ranks.combine<Index>(team.size(), Combine::sum)),
      next_task_(array<Index>(1)) {
  next_task_.fill(node_.node, 0);
}

// The arrays are read at random, which with small pages misses the address cache at every turn.
void Crew::prefer_huge_pages(std::span<std::byte> bytes) {
  constexpr std::size_t huge_page = 2 << 20;
  void* start = bytes.data();
  std::size_t size = bytes.size();
  if (std::align(huge_page, huge_page, start, size) != nullptr)
    madvise(start, size - size % huge_page, MADV_HUGEPAGE);
}

void Crew::for_tasks(Index n_tasks, const std::function<void(Index)>& work) {
  const auto take_tasks = [&](int thread) {
    for (Index task = 0; (task = add_atomically(next_task_[0], 1) - first_task_) < n_tasks;) {
      if (thread == 0 && watch_) watch_(done_ + (aim_ - done_) * static_cast<double>(task) / n_tasks);
      work(task);
    }
  };
  // No rank leaves this before all have entered it, so it is also the barrier after which they see the work.
  agree(ranks(), [&] {
    team_.run([&](int thread) {
      try {
        take_tasks(thread);
      } catch (...) {
        add_atomically(next_task_[0], n_tasks);
        throw;
      }
    });
  });
  first_task_ += n_tasks + n_workers_;
  done_ = aim_;
}

void Crew::for_ranges(Index size, Index grain, const std::function<void(Range)>& work) {
  const Range all{0, size};
  for_tasks(all.pieces(grain), [&](Index task) { work(all.piece(task, grain)); });
}

Index Crew::once(const std::function<Index()>& work) const {
  Index result = 0;
  on_first_rank(ranks(), [&] { result = work(); });
  return ranks().combine(result, Combine::sum);
}

void Crew::set_watch(std::function<void(double)> watch) {
  watch_ = std::move(watch);
  done_ = aim_ = 0;
}

Index sum_into_starts(const SharedArray<Index>& sizes, Crew& crew) {
  return crew.once([&] {
    sizes[0] = 0;
    const std::span<Index> all = sizes.values();
    std::partial_sum(all.begin(), all.end(), all.begin());
    return all.back();
  });
}

KeyGroups::KeyGroups(std::span<const PointId> keys, Index n_keys, Crew& crew)
    : starts(crew.filled<PointId>(n_keys + 1, 0)), members(crew.array<PointId>(std::ssize(keys))) {
  crew.once([&] {
    for (const PointId key : keys) {
      if (key >= 0) ++starts[key];
    }
    std::partial_sum(starts.values().begin(), starts.values().end(), starts.values().begin());
    for (Index i = std::ssize(keys) - 1; i >= 0; --i) {
      if (keys[i] >= 0) members[--starts[keys[i]]] = static_cast<PointId>(i);
    }
    return 0;
  });
}

}  // namespace syncyte
