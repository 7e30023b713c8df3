#include "syncyte/parallel/shared_window.hpp"

#include <mpi.h>

#include <cstdlib>
#include <filesystem>
#include <limits>

#include "syncyte/core/aligned.hpp"
#include "syncyte/core/machine.hpp"
#include "syncyte/core/text.hpp"
#include "syncyte/parallel/agreement.hpp"

namespace syncyte {
namespace {

std::string backing_directory() {
  const char* const chosen = std::getenv("OMPI_MCA_osc_sm_backing_directory");
  return chosen == nullptr ? "/dev/shm" : chosen;
}

}  // namespace

struct SharedWindow::Handle {
  MPI_Win window = MPI_WIN_NULL;
  Communicator node;
};

Index shared_memory_room(const Communicator& node) {
  std::error_code error;
  const auto space = std::filesystem::space(backing_directory(), error);
  if (node.size() == 1 || error) return std::numeric_limits<Index>::max();
  // Open MPI wants 5% to spare, and a few pages for its own use.
  return std::max<Index>(0, static_cast<Index>(0.94 * static_cast<double>(space.available)) - (1 << 18));
}

SharedWindow::SharedWindow(const Cluster& cluster, Index bytes, std::string_view what)
    : handle_(new Handle{.node = cluster.node}) {
  // Left to MPI, a lack of room is an error on one rank while the others wait.
  agree(cluster.world, [&] {
    if (!cluster.node.is_first()) return;
    if (const Index available = available_memory_bytes(); bytes > available) {
      refuse("{} has {} of memory available, and needs {} for {}. Give the job more memory.", host_name(),
             format_bytes(available), format_bytes(bytes), what);
    }
    const Index room = shared_memory_room(cluster.node);
    if (bytes <= room) return;
    refuse(
        "{} on {} has {} free, and ranks need {} of it to share {}. Enlarge it (in Docker, with --shm-size), "
        "or run one "
        "rank on each node.",
        backing_directory(), host_name(), format_bytes(room), format_bytes(bytes), what);
  });

  auto size =
      static_cast<MPI_Aint>(cluster.node.is_first() ? bytes + static_cast<Index>(cache_line_bytes) : 0);
  MPI_Win_allocate_shared(size, 1, MPI_INFO_NULL, MPI_Comm_f2c(cluster.node.handle()),
                          static_cast<void*>(&data_), &handle_->window);
  int unit = 0;
  MPI_Win_shared_query(handle_->window, 0, &size, &unit, static_cast<void*>(&data_));
  MPI_Win_lock_all(MPI_MODE_NOCHECK, handle_->window);
  // Mappings start on pages, so every rank moves up by the same amount.
  auto space = static_cast<std::size_t>(size);
  std::align(cache_line_bytes, bytes, data_, space);
}

void SharedWindow::publish() const {
  MPI_Win_sync(handle_->window);
  handle_->node.barrier();
  MPI_Win_sync(handle_->window);
}

void SharedWindow::Free::operator()(Handle* handle) const {
  if (std::uncaught_exceptions() == 0) {
    MPI_Win_unlock_all(handle->window);
    MPI_Win_free(&handle->window);
  }
  delete handle;
}

}  // namespace syncyte
