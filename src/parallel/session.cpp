#include "parallel/session.hpp"

#include <fcntl.h>
#include <mpi.h>
#include <unistd.h>

#include <malloc.h>
#include <array>
#include <cstdlib>
#include <string_view>

#include "core/machine.hpp"
#include "core/text.hpp"

namespace syncyte {
namespace {

std::string_view variable(const char* name) {
  const char* const value = std::getenv(name);
  return value == nullptr ? "" : value;
}

bool is_launched() {
  return !variable("PMIX_RANK").empty() || !variable("PMI_RANK").empty();
}

// Before MPI starts, only the launcher's variables can tell.
bool surely_on_one_node() {
  if (!variable("OMPI_COMM_WORLD_SIZE").empty()) {
    return variable("OMPI_COMM_WORLD_SIZE") == variable("OMPI_COMM_WORLD_LOCAL_SIZE");
  }
  return !is_launched() || variable("SLURM_STEP_NUM_NODES") == "1";
}

// Defaults for Open MPI. The user's own variables and --mca options win, and other MPIs ignore them.
void choose_components() {
  const auto prefer = [](const char* name, const char* value) { setenv(name, value, 0); };
  // A rank that waits gives way to one that works, which costs nothing when there is a core for each.
  prefer("OMPI_MCA_mpi_yield_when_idle", "1");
  // Shared file pointers are never used, and these two components for them leave files beside the input.
  prefer("OMPI_MCA_sharedfp", "^lockedfile,individual");
  // This one is no default. The only windows are shared ones, which the components that sites choose for
  // their networks, such as ucx and rdma, cannot make.
  setenv("OMPI_MCA_osc", "sm", 1);
  if (!surely_on_one_node()) {
    // When a rank dies, its peers over TCP all abort, and if they do so while the launcher is ending them, it
    // may never exit. With these seconds' delay, it has ended them first.
    return prefer("OMPI_MCA_opal_abort_delay", "3");
  }
  // Probing for networks takes a second, and prints warnings on machines that have none.
  prefer("OMPI_MCA_pml", "ob1");
  // A lone rank has nobody to share a segment with, nor a launcher to remove it.
  if (!is_launched()) prefer("OMPI_MCA_btl", "self");
#if defined(OMPI_MAJOR_VERSION) && OMPI_MAJOR_VERSION < 5
  prefer("OMPI_MCA_btl", "self,vader");
#else
  prefer("OMPI_MCA_btl", "self,sm");
#endif
}

constexpr const char* windows_variable = "OMPI_MCA_osc_sm_backing_directory";
constexpr std::uintmax_t segment_bytes = 4 << 20;

// Open MPI leaves its files in /dev/shm if the launcher is killed, so they go in a folder of the rank's.
// Its segments for messages go elsewhere if there is little room, because without them it cannot start.
void choose_folder(const std::filesystem::path& folder) {
  std::error_code error;
  if (!std::filesystem::is_directory(folder, error)) return;
  setenv(windows_variable, folder.c_str(), 1);
  const auto neighbours =
      static_cast<std::uintmax_t>(parse_number(variable("OMPI_COMM_WORLD_LOCAL_SIZE")).value_or(8));
  const bool has_room = std::filesystem::space(folder, error).available > 4 * segment_bytes * neighbours;
  const std::filesystem::path segments = has_room ? folder : std::filesystem::temp_directory_path(error);
  for (const std::string component : {"sm", "vader"}) {
    setenv(("OMPI_MCA_btl_" + component + "_backing_directory").c_str(), segments.c_str(), 0);
    setenv(("OMPI_MCA_btl_" + component + "_segment_size").c_str(), std::to_string(segment_bytes).c_str(), 0);
  }
}

// A segment is first written as messages need it, which would be a bus error had /dev/shm filled up by then.
void reserve_segments(const std::filesystem::path& folder) {
  std::error_code error;
  for (const auto& segment : std::filesystem::directory_iterator(folder, error)) {
    const int file = open(segment.path().c_str(), O_RDWR | O_CLOEXEC);
    if (file < 0) continue;
    posix_fallocate(file, 0, static_cast<off_t>(segment.file_size(error)));
    close(file);
  }
}

}  // namespace

MpiSession::MpiSession() {
  // glibc reserves 64 MB of addresses for each thread's heap, which under `ulimit -v` is room taken from the
  // cells.
  if (mappable_bytes(true)) mallopt(M_ARENA_MAX, 1);
  choose_components();
  WindowFolder::clear_abandoned(shared_memory_folder());
  if (is_launched()) choose_folder(folder_.emplace(shared_memory_folder()).path());
  // The watchdog's thread sends heartbeats.
  int provided = 0;
  MPI_Init_thread(nullptr, nullptr, MPI_THREAD_MULTIPLE, &provided);
  if (folder_) reserve_segments(folder_->path());
}

std::filesystem::path MpiSession::shared_memory_folder() {
  return variable(windows_variable).empty() ? "/dev/shm" : variable(windows_variable);
}

// The barrier lets the first rank finish printing before any rank's exit status makes the launcher end the
// job.
MpiSession::~MpiSession() {
  MPI_Barrier(MPI_COMM_WORLD);
  MPI_Finalize();
}

void MpiSession::abort(int status) {
  int ranks = 1;
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  // In case the launcher cannot be reached.
  alarm(8);
  if (ranks > 1) MPI_Abort(MPI_COMM_WORLD, status);
  std::_Exit(status);
}

std::string MpiSession::library_version() {
  std::array<char, MPI_MAX_LIBRARY_VERSION_STRING> text{};
  int length = 0;
  MPI_Get_library_version(text.data(), &length);
  const std::string_view whole = text.data();
  return std::string(whole.substr(0, whole.find_first_of(",\n")));
}

}  // namespace syncyte
