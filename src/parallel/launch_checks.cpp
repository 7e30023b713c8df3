#include "parallel/launch_checks.hpp"

#include <filesystem>
#include <fstream>

#include "core/machine.hpp"
#include "core/text.hpp"

#include "parallel/agreement.hpp"

namespace syncyte {
namespace {

struct Launcher {
  const char* tasks;  // the names of its variables
  const char* task;
  const char* cure;
};

// The innermost launcher comes first: mpirun may run inside a step of Slurm's.
constexpr const char* own_launcher =
    "Start it with the mpirun of the MPI that it was built with, which is beside it";
constexpr std::array launchers{Launcher{"OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK", own_launcher},
                               Launcher{"SLURM_STEP_NUM_TASKS", "SLURM_PROCID",
                                        "Give srun --mpi=pmix, or use the mpirun that is beside syncyte"},
                               Launcher{"PMI_SIZE", "PMI_RANK", own_launcher},
                               Launcher{"MV2_COMM_WORLD_SIZE", "MV2_COMM_WORLD_RANK", own_launcher}};

int number_in(const char* variable) {
  return static_cast<int>(std::min(positive_variable(variable).value_or(0), 1e9));
}

const Launcher* find_launcher() {
  const auto* const found =
      std::ranges::find_if(launchers, [](const Launcher& launcher) { return number_in(launcher.tasks) > 0; });
  return found == launchers.end() || number_in("SYNCYTE_ALONE") == 1 ? nullptr : found;
}

// Its size, and a digest of its two ends; nothing if it is not a file.
std::string describe_file(const std::filesystem::path& path) {
  constexpr std::uintmax_t end_bytes = 1 << 15;
  std::error_code error;
  const std::uintmax_t size = std::filesystem::file_size(path, error);
  if (error) return "";
  const auto n = static_cast<std::streamsize>(std::min(size, end_bytes));
  std::string ends(2 * n, '\0');
  std::ifstream(path, std::ios::binary)
      .read(ends.data(), n)
      .seekg(-n, std::ios::end)
      .read(ends.data() + n, n);
  return fmt::format("{} {}", size, std::hash<std::string>()(ends));
}

// The words that may name an input: arguments, values after '=', and lists after '@'.
std::vector<std::string> possible_inputs(std::span<const std::string> arguments) {
  std::vector<std::string> paths;
  for (std::size_t i = 1; i < arguments.size(); ++i) {
    const std::string& word = arguments[i];
    if (word.starts_with("--out=") || arguments[i - 1] == "--out") continue;
    paths.push_back(word.starts_with("--") ? word.substr(word.find('=') + 1)
                                           : word.substr(word.starts_with('@') ? 1 : 0));
  }
  return paths;
}

}  // namespace

int launcher_task() {
  const Launcher* const launcher = find_launcher();
  return launcher == nullptr ? 0 : number_in(launcher->task);
}

void check_launch(std::string_view version, std::span<const std::string> arguments,
                  const Communicator& ranks) {
  if (ranks.size() == 1) {
    return agree(ranks, [] {
      const Launcher* const launcher = find_launcher();
      if (launcher == nullptr || number_in(launcher->tasks) == 1) return;
      refuse(
          "The launcher started {} tasks, but MPI does not join them, so each would be a job of one rank. "
          "{}. If separate jobs are meant, set SYNCYTE_ALONE=1.",
          number_in(launcher->tasks), launcher->cure);
    });
  }
  // `complain(first rank's, own)` is called on a rank that differs.
  const auto compare = [&](const std::string& own, const auto& complain) {
    const std::string first = ranks.broadcast(own);
    agree(ranks, [&] {
      if (own != first) complain(first, own);
    });
  };
  compare(std::string(version), [&](const std::string& first, const std::string& own) {
    refuse("Rank {} runs syncyte {}, and rank 0 runs {}. Install one version on all nodes.", ranks.rank(),
           own, printable(first));
  });
  std::string words;
  std::string shown;
  for (const std::string& word : arguments) {
    words += ' ' + shell_word(word);
    shown += ' ' + shell_word(without_secrets(word));
  }
  const std::string shown_first = ranks.broadcast(shown);
  compare(words, [&](const std::string& /*first*/, const std::string& /*own*/) {
    refuse("Rank {} has other options than rank 0:{}; against{}. Give all ranks the same.", ranks.rank(),
           shown, shown == shown_first ? " the same with another password or signature" : shown_first);
  });
  for (const std::string& path : possible_inputs(arguments)) {
    compare(describe_file(path), [&](const std::string& first, const std::string& own) {
      if (first.empty()) return;
      refuse("{} is {} for rank {}, unlike for rank 0. Put it where all nodes see it, or copy it to each.",
             printable(path), own.empty() ? "missing" : "another file", ranks.rank());
    });
  }
}

}  // namespace syncyte
