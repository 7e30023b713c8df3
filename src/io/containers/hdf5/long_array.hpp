#pragma once

#include "core/thread_team.hpp"
#include "io/containers/hdf5/hdf5.hpp"

// One-dimensional datasets with billions of elements. HDF5's own gzip filter uses zlib on one thread; this
// writes whole chunks and uses libdeflate, which is some three times faster.
namespace syncyte {

// Appends to a new dataset of 32-bit numbers.
class LongArrayWriter {
 public:
  struct Format {
    bool is_real = false;
    bool compress = false;
    bool shuffle = false;  // with it, counts compress better and faster
  };

  // Of integers.
  LongArrayWriter(const Hdf5Node& parent, const std::string& name, bool compress);
  LongArrayWriter(const Hdf5Node& parent, const std::string& name, Format format);

  void append(std::span<const std::int32_t> values, ThreadTeam& team);
  void append_bytes(ByteView values, ThreadTeam& team);
  void finish(ThreadTeam& team);

 private:
  void write_chunks(ByteView chunks, Index n_elements, ThreadTeam& team);

  Format format_;
  Hdf5Node array_;
  Index written_ = 0;
  Bytes pending_;  // less than a chunk
};

}  // namespace syncyte
