// Devices and their memory.
#include <sys/mman.h>

#include <algorithm>
#include <cstdio>
#include <map>
#include <numeric>
#include <optional>

#include "engine/cuda/kernels/kernels.hpp"
#include "host_gpu.hpp"

namespace host_gpu {
namespace {

using Allocations = std::map<const char*, std::size_t>;
Allocations device_allocations;
Allocations pinned_allocations;
std::optional<int> chosen_device;
std::size_t addresses_used = 0;
std::size_t bytes_allocated = 0;
int device_scopes = 0;

bool holds(const Allocations& allocations, const void* data, std::size_t bytes) {
  const auto* const begin = static_cast<const char*>(data);
  const auto after = allocations.upper_bound(begin);
  return after != allocations.begin() && begin + bytes <= std::prev(after)->first + std::prev(after)->second;
}

bool is_in_arena(const void* data) {
  return std::less_equal<>()(arena_start, data) && std::less<>()(data, arena_start + address_space);
}
std::size_t device_bytes() {
  return static_cast<std::size_t>(setting("HOST_GPU_BYTES", 4e9));
}

void note_allocation() {
  device();
  require(!is_capturing(), "memory may not be allocated during a capture");
  ++counts().allocations;
}

}  // namespace

// Addresses are never used twice, so that a use after a free is caught too.
char* const arena_start = static_cast<char*>(
    mmap(nullptr, address_space, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));

Counts& counts() {
  static Counts all;
  return all;
}

void require(bool holds, std::string_view rule) {
  if (holds) return;
  std::fprintf(stderr, "A rule of CUDA is broken: %s\n", std::string(rule).c_str());
  std::abort();
}

double setting(const char* variable, double otherwise) {
  const char* const text = std::getenv(variable);
  return text == nullptr ? otherwise : std::strtod(text, nullptr);
}

bool has_fault(std::string_view name) {
  const char* const text = std::getenv("HOST_GPU_FAULT");
  return text != nullptr && text == name &&
         static_cast<double>(graphs_launched()) >= setting("HOST_GPU_AFTER", 0) &&
         setting("HOST_GPU_FAULTY", device()) == device();
}

std::mt19937& generator() {
  static std::mt19937 bits(static_cast<unsigned>(setting("HOST_GPU_SEED", 0)));
  return bits;
}

std::vector<unsigned> some_order(unsigned n) {
  std::vector<unsigned> order(n);
  std::iota(order.begin(), order.end(), 0);
  const auto kind = generator()() % 3;
  if (kind == 1) std::ranges::reverse(order);
  if (kind == 2) std::ranges::shuffle(order, generator());
  return order;
}

int device() {
  require(chosen_device.has_value(), "a call before cudaSetDevice starts a context on GPU 0");
  return chosen_device.value_or(0);
}

void require_on_device(const void* data, std::size_t bytes) {
  require(holds(device_allocations, data, bytes), "an array must lie within one allocation on the GPU");
}

void check_argument(std::span<const std::byte> bytes) {
  for (std::size_t i = 0; i + sizeof(void*) <= bytes.size(); i += sizeof(void*)) {
    char* word = nullptr;
    std::memcpy(static_cast<void*>(&word), &bytes[i], sizeof(word));
    const auto address = reinterpret_cast<std::uintptr_t>(word);
    // A pair of small integers is not so high an address.
    if (address < (std::uintptr_t{1} << 46U) || is_in_arena(word)) continue;
    require(msync(word - address % 4096, 1, MS_ASYNC) != 0, "a kernel may not be given the host's memory");
  }
}

AsDevice::AsDevice() {
  if (device_scopes++ == 0) mprotect(arena_start, addresses_used, PROT_READ | PROT_WRITE);
}

AsDevice::~AsDevice() {
  if (--device_scopes == 0) mprotect(arena_start, addresses_used, PROT_NONE);
}

}  // namespace host_gpu

using namespace host_gpu;

const char* cudaGetErrorString(cudaError_t error) {
  return error == cudaErrorNoDevice ? "no CUDA-capable device is detected" : "an error of the stand-in's";
}
cudaError_t cudaGetLastError() {
  return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int* count) {
  *count = static_cast<int>(setting("HOST_GPU_COUNT", 2));
  return *count == 0 ? cudaErrorNoDevice : cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  require(device >= 0 && device < setting("HOST_GPU_COUNT", 2), "a GPU's number must be below their count");
  *properties = {"Stand-in GPU", {{static_cast<char>(device)}}, 9, 0};
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) {
  require(chosen_device.value_or(device) == device, "a rank may touch only one GPU");
  chosen_device = device;
  return cudaSuccess;
}

cudaError_t cudaGetDevice(int* ordinal) {
  *ordinal = device();
  return cudaSuccess;
}

