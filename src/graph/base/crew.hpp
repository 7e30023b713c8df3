#pragma once

#include <atomic>

#include "core/thread_team.hpp"
#include "graph/base/points.hpp"
#include "parallel/shared_window.hpp"

namespace syncyte {

// All the threads of all the ranks of one node, working on arrays that they share. Work is cut into tasks by
// the size of the job alone, and no task reads what another of the same call writes. So results do not depend
// on the workers. Every call is collective over the node, and an error in a task is thrown on all its ranks.
class Crew {
 public:
  // `ranks` are on one node.
  Crew(const Communicator& ranks, const Cluster& cluster, ThreadTeam& team);

  const Communicator& ranks() const { return node_.world; }

  // Its contents start undefined.
  template <class T>
  SharedArray<T> array(Index size) const {
    SharedArray<T> values(node_, size, "the graph of the cells");
    prefer_huge_pages(std::as_writable_bytes(values.values()));
    return values;
  }

  template <class T>
  SharedArray<T> filled(Index size, T value) {
    SharedArray<T> values = array<T>(size);
    for_ranges(size, 1 << 16, [&](Range own) { std::ranges::fill(slice(values.values(), own), value); });
    return values;
  }

  void for_tasks(Index n_tasks, const std::function<void(Index)>& work);
  void for_ranges(Index size, Index grain, const std::function<void(Range)>& work);
  template <class Work>
  void for_each(Index size, const Work& work) {
    for_ranges(size, 1 << 12, [&](Range own) {
      for (Index i = own.begin; i < own.end; ++i) work(i);
    });
  }
  // One worker does it, and all get its result.
  Index once(const std::function<Index()>& work) const;

  // Each rank's main thread calls `watch` between tasks, with the share of the job that is done. It may
  // throw.
  void set_watch(std::function<void(double)> watch);
  // The next for_tasks takes the job to this share.
  void aim_for(double share) { aim_ = share; }

 private:
  static void prefer_huge_pages(std::span<std::byte> bytes);

  Cluster node_;
  ThreadTeam& team_;
  Index n_workers_;
  SharedArray<Index> next_task_;  // counted over all calls
  Index first_task_ = 0;
  std::function<void(double)> watch_;
  double done_ = 0;
  double aim_ = 0;
};

// Integers sum to the same in any order. Returns the former value.
template <class T>
T add_atomically(T& total, std::type_identity_t<T> amount) {
  return std::atomic_ref(total).fetch_add(amount, std::memory_order_relaxed);
}

// Turns sizes[1...] into the starts of consecutive runs, and returns the end of the last.
Index sum_into_starts(const SharedArray<Index>& sizes, Crew& crew);

// The places of each key, rising. A negative key is in no group.
struct KeyGroups {
  KeyGroups() = default;
  KeyGroups(std::span<const PointId> keys, Index n_keys, Crew& crew);

  Index size() const { return starts.size() - 1; }
  Range range(Index key) const { return {starts[key], starts[key + 1]}; }
  std::span<PointId> operator[](Index key) const { return slice(members.values(), range(key)); }

  SharedArray<PointId> starts;
  SharedArray<PointId> members;
};

}  // namespace syncyte
