#include "compute.hpp"

#include <dlfcn.h>

#include "self_check.hpp"
#include "syncyte/core/machine.hpp"
#include "syncyte/core/stopwatch.hpp"
#include "syncyte/core/text.hpp"
#include "syncyte/parallel/agreement.hpp"
#include "syncyte/parallel/watchdog.hpp"
#include "syncyte/reducer/host_learner.hpp"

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

Compute::Compute(const RunOptions& options, const ModelOptions& model, bool has_size_factor,
                 const Cluster& cluster, Reporter& reporter)
    : cluster_(cluster), reporter_(reporter) {
  agree(cluster.world, [&] {
    engine_ = choose_engine(options.engine, model, has_size_factor);
    if (!options.simd.empty()) use_simd_target(options.simd);
  });
  find_gpu(options);
  if (gpu_ && engine_ == EngineKind::cpu) engine_ = EngineKind::cuda;
  if (const auto obstacle = beyond_cpu_engine(model, has_size_factor);
      obstacle && options.engine == EngineKind::automatic) {
    reporter.say(
        fmt::format("The {} engine does not cover {}; using the torch engine, which is several times slower.",
                    gpu_ ? "cuda" : "cpu", *obstacle));
  }
  if (engine_ == EngineKind::torch) settle_torch_device();

  if (options.precision != Precision::automatic) precision_ = options.precision;
  agree(cluster.world, [&] {
    if (precision_ == Precision::fp32) return;
    if (engine_ != EngineKind::cuda)
      refuse("--precision {} needs the cuda engine, and this run has the {} engine. Leave --precision out.",
             name_of(precision_), name_of(engine_));
    if (gpu_ && gpu_->compute_capability < 80)
      refuse("{} has no {} arithmetic. Leave --precision out.", gpu_->name, name_of(precision_));
  });
}

void Compute::find_gpu(const RunOptions& options) {
  const std::string device = lower_case(options.device);
  const bool is_required = options.engine == EngineKind::cuda || (device != "auto" && device != "cpu");
  const bool is_barred = options.engine == EngineKind::cpu || device == "cpu";
  std::vector<int> ordinals;
  agree(cluster_.world, [&] {
    if (device != "cpu") ordinals = listed_gpus(device);
    if (is_required && is_barred)
      refuse("--engine {} does not run on --device {}. Leave one of them out.", name_of(options.engine),
             printable(options.device));
  });
  if (is_barred || (!is_required && cluster_.world.all(!has_gpu_driver()))) return;

  // Counting starts nothing on a GPU, so the first that a rank touches is its own.
  int ordinal = 0;
  try {
    agree(cluster_.world, [&] {
      if (!has_gpu_driver())
        refuse(
            "{} has no NVIDIA driver (libcuda.so.1). In a container, give Apptainer --nv or Docker --gpus.",
            host_name());
      module_ = load_gpu_module();
      const int count = module_->count_gpus();
      const int local_rank = cluster_.node.rank();
      ordinal = ordinals.empty() ? local_rank % count : ordinals[local_rank % ordinals.size()];
      if (ordinal >= count)
        refuse("--device names GPU {}, and {} shows {}, counted from 0.", ordinal, host_name(),
               counted(count, "GPU"));
      gpu_ = module_->bind(ordinal);
    });
  } catch (const AgreedError& error) {
    if (is_required)
      throw AgreedError(
          fmt::format("No GPU can be used: {} To use the CPUs, leave out --engine and --device.",
                      error.what()),
          error.is_input_error());
    why_no_gpu_ = error.what();
    reporter_.say("Using the CPUs, because no GPU can be used: " + why_no_gpu_);
    gpu_.reset();
    return;
  }
  const auto uuid = gpu_.value().uuid;
  ranks_on_gpu_ = static_cast<int>(std::ranges::count(cluster_.node.gather_all(uuid), uuid));
  use_nccl_ = cluster_.world.all(ranks_on_gpu_ == 1);
  if (!use_nccl_)
    reporter_.warn(
        "Some ranks share a GPU, so gradients go through MPI and not NCCL, which is slower. Run one rank for "
        "each GPU.");
}

