#include "training/run/confusion.hpp"

#include "job/shared_output.hpp"

namespace syncyte {

void Confusion::collect(const Communicator& ranks) {
  Bytes own;
  for (const auto& [classes, cells] : std::exchange(pairs_, {})) {
    append_value(own, classes.first);
    append_value(own, classes.second);
    append_value(own, cells);
  }
  send_in_turn(ranks, own, [this](int /*rank*/, ByteView bytes) {
    for (ByteReader in(bytes); !in.done();) {
      Cells& sums = pairs_[Pair{in.value<std::int32_t>(), in.value<std::int32_t>()}];
      const auto cells = in.value<Cells>();
      sums.all += cells.all;
      sums.validation += cells.validation;
    }
  });
}

}  // namespace syncyte
