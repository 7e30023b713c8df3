#include "store/packed_counts.hpp"

#include "store/records.hpp"

namespace syncyte {

PackedCounts::PackedCounts(const PackedFile& file)
    : file_(file),
      shuffle_(cell_shuffle(file.description().n_cells, file.description().seed)),
      survey_{file.description().code, file.description().totals.coded_bytes,
              file.description().totals.max_cell_nonzeros} {}

CountTotals PackedCounts::read(Index slab, Index n_slabs, Bytes& records, ThreadTeam& /*team*/) {
  const PackedDescription& description = file_.description();
  const Range pages = Range{0, description.n_pages()}.part(slab, n_slabs);
  pages_.resize(file_.bytes_of_pages(pages).size());
  file_.read_pages(pages, pages_);
  bytes_read_ += std::ssize(pages_);

  CountTotals totals;
  ByteReader in(pages_);
  for (Index slot = description.slots_of(pages.begin).begin; slot < description.slots_of(pages.end).begin;
       ++slot) {
    const ByteView coded = take_sized(in);
    if (CountCode::nonzeros(coded) > std::ssize(description.gene_rows)) throw MalformedBytes();
    append_record(records, {shuffle_(slot), coded});
    totals.add_size(coded);
  }
  // What only decoding would show was noted when the file was written.
  if (slab == 0)
    totals += {.fractional = description.totals.fractional,
               .total_counts = description.totals.total_counts,
               .digest = description.totals.digest};
  return totals;
}

}  // namespace syncyte
