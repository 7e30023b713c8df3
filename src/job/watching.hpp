#pragma once

#include "io/bytes/input_watch.hpp"
#include "parallel/agreement.hpp"

// What every command does with its InputWatch. Both calls are collective.
namespace syncyte {

// A file that is being written again looks damaged. So if `work` fails, a change is reported in its place.
inline void while_reading(const InputWatch& watch, const Communicator& ranks,
                          const std::function<void()>& work) {
  try {
    work();
  } catch (const AgreedError&) {
    agree(ranks, [&] { watch.require_same_files(); });
    throw;
  }
}

// Once the command has all that it needs of its inputs. Refuses one that has changed.
inline void finish_reading(InputWatch& watch, const Communicator& ranks) {
  agree(ranks, [&] {
    watch.require_same_files();
    watch.require_same_addresses();
  });
  watch.stop();
}

}  // namespace syncyte
