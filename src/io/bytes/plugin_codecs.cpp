#include "io/bytes/plugin_codecs.hpp"

#include <b2nd.h>
#include <blosc2.h>
#include <charls/charls.h>
#include <dlfcn.h>
#include <zfp.h>
#include <zstd.h>

#include <array>
#include <memory>
#include <mutex>

namespace syncyte {
namespace {

template <class T, class Free>
std::unique_ptr<T, Free> owned(T* pointer, Free free) {
  return {pointer, free};
}

void start_blosc2() {
  static std::once_flag started;
  std::call_once(started, blosc2_init);
}

void* zfp_library() {
  static void* const library =
      dlopen(fmt::format("libzfp.so.{}", ZFP_VERSION_MAJOR).c_str(), RTLD_NOW | RTLD_LOCAL);
  return library;
}

template <class Function>
Function* zfp_function(const char* name) {
  return reinterpret_cast<Function*>(dlsym(zfp_library(), name));
}
#define SYNCYTE_ZFP(name) zfp_function<decltype(name)>(#name)

}  // namespace

// The settings are two version numbers, the bytes of an element, the elements in a block, and the
// compression. Compressed, it starts with its size and that of a block, and each block with its length, all
// big-endian. Blocks hold a multiple of eight elements, and the few left over follow as they are.
bool decode_bitshuffle(std::span<const unsigned> settings, ByteView in, Bytes& out, Index limit) {
  constexpr unsigned with_lz4 = 2;
  constexpr unsigned with_zstd = 3;
  const auto setting = [&](std::size_t i) { return i < settings.size() ? settings[i] : 0; };
  const Index width = setting(2);
  const bool is_compressed = setting(4) == with_lz4 || setting(4) == with_zstd;
  if (width == 0 || width > limit) return false;
  ByteReader reader(in);
  const std::uint64_t size = is_compressed ? __builtin_bswap64(reader.value<std::uint64_t>()) : in.size();
  Index block = is_compressed ? __builtin_bswap32(reader.value<std::uint32_t>()) / width : setting(3);
  if (block == 0) block = std::max<Index>(128, 8192 / width / 8 * 8);
  if (std::cmp_greater(size, limit) || block % 8 != 0) return false;
  out.resize(size);
  start_blosc2();
  const Range shuffled{0, std::ssize(out) / (8 * width) * (8 * width)};
  Bytes plain;
  for (Index i = 0; i < shuffled.pieces(block * width); ++i) {
    const auto target = slice(out, shuffled.piece(i, block * width));
    ByteView bits =
        reader.take(is_compressed ? __builtin_bswap32(reader.value<std::uint32_t>()) : std::ssize(target));
    if (is_compressed) {
      plain.resize(target.size());
      if (setting(4) == with_lz4
              ? !decode_lz4_block(bits, plain)
              : ZSTD_decompress(plain.data(), plain.size(), bits.data(), bits.size()) != plain.size())
        return false;
      bits = plain;
    }
    if (blosc2_bitunshuffle(static_cast<std::int32_t>(width), static_cast<std::int32_t>(bits.size()),
                            bits.data(), target.data()) < 0)
      return false;
  }
  std::ranges::copy(reader.take(std::ssize(out) - shuffled.end), out.begin() + shuffled.end);
  return true;
}

// A frame with one chunk. With several axes it is an array of blocks, which may be padded.
bool decode_blosc2(ByteView in, Bytes& out, Index limit) {
  start_blosc2();
  Bytes copy(in.begin(), in.end());
  auto frame = owned(blosc2_schunk_from_buffer(copy.data(), std::ssize(copy), false), blosc2_schunk_free);
  if (!frame || frame->nbytes <= 0 || frame->nbytes > std::min(max_chunk_bytes, 4 * limit)) return false;
  if (blosc2_meta_exists(frame.get(), "b2nd") < 0) {
    out.resize(std::min<Index>(limit, frame->nbytes));
    return blosc2_schunk_decompress_chunk(frame.get(), 0, out.data(),
                                          static_cast<std::int32_t>(out.size())) == frame->nbytes;
  }
  b2nd_array_t* opened = nullptr;
  if (b2nd_from_schunk(frame.get(), &opened) < 0) return false;
  const auto array = owned(opened, b2nd_free);
  const Index width = frame.release()->typesize;  // the array now has the frame
  if (width <= 0 || array->nitems < 0 || array->nitems > limit / width) return false;
  out.resize(array->nitems * width);
  return b2nd_to_cbuffer(array.get(), out.data(), std::ssize(out)) >= 0;
}

bool decode_jpeg_ls(ByteView in, Bytes& out, Index limit) {
  const auto decoder = owned(charls_jpegls_decoder_create(), charls_jpegls_decoder_destroy);
  constexpr auto success = charls::jpegls_errc::success;
  std::size_t size = 0;
  if (!decoder || charls_jpegls_decoder_set_source_buffer(decoder.get(), in.data(), in.size()) != success ||
      charls_jpegls_decoder_read_header(decoder.get()) != success ||
      charls_jpegls_decoder_get_destination_size(decoder.get(), 0, &size) != success || size == 0 ||
      std::cmp_greater(size, limit))
    return false;
  out.resize(size);
  return charls_jpegls_decoder_decode_to_buffer(decoder.get(), out.data(), size, 0) == success;
}

bool has_zfp() {
  return zfp_library() != nullptr;
}

// After a version number, the settings are zfp's own header.
bool decode_zfp(std::span<const unsigned> settings, ByteView in, Bytes& out, Index limit) {
  std::array<std::uint64_t, 4> header{};
  if (!has_zfp() || settings.size() < 2 || settings.subspan(1).size_bytes() > sizeof(header)) return false;
  std::memcpy(header.data(), &settings[1], settings.subspan(1).size_bytes());
  const auto open = [](std::span<std::uint64_t> words) {
    return owned(SYNCYTE_ZFP(stream_open)(words.data(), words.size_bytes()), SYNCYTE_ZFP(stream_close));
  };
  const auto header_bits = open(header);
  const auto stream = owned(SYNCYTE_ZFP(zfp_stream_open)(header_bits.get()), SYNCYTE_ZFP(zfp_stream_close));
  const auto field = owned(SYNCYTE_ZFP(zfp_field_alloc)(), SYNCYTE_ZFP(zfp_field_free));
  if (SYNCYTE_ZFP(zfp_read_header)(stream.get(), field.get(), ZFP_HEADER_FULL) == 0) return false;
  const std::size_t size = SYNCYTE_ZFP(zfp_field_size_bytes)(field.get());
  const std::size_t longest = SYNCYTE_ZFP(zfp_stream_maximum_size)(stream.get(), field.get());
  if (std::cmp_greater(size, limit) || std::cmp_greater(longest / 128, limit)) return false;
  out.resize(size);
  SYNCYTE_ZFP(zfp_field_set_pointer)(field.get(), out.data());
  // zfp does not look where its input ends.
  std::vector<std::uint64_t> padded(std::max(longest, in.size()) / 8 + 2);
  std::memcpy(padded.data(), in.data(), in.size());
  const auto bits = open(padded);
  SYNCYTE_ZFP(zfp_stream_set_bit_stream)(stream.get(), bits.get());
  const std::size_t used = SYNCYTE_ZFP(zfp_decompress)(stream.get(), field.get());
  return used > 0 && used < in.size() + 8;
}

}  // namespace syncyte
