#pragma once

#include <cstdint>
#include <map>

#include "parallel/communicator.hpp"

namespace syncyte {

// How many labelled cells of each given class have each predicted class. Only pairs that occur are held.
class Confusion {
 public:
  struct Cells {
    Index all = 0;
    Index validation = 0;
  };
  using Pair = std::pair<std::int32_t, std::int32_t>;  // given, predicted

  void add(Pair classes, bool validates) {
    Cells& cells = pairs_[classes];
    ++cells.all;
    cells.validation += validates ? 1 : 0;
  }
  // Collective. Leaves all ranks' counts with the first.
  void collect(const Communicator& ranks);

  const std::map<Pair, Cells>& pairs() const { return pairs_; }

 private:
  std::map<Pair, Cells> pairs_;
};

}  // namespace syncyte
