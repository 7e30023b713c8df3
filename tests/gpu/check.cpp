// Runs the checks, on a GPU or with ON_HOST on the stand-ins. Arguments pick them by name; --list gives the
// names.
#include "checks.hpp"

namespace syncyte::test {
namespace {

int run_checks(const std::vector<std::string_view>& names) {
  std::vector<Check> checks = module_checks();
#ifdef ON_HOST
  // First, because they fork.
  const std::vector<Check> more = host_checks();
  checks.insert(checks.begin(), more.begin(), more.end());
#endif
  if (std::ranges::count(names, "--list") > 0) {
    for (const Check& check : checks) fmt::print("{}\n", check.name);
    return 0;
  }
  // The last GPU, so that anything which strays to the first shows.
  fmt::print("{}; {}\n", gpu().bind(gpu().count_gpus() - 1).name, gpu().versions());
  int passed = 0;
  int failed = 0;
  for (const auto& [name, check] : checks) {
    if (!names.empty() && std::ranges::count(names, name) == 0) continue;
    try {
      check();
      ++passed;
    } catch (const std::exception& error) {
      fmt::print("{} FAILED: {}\n", name, error.what());
      ++failed;
    }
  }
  fmt::print("{} passed, {} failed\n", passed, failed);
  return passed > 0 && failed == 0 ? 0 : 1;
}

}  // namespace
}  // namespace syncyte::test

int main(int argc, char** argv) try {
  return syncyte::test::run_checks(std::vector<std::string_view>(argv + 1, argv + argc));
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 2;
}
