#include "commands/simulate/simulated_atlas.hpp"

#include <cmath>
#include <numeric>
#include <utility>

#include "core/error.hpp"
#include "core/permutation.hpp"

namespace syncyte {
namespace {

// The parts of the model, each with random numbers of its own.
enum Part : std::uint8_t {
  genes,
  family,
  type,
  state,
  sizes,
  batch_effect,
  library_effect,
  cell_traits,
  transcripts,
  lineage
};

// Spreads on the log scale, chosen to match the real sets in the tests.
constexpr float gene_spread = 1.9F;
constexpr float batch_spread = 0.45F;
constexpr float library_spread = 0.12F;
constexpr float depth_spread = 0.5F;
constexpr Index n_states = 8;
constexpr Index types_per_family = 4;

std::uint32_t out_of_2_to_32(double chance) {
  return static_cast<std::uint32_t>(std::clamp(chance, 0.0, 1.0) * 4294967295.0);
}

// Moves a share of the genes far, and all a little.
std::vector<double> perturbed(std::vector<double> weights, RandomStream stream, float share, float far,
                              float near) {
  for (double& weight : weights) {
    const float spread = stream.uniform() < share ? far : near;
    weight *= std::exp(spread * stream.normal());
  }
  return weights;
}

// Shares that start at `least`, rise by a constant ratio and sum to 1, in a random order.
std::vector<double> geometric_shares(Index n, double least, std::uint64_t key) {
  std::vector<double> shares(n);
  const Permutation order(n, key);
  double low = 1;
  double high = 1 / least;
  for (int halving = 0; halving < 80; ++halving) {
    const double ratio = std::midpoint(low, high);
    for (Index i = 0; i < n; ++i) shares[order(i)] = least * std::pow(ratio, i);
    (std::reduce(shares.begin(), shares.end()) < 1 ? low : high) = ratio;
  }
  return shares;
}

}  // namespace

AliasTable::AliasTable(std::vector<double> weights) : columns_(weights.size()) {
  const double scale = static_cast<double>(weights.size()) / std::reduce(weights.begin(), weights.end());
  std::vector<std::int32_t> small;
  std::vector<std::int32_t> large;
  for (std::int32_t i = 0; i < std::ssize(weights); ++i) {
    columns_[i] = {0, i};
    weights[i] *= scale;
    (weights[i] < 1 ? small : large).push_back(i);
  }
  while (!small.empty() && !large.empty()) {
    const std::int32_t filled = small.back();
    const std::int32_t donor = large.back();
    small.pop_back();
    columns_[filled] = {out_of_2_to_32(weights[filled]), donor};
    weights[donor] -= 1 - weights[filled];
    if (weights[donor] < 1) {
      large.pop_back();
      small.push_back(donor);
    }
  }
}

std::int32_t AliasTable::draw(std::uint32_t column_bits, std::uint32_t coin_bits) const {
  const auto i = static_cast<std::int32_t>((column_bits * columns_.size()) >> 32U);
  return coin_bits < columns_[i].threshold ? i : columns_[i].alias;
}

SimulatedAtlas::SimulatedAtlas(const AtlasOptions& options)
    : options_(options), key_(derive_key(options.seed, Purpose::simulation)) {
  require_between("--cells", options.cells, 1, 10'000'000'000);
  require_between("--genes", options.genes, 2, 1'000'000);
  require_between("--nonzeros-per-cell", options.nonzeros_per_cell.value_or(1), 1,
                  static_cast<double>(options.genes) / 2);
  require_between("--batches", options.batches, 1, 1'000'000);
  require_between("--libraries", options.libraries.value_or(options.batches), options.batches, 1'000'000);
  require_between("--cell-types", options.cell_types, 1, 1'000);
  require_between("--lineages", options.lineages.value_or(1), 1,
                  static_cast<double>(divide_up(options.cell_types, types_per_family)));
  require_between("--rarest-share", options.rarest_share.value_or(1e-9), 1e-9,
                  1 / static_cast<double>(options.cell_types));
  require_between("--seed", options.seed, 0, std::numeric_limits<Index>::max());
  make_programmes();
  cut_libraries();
  calibrate_depth();
}

double SimulatedAtlas::nonzeros_per_cell() const {
  return options_.nonzeros_per_cell.value_or(std::max(1.0, 0.145 * static_cast<double>(options_.genes)));
}

std::vector<double> SimulatedAtlas::family_programme(const std::vector<double>& base, Index number) const {
  const auto far_from_base = [&](RandomStream draws) { return perturbed(base, draws, 0.15F, 1.3F, 0.2F); };
  if (!options_.lineages) return far_from_base(stream(family, number));
  const Range families{0, divide_up(options_.cell_types, types_per_family)};
  return perturbed(far_from_base(stream(lineage, families.part_holding(number, *options_.lineages))),
                   stream(family, number), 0.1F, 1.1F, 0.15F);
}

void SimulatedAtlas::make_programmes() {
  RandomStream of_genes = stream(genes, 0);
  std::vector<double> base(options_.genes);
  for (double& weight : base) {
    // No gene is more than some percent of a cell's transcripts.
    weight = std::exp(gene_spread * std::min(of_genes.normal(), 3.0F));
    burstiness_.push_back(out_of_2_to_32(0.3 * std::pow(of_genes.uniform(), 2)));
  }
  for (Index i = 0; i < options_.cell_types; ++i) {
    types_.emplace_back(
        perturbed(family_programme(base, i / types_per_family), stream(type, i), 0.05F, 1.0F, 0.1F));
    RandomStream of_type = stream(sizes, 1 + i);
    type_depths_.push_back(std::exp(0.25F * of_type.normal()));
    type_frequencies_.push_back(std::exp(0.8 * of_type.normal()));
  }
  if (options_.rarest_share)
    type_frequencies_ = geometric_shares(options_.cell_types, *options_.rarest_share, key_);
  for (Index i = 0; i < n_states; ++i) states_.emplace_back(perturbed(base, stream(state, i), 0.1F, 1.5F, 0));
}

// Libraries differ in size, and each has a cell if there are enough.
void SimulatedAtlas::cut_libraries() {
  const Index n = options_.libraries.value_or(std::max<Index>(40, options_.batches));
  std::vector<double> ends = perturbed(std::vector<double>(n, 1), stream(sizes, 0), 0, 0, 0.4F);
  std::partial_sum(ends.begin(), ends.end(), ends.begin());
  const Index least = options_.cells >= n ? 1 : 0;
  library_starts_.push_back(0);
  for (Index i = 0; i < n; ++i) {
    library_starts_.push_back(
        (i + 1) * least +
        std::llround(ends[i] / ends.back() * static_cast<double>(options_.cells - n * least)));
  }
}

// Tries depths on a sample of the cells until they have the wanted number of nonzeros.
void SimulatedAtlas::calibrate_depth() {
  const double wanted = nonzeros_per_cell();
  constexpr Index spots = 64;
  constexpr Index cells_per_spot = 16;
  std::vector<Library> libraries;
  for (Index spot = 0; spot < spots; ++spot) {
    const Index cell = (2 * spot + 1) * options_.cells / (2 * spots);
    libraries.push_back(
        library(std::ranges::upper_bound(library_starts_, cell) - library_starts_.begin() - 1));
  }
  std::vector<std::int32_t> tally(options_.genes);
  Cell cell;
  depth_ = 5 * wanted;
  for (int attempt = 0; attempt < 12; ++attempt) {
    double nonzeros = 1;
    for (Index i = 0; i < spots * cells_per_spot; ++i) {
      draw(libraries[i / cells_per_spot], i, tally, cell);
      nonzeros += static_cast<double>(cell.genes.size());
    }
    const double shortfall = wanted * spots * cells_per_spot / nonzeros;
    if (std::abs(shortfall - 1) < 0.005) return;
    depth_ *= std::pow(shortfall, 1.5);
  }
}

SimulatedAtlas::Library SimulatedAtlas::library(Index number) const {
  const auto batch =
      static_cast<std::int32_t>(Range{0, n_libraries()}.part_holding(number, options_.batches));
  RandomStream of_library = stream(library_effect, number);
  std::vector<float> by_batch(options_.genes);
  std::vector<float> by_library(options_.genes);
  stream(batch_effect, batch).fill_normal(by_batch);
  of_library.fill_normal(by_library);
  std::vector<std::uint32_t> capture(options_.genes);
  for (Index gene = 0; gene < options_.genes; ++gene) {
    capture[gene] =
        out_of_2_to_32(0.5 * std::exp(batch_spread * by_batch[gene] + library_spread * by_library[gene]));
  }
  const float depth = std::exp(0.2F * of_library.normal());
  return {{library_starts_[number], library_starts_[number + 1]},
          batch,
          depth,
          std::move(capture),
          AliasTable(perturbed(type_frequencies_, of_library, 0, 0, 0.4F))};
}

void SimulatedAtlas::draw(const Library& library, Index number, std::vector<std::int32_t>& tally,
                          Cell& cell) const {
  RandomStream traits = stream(cell_traits, number);
  const RandomWords choice = traits.words();
  cell.type = library.cell_types.draw(choice[0], choice[1]);
  const double total =
      depth_ * library.depth * type_depths_[cell.type] * std::exp(depth_spread * traits.normal());
  const double first_state = 0.25 * traits.uniform();
  const double second_state = 0.15 * traits.uniform();

  RandomStream draws = stream(transcripts, number);
  const auto transcribe = [&](const AliasTable& programme, double share) {
    for (Index i = std::llround(share * total); i > 0; --i) {
      const RandomWords words = draws.words();
      const std::int32_t gene = programme.draw(words[0], words[1]);
      if (words[2] >= library.capture[gene]) continue;
      ++tally[gene];
      for (std::uint32_t coin = words[3]; coin < burstiness_[gene]; coin = draws.bits()) ++tally[gene];
    }
  };
  transcribe(types_[cell.type], 1 - first_state - second_state);
  transcribe(states_[choice[2] % n_states], first_state);
  transcribe(states_[choice[3] % n_states], second_state);

  cell.genes.clear();
  cell.counts.clear();
  for (std::int32_t gene = 0; gene < options_.genes; ++gene) {
    if (tally[gene] == 0) continue;
    cell.genes.push_back(gene);
    cell.counts.push_back(std::exchange(tally[gene], 0));
  }
  if (!cell.genes.empty()) return;
  // Published atlases have been filtered, so they have no empty cells.
  cell.genes.push_back(types_[cell.type].draw(choice[2], choice[3]));
  cell.counts.push_back(1);
}

}  // namespace syncyte
