#pragma once

#include "atlas/columns/cell_condition.hpp"
#include "dataset/cell_columns.hpp"
#include "statistics/cell_metrics.hpp"

// scanpy's metrics of each cell, and the cells that are outliers by them. docs/guides/qc.md has the
// definitions.
namespace syncyte {

// Why a cell is an outlier: the first of these that holds.
enum class Flaw : std::uint8_t {
  none,
  no_counts,
  below_min_genes,
  above_max_genes,
  below_min_counts,
  above_max_counts,
  few_counts,
  few_genes,
  mitochondrial
};
constexpr auto names_of(Flaw /*tag*/) {
  return std::array{"",           "no_counts",  "min_genes", "max_genes", "min_counts",
                    "max_counts", "low_counts", "low_genes", "high_mt"};
}

// By --min-genes and the like alone.
Flaw flaw_by_limits(double n_genes, double total, const DataOptions& options);

// The key that gives each cell's sample, or nothing if all are one.
std::string sample_key_of(const Obs& obs, const DataOptions& options);

// Where most of a sample's cells lie, in one metric. Counts and genes have no upper limit, which would take
// whole types of large cells.
struct UsualRange {
  double median = NAN;
  double limit = NAN;  // none
};

struct SampleRanges {
  UsualRange log_counts;
  UsualRange log_genes;
  UsualRange percent_mitochondrial;
};

class CellQuality {
 public:
  struct Column {
    std::string name;
    ValueType type;
    std::function<double(Index cell)> value;
  };

  // All but the accessors are collective over the world. This reads no counts.
  CellQuality(const Obs& obs, const DataOptions& options, const DataContext& context);
  CellQuality(const CellQuality&) = delete;
  CellQuality& operator=(const CellQuality&) = delete;
  ~CellQuality() = default;

  const GeneSets& sets() const { return sets_; }
  // In scanpy's order, and `outlier` last. Their values are known after `measure` and `judge`.
  const std::vector<Column>& columns() const { return columns_; }
  static ColumnValues read(const Column& column, Range cells);

  // These are of the cells that are chosen now, and `judge` needs both the others. Cells past --min-genes and
  // the like count for no median.
  void find_samples();
  void measure(GeneTotals* genes = nullptr, std::uint64_t* digest = nullptr);
  void judge(double n_mads);

  const CellMetrics& metrics() const { return metrics_.value(); }
  double percent_in_set(Index cell, Index set) const;
  const CategoricalColumn& samples() const { return samples_.column; }
  Index sample_of(Index cell) const { return samples_.codes.size() == 0 ? 0 : samples_.codes[cell]; }
  const SampleRanges& ranges(Index sample) const { return ranges_[sample]; }
  Flaw flaw(Index cell) const;

 private:
  void list_columns();
  template <class Value>
  void find_ranges(UsualRange SampleRanges::* range, double n_mads, const Value& value);

  const Obs& obs_;
  const DataOptions& options_;
  const DataContext& context_;
  GeneSets sets_;
  std::vector<Column> columns_;
  std::optional<CellMetrics> metrics_;
  CellGroups samples_;
  std::vector<SampleRanges> ranges_;
};

// Whether a query may name one of those columns, going by the name alone.
bool looks_like_metric(const std::string& name);

}  // namespace syncyte
