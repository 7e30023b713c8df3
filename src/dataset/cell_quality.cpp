#include "dataset/cell_quality.hpp"

#include <cmath>

#include "atlas/columns/grouping.hpp"
#include "core/text.hpp"

namespace syncyte {
namespace {

// Nuclei and some tissues have so little that a few deviations above their median is still a sound cell.
constexpr double least_mitochondrial_limit = 5;

double median_of(std::span<float> values) {
  const auto middle = values.begin() + std::ssize(values) / 2;
  std::ranges::nth_element(values, middle);
  return values.size() % 2 == 1 ? *middle : (double{*middle} + *std::max_element(values.begin(), middle)) / 2;
}

// The deviation is not scaled, as in SciPy. If half of the values are the same, it tells nothing.
// With a negative `n_mads` the limit is below the median.
UsualRange usual_range(std::span<float> values, double n_mads) {
  if (values.empty()) return {};
  const double median = median_of(values);
  for (float& value : values) value = static_cast<float>(std::abs(value - median));
  const double reach = n_mads * median_of(values);
  return {median, reach != 0 ? median + reach : NAN};
}

double log_of(double value) {
  return static_cast<float>(std::log1p(value));
}

}  // namespace

Flaw flaw_by_limits(double n_genes, double total, const DataOptions& options) {
  if (options.min_genes && n_genes < static_cast<double>(*options.min_genes)) return Flaw::below_min_genes;
  if (options.max_genes && n_genes > static_cast<double>(*options.max_genes)) return Flaw::above_max_genes;
  if (total < options.min_counts.value_or(total)) return Flaw::below_min_counts;
  return total > options.max_counts.value_or(total) ? Flaw::above_max_counts : Flaw::none;
}

std::string sample_key_of(const Obs& obs, const DataOptions& options) {
  if (!options.sample_key.empty()) return options.sample_key;
  if (obs.inputs().size() > 1) return obs.source_column();
  // A packed file keeps the names of the inputs that it was made from.
  if (obs.inputs()[0].is_packed && obs.can_read("source")) return "source";
  return has_key(obs, options.batch_key) ? options.batch_key : "";
}

bool looks_like_metric(const std::string& name) {
  return name == "outlier" || name.find("_counts") != std::string::npos;
}

CellQuality::CellQuality(const Obs& obs, const DataOptions& options, const DataContext& context)
    : obs_(obs), options_(options), context_(context), sets_(obs.inputs(), options, context) {
  list_columns();
}

void CellQuality::list_columns() {
  const auto add = [&](std::string name, std::function<double(Index)> value) {
    columns_.push_back({std::move(name), ValueType::float32, std::move(value)});
  };
  const auto add_with_log = [&](const std::string& name, const std::function<double(Index)>& value) {
    add(name, value);
    add("log1p_" + name, [value](Index cell) { return log_of(value(cell)); });
  };
  add_with_log("n_genes_by_counts", [this](Index cell) { return metrics().n_genes(cell); });
  columns_[0].type = ValueType::int32;
  add_with_log("total_counts", [this](Index cell) { return metrics().total(cell); });
  for (Index i = 0; i < std::ssize(top_genes); ++i) {
    add(fmt::format("pct_counts_in_top_{}_genes", top_genes.at(i)), [this, i](Index cell) {
      return static_cast<float>(100.0 * metrics().in_top(cell, i) / metrics().total(cell));
    });
  }
  for (Index set = 0; set < std::ssize(sets_.names()); ++set) {
    add_with_log("total_counts_" + sets_.names()[set],
                 [this, set](Index cell) { return metrics().in_set(cell, set); });
    add("pct_counts_" + sets_.names()[set], [this, set](Index cell) { return percent_in_set(cell, set); });
  }
  columns_.push_back(
      {"outlier", ValueType::boolean, [this](Index cell) { return flaw(cell) == Flaw::none ? 0 : 1; }});
}

double CellQuality::percent_in_set(Index cell, Index set) const {
  return static_cast<float>(100.0 * metrics().in_set(cell, set) / metrics().total(cell));
}

ColumnValues CellQuality::read(const Column& column, Range cells) {
  ColumnValues values(cells.size());
  for (Index i = 0; i < cells.size(); ++i) {
    const double value = column.value(cells.begin + i);
    if (column.type == ValueType::boolean) {
      values[i] = value != 0;
    } else if (!std::isnan(value)) {
      values[i] = value;
    }
  }
  return values;
}

void CellQuality::measure(GeneTotals* genes, std::uint64_t* digest) {
  metrics_.emplace(obs_.inputs(), obs_.selection(), sets_, context_, genes, digest);
}

// Each rank takes some of the samples.
template <class Value>
void CellQuality::find_ranges(UsualRange SampleRanges::* range, double n_mads, const Value& value) {
  const Communicator& world = context_.cluster.world;
  const Range own = Range{0, std::ssize(ranges_)}.part(world.rank(), world.size());
  std::vector<std::vector<float>> values(own.size());
  for (Index cell = 0; !own.empty() && cell < obs_.rows(); ++cell) {
    const double total = metrics().total(cell);
    if (own.contains(sample_of(cell)) && total > 0 &&
        flaw_by_limits(metrics().n_genes(cell), total, options_) == Flaw::none)
      values[sample_of(cell) - own.begin].push_back(static_cast<float>(value(cell)));
  }
  std::vector<UsualRange> found;
  found.reserve(values.size());
  for (std::vector<float>& of_sample : values) found.push_back(usual_range(of_sample, n_mads));
  const Bytes all = world.join_all(bytes_of(std::span(found)));
  ByteReader in(all);
  for (SampleRanges& sample : ranges_) sample.*range = in.value<UsualRange>();
}

void CellQuality::find_samples() {
  const std::string key = sample_key_of(obs_, options_);
  if (!key.empty()) samples_ = load_groups(obs_, key, "--sample-key", Missing::refused, context_.cluster);
  if (options_.sample_key.empty()) {
    context_.reporter.say(
        key.empty()
            ? "Outliers are found among all cells as one sample. If there are several, give --sample-key."
            : fmt::format("Outliers are found within each category of {}.", in_quotes(key)));
  }
}

void CellQuality::judge(double n_mads) {
  ranges_.resize(samples_.column.categories.size());
  find_ranges(&SampleRanges::log_counts, -n_mads,
              [this](Index cell) { return log_of(metrics().total(cell)); });
  find_ranges(&SampleRanges::log_genes, -n_mads,
              [this](Index cell) { return log_of(metrics().n_genes(cell)); });
  find_ranges(&SampleRanges::percent_mitochondrial, n_mads,
              [this](Index cell) { return percent_in_set(cell, GeneSets::mitochondrial); });
  for (SampleRanges& sample : ranges_) {
    UsualRange& range = sample.percent_mitochondrial;
    // Where most cells have none, there is no deviation, and the least limit serves.
    if (range.median == 0 || range.limit < least_mitochondrial_limit) range.limit = least_mitochondrial_limit;
  }
}

Flaw CellQuality::flaw(Index cell) const {
  const double total = metrics().total(cell);
  const double n_genes = metrics().n_genes(cell);
  if (total == 0) return Flaw::no_counts;
  if (const Flaw flaw = flaw_by_limits(n_genes, total, options_); flaw != Flaw::none) return flaw;
  const SampleRanges& usual = ranges_[sample_of(cell)];
  if (log_of(total) < usual.log_counts.limit) return Flaw::few_counts;
  if (log_of(n_genes) < usual.log_genes.limit) return Flaw::few_genes;
  return percent_in_set(cell, GeneSets::mitochondrial) > usual.percent_mitochondrial.limit
             ? Flaw::mitochondrial
             : Flaw::none;
}

}  // namespace syncyte
