#include "io/containers/hdf5/long_array.hpp"

#include <libdeflate.h>

#include "io/containers/hdf5/hdf5_support.hpp"

namespace syncyte {
namespace {

constexpr Index written_chunk_elements = 1 << 16;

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
