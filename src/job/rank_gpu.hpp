#pragma once

#include "core/reporter.hpp"
#include "job/run_options.hpp"
#include "parallel/agreement.hpp"
#include "reducer/gpu_module.hpp"

namespace syncyte {

// Those that this process sees and this build can use. It starts nothing on them.
int count_gpus();

// This rank's GPU. All ranks have one, or none has.
class RankGpu {
 public:
  // Collective over the world. Refuses a device that the options require, and that is not to be had.
  RankGpu(const RunOptions& options, const Cluster& cluster, Reporter& reporter);

  explicit operator bool() const { return info_.has_value(); }
  const std::optional<GpuInfo>& info() const { return info_; }
  GpuModule& module() const { return *module_; }
  bool is_required() const { return is_required_; }
  // Empty unless a driver was found, and no GPU could be used.
  const std::string& why_none() const { return why_none_; }
  int ranks_on_gpu() const { return ranks_on_gpu_; }
  bool any_is_shared() const { return any_is_shared_; }
  GpuPeers peers(bool use_nccl) const;

  // The ranks go on without their GPUs.
  void give_up() { info_.reset(); }
  // The same, with a warning, after an error on any of them. If they are required, it throws the error again.
  void give_up_after(const AgreedError& error);

 private:
  void bind(std::span<const int> ordinals);

  const Cluster& cluster_;
  Reporter& reporter_;
  GpuModule* module_ = nullptr;
  std::optional<GpuInfo> info_;
  std::string why_none_;
  bool is_required_ = false;
  bool any_is_shared_ = false;
  int ranks_on_gpu_ = 1;
};

}  // namespace syncyte
