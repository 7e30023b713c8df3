#pragma once

#include <filesystem>
#include <optional>

#include "core/reporter.hpp"
#include "core/thread_team.hpp"
#include "io/bytes/input_watch.hpp"
#include "parallel/cluster.hpp"

namespace syncyte {

// What reading has to work with.
struct DataContext {
  const Cluster& cluster;
  ThreadTeam& team;
  Reporter& reporter;
  std::filesystem::path scratch;    // a folder for temporary files
  std::optional<Index> max_memory;  // bytes on each node
  std::shared_ptr<InputWatch> watch = std::make_shared<InputWatch>();
};

}  // namespace syncyte
