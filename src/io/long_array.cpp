#include "syncyte/io/long_array.hpp"

#include <libdeflate.h>

#include <array>
#include <limits>

#include "hdf5_support.hpp"
#include "syncyte/core/text.hpp"

namespace syncyte {
namespace {

// Larger chunks are left to HDF5, which holds one at a time rather than one for each thread.
constexpr Index max_threaded_chunk_bytes = 16 << 20;
constexpr Index written_chunk_elements = 1 << 16;

template <class Stored, class T>
void convert_from(const std::uint8_t* in, std::span<T> out) {
  for (std::size_t i = 0; i < out.size(); ++i) {
    Stored value;
    std::memcpy(&value, in + i * sizeof(Stored), sizeof(Stored));
    if constexpr (std::is_integral_v<T> && std::is_integral_v<Stored>) {
      const T bound = std::cmp_less(value, 0) ? std::numeric_limits<T>::min() : std::numeric_limits<T>::max();
      out[i] = std::in_range<T>(value) ? static_cast<T>(value) : bound;
    } else {
      out[i] = static_cast<T>(value);
    }
  }
}

template <class Signed, class T>
void convert_integers(const std::uint8_t* in, bool is_signed, std::span<T> out) {
  is_signed ? convert_from<Signed>(in, out) : convert_from<std::make_unsigned_t<Signed>>(in, out);
}

template <class T>
void convert(const std::uint8_t* in, Index element_bytes, bool is_real, bool is_signed, std::span<T> out) {
  if (is_real) return element_bytes == 4 ? convert_from<float>(in, out) : convert_from<double>(in, out);
  if (element_bytes == 1) return convert_integers<std::int8_t>(in, is_signed, out);
  if (element_bytes == 2) return convert_integers<std::int16_t>(in, is_signed, out);
  if (element_bytes == 4) return convert_integers<std::int32_t>(in, is_signed, out);
  convert_integers<std::int64_t>(in, is_signed, out);
}

bool is_native(hid_t type) {
  return std::ranges::any_of(
      std::array{H5T_NATIVE_FLOAT, H5T_NATIVE_DOUBLE, H5T_NATIVE_INT8, H5T_NATIVE_UINT8, H5T_NATIVE_INT16,
                 H5T_NATIVE_UINT16, H5T_NATIVE_INT32, H5T_NATIVE_UINT32, H5T_NATIVE_INT64, H5T_NATIVE_UINT64},
      [type](hid_t native) { return H5Tequal(type, native) > 0; });
}

Hdf5Node add_growing_array(const Hdf5Node& parent, const std::string& name, bool compress) {
  const ScopedId creation = timeless(H5P_DATASET_CREATE);
  const hsize_t chunk = written_chunk_elements;
  H5Pset_chunk(creation, 1, &chunk);
  if (compress) H5Pset_deflate(creation, 4);
  const hsize_t size = 0;
  const hsize_t limit = H5S_UNLIMITED;
  const ScopedId space(H5Screate_simple(1, &size, &limit));
  return parent.adopt(
      H5Dcreate2(parent.id(), name.c_str(), H5T_NATIVE_INT32, space, H5P_DEFAULT, creation, H5P_DEFAULT));
}

}  // namespace

LongArrayReader::LongArrayReader(Hdf5Node array) : array_(std::move(array)) {
  const ScopedId type(array_.checked(H5Dget_type(array_.id())));
  element_bytes_ = static_cast<Index>(H5Tget_size(type));
  is_real_ = H5Tget_class(type) == H5T_FLOAT;
  is_signed_ = !is_real_ && H5Tget_sign(type) == H5T_SGN_2;

  const std::vector<int> filters = array_.filters();
  is_shuffled_ = filters == std::vector{H5Z_FILTER_SHUFFLE, H5Z_FILTER_DEFLATE};
  if (!is_native(type) || !(is_shuffled_ || filters == std::vector{H5Z_FILTER_DEFLATE})) return;
  hsize_t chunk = 0;
  H5Pget_chunk(ScopedId(H5Dget_create_plist(array_.id())), 1, &chunk);
  if (std::cmp_less_equal(chunk, max_threaded_chunk_bytes / element_bytes_))
    chunk_elements_ = static_cast<Index>(chunk);
}

// False if one of them was never written or skipped a filter, which is then left to HDF5.
bool LongArrayReader::fetch_chunks(Range chunks) {
  compressed_.clear();
  chunk_ends_.assign(1, 0);
  for (Index chunk = chunks.begin; chunk < chunks.end; ++chunk) {
    const hsize_t offset = chunk * chunk_elements_;
    hsize_t size = 0;
    if (H5Dget_chunk_storage_size(array_.id(), &offset, &size) < 0 || size == 0 ||
        size > 2 * max_threaded_chunk_bytes)
      return false;
    compressed_.resize(compressed_.size() + size);
    std::uint32_t skipped_filters = 0;
    array_.checked(
        H5Dread_chunk(array_.id(), H5P_DEFAULT, &offset, &skipped_filters, &compressed_[chunk_ends_.back()]));
    if (skipped_filters != 0) return false;
    chunk_ends_.push_back(std::ssize(compressed_));
  }
  bytes_read_ += std::ssize(compressed_);
  return true;
}

// Empty if the chunk is damaged.
ByteView LongArrayReader::inflate(Index fetched, int thread) {
  thread_local const std::unique_ptr<libdeflate_decompressor, decltype(&libdeflate_free_decompressor)>
      inflater(libdeflate_alloc_decompressor(), libdeflate_free_decompressor);
  auto& [plain, reordered] = inflated_[thread];
  plain.resize(chunk_elements_ * element_bytes_);
  const ByteView in = slice(compressed_, {chunk_ends_[fetched], chunk_ends_[fetched + 1]});
  if (libdeflate_zlib_decompress(inflater.get(), in.data(), in.size(), plain.data(), plain.size(), nullptr) !=
      LIBDEFLATE_SUCCESS) {
    return {};
  }
  if (!is_shuffled_) return plain;
  // The shuffle filter stores every element's first byte, then every second byte, and so on.
  reordered.resize(plain.size());
  const Index width = element_bytes_;
  for (Index byte = 0; byte < width; ++byte) {
    const std::uint8_t* const from = &plain[byte * chunk_elements_];
    std::uint8_t* const to = &reordered[byte];
    for (Index i = 0, n = chunk_elements_; i < n; ++i) to[i * width] = from[i];
  }
  return reordered;
}

template <class T>
void LongArrayReader::read(Range elements, std::span<T> out, ThreadTeam& team) {
  if (elements.empty()) return;
  const Range chunks = chunk_elements_ == 0 ? Range{}
                                            : Range{elements.begin / chunk_elements_,
                                                    divide_up(elements.end, chunk_elements_)};
  if (chunks.empty() || !fetch_chunks(chunks)) {
    array_.read(elements, out);
    bytes_read_ += elements.size() * element_bytes_;
    return;
  }
  inflated_.resize(team.size());
  std::atomic<Index> next = chunks.begin;
  std::atomic<bool> damaged = false;
  team.run([&](int thread) {
    for (Index chunk = next++; chunk < chunks.end; chunk = next++) {
      const ByteView plain = inflate(chunk - chunks.begin, thread);
      if (plain.empty()) return damaged.store(true);
      const Index first = chunk * chunk_elements_;
      const Range wanted{std::max(elements.begin, first), std::min(elements.end, first + chunk_elements_)};
      convert(&plain[(wanted.begin - first) * element_bytes_], element_bytes_, is_real_, is_signed_,
              out.subspan(wanted.begin - elements.begin, wanted.size()));
    }
  });
  if (damaged) {
    refuse("{} is damaged: part of {} does not decompress. Copy or write it again.", array_.file_name(),
           printable(array_.name()));
  }
}
template void LongArrayReader::read(Range, std::span<float>, ThreadTeam&);
template void LongArrayReader::read(Range, std::span<std::int32_t>, ThreadTeam&);

LongArrayWriter::LongArrayWriter(const Hdf5Node& parent, const std::string& name, bool compress)
    : compress_(compress), array_(add_growing_array(parent, name, compress)) {}

void LongArrayWriter::append(std::span<const std::int32_t> values, ThreadTeam& team) {
  pending_.insert(pending_.end(), values.begin(), values.end());
  write_chunks(std::ssize(pending_) / written_chunk_elements * written_chunk_elements, team);
}

void LongArrayWriter::finish(ThreadTeam& team) {
  const Index n_elements = std::ssize(pending_);
  pending_.resize(round_up(n_elements, written_chunk_elements));
  write_chunks(n_elements, team);
}

void LongArrayWriter::write_chunks(Index n_elements, ThreadTeam& team) {
  const Range padded{0, round_up(n_elements, written_chunk_elements)};
  const auto plain = [&](Index chunk) {
    return bytes_of(slice(pending_, padded.piece(chunk, written_chunk_elements)));
  };
  std::vector<Bytes> compressed(padded.pieces(written_chunk_elements));
  team.run([&](int thread) {
    if (!compress_) return;
    const std::unique_ptr<libdeflate_compressor, decltype(&libdeflate_free_compressor)> deflater(
        libdeflate_alloc_compressor(1), libdeflate_free_compressor);
    for (Index chunk = thread; chunk < std::ssize(compressed); chunk += team.size()) {
      const ByteView in = plain(chunk);
      Bytes& out = compressed[chunk];
      out.resize(libdeflate_zlib_compress_bound(deflater.get(), in.size()));
      out.resize(libdeflate_zlib_compress(deflater.get(), in.data(), in.size(), out.data(), out.size()));
    }
  });

  const hsize_t size = written_ + n_elements;
  array_.checked(H5Dset_extent(array_.id(), &size));
  for (Index chunk = 0; chunk < std::ssize(compressed); ++chunk) {
    const ByteView bytes = compress_ ? compressed[chunk] : plain(chunk);
    const hsize_t offset = written_ + chunk * written_chunk_elements;
    array_.checked(H5Dwrite_chunk(array_.id(), H5P_DEFAULT, 0, &offset, bytes.size(), bytes.data()));
  }
  written_ += n_elements;
  pending_.erase(pending_.begin(), pending_.begin() + padded.end);
}

}  // namespace syncyte
