// Blocks and streams run one after another here, which would hide a race between them. So the kernels are
// compiled for ThreadSanitizer, whose hooks are supplied below. Each word remembers who last wrote and read
// it, and an access that is not ordered after a conflicting one ends the process.
#include <sys/mman.h>

#include <array>
#include <cstdio>

#include "host_gpu.hpp"

namespace host_gpu {
namespace {

struct Word {
  Actor writer;
  std::array<Actor, 2> readers;  // the last, and one that it does not follow
};

constexpr std::size_t word_bytes = 4;

Word* map_words(std::size_t bytes) noexcept {
  return static_cast<Word*>(mmap(nullptr, bytes / word_bytes * sizeof(Word), PROT_READ | PROT_WRITE,
                                 MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
}

const std::span<char> shared = shared_memory();
Word* const arena_words = map_words(address_space);
Word* const shared_words = map_words(1 << 20);
// By page of the arena, which no two allocations share: the bytes from its start that are allocated.
auto* const page_ends = reinterpret_cast<std::uint16_t*>(map_words(address_space / page_bytes * word_bytes));

// Null if the access in hand follows it. Otherwise, what they race between.
inline const char* race_with(const Actor& earlier, bool is_shared) {
  const Actor& now = moment.actor;
  if (earlier.work != now.work)
    return earlier.work == 0 || is_shared || follows_work(earlier.work) ? nullptr : "streams";
  if (earlier.block != now.block) return is_shared ? nullptr : "blocks";
  const bool is_ordered = earlier.thread == now.thread || earlier.barriers < moment.block_barriers ||
                          (earlier.thread / 32 == now.thread / 32 && earlier.barriers < now.barriers);
  return is_ordered ? nullptr : "the threads of a block";
}

__attribute__((noinline)) void report(const char* between) {
  require(false, std::string("there is a race between ") + between);
}

// Neighbouring words mostly have the same past, which is then looked into once.
void touch(Word* first, std::size_t n, bool is_write, bool is_shared) {
  Word before;
  Word after;
  for (Word& word : std::span(first, n)) {
    if (&word == first || std::memcmp(&word, &before, sizeof(Word)) != 0) {
      before = after = word;
      const char* race = race_with(word.writer, is_shared);
      if (is_write) {
        for (const Actor& reader : word.readers) race = race != nullptr ? race : race_with(reader, is_shared);
        after = {moment.actor};
      } else {
        if (race_with(word.readers[0], is_shared) != nullptr) after.readers[1] = word.readers[0];
        after.readers[0] = moment.actor;
      }
      if (race != nullptr) report(race);
    }
    word = after;
  }
}

__attribute__((always_inline)) inline void note_kernel_access(const void* place, std::size_t bytes,
                                                              bool is_write, std::size_t alignment) {
  const auto address = reinterpret_cast<std::uintptr_t>(place);
  const std::size_t in_arena = address - reinterpret_cast<std::uintptr_t>(arena_start);
  const std::size_t in_shared = address - reinterpret_cast<std::uintptr_t>(shared.data());
  if ((in_arena >= address_space && in_shared >= shared.size()) || !moment.is_in_kernel) return;
  if (address % alignment != 0) require(false, "a load or a store is aligned to its size");
  if (in_arena >= address_space)
    return touch(shared_words + in_shared / word_bytes, (bytes + 3) / word_bytes, is_write, true);
  const std::size_t last = in_arena + bytes - 1;
  if (last % page_bytes >= page_ends[last / page_bytes]) require(false, "a kernel stays within its arrays");
  (bytes == 16 ? counts().vector_bytes : counts().other_bytes) += static_cast<long>(bytes);
  note_access(place, bytes, is_write);
}

}  // namespace

void note_access(const void* place, std::size_t bytes, bool is_write) {
  touch(arena_words + (static_cast<const char*>(place) - arena_start) / word_bytes, (bytes + 3) / word_bytes,
        is_write, false);
}

void mark_allocated(const void* data, std::size_t bytes, bool is_allocated) {
  const std::size_t start = static_cast<const char*>(data) - arena_start;
  for (std::size_t done = 0; done < bytes; done += page_bytes)
    page_ends[(start + done) / page_bytes] = is_allocated ? std::min(page_bytes, bytes - done) : 0;
  if (!is_allocated)
    madvise(arena_words + start / word_bytes, bytes / word_bytes * sizeof(Word), MADV_DONTNEED);
}

}  // namespace host_gpu

// NOLINTBEGIN
#define HOOKS(suffix, bytes, alignment, ...)                                \
  void __tsan_read##suffix(const void* place __VA_OPT__(, ) __VA_ARGS__) {  \
    host_gpu::note_kernel_access(place, bytes, false, alignment);           \
  }                                                                         \
  void __tsan_write##suffix(const void* place __VA_OPT__(, ) __VA_ARGS__) { \
    host_gpu::note_kernel_access(place, bytes, true, alignment);            \
  }

#pragma GCC visibility push(hidden)
extern "C" {
HOOKS(1, 1, 1)
HOOKS(2, 2, 2)
HOOKS(4, 4, 4)
HOOKS(8, 8, 8)
HOOKS(16, 16, 16)
HOOKS(_range, size, 1, std::size_t size)
void __tsan_init() {}
void __tsan_func_entry(void*) {}
void __tsan_func_exit() {}
void __tsan_vptr_update(void*, void*) {}
}
#pragma GCC visibility pop
// NOLINTEND
