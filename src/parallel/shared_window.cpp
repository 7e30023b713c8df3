#include "parallel/shared_window.hpp"

#include <fcntl.h>
#include <mpi.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <utility>

#include "core/aligned.hpp"
#include "core/machine.hpp"
#include "core/text.hpp"
#include "parallel/agreement.hpp"
#include "parallel/janitor.hpp"
#include "parallel/session.hpp"

namespace syncyte {
namespace {

Index room_for_windows() {
  std::error_code error;
  const auto space = std::filesystem::space(MpiSession::shared_memory_folder(), error);
  // Open MPI wants 5% to spare, and a few pages for its own use.
  return error ? 0
               : std::max<Index>(0,
                                 static_cast<Index>(0.94 * static_cast<double>(space.available)) - (1 << 18));
}

// MPI reserves no pages for a window, so a full /dev/shm would be a bus error at some later write. When the
// kernel does the writing, it is only an error code.
bool reserve_pages(std::span<char> bytes) {
  const int zeros = open("/dev/zero", O_RDONLY | O_CLOEXEC);
  while (!bytes.empty()) {
    const ssize_t done = read(zeros, bytes.data(), bytes.size());
    if (done <= 0 && errno != EINTR) break;
    bytes = bytes.subspan(std::max<ssize_t>(0, done));
  }
  close(zeros);
  return bytes.empty();
}

}  // namespace

// An MPI window or, where there is no room for one, a mapped file.
struct SharedWindow::Handle {
  // Collective over the node. False if there is no room.
  bool allocate_window(Index bytes) {
    const bool is_shared = node.size() > 1;
    if (is_shared && !node.all(bytes < room_for_windows())) return false;
    auto size = static_cast<MPI_Aint>(node.is_first() ? bytes + static_cast<Index>(cache_line_bytes) : 0);
    MPI_Win_allocate_shared(size, 1, MPI_INFO_NULL, MPI_Comm_f2c(node.handle()), static_cast<void*>(&data),
                            &window);
    int unit = 0;
    MPI_Win_shared_query(window, 0, &size, &unit, static_cast<void*>(&data));
    // Mappings start on pages, so every rank moves up by the same amount.
    auto space = static_cast<std::size_t>(size);
    std::align(cache_line_bytes, bytes, data, space);
    const Range own = Range{0, bytes}.part(node.rank(), node.size());
    if (is_shared && !node.all(reserve_pages(slice(std::span(static_cast<char*>(data), bytes), own)))) {
      MPI_Win_free(&window);
      return false;
    }
    MPI_Win_lock_all(MPI_MODE_NOCHECK, window);
    return true;
  }

  // The first rank makes the file, with all its room, before the others open it.
  void map_file(const std::filesystem::path& path, Index bytes, std::string_view what) {
    const Index size = std::max<Index>(1, bytes);
    const int file = open(path.c_str(), O_RDWR | O_CLOEXEC | (node.is_first() ? O_CREAT | O_EXCL : 0), 0600);
    int error = file < 0 ? errno : 0;
    if (error == 0 && node.is_first()) error = posix_fallocate(file, 0, size);
    if (error == 0) data = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (error == 0 && data == MAP_FAILED) error = errno;
    if (file >= 0) close(file);
    if (error != 0) {
      refuse(
          "The ranks on {} need {} to share {}. /dev/shm has too little room, and {} will not do either: {}. "
          "Enlarge /dev/shm (in Docker, with --shm-size), or give another --scratch.",
          host_name(), format_bytes(bytes), what, printable(path.parent_path().string()),
          std::generic_category().message(error));
    }
    mapped_bytes = size;
  }

  Communicator node;
  MPI_Win window = MPI_WIN_NULL;
  void* data = nullptr;
  Index mapped_bytes = 0;
};

SharedWindow::SharedWindow(const Cluster& cluster, Index bytes, std::string_view what)
    : handle_(new Handle{.node = cluster.node}) {
  const Communicator& node = cluster.node;
  // Left to MPI, a lack of room is an error on one rank while the others wait.
  agree(cluster.world, [&] {
    if (const Index available = node.is_first() ? available_memory_bytes() : bytes; bytes > available) {
      refuse("{} has {} of memory available, and needs {} for {}. Give the job more memory.", host_name(),
             format_bytes(available), format_bytes(bytes), what);
    }
    // MPI maps a little of its own with each window.
    if (const auto room = mappable_bytes(node.size() > 1); room && bytes + (4 << 20) > *room) {
      refuse("A rank on {} needs {} more for {}, and ulimit leaves it {}. Raise ulimit -v and ulimit -d.",
             host_name(), format_bytes(bytes + (4 << 20)), what, format_bytes(*room));
    }
  });
  const bool has_window = handle_->allocate_window(bytes);
  const auto first_short = static_cast<int>(
      cluster.world.combine<Index>(has_window ? cluster.world.size() : cluster.world.rank(), Combine::min));
  if (first_short < cluster.world.size()) {
    Surroundings& around = *cluster.surroundings;
    const std::filesystem::path path = node.broadcast(
        (around.scratch / fmt::format(".syncyte-window-{}-{}", host_name(), getpid())).string());
    std::optional<Janitor> janitor;
    if (!has_window && node.is_first()) janitor.emplace(path);
    for (const bool first : {true, false}) {
      agree(cluster.world, [&] {
        if (!has_window && node.is_first() == first) handle_->map_file(path, bytes, what);
      });
    }
    if (!std::exchange(around.windows_overflowed, true)) {
      around.warn(cluster.world.broadcast(
          fmt::format(
              "/dev/shm on {} has {} free, too little for {} ({}); sharing a file in {} instead, which may "
              "be "
              "slower. Enlarge /dev/shm (in Docker, with --shm-size), or give --scratch a local disk.",
              host_name(), format_bytes(room_for_windows()), what, format_bytes(bytes),
              printable(around.scratch.string())),
          first_short));
    }
  }
  data_ = handle_->data;
}

void SharedWindow::publish() const {
  const auto synchronize = [this] {
    if (handle_->window != MPI_WIN_NULL) MPI_Win_sync(handle_->window);
    std::atomic_signal_fence(std::memory_order_seq_cst);
  };
  synchronize();
  handle_->node.barrier();
  synchronize();
}

void SharedWindow::Free::operator()(Handle* handle) const {
  if (handle->mapped_bytes > 0) munmap(handle->data, handle->mapped_bytes);
  if (handle->window != MPI_WIN_NULL && std::uncaught_exceptions() == 0) {
    MPI_Win_unlock_all(handle->window);
    MPI_Win_free(&handle->window);
  }
  delete handle;
}

}  // namespace syncyte
