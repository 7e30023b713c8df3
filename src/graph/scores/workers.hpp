#pragma once

#include <vector>

#include "core/thread_team.hpp"
#include "parallel/agreement.hpp"

namespace syncyte {

// The ranks and threads between which the report's work is shared.
struct ReportWorkers {
  const Communicator& ranks;
  ThreadTeam& team;

  Range own_part(Index n) const { return Range{0, n}.part(ranks.rank(), ranks.size()); }

  // Collective. Every rank's values, in rank order.
  template <class T>
  std::vector<T> join(std::vector<T> own) const {
    if (ranks.size() == 1) return own;
    const Bytes bytes = ranks.join_all(bytes_of(std::span(own)));

    own.resize(bytes.size() / sizeof(T));
    std::ranges::copy(bytes, writable_bytes_of(std::span(own)).begin());
    return own;
  }

  // Collective. `n` rows, on every rank. Each thread calls fill(rows, out) once, for a part of them.
  template <class Row, class Fill>
  std::vector<Row> make_rows(Index n, const Fill& fill) const {
    const Range own = own_part(n);
    std::vector<Row> rows;
    agree(ranks, [&] {
      rows.resize(n);
      team.run([&](int thread) {
        const Range part = own.part(thread, team.size());
        fill(part, slice(rows, part));
      });
    });
    ranks.merge(writable_bytes_of(std::span(rows)));
    return rows;
  }
};

}  // namespace syncyte
