#pragma once

#include "core/thread_team.hpp"
#include "io/containers/hdf5/hdf5.hpp"

// One-dimensional datasets with billions of elements. HDF5's own gzip filter uses zlib on one thread; this
// writes whole chunks and uses libdeflate, which is some three times faster.
namespace syncyte {

// Appends to a new dataset of 32-bit integers.
class LongArrayWriter {
 public:
  LongArrayWriter(const Hdf5Node& parent, const std::string& name, bool compress);

  void append(std::span<const std::int32_t> values, ThreadTeam& team);
  void finish(ThreadTeam& team);

 private:
  void write_chunks(Index n_elements, ThreadTeam& team);

  bool compress_;
  Hdf5Node array_;
  Index written_ = 0;
  std::vector<std::int32_t> pending_;
};

}  // namespace syncyte
