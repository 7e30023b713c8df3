#pragma once

#include "io/bytes/codecs.hpp"

// The rarer of hdf5plugin's codecs. Each is false if the bytes are damaged, or would make more than `limit`.
namespace syncyte {

bool decode_bitshuffle(std::span<const unsigned> settings, ByteView in, Bytes& out, Index limit);
bool decode_blosc2(ByteView in, Bytes& out, Index limit);
// FciDecomp's.
bool decode_jpeg_ls(ByteView in, Bytes& out, Index limit);
bool decode_zfp(std::span<const unsigned> settings, ByteView in, Bytes& out, Index limit);

// Whether its library can be loaded.
bool has_zfp();

// False unless it fills `out` exactly.
bool decode_lz4_block(ByteView in, std::span<std::uint8_t> out);

}  // namespace syncyte
