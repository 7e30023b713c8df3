#pragma once

#include "io/bytes/files.hpp"
#include "io/containers/hdf5/hdf5.hpp"
#include "io/containers/node.hpp"

namespace syncyte {

// An uncompressed HDF5 array with one axis, read straight from its file on all threads. The library would
// read and convert it on one, and copy each chunk twice.
class PlainArray {
 public:
  // Nothing unless all of the array lies in the file at `path`, in long pieces. `type` must be stored as this
  // machine has it, and `chunk` is as Node::chunk_shape gives it.
  static std::optional<PlainArray> locate(const Hdf5Node& array, ValueType type, std::span<const Index> chunk,
                                          const std::filesystem::path& path);

  void read(Range rows, Numbers out, ThreadTeam& team) const;

 private:
  PlainArray(BinaryFile file, ValueType type, Index piece_rows, std::vector<Index> addresses)
      : file_(std::move(file)), type_(type), piece_rows_(piece_rows), addresses_(std::move(addresses)) {}

  BinaryFile file_;
  ValueType type_;
  Index piece_rows_;
  std::vector<Index> addresses_;  // by piece
};

}  // namespace syncyte
