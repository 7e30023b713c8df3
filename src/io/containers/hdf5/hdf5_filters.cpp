// The compression filters that h5py and hdf5plugin add to HDF5, for reading only.
#include <array>

#include "io/containers/hdf5/hdf5_support.hpp"

namespace syncyte {
namespace {

// The library's buffer is replaced by one with the decoded bytes. 0 is failure.
template <CodecKind Kind>
std::size_t decode_filter(unsigned flags, std::size_t n_settings, const unsigned* settings,
                          std::size_t n_bytes, std::size_t* buffer_bytes, void** buffer) noexcept try {
  Bytes plain;
  const ByteView stored(static_cast<const std::uint8_t*>(*buffer), n_bytes);
  if ((flags & H5Z_FLAG_REVERSE) == 0 || !decode({Kind, 1, {settings, settings + n_settings}}, stored, plain,
                                                 4 * std::ssize(stored), max_chunk_bytes))
    return 0;
  void* const result = H5allocate_memory(plain.size(), false);
  if (result == nullptr) return 0;
  std::memcpy(result, plain.data(), plain.size());
  H5free_memory(std::exchange(*buffer, result));
  return *buffer_bytes = plain.size();
} catch (const std::bad_alloc&) {
  return 0;
}

struct AddedFilter {
  int number;  // as registered with The HDF Group
  const char* name;
  CodecKind kind;
  H5Z_func_t function;
};

template <CodecKind Kind>
constexpr AddedFilter added(int number, const char* name) {
  return {number, name, Kind, decode_filter<Kind>};
}

constexpr std::array added_filters{
    added<CodecKind::lzf>(32000, "lzf"),        added<CodecKind::blosc>(32001, "blosc"),
    added<CodecKind::lz4_blocks>(32004, "lz4"), added<CodecKind::zstd>(32015, "zstd"),
    added<CodecKind::bzip2>(307, "bzip2"),      added<CodecKind::bitshuffle>(32008, "bitshuffle"),
    added<CodecKind::zfp>(32013, "zfp"),        added<CodecKind::jpeg_ls>(32018, "JPEG-LS"),
    added<CodecKind::blosc2>(32026, "blosc2")};

}  // namespace

void register_filters() {
  for (const AddedFilter& filter : added_filters) {
    const H5Z_class2_t description{H5Z_CLASS_T_VERS, filter.number, 0,       1,
                                   filter.name,      nullptr,       nullptr, filter.function};
    H5Zregister(&description);
  }
}

std::optional<CodecKind> codec_of_filter(int number) {
  if (number == H5Z_FILTER_DEFLATE) return CodecKind::zlib;
  if (number == H5Z_FILTER_SHUFFLE) return CodecKind::shuffle;
  const auto found = std::ranges::find(added_filters, number, &AddedFilter::number);
  return found == added_filters.end() ? std::nullopt : std::optional(found->kind);
}

}  // namespace syncyte
