#include "core/machine.hpp"

#include <sched.h>
#include <unistd.h>

#include <sys/resource.h>
#include <algorithm>
#include <array>
#include <cmath>
#include <fstream>
#include <limits>
#include <sstream>
#include <thread>
#include <utility>

#include "core/text.hpp"

namespace syncyte {
namespace {

namespace fs = std::filesystem;

// The rest of the first line of `file` that starts with `key`.
std::optional<std::string> text_after(const fs::path& file, std::string_view key) {
  std::ifstream in(file);
  for (std::string line; std::getline(in, line);) {
    if (line.starts_with(key)) return std::string(trim(std::string_view(line).substr(key.size())));
  }
  return std::nullopt;
}

std::optional<double> number_after(const fs::path& file, std::string_view key = "") {
  const auto text = text_after(file, key);
  return text ? parse_number(text->substr(0, text->find(' '))) : std::nullopt;
}

Index kibibytes_after(const fs::path& file, std::string_view key) {
  return static_cast<Index>(number_after(file, key).value_or(0)) * 1024;
}

template <class T>
void tighten(std::optional<T>& limit, T value) {
  limit = std::min(limit.value_or(value), value);
}

void read_group(const fs::path& group, GroupLimits& limits) {
  auto quota = number_after(group / "cpu.cfs_quota_us");
  auto period = number_after(group / "cpu.cfs_period_us");
  if (const auto both = text_after(group / "cpu.max", "")) {
    quota = number_after(group / "cpu.max");
    period = parse_number(both->substr(both->find(' ') + 1));
  }
  if (quota && period && *quota > 0 && *period > 0) tighten(limits.cpus, *quota / *period);

  const bool version_1 = fs::exists(group / "memory.limit_in_bytes");
  const auto limit = number_after(group / (version_1 ? "memory.limit_in_bytes" : "memory.max"));
  if (!limit || *limit > 1e18) return;  // version 1 writes "no limit" as a huge number
  const auto statistic = [&](const std::string& name) {
    return number_after(group / "memory.stat", (version_1 ? "total_" : "") + name + ' ').value_or(0);
  };
  const double used =
      number_after(group / (version_1 ? "memory.usage_in_bytes" : "memory.current")).value_or(0);
  const double reclaimable = statistic("inactive_file") + statistic("active_file");
  tighten(limits.free_bytes, static_cast<Index>(std::max(0.0, *limit - std::max(0.0, used - reclaimable))));
}

}  // namespace

std::vector<int> allowed_cpus() {
  std::array<cpu_set_t, 8> mask{};  // room for 8,192 CPUs
  if (sched_getaffinity(0, sizeof(mask), mask.data()) != 0) return {0};
  std::vector<int> cpus;
  for (int cpu = 0; std::cmp_less(cpu, 8 * sizeof(mask)); ++cpu) {
    if (CPU_ISSET_S(cpu, sizeof(mask), mask.data())) cpus.push_back(cpu);
  }
  return cpus;
}

std::vector<int> permitted_cpus() {
  std::vector<int> cpus;
  // The kernel narrows a mask to what is permitted, and each thread has its own.
  std::thread([&] {
    std::array<cpu_set_t, 8> mask{};
    for (std::size_t cpu = 0; cpu < 8 * sizeof(mask); ++cpu) CPU_SET_S(cpu, sizeof(mask), mask.data());
    sched_setaffinity(0, sizeof(mask), mask.data());
    cpus = allowed_cpus();
  }).join();
  return cpus;
}

double cpu_limit() {
  return std::min(group_limits().cpus.value_or(INFINITY),
                  positive_variable("SLURM_CPUS_ON_NODE").value_or(INFINITY));
}

CpuTicks cpu_ticks(std::span<const int> cpus, const fs::path& root) {
  CpuTicks ticks;
  std::ifstream in(root / "proc/stat");
  for (std::string line; std::getline(in, line) && line.starts_with("cpu");) {
    std::istringstream fields(line.substr(3));
    int cpu = 0;
    if (line[3] == ' ' || !(fields >> cpu) || !std::ranges::binary_search(cpus, cpu)) continue;
    // User, nice, system, idle, waiting for a disk, interrupts of two kinds, and taken by the hypervisor.
    for (int column = 0; column < 8; ++column) {
      double value = 0;
      fields >> value;
      ticks.all += value;
      if (column != 3 && column != 4) ticks.busy += value;
    }
  }
  return ticks;
}

std::optional<double> positive_variable(const char* name) {
  const char* const text = std::getenv(name);
  const double value = text == nullptr ? 0 : parse_number(text).value_or(0);
  return value > 0 && value < 1e12 ? std::optional(value) : std::nullopt;
}

GroupLimits group_limits(const fs::path& root) {
  GroupLimits limits;
  std::ifstream in(root / "proc/self/cgroup");
  // Lines read "id:controllers:path", with no controllers in version 2.
  for (std::string line; std::getline(in, line);) {
    const auto first = line.find(':');
    const auto second = line.find(':', first + 1);
    if (second == std::string::npos) continue;
    fs::path group = root / "sys/fs/cgroup" / line.substr(first + 1, second - first - 1);
    read_group(group, limits);
    for (const auto& part : fs::path(line.substr(second + 1)).relative_path())
      read_group(group /= part, limits);
  }
  return limits;
}

Index available_memory_bytes() {
  Index bytes = kibibytes_after("/proc/meminfo", "MemAvailable:");
  if (bytes == 0) bytes = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  // A Slurm without cgroups does not enforce its allocation until it kills the job.
  const double megabytes = positive_variable("SLURM_MEM_PER_NODE")
                               .value_or(positive_variable("SLURM_MEM_PER_CPU").value_or(0) *
                                         positive_variable("SLURM_CPUS_ON_NODE").value_or(0));
  if (megabytes > 0)
    bytes = std::clamp<Index>(
        std::llround(std::min(megabytes, 1e12) * (1 << 20)) - memory_use().resident_bytes, 0, bytes);
  return std::min(bytes, group_limits().free_bytes.value_or(bytes));
}

std::optional<Index> mappable_bytes(bool is_shared) {
  std::optional<Index> room;
  for (const auto& [resource, used] : {std::pair{RLIMIT_AS, "VmSize:"}, {RLIMIT_DATA, "VmData:"}}) {
    rlimit limit{};
    if ((is_shared && resource == RLIMIT_DATA) || getrlimit(resource, &limit) != 0 ||
        limit.rlim_cur >> 62U != 0)
      continue;
    tighten(room, std::max<Index>(
                      0, static_cast<Index>(limit.rlim_cur) - kibibytes_after("/proc/self/status", used)));
  }
  return room;
}

MemoryUse memory_use() {
  const fs::path status = "/proc/self/status";
  return {kibibytes_after(status, "VmRSS:"), kibibytes_after(status, "VmHWM:"),
          kibibytes_after(status, "RssAnon:")};
}

std::string host_name() {
  std::array<char, 256> name{};
  return gethostname(name.data(), name.size() - 1) == 0 ? name.data() : "unknown";
}

std::string processor_name() {
  const auto text = text_after("/proc/cpuinfo", "model name");
  return text ? std::string(trim(std::string_view(*text).substr(text->find(':') + 1))) : "unknown";
}

}  // namespace syncyte
