#pragma once

#include <array>
#include <functional>

#include "io/bytes/codecs.hpp"
#include "io/containers/node.hpp"

namespace syncyte {

// A chunk's place in the grid, by row and column.
using ChunkPlace = std::array<Index, 2>;

struct ChunkLayout {
  ValueType type = ValueType::float32;
  bool big_endian = false;
  bool column_major = false;  // within a chunk
  Index chunk_rows = 1;
  Index chunk_columns = 1;
  std::vector<Codec> codecs;  // in the order applied
  double fill = 0;            // of chunks that are absent
};

// Fills `out` from values of that type, as this machine stores them.
void convert_numbers(ValueType type, const std::uint8_t* stored, Numbers out);

// Reads numbers from an array stored in chunks, fetching them on the calling thread and decompressing on all.
// HDF5's own filters use one thread, and zlib, which libdeflate beats some three times.
class ChunkReader {
 public:
  // Appends a chunk's stored bytes, and returns the mask of the codecs that it skipped, or nothing if it is
  // absent.
  using Fetch = std::function<std::optional<std::uint32_t>(ChunkPlace, Bytes&)>;

  // `array` is named in messages.
  ChunkReader(ChunkLayout layout, Fetch fetch, const Node& array);

  void read(Box box, Numbers out, ThreadTeam* team);
  Index bytes_read() const { return bytes_read_; }

 private:
  struct Fetched {
    ChunkPlace place;
    Range bytes;  // in stored_
    std::uint32_t skipped;
  };
  // A thread keeps its last chunk, where the next read usually starts.
  struct Decoded {
    ChunkPlace place{-1, -1};
    Bytes values;
    Bytes spare;
  };

  void decode_fetched(Box box, Numbers out, ThreadTeam* team);
  // With no `values`, the chunk is absent.
  void copy_out(ChunkPlace place, const std::uint8_t* values, Box box, Numbers out) const;

  ChunkLayout layout_;
  Fetch fetch_;
  const Node& array_;
  Index chunk_bytes_;
  Index bytes_read_ = 0;
  Bytes stored_;
  std::vector<Fetched> fetched_;
  std::vector<Decoded> decoded_;  // by thread
};

}  // namespace syncyte
