#include "commands/qc/sample_summary.hpp"

#include <fmt/ranges.h>

#include <cmath>
#include <nlohmann/json.hpp>

#include "core/text.hpp"
#include "report/page_frame.hpp"

namespace syncyte {
namespace {

constexpr std::size_t most_drawn_samples = 300;
constexpr Index most_drawn_cells = 150'000;

// By Flaw.
constexpr std::array flaw_phrases{"",
                                  "with no counts",
                                  "below --min-genes",
                                  "above --max-genes",
                                  "below --min-counts",
                                  "above --max-counts",
                                  "with few counts for their sample",
                                  "with few genes for their sample",
                                  "with a high mitochondrial share for their sample"};

// The median and the limit, in counts, genes and percent.
std::array<double, 6> plain_ranges(const SampleRanges& ranges) {
  const auto plain = [](double log) { return log < 0 ? 0 : std::expm1(log); };
  const auto& [counts, genes, percent] = ranges;
  return {plain(counts.median), plain(counts.limit), plain(genes.median),
          plain(genes.limit),   percent.median,      percent.limit};
}

}  // namespace

SampleSummary::SampleSummary(const CellQuality& quality, Index n_cells)
    : quality_(quality), samples_(quality.samples().categories.size()) {
  for (Index cell = 0; cell < n_cells; ++cell) {
    const auto flaw = static_cast<std::size_t>(quality.flaw(cell));
    for (Counts* const counts : {&samples_[quality.sample_of(cell)], &all_}) {
      ++counts->cells;
      ++counts->by_flaw.at(flaw);
    }
  }
}

std::string SampleSummary::name(Index sample) const {
  return quality_.samples().key.empty() ? "all" : to_text(quality_.samples().categories[sample]);
}

std::string SampleSummary::csv() const {
  const auto flaws = names_of(Flaw{});
  std::string csv = fmt::format(
      "sample,cells,outliers,median_total_counts,lowest_total_counts,median_n_genes_by_counts,"
      "lowest_n_genes_by_counts,median_pct_counts_mt,highest_pct_counts_mt{}\n",
      fmt::join(flaws, ","));
  for (Index sample = 0; sample < std::ssize(samples_); ++sample) {
    const Counts& counts = samples_[sample];
    if (counts.cells == 0) continue;
    csv += fmt::format("{},{},{}", csv_field(name(sample)), counts.cells, counts.outliers());
    for (const double value : plain_ranges(quality_.ranges(sample)))
      csv += std::isfinite(value) ? fmt::format(",{:.6g}", value) : ",";
    csv += fmt::format(",{}\n", fmt::join(std::span(counts.by_flaw).subspan(1), ","));
  }
  return csv;
}

void SampleSummary::tell(Reporter& reporter) const {
  std::vector<std::string> reasons;
  const Json all = totals();
  for (const Json& reason : all["reasons"])
    reasons.push_back(
        fmt::format("{} {}", with_commas(reason["cells"]), reason["phrase"].get<std::string>()));
  reporter.say(fmt::format("{} of the {} outliers ({:.1f}%){}{}.", with_commas(all_.outliers()),
                           counted(all_.cells, "cell is", "cells are"), 100 * all_.share(),
                           reasons.empty() ? "" : ": ", fmt::join(reasons, ", ")));
}

Json SampleSummary::totals() const {
  Json reasons = Json::array();
  for (std::size_t flaw = 1; flaw < all_.by_flaw.size(); ++flaw) {
    if (all_.by_flaw.at(flaw) > 0)
      reasons.push_back({{"name", names_of(Flaw{}).at(flaw)},
                         {"phrase", flaw_phrases.at(flaw)},
                         {"cells", all_.by_flaw.at(flaw)}});
  }
  const auto n_kept = [](const Counts& counts) { return counts.by_flaw[0]; };
  return {{"samples", std::ssize(samples_) - std::ranges::count(samples_, 0, &Counts::cells)},
          {"sample_key", quality_.samples().key},
          {"outliers", all_.outliers()},
          {"reasons", reasons},
          {"most_kept_in_a_sample", n_kept(std::ranges::max(samples_, {}, n_kept))}};
}

// Each sample has every `stride`-th of its cells.
Json SampleSummary::pictures() const {
  std::vector<Index> order;
  for (Index sample = 0; sample < std::ssize(samples_); ++sample) {
    if (samples_[sample].cells > 0) order.push_back(sample);
  }
  if (order.size() > most_drawn_samples) {
    std::ranges::stable_sort(order, std::greater(),
                             [this](Index sample) { return samples_[sample].share(); });
    order.resize(most_drawn_samples);
  }
  struct Drawn {
    Index stride = 0;
    Index seen = 0;
    std::string cells;
  };
  std::vector<Drawn> drawn(samples_.size());
  for (const Index sample : order)
    drawn[sample].stride = all_.cells <= most_drawn_cells
                               ? 1
                               : divide_up(samples_[sample].cells, most_drawn_cells / std::ssize(order));
  for (Index cell = 0; cell < all_.cells; ++cell) {
    Drawn& own = drawn[quality_.sample_of(cell)];
    if (own.stride == 0 || own.seen++ % own.stride != 0) continue;
    const float total = quality_.metrics().total(cell);
    own.cells += fmt::format("{} {} {:.5g} {} ", total, quality_.metrics().n_genes(cell),
                             total > 0 ? quality_.percent_in_set(cell, GeneSets::mitochondrial) : 0,
                             quality_.flaw(cell) == Flaw::none ? 0 : 1);
  }
  Json listed = Json::array();
  for (const Index sample : order) {
    listed.push_back({{"name", shortened_name(name(sample))},
                      {"cells", samples_[sample].cells},
                      {"outliers", samples_[sample].outliers()},
                      {"ranges", plain_ranges(quality_.ranges(sample))},
                      {"values", drawn[sample].cells}});
  }
  return {{"samples", listed}, {"has_mt", quality_.sets().has_genes(GeneSets::mitochondrial)}};
}

}  // namespace syncyte
