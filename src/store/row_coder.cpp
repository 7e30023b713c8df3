#include "row_coder.hpp"

#include "syncyte/store/records.hpp"

namespace syncyte {
namespace {

bool is_rising(std::span<const std::int32_t> genes) {
  int disorder = 0;
  for (std::size_t i = 1; i < genes.size(); ++i) disorder |= static_cast<int>(genes[i] <= genes[i - 1]);
  return disorder == 0;
}

bool has_zeros(std::span<const float> values) {
  int zeros = 0;
  for (const float value : values) zeros |= static_cast<int>(value == 0);
  return zeros != 0;
}

}  // namespace

RowCoder::RowCoder(std::span<const std::int32_t> gene_map)
    : gene_map_(gene_map), keeps_all_genes_(std::ranges::find(gene_map, -1) == gene_map.end()) {}

CountRow RowCoder::tidy(std::span<const std::int32_t> genes, std::span<const float> values) {
  if (keeps_all_genes_ && is_rising(genes) && !has_zeros(values)) return {genes, values};
  genes_.resize(std::max(genes_.size(), genes.size()));
  counts_.resize(genes_.size());
  const std::int32_t* const map = gene_map_.data();
  std::int32_t* const kept_genes = genes_.data();
  float* const kept_counts = counts_.data();
  Index n = 0;
  for (std::size_t i = 0; i < genes.size(); ++i) {
    const std::int32_t gene = map[genes[i]];
    const float value = values[i];
    kept_genes[n] = gene;
    kept_counts[n] = value;
    n += static_cast<Index>(gene >= 0) & static_cast<Index>(value > 0);
  }
  if (!is_rising(slice(genes_, {0, n}))) n = sort_and_merge(n);
  return {slice(genes_, {0, n}), slice(counts_, {0, n})};
}

Index RowCoder::sort_and_merge(Index n) {
  pairs_.resize(n);
  for (Index i = 0; i < n; ++i) pairs_[i] = {genes_[i], counts_[i]};
  std::ranges::sort(pairs_);
  Index merged = 0;
  for (const auto& [gene, count] : pairs_) {
    if (merged > 0 && genes_[merged - 1] == gene) {
      counts_[merged - 1] += count;
    } else {
      genes_[merged] = gene;
      counts_[merged++] = count;
    }
  }
  return merged;
}

void RowCoder::add(Index cell, CountRow row, const CountCode& code) {
  const Index n = std::ssize(row.counts);
  coded_.resize(std::max<std::size_t>(coded_.size(), CountCode::max_row_bytes(n)));
  const ByteView coded(coded_.data(), code.encode(row, coded_.data()));
  append_record(records_, {cell, coded});
  totals_.add_size(coded);

  const float* const counts = row.counts.data();
  double sum = 0;
  int fractional = 0;
#pragma omp simd reduction(+ : sum, fractional)
  for (Index i = 0; i < n; ++i) {
    sum += counts[i];
    // Adding 2^23 rounds away any fraction; from there on every float is whole.
    fractional += static_cast<int>(counts[i] < 0x1p23F) &
                  static_cast<int>((counts[i] + 0x1p23F) - 0x1p23F != counts[i]);
  }
  totals_.total_counts += sum;
  totals_.fractional += fractional;
}

CountTotals RowCoder::flush(Bytes& records) {
  append(records, records_);
  records_.clear();
  return std::exchange(totals_, {});
}

}  // namespace syncyte
