#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "engine/engines.hpp"
#include "engine/gpu_options.hpp"
#include "parallel/cluster.hpp"

namespace syncyte {

// What each node holds: every cell, the cells of its own ranks, or a buffer over a packed file.
enum class Placement : std::uint8_t { automatic, replicate, shard, stream };
constexpr auto names_of(Placement /*tag*/) {
  return std::array{"auto", "replicate", "shard", "stream"};
}

// How a command runs, as opposed to what it computes.
struct RunOptions {
  EngineKind engine = EngineKind::automatic;
  std::string device = "auto";
  Precision precision = Precision::automatic;
  std::string simd;              // by default the best there is
  std::optional<Index> threads;  // on each rank
  Placement placement = Placement::automatic;
  std::optional<Index> max_memory;               // bytes on each node
  std::string scratch;                           // by default beside the output
  std::optional<double> checkpoint_every = 600;  // seconds
  std::optional<double> max_time;
  bool resume = false;
  bool overwrite = false;
  bool report = true;  // whether a run writes report.html
  std::string config;  // the file that gave these options, which no output may replace

  template <class Self, class Visit>
  static void fields(Self& self, Visit&& visit) {
    visit("engine", self.engine);
    visit("device", self.device);
    visit("precision", self.precision);
    visit("simd", self.simd);
    visit("threads", self.threads);
    visit("placement", self.placement);
    visit("max_memory", self.max_memory);
    visit("scratch", self.scratch);
    visit("checkpoint_every", self.checkpoint_every);
    visit("max_time", self.max_time);
    visit("resume", self.resume);
    visit("overwrite", self.overwrite);
    visit("report", self.report);
  }
};

// Each is collective over the world.
int choose_threads(const RunOptions& options, const Cluster& cluster);
// What this node may use from now on, given that the run already holds `held_bytes` there.
Index memory_budget(const RunOptions& options, const Cluster& cluster, Index held_bytes,
                    Index private_bytes = 0);
// The same under `ulimit -v`, which holds for each rank: all of them map what is shared, but none maps the
// `private_bytes` that each other rank of the node has. Nothing if there is no such limit.
std::optional<Index> mappable_budget(const Cluster& cluster, Index held_bytes, Index private_bytes);
// A folder in which this rank can write temporary files: --scratch, else `beside_output` if this node has it.
// Windows that /dev/shm has no room for go there too.
std::filesystem::path choose_scratch(const RunOptions& options, const std::filesystem::path& beside_output,
                                     const Cluster& cluster);

}  // namespace syncyte
