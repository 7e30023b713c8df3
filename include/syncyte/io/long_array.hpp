#pragma once

#include "syncyte/core/thread_team.hpp"
#include "syncyte/io/hdf5.hpp"

// One-dimensional datasets with billions of elements. HDF5's own gzip filter uses zlib on one thread; these
// move whole chunks and use libdeflate, which is some three times faster.
namespace syncyte {

class LongArrayReader {
 public:
  explicit LongArrayReader(Hdf5Node array);

  // T is float or std::int32_t. Values beyond its range saturate. Chunks are inflated on all threads.
  template <class T>
  void read(Range elements, std::span<T> out, ThreadTeam& team);

  // From the file, so before inflating.
  Index bytes_read() const { return bytes_read_; }

 private:
  bool fetch_chunks(Range chunks);
  ByteView inflate(Index fetched, int thread);

  Hdf5Node array_;
  Index element_bytes_ = 0;
  Index chunk_elements_ = 0;  // 0 if the reading is left to HDF5
  bool is_real_ = false;
  bool is_signed_ = false;
  bool is_shuffled_ = false;
  Index bytes_read_ = 0;
  Bytes compressed_;
  std::vector<Index> chunk_ends_;                  // in compressed_
  std::vector<std::pair<Bytes, Bytes>> inflated_;  // by thread
};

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
