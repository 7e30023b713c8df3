#include "store/packed_format.hpp"

#include "store/records.hpp"

namespace syncyte::packed {
namespace {

static_assert(sizeof(Header) == 13 * sizeof(Index));
constexpr Index checked_bytes = header_bytes - sizeof(std::uint32_t);

// The description's whole numbers, in the file's order.
template <class Description>
auto numbers_of(Description& d) {
  return std::array{&d.seed,
                    &d.n_cells,
                    &d.cells_per_page,
                    &d.n_empty_cells,
                    &d.max_page_bytes,
                    &d.totals.nonzeros,
                    &d.totals.fractional,
                    &d.totals.coded_bytes,
                    &d.totals.max_cell_nonzeros,
                    &d.totals.max_cell_bytes};
}

}  // namespace

Bytes encode(const Header& header) {
  Bytes bytes(magic.begin(), magic.end());
  append_value(bytes, header);
  bytes.resize(checked_bytes);
  append_value(bytes, crc32(bytes));
  return bytes;
}

std::optional<Header> decode_header(ByteView bytes) {
  if (ByteReader(bytes.subspan(checked_bytes)).value<std::uint32_t>() != crc32(bytes.first(checked_bytes)))
    return std::nullopt;
  return ByteReader(bytes.subspan(magic.size())).value<Header>();
}

Bytes encode(const PackedDescription& description) {
  Bytes bytes;
  for (const Index* number : numbers_of(description)) append_varint(bytes, *number);
  append_value(bytes, description.totals.total_counts);
  append_varint(bytes, description.matrix.raw ? 1 : 0);
  append_sized(bytes, bytes_of(std::span(description.matrix.layer)));
  append_varint(bytes, std::ssize(description.gene_rows));
  for (const std::int32_t row : description.gene_rows) append_varint(bytes, row);
  description.code.save(bytes);
  return bytes;
}

PackedDescription decode_description(ByteView bytes) {
  PackedDescription d;
  ByteReader in(bytes);
  for (Index* number : numbers_of(d)) *number = in.varint();
  d.totals.total_counts = in.value<double>();
  d.matrix.raw = in.varint() != 0;
  const ByteView layer = take_sized(in);
  d.matrix.layer.assign(layer.begin(), layer.end());
  for (Index remaining = in.varint(); remaining > 0; --remaining) {
    const Index row = in.varint();
    if (row >= max_genes) throw MalformedBytes();
    d.gene_rows.push_back(static_cast<std::int32_t>(row));
  }
  d.code = CountCode::load(in);

  const Index n_genes = std::ssize(d.gene_rows);
  const bool is_consistent =
      in.done() && n_genes > 0 && Range{1, Index{1} << 40}.contains(d.n_cells) &&
      Range{1, 1 << 16}.contains(d.cells_per_page) && d.n_empty_cells <= d.n_cells &&
      d.totals.max_cell_nonzeros <= n_genes && d.totals.max_cell_bytes <= CountCode::max_row_bytes(n_genes) &&
      d.max_page_bytes <= d.cells_per_page * (d.totals.max_cell_bytes + max_varint_bytes);
  if (!is_consistent) throw MalformedBytes();
  return d;
}

}  // namespace syncyte::packed
