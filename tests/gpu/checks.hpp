#pragma once

#include "core/error.hpp"
#include "reducer/gpu_module.hpp"
#include "support/engine_cases.hpp"

// Checks of the GPU module, which need no test framework: a machine with a GPU may have none.
namespace syncyte::test {

struct Check {
  std::string_view name;
  void (*run)();
};

std::vector<Check> module_checks();
// Only the stand-ins can make these.
std::vector<Check> host_checks();

inline GpuModule& gpu() {
  return *syncyte_gpu_module();
}

inline void expect(bool holds, std::string_view what) {
  if (!holds) fail("expected {}", what);
}

}  // namespace syncyte::test
