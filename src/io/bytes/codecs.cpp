#include "io/bytes/codecs.hpp"

#include <blosc.h>
#include <bzlib.h>
#include <crc32c/crc32c.h>
#include <libdeflate.h>
#include <lz4.h>
#include <zstd.h>
#include <zstd_errors.h>

#include <cerrno>
#include <memory>

#include "core/text.hpp"
#include "io/bytes/plugin_codecs.hpp"

extern "C" {
#include <lzf.h>
}

namespace syncyte {
namespace {

constexpr Index damaged = -1;
constexpr Index too_small = -2;

// For formats that do not state their size. `attempt()` fills `out`, and gives the size or one of the above.
template <class Attempt>
bool decode_growing(Bytes& out, Index expected, Index limit, const Attempt& attempt) {
  for (Index room = std::clamp<Index>(expected, 1, limit);; room = std::min(limit, 2 * room)) {
    out.resize(room);
    const Index size = attempt();
    if (size >= 0) out.resize(size);
    if (size != too_small || room == limit) return size >= 0;
  }
}

Index inflate_into(ByteView in, Bytes& out, bool is_gzip) {
  thread_local const std::unique_ptr<libdeflate_decompressor, decltype(&libdeflate_free_decompressor)>
      inflater(libdeflate_alloc_decompressor(), libdeflate_free_decompressor);
  std::size_t size = 0;
  const auto result = (is_gzip ? libdeflate_gzip_decompress : libdeflate_zlib_decompress)(
      inflater.get(), in.data(), in.size(), out.data(), out.size(), &size);
  if (result == LIBDEFLATE_SUCCESS) return static_cast<Index>(size);
  return result == LIBDEFLATE_INSUFFICIENT_SPACE ? too_small : damaged;
}

Index zstd_into(ByteView in, Bytes& out) {
  thread_local const std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> context(ZSTD_createDCtx(),
                                                                                  ZSTD_freeDCtx);
  const std::size_t size = ZSTD_decompressDCtx(context.get(), out.data(), out.size(), in.data(), in.size());
  if (ZSTD_isError(size) == 0) return static_cast<Index>(size);
  return ZSTD_getErrorCode(size) == ZSTD_error_dstSize_tooSmall ? too_small : damaged;
}

Index lzf_into(ByteView in, Bytes& out) {
  errno = 0;
  const Index size = lzf_decompress(in.data(), in.size(), out.data(), out.size());
  if (size > 0) return size;
  return errno == E2BIG ? too_small : damaged;
}

Index bzip2_into(ByteView in, Bytes& out) {
  std::string source(in.begin(), in.end());  // the library wants leave to write to it
  auto size = static_cast<unsigned>(out.size());
  const int result = BZ2_bzBuffToBuffDecompress(reinterpret_cast<char*>(out.data()), &size, source.data(),
                                                source.size(), 0, 0);
  if (result == BZ_OK) return size;
  return result == BZ_OUTBUFF_FULL ? too_small : damaged;
}

bool decode_blosc(ByteView in, Bytes& out, Index limit) {
  std::size_t size = 0;
  if (blosc_cbuffer_validate(in.data(), in.size(), &size) != 0 || std::cmp_greater(size, limit)) return false;
  out.resize(size);
  return std::cmp_equal(blosc_decompress_ctx(in.data(), out.data(), size, 1), size);
}

bool decode_lz4(ByteView in, Bytes& out, Index limit) {
  const Index size = ByteReader(in).value<std::uint32_t>();
  if (size > limit) return false;
  out.resize(size);
  return decode_lz4_block(in.subspan(4), out);
}

// The whole size and that of a block, then each block after its length, all big-endian.
bool decode_lz4_blocks(ByteView in, Bytes& out, Index limit) {
  ByteReader reader(in);
  const std::uint64_t size = __builtin_bswap64(reader.value<std::uint64_t>());
  const Index block_bytes = __builtin_bswap32(reader.value<std::uint32_t>());
  if (std::cmp_greater(size, limit) || block_bytes == 0) return false;
  out.resize(size);
  const Range all{0, std::ssize(out)};
  for (Index i = 0; i < all.pieces(block_bytes); ++i) {
    const auto block = slice(out, all.piece(i, block_bytes));
    const ByteView stored = reader.take(__builtin_bswap32(reader.value<std::uint32_t>()));
    if (stored.size() == block.size()) {
      std::ranges::copy(stored, block.begin());
    } else if (!decode_lz4_block(stored, block)) {
      return false;
    }
  }
  return true;
}

// Shuffling stores every element's first byte, then every second byte, and so on.
void unshuffle(ByteView in, Bytes& out, Index width) {
  out.resize(in.size());
  const Index n = std::ssize(in) / width;
  for (Index byte = 0; n > 0 && byte < width; ++byte) {
    const std::uint8_t* const from = &in[byte * n];
    std::uint8_t* const to = &out[byte];
    for (Index i = 0; i < n; ++i) to[i * width] = from[i];
  }
  std::ranges::copy(in.subspan(n * width), out.begin() + n * width);
}

bool strip_crc32c(ByteView in, Bytes& out) {
  ByteReader reader(in);
  const ByteView body = reader.take(std::ssize(in) - 4);
  out.assign(body.begin(), body.end());
  return crc32c::Crc32c(body.data(), body.size()) == reader.value<std::uint32_t>();
}

}  // namespace

bool decode_lz4_block(ByteView in, std::span<std::uint8_t> out) {
  return LZ4_decompress_safe(reinterpret_cast<const char*>(in.data()), reinterpret_cast<char*>(out.data()),
                             static_cast<int>(in.size()), static_cast<int>(out.size())) == std::ssize(out);
}

bool decode(const Codec& codec, ByteView in, Bytes& out, Index expected, Index limit) try {
  if (in.empty() || std::ssize(in) > max_chunk_bytes + max_chunk_bytes / 8) return false;
  switch (codec.kind) {
    case CodecKind::zlib:
    case CodecKind::gzip:
      return decode_growing(out, expected, limit,
                            [&] { return inflate_into(in, out, codec.kind == CodecKind::gzip); });
    case CodecKind::zstd: {
      const auto stated = ZSTD_getFrameContentSize(in.data(), in.size());
      if (stated != ZSTD_CONTENTSIZE_UNKNOWN) {
        if (std::cmp_greater(stated, limit)) return false;
        expected = static_cast<Index>(stated);
      }
      return decode_growing(out, expected, limit, [&] { return zstd_into(in, out); });
    }
    case CodecKind::lzf:
      return decode_growing(out, expected, limit, [&] { return lzf_into(in, out); });
    case CodecKind::blosc:
      return decode_blosc(in, out, limit);
    case CodecKind::lz4:
      return decode_lz4(in, out, limit);
    case CodecKind::lz4_blocks:
      return decode_lz4_blocks(in, out, limit);
    case CodecKind::shuffle:
      unshuffle(in, out, std::max<Index>(1, codec.element_bytes));
      return std::ssize(out) <= limit;
    case CodecKind::crc32c:
      return strip_crc32c(in, out) && std::ssize(out) <= limit;
    case CodecKind::bzip2:
      return decode_growing(out, expected, limit, [&] { return bzip2_into(in, out); });
    case CodecKind::bitshuffle:
      return decode_bitshuffle(codec.settings, in, out, limit);
    case CodecKind::blosc2:
      return decode_blosc2(in, out, limit);
    case CodecKind::jpeg_ls:
      return decode_jpeg_ls(in, out, limit);
    case CodecKind::zfp:
      return decode_zfp(codec.settings, in, out, limit);
  }
  return false;
} catch (const MalformedBytes&) {
  return false;
}

bool decode_all(std::span<const Codec> codecs, std::uint32_t skipped, ByteView in, Bytes& out, Bytes& spare,
                Index expected, Index limit) {
  // Between two codecs the bytes may be a little more than at the end.
  const Index limit_between = limit + limit / 16 + 1024;
  bool decoded = false;
  for (std::size_t i = codecs.size(); i-- > 0;) {
    if (i < 32 && (skipped >> i & 1U) != 0) continue;
    if (decoded) std::swap(out, spare);
    if (!decode(codecs[i], decoded ? spare : in, out, expected, i == 0 ? limit : limit_between)) return false;
    decoded = true;
  }
  if (!decoded) out.assign(in.begin(), in.end());
  return std::ssize(out) <= limit;
}

Index checked_chunk_bytes(std::span<const Index> shape, Index element_bytes, const std::string& file,
                          const std::string& array) {
  Index bytes = std::max<Index>(1, element_bytes);
  for (const Index size : shape) {
    if (size > 0 && size <= max_chunk_bytes / bytes) {
      bytes *= size;
      continue;
    }
    if (size == 0)
      refuse("{} is damaged: the chunks of {} are empty. Write it again.", file, printable(array));
    refuse("{}: a chunk of {} would pass the limit of 1 GiB when decompressed. Save it with smaller chunks.",
           file, printable(array));
  }
  return bytes;
}

}  // namespace syncyte
