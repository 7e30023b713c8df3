#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "syncyte/engine/engines.hpp"
#include "syncyte/parallel/cluster.hpp"

namespace syncyte {

// What each node holds: every cell, the cells of its own ranks, or a buffer over a packed file.
enum class Placement : std::uint8_t { automatic, replicate, shard, stream };
constexpr auto names_of(Placement /*tag*/) {
  return std::array{"auto", "replicate", "shard", "stream"};
}

enum class Precision : std::uint8_t { automatic, fp32 };
constexpr auto names_of(Precision /*tag*/) {
  return std::array{"auto", "fp32"};
}

// How a command runs, as opposed to what it computes.
struct RunOptions {
  EngineKind engine = EngineKind::automatic;
  Precision precision = Precision::automatic;
  std::string simd;              // by default the best there is
  std::optional<Index> threads;  // on each rank
  Placement placement = Placement::automatic;
  std::optional<Index> max_memory;  // bytes on each node
  std::string scratch;              // by default beside the output
  bool overwrite = false;

  template <class Self, class Visit>
  static void fields(Self& self, Visit&& visit) {
    visit("engine", self.engine);
    visit("precision", self.precision);
    visit("simd", self.simd);
    visit("threads", self.threads);
    visit("placement", self.placement);
    visit("max_memory", self.max_memory);
    visit("scratch", self.scratch);
    visit("overwrite", self.overwrite);
  }
};

// Each is collective over the world.
int choose_threads(const RunOptions& options, const Cluster& cluster);
// What this node may use from now on, given that the run already holds `held_bytes` there.
Index memory_budget(const RunOptions& options, const Cluster& cluster, Index held_bytes);
// A folder in which this rank can write temporary files: --scratch, else `beside_output` if this node has it.
std::filesystem::path choose_scratch(const RunOptions& options, const std::filesystem::path& beside_output,
                                     const Cluster& cluster);

}  // namespace syncyte
