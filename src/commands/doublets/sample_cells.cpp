#include "commands/doublets/sample_cells.hpp"

#include <cmath>
#include <numeric>

#include "inference/label_outputs.hpp"

namespace syncyte {
namespace {

constexpr Index sample_buffer_bytes = 4 << 20;
constexpr Index doublets_per_thread = 512;  // at a time

float log_library(std::span<const float> counts) {
  return static_cast<float>(std::log(std::reduce(counts.begin(), counts.end(), 0.0, std::plus<>())));
}

// Keeps each count of the last row with a chance of a half, unless that would leave it none.
void thin_last_row(CountSlab& slab, RandomStream stream) {
  const Range entries{slab.offsets.end()[-2], slab.offsets.back()};
  Index end = entries.begin;
  for (Index e = entries.begin; e < entries.end; ++e) {
    const float count = slab.counts[e];
    // Past a word's bits, the rest of a count is halved.
    const auto drawn = static_cast<unsigned>(std::min(count, 31.0F));
    const float kept = static_cast<float>(std::popcount(stream.bits() & ((1U << drawn) - 1))) +
                       (count - static_cast<float>(drawn)) / 2;
    if (kept == 0) continue;
    slab.genes[end] = slab.genes[e];
    slab.counts[end++] = kept;
  }
  if (end > entries.begin) slab.offsets.back() = end;
}

template <class T>
void take_values(ByteReader& in, Index n, std::vector<T>& out) {
  for (Index i = 0; i < n; ++i) out.push_back(in.value<T>());
}

}  // namespace

// Some simulated doublets. Each has the covariates of its first cell.
struct SampleCells::Pairs {
  CountSlab sums;
  ModelColumns::Values columns;
  std::array<std::vector<std::int32_t>, 2> genes;
  std::array<std::vector<float>, 2> counts;
};

SampleCells::SampleCells(const Parts& parts)
    : parts_(parts), shape_(parts.model.registry.shape()), summary_(parts.model.options, parts.model.seed) {
  const Index n_cells = parts.dataset.n_cells();
  const std::unique_ptr<CountReader> counts = parts.dataset.open_counts(parts.context.team);
  code_ = counts->survey().code;
  row_bytes_ = divide_up(counts->survey().coded_bytes, n_cells);
  const Communicator& world = parts.context.cluster.world;
  agree(world, [&] {
    require_room(parts.context.scratch,
                 n_cells * (row_bytes_ + header_bytes()) / parts.context.cluster.n_nodes(), "--scratch");
    sorter_.emplace(parts.context.scratch, RecordSorter::Buckets{std::ssize(parts.samples.queue()), n_cells},
                    sample_buffer_bytes);
  });
}

// A cell's record is its features, its codes, its continuous covariates, and its coded row.
Index SampleCells::header_bytes() const {
  return 4 * (width() + shape_.n_code_columns() + shape_.n_continuous);
}

void SampleCells::spill(const CountSlab& slab, const ModelColumns::Values& columns,
                        std::span<const float> latent) {
  ThreadTeam& team = parts_.context.team;
  std::vector<std::int32_t> places(slab.cells.size());
  parts_.samples.read_places(slab.cells, places);
  std::vector<Bytes> records(team.size());
  team.run([&](int thread) {
    Bytes payload;
    const Range own = Range{0, slab.cells.size()}.part(thread, team.size());
    for (Index i = own.begin; i < own.end; ++i) {
      const CountRow row = slab.row(i);
      if (places[i] < 0 || row.counts.empty()) continue;
      payload.clear();
      append(payload, bytes_of(rows_of(latent, {i, i + 1}, width() - 1)));
      append_value(payload, log_library(row.counts));
      append(payload, bytes_of(rows_of(columns.codes, {i, i + 1}, shape_.n_code_columns())));
      append(payload, bytes_of(rows_of(columns.continuous, {i, i + 1}, shape_.n_continuous)));
      payload.resize(header_bytes() + CountCode::max_row_bytes(std::ssize(row.counts)));
      const std::uint8_t* const end = code_.encode(row, &payload[header_bytes()]);
      append_record(records[thread],
                    {places[i] * parts_.dataset.n_cells() + slab.cells.begin + i, {payload.data(), end}});
    }
  });
  for (const Bytes& some : records)
    for_each_record(some, [&](const Record& record) { sorter_.value().add(record); });
}

std::uint64_t SampleCells::read(const SharedOutput& out) {
  const DataContext& context = parts_.context;
  ModelColumns::Values columns;
  Evaluators::Posteriors posteriors;
  std::uint64_t digest = 0;
  read_in_order(parts_.dataset, cached_slab_work(context.team), "Embedding", context,
                [&](const CountSlab& slab) {
                  agree(context.cluster.world, [&] {
                    parts_.columns.read(slab.cells, columns);
                    parts_.evaluators.encode({slab.offsets, slab.genes, slab.counts},
                                             {columns.codes, columns.continuous}, posteriors);
                    summary_.apply(posteriors.means, posteriors.variances, context.team);
                    spill(slab, columns, posteriors.means);
                  });
                  digest += slab.digest(context.team);
                  out.write<float>("obsm/" + latent_key(parts_.model.options), slab.cells, posteriors.means);
                });
  return sum_digests(digest, context.cluster.world);
}

void SampleCells::add_pair(ByteView first, ByteView second, Pairs& pairs) const {
  ByteReader covariates(first.subspan(4 * width()));
  take_values(covariates, shape_.n_code_columns(), pairs.columns.codes);
  take_values(covariates, shape_.n_continuous, pairs.columns.continuous);
  auto& [sums, columns, genes, counts] = pairs;
  for (std::size_t side = 0; const ByteView record : {first, second}) {
    const ByteView row = record.subspan(header_bytes());
    const Index n = CountCode::nonzeros(row);
    genes[side].resize(n + 1);
    counts[side].resize(n + 1);
    code_.decode(row, shape_.n_genes, genes[side].data(), counts[side].data());
    genes[side++].back() = std::numeric_limits<std::int32_t>::max();  // so that the merge needs no other end
  }
  Index end = sums.offsets.back();
  sums.genes.resize(std::max(sums.genes.size(), end + genes[0].size() + genes[1].size()));
  sums.counts.resize(sums.genes.size());
  for (std::size_t a = 0, b = 0; a + b + 2 < genes[0].size() + genes[1].size(); ++end) {
    const std::int32_t gene = sums.genes[end] = std::min(genes[0][a], genes[1][b]);
    const std::size_t in_a = genes[0][a] == gene ? 1 : 0;
    const std::size_t in_b = genes[1][b] == gene ? 1 : 0;
    sums.counts[end] = static_cast<float>(in_a) * counts[0][a] + static_cast<float>(in_b) * counts[1][b];
    a += in_a;
    b += in_b;
  }
  sums.offsets.push_back(end);
}

// As in scvi-tools, both cells are drawn with replacement.
void SampleCells::simulate(std::span<const Record> cells, Index n_doublets, std::uint64_t key,
                           SampleFeatures& features) const {
  ThreadTeam& team = parts_.context.team;
  std::vector<Pairs> by_thread(team.size());
  Evaluators::Posteriors posteriors;
  const Range all{0, n_doublets};
  for (Index round = 0; round < all.pieces(doublets_per_thread * team.size()); ++round) {
    team.run([&](int thread) {
      Pairs& pairs = by_thread[thread];
      pairs.sums.offsets.resize(1);
      pairs.columns = {};
      const Range own = all.piece(round * team.size() + thread, doublets_per_thread);
      for (Index doublet = own.begin; doublet < own.end; ++doublet) {
        const RandomWords words = words_at(key, doublet, 0, 0);
        add_pair(cells[words[0] % cells.size()].payload, cells[words[1] % cells.size()].payload, pairs);
        if (uniform_from(words[2]) < parts_.thinned_share)
          thin_last_row(pairs.sums, RandomStream(key, doublet, 1));
      }
    });
    for (const auto& [sums, columns, genes, counts] : by_thread) {
      parts_.evaluators.encode({sums.offsets, sums.genes, sums.counts}, {columns.codes, columns.continuous},
                               posteriors);
      summary_.apply(posteriors.means, posteriors.variances, team);
      for (Index i = 0; i + 1 < std::ssize(sums.offsets); ++i) {
        std::ranges::copy(rows_of(posteriors.means, {i, i + 1}, width() - 1),
                          std::back_inserter(features.values));
        features.values.push_back(log_library(sums.row(i).counts));
      }
    }
  }
}

std::optional<SampleFeatures> SampleCells::take(Range places, Index ratio,
                                                const std::function<std::uint64_t(Index)>& key_of) {
  const Communicator& world = parts_.context.cluster.world;
  Bytes own;
  for (int rank = 0; rank < places.size(); ++rank) {
    for (const Record& record : sorter_.value().collect(places.begin + rank, world, rank))
      append_record(own, record);
  }
  std::optional<SampleFeatures> features;
  agree(world, [&] {
    if (world.rank() >= places.size()) return;
    const std::vector<Record> cells = sorted_records(own);
    features = {.width = width()};
    features->values.reserve(cells.size() * (1 + ratio) * width());
    for (const Record& cell : cells) {
      features->cells.push_back(cell.key % parts_.dataset.n_cells());
      ByteReader in(cell.payload);
      take_values(in, width(), features->values);
    }
    simulate(cells, ratio * std::ssize(cells), key_of(places.begin + world.rank()), *features);
  });
  return features;
}

}  // namespace syncyte
