#include "job/run_options.hpp"

#include "core/machine.hpp"
#include "core/text.hpp"
#include "io/bytes/files.hpp"
#include "parallel/agreement.hpp"

namespace syncyte {

int choose_threads(const RunOptions& options, const Cluster& cluster) {
  constexpr int most_default_threads = 64;
  agree(cluster.world, [&] { require_between("--threads", options.threads.value_or(1), 1, 256); });
  const Index fewest_cpus = cluster.world.combine(std::ssize(allowed_cpus()), Combine::min);
  if (options.threads > fewest_cpus) {
    cluster.surroundings->warn(fmt::format(
        "--threads is {}, and a rank may run on only {}, so its threads will wait for one another. Leave "
        "--threads out, or give mpirun --bind-to none or srun a larger --cpus-per-task.",
        options.threads.value(), counted(fewest_cpus, "CPU")));
  }
  return static_cast<int>(options.threads.value_or(std::min(most_default_threads, cluster.share_of_cpus())));
}

std::optional<Index> mappable_budget(const Cluster& cluster, Index held_bytes, Index private_bytes) {
  constexpr Index unlimited = Index{1} << 62;
  // For MPI's own maps, and for buffers that are reserved and not filled.
  constexpr Index margin = 48 << 20;
  const Index room =
      cluster.node.combine(mappable_bytes(cluster.node.size() > 1).value_or(unlimited), Combine::min);
  if (room == unlimited) return std::nullopt;
  return std::max<Index>(0, room - margin) / 10 * 9 + held_bytes + (cluster.node.size() - 1) * private_bytes;
}

Index memory_budget(const RunOptions& options, const Cluster& cluster, Index held_bytes,
                    Index private_bytes) {
  // A tenth is left for the system, and for what the plan leaves out.
  const Index available = cluster.node.combine(available_memory_bytes() / 10 * 9 + held_bytes, Combine::min);
  return std::min({available, options.max_memory.value_or(available),
                   mappable_budget(cluster, held_bytes, private_bytes).value_or(available)});
}

std::filesystem::path choose_scratch(const RunOptions& options, const std::filesystem::path& beside_output,
                                     const Cluster& cluster) {
  std::filesystem::path scratch = options.scratch;
  agree(cluster.world, [&] {
    if (scratch.empty()) scratch = beside_output.empty() ? "." : beside_output;
    if (options.scratch.empty() && !std::filesystem::exists(scratch))
      scratch = std::filesystem::temp_directory_path();
    require_writable_directory(scratch, "--scratch");
  });
  cluster.surroundings->scratch = scratch;
  return scratch;
}

}  // namespace syncyte
