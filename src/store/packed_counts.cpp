#include "packed_counts.hpp"

#include <cmath>

#include "syncyte/store/records.hpp"

namespace syncyte {

PackedCounts::PackedCounts(const PackedFile& file, std::span<const std::int32_t> gene_map)
    : file_(file),
      shuffle_(cell_shuffle(file.description().n_cells, file.description().seed)),
      keeps_all_genes_(std::ranges::min(gene_map) >= 0),
      coder_(gene_map),
      genes_(gene_map.size()),
      counts_(gene_map.size()) {
  const PackedDescription& description = file.description();
  survey_ = {description.code, description.totals.coded_bytes,
             std::min<Index>(description.totals.max_cell_nonzeros, std::ranges::max(gene_map) + 1)};
  if (keeps_all_genes_) return;
  // The file is shuffled, so its first pages are a fair sample.
  const Range pages{0, std::min<Index>(8, description.n_pages())};
  Bytes records;
  const auto sampled_bytes = static_cast<double>(read_pages(pages, records).coded_bytes);
  const auto sampled_cells = static_cast<double>(description.slots_of(pages.end - 1).end);
  survey_.coded_bytes =
      std::llround(sampled_bytes / sampled_cells * static_cast<double>(description.n_cells));
}

CountTotals PackedCounts::read_pages(Range pages, Bytes& records) {
  const PackedDescription& description = file_.description();
  pages_.resize(file_.bytes_of_pages(pages).size());
  file_.read_pages(pages, pages_);
  bytes_read_ += std::ssize(pages_);

  CountTotals totals;
  ByteReader in(pages_);
  for (Index slot = description.slots_of(pages.begin).begin; slot < description.slots_of(pages.end).begin;
       ++slot) {
    const ByteView coded = take_sized(in);
    const Index n = CountCode::nonzeros(coded);
    if (n > std::ssize(genes_)) throw MalformedBytes();
    if (keeps_all_genes_) {
      append_record(records, {shuffle_(slot), coded});
      totals.add_size(coded);
    } else {
      description.code.decode(coded, std::ssize(genes_), genes_.data(), counts_.data());
      coder_.add(shuffle_(slot), coder_.tidy(slice(genes_, {0, n}), slice(counts_, {0, n})),
                 description.code);
    }
  }
  return totals += coder_.flush(records);
}

CountTotals PackedCounts::read(Index slab, Index n_slabs, Bytes& records, ThreadTeam& /*team*/) {
  const PackedDescription& description = file_.description();
  CountTotals totals = read_pages(Range{0, description.n_pages()}.part(slab, n_slabs), records);
  // What only decoding would show was noted when the file was written.
  if (keeps_all_genes_ && slab == 0) {
    totals += {.fractional = description.totals.fractional, .total_counts = description.totals.total_counts};
  }
  return totals;
}

}  // namespace syncyte
