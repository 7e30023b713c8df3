#include "dataset/protein_store.hpp"

#include <cmath>

#include "atlas/counts/protein_reader.hpp"
#include "core/text.hpp"
#include "store/data_identity.hpp"

namespace syncyte {
namespace {

constexpr std::uint8_t seen_gap = 1;
constexpr std::uint8_t seen_zero = 2;
constexpr std::uint8_t seen_count = 4;

}  // namespace

ProteinStore::ProteinStore(const ProteinReader& reader, Index n_cells, std::span<const std::int32_t> batches,
                           Index n_batches, bool zeros_are_counts, const Cluster& cluster)
    : n_cells_(n_cells),
      n_proteins_(reader.n_proteins()),
      small_(cluster, n_cells * n_proteins_, "the proteins"),
      seen_(n_batches * n_proteins_),
      measured_(seen_.size()) {
  if (!fill(reader, batches, cluster)) {
    small_ = {};
    large_ = SharedArray<float>(cluster, n_cells * n_proteins_, "the proteins");
    fill(reader, batches, cluster);
  }
  reader.close();
  settle_gaps(batches, zeros_are_counts, cluster);

  Index n_blank = 0;
  Index n_mixed = 0;
  for (Index batch = 0; batch < n_batches; ++batch) {
    bool is_blank = false;
    bool is_mixed = false;
    for (Index i = batch * n_proteins_; i < (batch + 1) * n_proteins_; ++i) {
      is_blank = is_blank || (measured_[i] == 0 && (seen_[i] & seen_zero) != 0);
      is_mixed = is_mixed || (measured_[i] != 0 && (seen_[i] & seen_gap) != 0);
    }
    n_blank += is_blank ? 1 : 0;
    n_mixed += is_mixed ? 1 : 0;
  }
  if (n_blank > 0)
    reader.reporter().say(
        fmt::format("In {}, some proteins are zero in every cell, and count as not measured.",
                    counted(n_blank, "batch", "batches")));
  if (n_mixed > 0)
    reader.reporter().warn(fmt::format(
        "In {}, some cells have proteins that others lack, which may set them apart in the latent. "
        "Add a column that tells the panels apart to --batch-key, such as source for several inputs.",
        counted(n_mixed, "batch", "batches")));
}

void ProteinStore::put(Index place, float value) const {
  if (small_.size() == 0) {
    large_[place] = value;
  } else {
    small_[place] =
        value < 0 || value >= small_unmeasured ? small_unmeasured : static_cast<std::uint16_t>(value);
  }
}

// False if two bytes cannot hold some value.
bool ProteinStore::fill(const ProteinReader& reader, std::span<const std::int32_t> batches,
                        const Cluster& cluster) {
  bool all_fit = true;
  std::uint64_t own = 0;
  std::vector<float> values;
  share_pieces(n_cells_, cluster.node, cluster.world, [&](Range cells) {
    if (!all_fit && small_.size() > 0) return;
    values.resize(cells.size() * n_proteins_);
    own += reader.read(cells, values);
    for (Index cell = cells.begin, i = 0; cell < cells.end; ++cell) {
      std::uint8_t* const seen = &seen_[batches.empty() ? 0 : batches[cell] * n_proteins_];
      for (Index p = 0; p < n_proteins_; ++p) {
        const float value = values[i++];
        seen[p] |= value < 0 ? seen_gap : value == 0 ? seen_zero : seen_count;
        all_fit = all_fit && value < small_unmeasured && value == std::rint(value);
        put(cell * n_proteins_ + p, value);
      }
    }
  });
  digest_ = sum_digests(own, cluster.node);
  return cluster.world.all(all_fit);
}

void ProteinStore::settle_gaps(std::span<const std::int32_t> batches, bool zeros_are_counts,
                               const Cluster& cluster) {
  cluster.node.merge(seen_);
  for (std::size_t i = 0; i < seen_.size(); ++i) {
    measured_[i] = (seen_[i] & seen_count) != 0 || (zeros_are_counts && (seen_[i] & seen_zero) != 0) ? 1 : 0;
    has_gaps_ = has_gaps_ || (seen_[i] & seen_gap) != 0 || (seen_[i] != 0 && measured_[i] == 0);
  }
  const Range own = Range{0, n_cells_}.part(cluster.node.rank(), cluster.node.size());
  for (Index cell = own.begin; has_gaps_ && cell < own.end; ++cell) {
    const Index first = batches.empty() ? 0 : batches[cell] * n_proteins_;
    for (Index p = 0; p < n_proteins_; ++p) {
      if (measured_[first + p] == 0) put(cell * n_proteins_ + p, unmeasured);
    }
  }
  small_.size() > 0 ? small_.publish() : large_.publish();
}

void ProteinStore::register_in(ProteinRegistry& registry) const {
  registry.measured.resize(measured_.size());
  for (std::size_t i = 0; i < measured_.size(); ++i) registry.measured[i] |= measured_[i];
}

}  // namespace syncyte
