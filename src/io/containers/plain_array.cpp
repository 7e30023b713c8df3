#include "io/containers/plain_array.hpp"

#include "io/containers/chunk_reader.hpp"
#include "io/containers/hdf5/hdf5_support.hpp"

namespace syncyte {
namespace {

// Shorter chunks would make the list of their addresses long.
constexpr Index least_chunk_rows = 4096;
// What a thread reads before it converts it.
constexpr Index run_bytes = 1 << 17;

// One that was never written has a negative address. Before 1.14.4 the library lists chunks slowly, or leaves
// the user block out of their addresses.
std::vector<Index> chunk_addresses([[maybe_unused]] const Hdf5Node& array, Index chunk_rows) {
  struct List {
    hsize_t chunk_rows;
    std::vector<Index> addresses;
  } list{static_cast<hsize_t>(chunk_rows), std::vector<Index>(divide_up(array.rows(), chunk_rows), -1)};
#if H5_VERSION_GE(1, 14, 4)
  const auto note = [](const hsize_t* first_row, unsigned, haddr_t address, hsize_t, void* erased) {
    List& to = *static_cast<List*>(erased);
    const hsize_t chunk = *first_row / to.chunk_rows;
    if (chunk < to.addresses.size()) to.addresses[chunk] = static_cast<Index>(address);
    return H5_ITER_CONT;
  };
  if (H5Dchunk_iter(array.id(), H5P_DEFAULT, note, &list) < 0) return {-1};
#endif
  return list.addresses;
}

// A link may have led to another.
bool is_in_file(const Hdf5Node& array, const std::filesystem::path& path) {
  std::string name(array.checked(H5Fget_name(array.id(), nullptr, 0)), '\0');
  H5Fget_name(array.id(), name.data(), name.size() + 1);
  return name == path.string();
}

}  // namespace

std::optional<PlainArray> PlainArray::locate(const Hdf5Node& array, ValueType type,
                                             std::span<const Index> chunk,
                                             const std::filesystem::path& path) {
  if (array.shape().size() != 1 || !array.filters().empty() || !is_in_file(array, path)) return std::nullopt;
  BinaryFile file = BinaryFile::open(path);
  const Index size = file.size();
  const Range rows{0, array.rows()};
  if (rows.empty() || rows.size() > size / value_bytes(type)) return std::nullopt;

  const Index piece_rows = chunk.empty() ? rows.size() : chunk[0];
  if (piece_rows < least_chunk_rows) return std::nullopt;
  // A virtual array, or one in external files, has no address.
  std::vector<Index> addresses = chunk.empty() ? std::vector{static_cast<Index>(H5Dget_offset(array.id()))}
                                               : chunk_addresses(array, piece_rows);
  for (Index piece = 0; const Index address : addresses) {
    if (address < 0 || address > size - rows.piece(piece++, piece_rows).size() * value_bytes(type))
      return std::nullopt;
  }
  return PlainArray(std::move(file), type, piece_rows, std::move(addresses));
}

void PlainArray::read(Range rows, Numbers out, ThreadTeam& team) const {
  const Index width = value_bytes(type_);
  team.run([&](int thread) {
    const Range own = rows.part(thread, team.size());
    Bytes stored(std::min(run_bytes, own.size() * width));
    for (Index row = own.begin, n = 0; row < own.end; row += n) {
      n = std::min({own.end - row, piece_rows_ - row % piece_rows_, run_bytes / width});
      file_.read(addresses_.at(row / piece_rows_) + row % piece_rows_ * width, slice(stored, {0, n * width}));
      std::visit(
          [&](auto numbers) { convert_numbers(type_, stored.data(), numbers.subspan(row - rows.begin, n)); },
          out);
    }
  });
}

}  // namespace syncyte
