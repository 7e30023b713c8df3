#include "io/containers/hdf5/long_array.hpp"

#include <libdeflate.h>

#include <atomic>

#include "io/containers/hdf5/hdf5_support.hpp"

namespace syncyte {
namespace {

constexpr Index written_chunk_elements = 1 << 16;
constexpr Index element_bytes = 4;
constexpr Index written_chunk_bytes = written_chunk_elements * element_bytes;

Hdf5Node add_growing_array(const Hdf5Node& parent, const std::string& name, LongArrayWriter::Format format) {
  const ScopedId creation = timeless(H5P_DATASET_CREATE);
  const hsize_t chunk = written_chunk_elements;
  H5Pset_chunk(creation, 1, &chunk);
  if (format.compress && format.shuffle) H5Pset_shuffle(creation);
  if (format.compress) H5Pset_deflate(creation, 4);
  const hsize_t size = 0;
  const hsize_t limit = H5S_UNLIMITED;
  const ScopedId space(H5Screate_simple(1, &size, &limit));
  return parent.adopt(H5Dcreate2(parent.id(), name.c_str(),
                                 format.is_real ? H5T_NATIVE_FLOAT : H5T_NATIVE_INT32, space, H5P_DEFAULT,
                                 creation, H5P_DEFAULT));
}

// As HDF5's filter: the elements' first bytes, then their second, and so on.
void shuffle_chunk(ByteView chunk, Bytes& out) {
  out.resize(written_chunk_bytes);
  const std::uint8_t* const from = chunk.data();
  std::uint8_t* const to = out.data();
  for (Index i = 0; i < written_chunk_elements; ++i) {
    for (Index byte = 0; byte < element_bytes; ++byte)
      to[byte * written_chunk_elements + i] = from[i * element_bytes + byte];
  }
}

}  // namespace

LongArrayWriter::LongArrayWriter(const Hdf5Node& parent, const std::string& name, bool compress)
    : LongArrayWriter(parent, name, Format{.compress = compress}) {}

LongArrayWriter::LongArrayWriter(const Hdf5Node& parent, const std::string& name, Format format)
    : format_(format), array_(add_growing_array(parent, name, format)) {}

void LongArrayWriter::append(std::span<const std::int32_t> values, ThreadTeam& team) {
  append_bytes(bytes_of(values), team);
}

void LongArrayWriter::append_bytes(ByteView values, ThreadTeam& team) {
  cut_into_chunks(pending_, values, written_chunk_bytes,
                  [&](ByteView chunks) { write_chunks(chunks, std::ssize(chunks) / element_bytes, team); });
}

void LongArrayWriter::finish(ThreadTeam& team) {
  const Index n_elements = std::ssize(pending_) / element_bytes;
  pending_.resize(round_up(std::ssize(pending_), written_chunk_bytes));
  write_chunks(pending_, n_elements, team);
  pending_.clear();
}

void LongArrayWriter::write_chunks(ByteView chunks, Index n_elements, ThreadTeam& team) {
  const auto plain = [&](Index chunk) {
    return chunks.subspan(chunk * written_chunk_bytes, written_chunk_bytes);
  };
  std::vector<Bytes> compressed(chunks.size() / written_chunk_bytes);
  std::atomic<Index> next = 0;
  const auto compress = [&](int /*thread*/) {
    const std::unique_ptr<libdeflate_compressor, decltype(&libdeflate_free_compressor)> deflater(
        libdeflate_alloc_compressor(1), libdeflate_free_compressor);
    Bytes shuffled;
    for (Index chunk = next++; chunk < std::ssize(compressed); chunk = next++) {
      if (format_.shuffle) shuffle_chunk(plain(chunk), shuffled);
      const ByteView in = format_.shuffle ? shuffled : plain(chunk);
      Bytes& out = compressed[chunk];
      out.resize(libdeflate_zlib_compress_bound(deflater.get(), in.size()));
      out.resize(libdeflate_zlib_compress(deflater.get(), in.data(), in.size(), out.data(), out.size()));
    }
  };
  if (format_.compress) team.run(compress);
  const hsize_t size = written_ + n_elements;
  array_.checked(H5Dset_extent(array_.id(), &size));
  for (Index chunk = 0; chunk < std::ssize(compressed); ++chunk) {
    const ByteView bytes = format_.compress ? compressed[chunk] : plain(chunk);
    const hsize_t offset = written_ + chunk * written_chunk_elements;
    array_.checked(H5Dwrite_chunk(array_.id(), H5P_DEFAULT, 0, &offset, bytes.size(), bytes.data()));
  }
  written_ += n_elements;
}

}  // namespace syncyte