void Compute::settle_torch_device() {
  bool has_cuda = false;
  agree(cluster_.world, [&] { has_cuda = torch_has_cuda(); });
  if (!gpu_ || cluster_.world.all(has_cuda)) return;
  reporter_.warn(
      "This build's LibTorch has no CUDA, so the torch engine runs on the CPUs. Run jobs/setup.sh cuda to "
      "mend that.");
  gpu_.reset();
}

std::string Compute::describe() const {
  return fmt::format("{} engine{}", name_of(engine_), gpu_ ? " on " + printable(gpu_->name) : "");
}

void Compute::fall_back(const std::string& fault) {
  reporter_.warn(
      fmt::format("The cuda engine failed its check against the cpu engine: {}. Going on with the torch "
                  "engine, which is slower. Please report this.",
                  fault));
  engine_ = EngineKind::torch;
  precision_ = Precision::fp32;
  settle_torch_device();
}

GpuOptions Compute::gpu_options() const {
  GpuOptions options{precision_, ranks_on_gpu_};
  if (engine_ == EngineKind::torch)
    options.make_other_engine = [](const EngineSetup& setup) { return make_torch_engine(setup); };
  return options;
}

GpuPeers Compute::peers() const {
  const Communicator& world = cluster_.world;
  return {world.rank(),
          world.size(),
          use_nccl_,
          stall_seconds(),
          [&world](Bytes& bytes) { world.broadcast(bytes); },
          [&world](std::span<float> values) { world.combine_each(values, Combine::sum); }};
}

std::optional<double> Compute::time_nccl(Index n) const {
  if (!gpu_ || !use_nccl_) return std::nullopt;
  const BoundedPhase phase("a trial of NCCL");
  return cluster_.world.combine(module_->time_sum(peers(), n), Combine::max);
}

std::unique_ptr<Learner> Compute::start_learner(const LearnerSetup& setup) const {
  if (!gpu_) return make_host_learner(engine_, setup, cluster_);
  const Communicator& world = cluster_.world;
  std::unique_ptr<GpuLearner> learner;
  agree(world, [&] { learner = module_->make_learner(setup, gpu_options()); });
  const BoundedPhase phase("the start of NCCL and the CUDA graphs");
  learner->connect(peers());
  return learner;
}

std::unique_ptr<Learner> Compute::make_learner(const LearnerSetup& setup, const Snapshot& start,
                                               Sampler& sampler) {
  std::unique_ptr<Learner> learner = start_learner(setup);
  if (engine_ != EngineKind::cuda) return learner;
  set_phase("the check of the cuda engine");
  const Stopwatch watch;
  const std::string fault = check_learner(*learner, {setup, start, sampler, precision_}, cluster_);
  is_checked_ = true;
  if (fault.empty()) {
    reporter_.say(fmt::format("The cuda engine agrees with the cpu engine on a trial step, which took {}.",
                              format_duration(watch.seconds())));
    return learner;
  }
  learner.reset();
  fall_back(fault);
  return start_learner(setup);
}

std::unique_ptr<Engine> Compute::make_engine(const EngineSetup& setup, CellList trial) {
  std::unique_ptr<Engine> engine;
  std::string fault;
  agree(cluster_.world, [&] {
    engine = gpu_ ? module_->make_engine(setup, 1, gpu_options()) : syncyte::make_engine(engine_, setup);
    if (engine_ == EngineKind::cuda && !is_checked_)
      fault = compare_engines(*engine, *make_cpu_engine(setup), setup.layout, trial, precision_);
  });
  is_checked_ = true;
  fault = first_fault(fault, cluster_.world);
  if (fault.empty()) return engine;
  engine.reset();
  fall_back(fault);
  return make_engine(setup);
}

}  // namespace syncyte
