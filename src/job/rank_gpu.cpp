#include "job/rank_gpu.hpp"

#include <dlfcn.h>

#include "core/machine.hpp"
#include "core/text.hpp"
#include "parallel/watchdog.hpp"

namespace syncyte {
namespace {

bool has_gpu_driver() {
  return dlopen("libcuda.so.1", RTLD_LAZY | RTLD_LOCAL) != nullptr;
}

GpuModule* load_gpu_module() {
  return reinterpret_cast<decltype(&syncyte_gpu_module)>(
      load_module("cuda", "syncyte_gpu_module", "Run jobs/setup.sh cuda."))();
}

// The GPUs that --device names: "1", "cuda:1" or "0,2". None means any.
std::vector<int> listed_gpus(const std::string& device) {
  std::vector<int> ordinals;
  if (device == "auto" || device == "cuda" || device == "gpu") return ordinals;
  for (std::size_t begin = 0, end = 0; end != std::string::npos; begin = end + 1) {
    end = device.find(',', begin);
    const std::string_view item = trim(std::string_view(device).substr(begin, end - begin));
    const double number = parse_number(item.substr(item.starts_with("cuda:") ? 5 : 0)).value_or(-1);
    if (!(number >= 0 && number < 1024) || number != std::floor(number))
      refuse("--device is {}. Give auto, cpu, cuda, or the numbers of GPUs, such as 0,1.", in_quotes(device));
    ordinals.push_back(static_cast<int>(number));
  }
  return ordinals;
}

}  // namespace

int count_gpus() {
  try {
    return has_gpu_driver() ? load_gpu_module()->count_gpus() : 0;
  } catch (const InputError&) {
    return 0;
  }
}

RankGpu::RankGpu(const RunOptions& options, const Cluster& cluster, Reporter& reporter)
    : cluster_(cluster), reporter_(reporter) {
  const std::string device = lower_case(options.device);
  is_required_ = options.engine == EngineKind::cuda || (device != "auto" && device != "cpu");
  const bool is_barred = options.engine == EngineKind::cpu || device == "cpu";
  std::vector<int> ordinals;
  agree(cluster.world, [&] {
    if (device != "cpu") ordinals = listed_gpus(device);
    if (is_required_ && is_barred)
      refuse("--engine {} does not run on --device {}. Leave one of them out.", name_of(options.engine),
             printable(options.device));
  });
  if (is_barred || (!is_required_ && cluster.world.all(!has_gpu_driver()))) return;

  try {
    agree(cluster.world, [&] { bind(ordinals); });
  } catch (const AgreedError& error) {
    if (is_required_)
      throw AgreedError(
          fmt::format("No GPU can be used: {} To use the CPUs, leave out --engine and --device.",
                      error.what()),
          error.is_input_error());
    why_none_ = error.what();
    reporter.say("Using the CPUs, because no GPU can be used: " + why_none_);
    give_up();
    return;
  }
  const auto uuid = info_.value().uuid;
  ranks_on_gpu_ = static_cast<int>(std::ranges::count(cluster.node.gather_all(uuid), uuid));
  any_is_shared_ = !cluster.world.all(ranks_on_gpu_ == 1);
}

// Counting starts nothing on a GPU, so the first that a rank touches is its own.
void RankGpu::bind(std::span<const int> ordinals) {
  if (!has_gpu_driver())
    refuse("{} has no NVIDIA driver (libcuda.so.1). In a container, give Apptainer --nv or Docker --gpus.",
           host_name());
  module_ = load_gpu_module();
  const int count = module_->count_gpus();
  const int local_rank = cluster_.surroundings->ranks_before + cluster_.node.rank();
  const int ordinal = ordinals.empty() ? local_rank % count : ordinals[local_rank % ordinals.size()];
  if (ordinal >= count)
    refuse("--device names GPU {}, and {} shows {}, counted from 0.", ordinal, host_name(),
           counted(count, "GPU"));
  info_ = module_->bind(ordinal);
}

GpuPeers RankGpu::peers(bool use_nccl) const {
  const Communicator& world = cluster_.world;
  return {world.rank(),
          world.size(),
          use_nccl,
          stall_seconds(),
          [&world](Bytes& bytes) { world.broadcast(bytes); },
          [&world](std::span<float> values) { world.combine_each(values, Combine::sum); }};
}

void RankGpu::give_up_after(const AgreedError& error) {
  if (is_required_) throw error;
  reporter_.warn(fmt::format("Going on with the CPUs, because the GPUs cannot be used: {}", error.what()));
  give_up();
}

}  // namespace syncyte
