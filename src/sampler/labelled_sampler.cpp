#include "sampler/labelled_sampler.hpp"

#include "core/random.hpp"

namespace syncyte {

LabelledSampler::LabelledSampler(const Split& split, const SamplerOptions& options,
                                 const LabelOptions& labels)
    : split_(split), options_(options), labels_(labels), wanted_(labels.n_classes), left_(labels.n_classes) {
  const Range own = split.strata_of_rank(options.rank, options.n_ranks);
  for (Index k = own.begin; k < own.end; ++k) {
    Stratum& stratum =
        strata_.emplace_back(Stratum{.number = k, .class_sizes = std::vector<Index>(labels.n_classes)});
    for (Index position = split.stratum(k).begin; position < split.stratum(k).end; ++position) {
      const Index cell = split.cell_at(position);
      if (!labels.is_labelled(cell)) continue;
      stratum.labelled.push_back(cell);
      ++stratum.class_sizes[labels.codes[cell]];
    }
    if (const auto limit = labels.n_samples_per_label)
      stratum.chosen.reserve(
          std::min(std::ssize(stratum.labelled), labels.n_classes * divide_up(*limit, split.n_strata())));
  }
  cells_.resize(own.size() * std::min(options.batch_size, split.n_cells()));
  blocks_.reserve(own.size());
}

Index LabelledSampler::n_labelled() const {
  Index total = 0;
  for (const Stratum& stratum : strata_) total += std::ssize(stratum.labelled);
  return total;
}

Index LabelledSampler::n_alone() const {
  return std::ranges::count(strata_, 1U, [](const Stratum& stratum) { return stratum.labelled.size(); });
}

const std::vector<Index>& LabelledSampler::in_play(const Stratum& stratum) const {
  return labels_.n_samples_per_label ? stratum.chosen : stratum.labelled;
}

void LabelledSampler::start_epoch(Stratum& stratum) {
  const std::uint64_t key = derive_key(options_.seed, Purpose::labelled_order, epoch_, stratum.number);
  if (const auto limit = labels_.n_samples_per_label) {
    // The strata share a class's limit, and take turns at the remainder.
    for (Index c = 0; c < labels_.n_classes; ++c)
      wanted_[c] =
          Range{0, *limit}.part((stratum.number + epoch_ + c) % split_.n_strata(), split_.n_strata()).size();
    std::ranges::copy(stratum.class_sizes, left_.begin());
    stratum.chosen.clear();
    // Selection sampling: each cell is taken with the chance that leaves every subset equally likely.
    RandomStream stream(key, 0);
    for (const Index cell : stratum.labelled) {
      const Index c = labels_.codes[cell];
      if (static_cast<Index>(0x1p-32 * stream.bits() * static_cast<double>(left_[c]--)) >= wanted_[c])
        continue;
      stratum.chosen.push_back(cell);
      --wanted_[c];
    }
  }
  // Labelled cells lie further apart in a streamed file than neighbours do, so their runs are shorter.
  const Range all{0, std::ssize(in_play(stratum))};
  if (!all.empty())
    stratum.order.emplace(all, options_.run_cells / 4, static_cast<Index>(key >> 1U), epoch_, stratum.number);
}

std::span<const CellList> LabelledSampler::step(Index number) {
  const Index steps_per_epoch = steps_in_epoch(split_, options_);
  if (number / steps_per_epoch != epoch_) {
    epoch_ = number / steps_per_epoch;
    for (Stratum& stratum : strata_) start_epoch(stratum);
  }
  const Index place = number % steps_per_epoch;
  blocks_.clear();
  Index* out = cells_.data();
  for (Stratum& stratum : strata_) {
    if (block_in_epoch(split_.stratum(stratum.number).size(), options_.batch_size, place).empty()) continue;
    const std::vector<Index>& cells = in_play(stratum);
    const Range all{0, std::ssize(cells)};
    const Index n_blocks = all.pieces(options_.batch_size);
    const Range part = all.size() < 2 ? Range{} : all.part(place % n_blocks, n_blocks);
    blocks_.emplace_back(out, part.size());
    for (Index i = part.begin; i < part.end; ++i) *out++ = cells[stratum.order.value()(i)];
  }
  return blocks_;
}

}  // namespace syncyte
