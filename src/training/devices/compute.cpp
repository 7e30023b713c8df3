#include "training/devices/compute.hpp"

#include "core/stopwatch.hpp"
#include "core/text.hpp"
#include "parallel/watchdog.hpp"
#include "reducer/host_learner.hpp"
#include "training/devices/self_check.hpp"

namespace syncyte {
namespace {

EngineKind agree_on_engine(const RunOptions& options, const ModelOptions& model, bool has_size_factor,
                           const Communicator& world) {
  EngineKind engine = EngineKind::cpu;
  agree(world, [&] {
    engine = choose_engine(options.engine, model, has_size_factor);
    if (!options.simd.empty()) use_simd_target(options.simd);
  });
  return engine;
}

}  // namespace

Compute::Compute(const RunOptions& options, const ModelOptions& model, bool has_size_factor,
                 const Cluster& cluster, Reporter& reporter)
    : cluster_(cluster),
      reporter_(reporter),
      engine_(agree_on_engine(options, model, has_size_factor, cluster.world)),
      on_cpus_(beyond_cpu_engine(model, has_size_factor) ? EngineKind::torch : EngineKind::cpu),
      gpu_(options, cluster, reporter),
      chooses_precision_(options.precision == Precision::automatic) {
  if (gpu_ && engine_ == EngineKind::cpu) engine_ = EngineKind::cuda;
  if (engine_ == EngineKind::torch && options.engine == EngineKind::automatic) {
    const char* const fused = gpu_ ? "cuda" : "cpu";
    const auto obstacle = beyond_cpu_engine(model, has_size_factor);
    reporter.say(
        obstacle
            ? fmt::format(
                  "The {} engine does not cover {}; using the torch engine, which is several times slower.",
                  fused, *obstacle)
            : fmt::format("With --use-observed-lib-size false, the default is the torch engine. --engine {} "
                          "is several times faster.",
                          fused));
  }
  if (engine_ == EngineKind::torch) settle_torch_device();

  if (!chooses_precision_) precision_ = options.precision;
  agree(cluster.world, [&] {
    const bool is_on_cpu_too = precision_ == Precision::bf16;
    if (precision_ == Precision::fp32 || (is_on_cpu_too && engine_ == EngineKind::cpu)) return;
    if (engine_ != EngineKind::cuda)
      refuse("--precision {} needs the {}cuda engine, and this run has the {} engine. Leave --precision out.",
             name_of(precision_), is_on_cpu_too ? "cpu or " : "", name_of(engine_));
    if (const GpuInfo& gpu = gpu_.info().value(); gpu.compute_capability < 80)
      refuse("{} has no {} arithmetic. Leave --precision out.", gpu.name, name_of(precision_));
  });
  if (engine_ == EngineKind::cpu && precision_ == Precision::bf16 &&
      !cluster.world.all(bf16_speed() != Bf16Speed::emulated))
    reporter.warn("Without AVX-512's bf16 instructions, --precision bf16 is slower than fp32. Leave it out.");
}

void Compute::suit_schedule(ScheduleKind schedule) {
  if (chooses_precision_ && schedule == ScheduleKind::fast && engine_ == EngineKind::cpu &&
      cluster_.world.all(bf16_speed() == Bf16Speed::faster))
    precision_ = Precision::bf16;
  // Skipping takes a load for every multiplication. Where loads are slow, that repays only the fast
  // schedule, whose high learning rate leaves more units at zero.
  skips_zero_units_ = schedule == ScheduleKind::fast || !cluster_.world.all(has_slow_vector_loads());
}

void Compute::settle_torch_device() {
  bool has_cuda = false;
  agree(cluster_.world, [&] { has_cuda = torch_has_cuda(); });
  if (!gpu_ || cluster_.world.all(has_cuda)) return;
  reporter_.warn(
      "This build's LibTorch has no CUDA, so the torch engine runs on the CPUs. Run jobs/setup.sh cuda to "
      "mend that.");
  gpu_.give_up();
}

std::string Compute::describe() const {
  return fmt::format("{} engine{}", name_of(engine_),
                     gpu_ ? " on " + printable(gpu_.info().value().name) : "");
}

void Compute::use_cpus() {
  gpu_.give_up();
  engine_ = on_cpus_;
  precision_ = Precision::fp32;
}

void Compute::fall_back(const std::string& fault) {
  bool has_torch = false;
  try {
    has_torch = engine_ == EngineKind::cuda && torch_has_cuda();
  } catch (const InputError&) {
    has_torch = false;  // a build without LibTorch
  }
  const std::string failed = describe();
  if (cluster_.world.all(has_torch)) {
    engine_ = EngineKind::torch;
    precision_ = Precision::fp32;
  } else {
    use_cpus();
  }
  reporter_.warn(
      fmt::format("The {} failed its check against the CPUs: {}. Going on with the {}, which is slower. "
                  "Please report this.",
                  failed, fault, describe()));
}

GpuOptions Compute::gpu_options() const {
  GpuOptions options{precision_, gpu_.ranks_on_gpu()};
  if (engine_ == EngineKind::torch)
    options.make_other_engine = [](const EngineSetup& setup) { return make_torch_engine(setup); };
  return options;
}

Compute::NcclTrial Compute::try_nccl(Index n) const {
  if (!gpu_ || gpu_.any_is_shared() || cluster_.world.size() == 1) return {};
  const BoundedPhase phase("a trial of NCCL");
  NcclTrial trial;
  try {
    trial.seconds = gpu_.module().time_sum(gpu_.peers(true), n);
  } catch (const std::exception& error) {
    trial.fault = error.what();
  }
  trial.fault = first_fault(trial.fault, cluster_.world);
  if (!trial.fault.empty()) return {.fault = trial.fault};
  return {cluster_.world.combine(trial.seconds.value_or(0), Combine::max)};
}

bool Compute::choose_nccl(Index n_weights) const {
  if (gpu_.any_is_shared())
    reporter_.warn(
        "Some ranks share a GPU, so gradients go through MPI and not NCCL, which is slower. Run one rank for "
        "each GPU.");
  const NcclTrial trial = try_nccl(std::min<Index>(n_weights, 1 << 22));
  if (!trial.fault.empty())
    reporter_.warn(
        fmt::format("Gradients go through MPI and not NCCL, which is slower. {} {}", trial.fault, nccl_cure));
  return trial.seconds.has_value();
}

std::string Compute::check(Learner& learner, const LearnerSetup& setup, const Snapshot& start,
                           Sampler& sampler) const {
  set_phase("the check of the GPUs");
  return check_learner(learner, {setup, start, sampler, precision_, on_cpus_, engine_ == EngineKind::cuda},
                       cluster_);
}

std::unique_ptr<Learner> Compute::try_learner(const LearnerSetup& setup, const Snapshot& start,
                                              Sampler& sampler, bool use_nccl) {
  const Communicator& world = cluster_.world;
  std::unique_ptr<GpuLearner> learner;
  try {
    agree(world, [&] { learner = gpu_.module().make_learner(setup, gpu_options()); });
    {
      const BoundedPhase phase("the start of NCCL and the CUDA graphs");
      // Its one call of MPI comes before anything that can fail on some ranks only.
      agree(world, [&] { learner->connect(gpu_.peers(use_nccl)); });
    }
    const Stopwatch watch;
    const std::string fault = check(*learner, setup, start, sampler);
    if (fault.empty()) {
      reporter_.say(fmt::format("The {} agrees with the CPUs on trial steps, which took {}.", describe(),
                                format_duration(watch.seconds())));
      return learner;
    }
    fall_back(fault);
  } catch (const AgreedError& error) {
    gpu_.module().abandon();
    gpu_.give_up_after(error);
    use_cpus();
  }
  return nullptr;
}

std::unique_ptr<Learner> Compute::make_learner(const LearnerSetup& setup, const Snapshot& start,
                                               Sampler& sampler) {
  const bool use_nccl = gpu_ && choose_nccl(setup.layout.n_weights);
  while (gpu_) {
    if (std::unique_ptr<Learner> learner = try_learner(setup, start, sampler, use_nccl)) return learner;
  }
  LearnerSetup on_host = setup;
  on_host.host_precision = precision_;
  on_host.host_skips_zero_units = skips_zero_units_;
  return make_host_learner(engine_, on_host, cluster_);
}

void Compute::check_again(Learner& learner, const LearnerSetup& setup, const Snapshot& now,
                          Sampler& sampler) const {
  if (!gpu_) return;
  const std::string fault = check(learner, setup, now, sampler);
  if (fault.empty()) return learner.load(now);
  throw AgreedError(
      fmt::format(
          "The {} no longer agrees with the CPUs: {}. What it has learnt since the last checkpoint is not "
          "saved. Check the GPUs with nvidia-smi, then go on with --resume, on others or with --device cpu.",
          describe(), fault),
      false);
}

std::unique_ptr<Engine> Compute::try_engine(const EngineSetup& setup, Index max_blocks, CellList trial) {
  std::unique_ptr<Engine> engine;
  std::string fault;
  try {
    agree(cluster_.world, [&] {
      engine = gpu_.module().make_engine(setup, max_blocks, gpu_options());
      fault =
          compare_engines(*engine, *syncyte::make_engine(on_cpus_, setup), setup.layout, trial, precision_);
    });
  } catch (const AgreedError& error) {
    gpu_.give_up_after(error);
    use_cpus();
    return nullptr;
  }
  fault = first_fault(fault, cluster_.world);
  if (fault.empty()) return engine;
  fall_back(fault);
  return nullptr;
}

std::unique_ptr<Engine> Compute::make_engine(const EngineSetup& setup, Index max_blocks, CellList trial) {
  std::unique_ptr<Engine> engine;
  while (gpu_ && !engine) engine = try_engine(setup, max_blocks, trial);
  if (!engine) agree(cluster_.world, [&] { engine = syncyte::make_engine(engine_, setup); });
  return engine;
}

}  // namespace syncyte
