#pragma once

#include "core/bytes.hpp"

// The compressions and checksums of HDF5's and zarr's chunks.
namespace syncyte {

// The most bytes in a chunk once it is decompressed.
inline constexpr Index max_chunk_bytes = Index{1} << 30;

// `lz4` is numcodecs' framing of LZ4 blocks, and `lz4_blocks` HDF5's.
enum class CodecKind : std::uint8_t {
  zlib,
  gzip,
  zstd,
  blosc,
  lzf,
  lz4,
  lz4_blocks,
  shuffle,
  crc32c,
  bzip2,
  bitshuffle,
  blosc2,
  jpeg_ls,
  zfp
};

struct Codec {
  CodecKind kind;
  Index element_bytes = 1;         // of shuffle
  std::vector<unsigned> settings;  // of an HDF5 filter
};

// Undoes one codec. False if the bytes are damaged, or would make more than `limit`. `expected` is the likely
// size.
bool decode(const Codec& codec, ByteView in, Bytes& out, Index expected, Index limit);

// Undoes codecs that were applied in this order, except those whose bit is set in `skipped`. The result is
// left in `out`; `spare` is working room.
bool decode_all(std::span<const Codec> codecs, std::uint32_t skipped, ByteView in, Bytes& out, Bytes& spare,
                Index expected, Index limit);

// The bytes in a chunk of this shape. Refuses one past the limit, naming `array` of `file`.
Index checked_chunk_bytes(std::span<const Index> shape, Index element_bytes, const std::string& file,
                          const std::string& array);

}  // namespace syncyte
