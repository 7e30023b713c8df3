#include "syncyte/parallel/session.hpp"

#include <mpi.h>

#include <array>
#include <cstdlib>
#include <string_view>

namespace syncyte {
namespace {

std::string_view variable(const char* name) {
  const char* const value = std::getenv(name);
  return value == nullptr ? "" : value;
}

// Before MPI starts, only the launcher's variables can tell.
bool surely_on_one_node() {
  if (!variable("OMPI_COMM_WORLD_SIZE").empty()) {
    return variable("OMPI_COMM_WORLD_SIZE") == variable("OMPI_COMM_WORLD_LOCAL_SIZE");
  }
  const bool launched = !variable("PMIX_RANK").empty() || !variable("PMI_RANK").empty();
  return !launched || variable("SLURM_STEP_NUM_NODES") == "1";
}

// Defaults for Open MPI. The user's own variables and --mca options win, and other MPIs ignore them.
void choose_components() {
  const auto prefer = [](const char* name, const char* value) { setenv(name, value, 0); };
  // A rank that waits gives way to one that works, which costs nothing when there is a core for each.
  prefer("OMPI_MCA_mpi_yield_when_idle", "1");
  // Shared file pointers are never used, and these two components for them leave files beside the input.
  prefer("OMPI_MCA_sharedfp", "^lockedfile,individual");
  // The only windows are shared ones.
  prefer("OMPI_MCA_osc", "sm");
  if (!surely_on_one_node()) return;
  // Probing for networks takes a second, and prints warnings on machines that have none.
  prefer("OMPI_MCA_pml", "ob1");
#if defined(OMPI_MAJOR_VERSION) && OMPI_MAJOR_VERSION < 5
  prefer("OMPI_MCA_btl", "self,vader");
#else
  prefer("OMPI_MCA_btl", "self,sm");
#endif
}

}  // namespace

MpiSession::MpiSession() {
  choose_components();
  int provided = 0;
  MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &provided);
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
