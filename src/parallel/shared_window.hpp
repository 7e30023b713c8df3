#pragma once

#include <memory>
#include <string_view>

#include "parallel/cluster.hpp"

namespace syncyte {

// Memory that all ranks of a node see: an MPI shared-memory window or, if /dev/shm has no room, a file in the
// cluster's scratch folder. Its pages are reserved, so using it cannot fault. It starts on a cache line, and
// its contents start undefined.
class SharedWindow {
 public:
  SharedWindow() = default;
  // Collective over the world, so that all ranks can refuse together if a node has no room for `what`.
  // The ranks of a node pass the same size.
  SharedWindow(const Cluster& cluster, Index bytes, std::string_view what);

  void* data() const { return data_; }
  // Collective over the node: what any rank wrote before it, every rank sees after it.
  void publish() const;

 private:
  struct Handle;
  // Freeing is collective over the node, so it is skipped while an exception unwinds.
  struct Free {
    void operator()(Handle* handle) const;
  };
  std::unique_ptr<Handle, Free> handle_;
  void* data_ = nullptr;
};

// An array in a shared window.
template <class T>
class SharedArray {
 public:
  SharedArray() = default;
  SharedArray(const Cluster& cluster, Index size, std::string_view what)
      : window_(cluster, size * static_cast<Index>(sizeof(T)), what), size_(size) {}

  Index size() const { return size_; }
  Index bytes() const { return size_ * static_cast<Index>(sizeof(T)); }
  std::span<T> values() const { return {static_cast<T*>(window_.data()), static_cast<std::size_t>(size_)}; }
  T& operator[](Index i) const { return static_cast<T*>(window_.data())[i]; }
  void publish() const { window_.publish(); }

  // Collective over the node.
  void fill(const Communicator& node, const T& value) const {
    std::ranges::fill(slice(values(), Range{0, size_}.part(node.rank(), node.size())), value);
    publish();
  }

 private:
  SharedWindow window_;
  Index size_ = 0;
};

}  // namespace syncyte