cudaError_t cudaMemGetInfo(std::size_t* free_bytes, std::size_t* total_bytes) {
  device();
  *total_bytes = device_bytes();
  *free_bytes = device_bytes() - bytes_allocated;
  return cudaSuccess;
}

// New memory holds NaNs.
cudaError_t cudaMalloc(void** data, std::size_t bytes) {
  note_allocation();
  if (bytes_allocated + bytes > device_bytes()) return cudaErrorMemoryAllocation;
  char* const start = arena_start + addresses_used;
  const std::size_t taken = (bytes / page_bytes + 2) * page_bytes;
  addresses_used += taken;
  bytes_allocated += bytes;
  device_allocations[start] = bytes;
  const AsDevice scope;
  // cuBLAS's workspaces are this large, and are never used here.
  if (bytes != std::size_t{32} << 20U) std::memset(start, 0xFF, bytes);
  // The fault is an array that is a word too short.
  mark_allocated(start, has_fault("short_array") ? bytes - 4 : bytes, true);
  *data = start;
  return cudaSuccess;
}

cudaError_t cudaFree(void* data) {
  synchronize();
  const auto found = device_allocations.find(static_cast<char*>(data));
  require(found != device_allocations.end(), "only an allocation may be freed");
  bytes_allocated -= found->second;
  madvise(data, found->second, MADV_DONTNEED);
  mark_allocated(data, found->second, false);
  device_allocations.erase(found);
  return cudaSuccess;
}

cudaError_t cudaMallocHost(void** data, std::size_t bytes) {
  note_allocation();
  *data = std::memset(new char[bytes], 0xFF, bytes);
  pinned_allocations[static_cast<char*>(*data)] = bytes;
  return cudaSuccess;
}

cudaError_t cudaFreeHost(void* data) {
  synchronize();
  require(pinned_allocations.erase(static_cast<char*>(data)) == 1, "only a pinned allocation may be freed");
  delete[] static_cast<char*>(data);
  return cudaSuccess;
}

// Pinned memory is read or written when the stream gets there. Other memory of the host's is staged at once
// on its way in, and waited for on its way out.
cudaError_t cudaMemcpyAsync(void* to, const void* from, std::size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  if (kind != cudaMemcpyHostToDevice) require_on_device(from, bytes);
  if (kind != cudaMemcpyDeviceToHost) require_on_device(to, bytes);
  const void* const host = kind == cudaMemcpyHostToDevice ? from : to;
  require(kind == cudaMemcpyDeviceToDevice || !is_in_arena(host), "a copy's kind must match its addresses");
  const bool is_pageable = kind != cudaMemcpyDeviceToDevice && !holds(pinned_allocations, host, bytes);
  require(!is_pageable || !is_capturing(), "a captured copy needs pinned memory");
  std::vector<char> staged;
  if (is_pageable && kind == cudaMemcpyHostToDevice)
    staged.assign(static_cast<const char*>(from), static_cast<const char*>(from) + bytes);
  if (kind == cudaMemcpyHostToDevice) counts().bytes_sent += static_cast<long>(bytes);
  // The faults are in a step's ticket: the sign of Adam's step, and a header that is lost whenever the
  // host is ahead.
  const bool is_ticket = kind == cudaMemcpyHostToDevice && !is_pageable;
  const bool flips = is_ticket && has_fault("wrong_adam");
  const bool is_stale = is_ticket && has_fault("stale_ticket") && graphs_in_flight() > 1;
  enqueue(stream, [=] {
    if (kind != cudaMemcpyHostToDevice) note_access(from, bytes, false);
    if (kind != cudaMemcpyDeviceToHost) note_access(to, bytes, true);
    auto* const header = static_cast<syncyte::cuda::StepHeader*>(to);
    const syncyte::Noise former = is_stale ? header->noise : syncyte::Noise();
    std::memcpy(to, staged.empty() ? from : staged.data(), bytes);
    if (flips) header->adam.rate *= -1;
    if (is_stale) header->noise = former;
    return true;
  });
  return is_pageable && kind == cudaMemcpyDeviceToHost ? cudaStreamSynchronize(stream) : cudaSuccess;
}

cudaError_t cudaMemset2DAsync(void* to, std::size_t pitch, int value, std::size_t width, std::size_t height,
                              cudaStream_t stream) {
  require(width <= pitch && height > 0, "a row is no longer than its pitch");
  require_on_device(to, (height - 1) * pitch + width);
  enqueue(stream, [=] {
    for (std::size_t row = 0; row < height; ++row)
      note_access(std::memset(static_cast<char*>(to) + row * pitch, value, width), width, true);
    return true;
  });
  return cudaSuccess;
}

cudaError_t cudaMemsetAsync(void* to, int value, std::size_t bytes, cudaStream_t stream) {
  return cudaMemset2DAsync(to, bytes, value, bytes, 1, stream);
}
