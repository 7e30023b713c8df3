#include "inference/expression/de_strata.hpp"

#include <cmath>
#include <numeric>

#include "core/permutation.hpp"
#include "core/random.hpp"
#include "core/text.hpp"
#include "parallel/agreement.hpp"

namespace syncyte {

DeStrata::DeStrata(ModelJob& job, const DeRequest& request, const ComparisonPlan& plan)
    : job_(job),
      request_(request),
      plan_(plan),
      n_proteins_(job.model.registry.proteins.size()),
      n_genes_(std::ssize(job.model.registry.genes) + n_proteins_),
      n_latent_(job.model.options.n_latent),
      pool_starts_{0} {
  const bool encodes = job.model.options.encode_covariates;
  const ColumnNeeds needs{
      .batch = encodes || !request.test.batch_correction,
      .other_cure = encodes ? "" : ", or decode as the batches that it knows with --batch-correction"};
  const ModelColumns known(job.dataset.obs(), job.model, job.options, needs, job.world);
  known.require_known_panels(job.dataset, job.world);
  columns_ = known.load(job.context.cluster);
  columns_.load_proteins(job.dataset, true, job.context.cluster);
  if (job.world.is_first()) job.digest += columns_.proteins.digest();
  for (Index stratum = 0; stratum < plan.n_strata(); ++stratum)
    pool_starts_.push_back(pool_starts_.back() +
                           std::min(plan.size(stratum), request.test.n_samples_overall));
  require_memory();
  choose_pools();

  posteriors_.resize(pool_.size() * 2 * n_latent_);
  sums_.resize(plan_.n_strata() * n_genes_ * n_gene_sums);
  RowReader(job.dataset.rows(), job.context.cluster, job.team)
      .read_all(cached_slab_work(job.team), "Reading", job.context.reporter,
                [this](const RowSlab& slab) { read_slab(slab); });
  // One rank has each posterior, and the others add zeros to it.
  job.world.combine_each(std::span(posteriors_), Combine::sum);
  job.world.combine_each(std::span(sums_), Combine::sum);
}

void DeStrata::require_memory() const {
  const Index need = plan_.n_strata() * n_genes_ * n_gene_sums * Index{sizeof(double)} +
                     pool_starts_.back() * (2 * n_latent_ + 2) * Index{sizeof(float)};
  const Index budget = table_budget(request_.running, job_.context.cluster);
  agree(job_.world, [&] {
    if (need <= budget) return;
    refuse(
        "Comparing {} needs {} on each rank, and it has {}. Name fewer at a time with --group1, or give the "
        "job more memory.",
        counted(plan_.n_strata(), "group"), format_bytes(need), format_bytes(budget));
  });
}

// First as places among the stratum's cells, which one walk over all cells then turns into those cells.
void DeStrata::choose_pools() {
  for (Index stratum = 0; stratum < plan_.n_strata(); ++stratum) {
    const Permutation shuffle(plan_.size(stratum), derive_key(request_.seed, Purpose::expression, stratum));
    for (Index i = 0; i < pool_of(stratum).size(); ++i) pool_.push_back(shuffle(i));
    std::ranges::sort(slice(pool_, pool_of(stratum)));
  }
  std::vector<Index> seen(plan_.n_strata());
  std::vector<Index> next = pool_starts_;
  for (Index cell = 0; cell < plan_.n_cells(); ++cell) {
    const Index stratum = plan_.stratum_of(cell);
    if (next[stratum] < pool_of(stratum).end && pool_[next[stratum]] == seen[stratum])
      pool_[next[stratum]++] = cell;
    ++seen[stratum];
  }
}

void DeStrata::append_covariates(Index cell, std::vector<std::int32_t>& codes,
                                 std::vector<float>& continuous) const {
  for (const auto& column : columns_.codes) codes.push_back(column.size() == 0 ? 0 : column[cell]);
  for (const auto& column : columns_.continuous) continuous.push_back(column[cell]);
}

void DeStrata::add_to_sums(Index stratum, CountRow row, std::span<const float> proteins) {
  const double scale = 1e4 / total_of(row);
  double* const of_stratum = &sums_[stratum * n_genes_ * n_gene_sums];
  for (std::size_t e = 0; e < row.genes.size(); ++e) {
    double* const of_gene = of_stratum + row.genes[e] * n_gene_sums;
    of_gene[0] += row.counts[e];
    of_gene[1] += 1;
    of_gene[2] += scale * row.counts[e];
  }
  for (Index p = 0; p < n_proteins_; ++p) {
    double* const of_protein = of_stratum + (n_genes_ - n_proteins_ + p) * n_gene_sums;
    of_protein[0] += std::max(0.0F, proteins[p]);
    of_protein[1] += proteins[p] > 0 ? 1 : 0;
  }
}

void DeStrata::read_slab(const RowSlab& slab) {
  job_.digest += slab.digest();
  CountSlab pooled;
  ModelColumns::Values covariates;
  std::vector<Index> places;
  std::vector<float> proteins(n_proteins_);
  for (std::size_t i = 0; i < slab.cells.size(); ++i) {
    const Index cell = slab.cells[i];
    const Index stratum = plan_.stratum_of(cell);
    const CountRow row = slab.rows[i];
    columns_.proteins.read(cell, proteins);
    add_to_sums(stratum, row, proteins);
    const auto pool = slice(pool_, pool_of(stratum));
    const auto found = std::ranges::lower_bound(pool, cell);
    if (found == pool.end() || *found != cell) continue;
    places.push_back(&*found - pool_.data());
    pooled.genes.insert(pooled.genes.end(), row.genes.begin(), row.genes.end());
    pooled.counts.insert(pooled.counts.end(), row.counts.begin(), row.counts.end());
    pooled.offsets.push_back(std::ssize(pooled.genes));
    append_covariates(cell, covariates.codes, covariates.continuous);
    covariates.proteins.insert(covariates.proteins.end(), proteins.begin(), proteins.end());
  }
  Evaluators::Posteriors encoded;
  job_.evaluators.encode({pooled.offsets, pooled.genes, pooled.counts},
                         {covariates.codes, covariates.continuous, covariates.proteins}, encoded);
  if (job_.stored.any()) {
    // All the slab's, so that the data's identity does not depend on the pools.
    Evaluators::Posteriors all{std::vector<float>(slab.cells.size() * n_latent_),
                               std::vector<float>(slab.cells.size() * n_latent_)};
    job_.digest += job_.stored.replace(slab.cells, all);
    std::vector<Index> cells(places.size());
    std::ranges::transform(places, cells.begin(), [this](Index place) { return pool_[place]; });
    job_.stored.replace(cells, encoded);
  }
  for (Index i = 0; i < std::ssize(places); ++i) {
    float* const kept =
        std::copy_n(&encoded.means[i * n_latent_], n_latent_, &posteriors_[places[i] * 2 * n_latent_]);
    std::copy_n(&encoded.variances[i * n_latent_], n_latent_, kept);
  }
}

// Every cell of the side is equally likely in each sample, as in scvi-tools. But the strata get their exact
// shares of the samples and a pool's cells take turns, which leaves less to chance than independent draws do.
ComparisonSide DeStrata::side(std::span<const Index> strata, Index number) const {
  const std::uint64_t key = derive_key(request_.seed, Purpose::expression, number, 1);
  ComparisonSide result{.sums = std::vector<double>(n_genes_ * n_gene_sums)};
  std::vector<Index> ends;
  for (const Index stratum : strata) {
    ends.push_back(result.n_cells += plan_.size(stratum));
    const auto own = rows_of(sums_, {stratum, stratum + 1}, std::ssize(result.sums));
    std::ranges::transform(result.sums, own, result.sums.begin(), std::plus{});
  }

  // With batch correction, both samples of a pair are decoded as one batch, and all batches equally often.
  const Index n_batches =
      request_.test.batch_correction ? job_.evaluators.layout().data.n_categories[batch_column] : 1;
  const Index wanted = request_.test.n_samples_overall;
  const Index n_samples = n_batches > wanted ? wanted : wanted - wanted % n_batches;
  const Permutation batches(n_batches, derive_key(request_.seed, Purpose::expression, 0, 2));
  const Permutation order(n_samples, key);
  std::vector<Index> taken(strata.size());
  result.z.resize(n_samples * n_latent_);
  result.background_noise.resize(n_samples * n_proteins_);
  for (Index sample = 0; sample < n_samples; ++sample) {
    RandomStream stream(key, sample, 1);
    const double share =
        (static_cast<double>(order(sample)) + stream.uniform()) / static_cast<double>(n_samples);
    const Index k =
        std::ranges::upper_bound(ends, static_cast<Index>(share * static_cast<double>(result.n_cells))) -
        ends.begin();
    const Range pool = pool_of(strata[k]);
    // Each round through a pool has its own order, so that two small sides do not pair the same cells again.
    const Permutation turns(pool.size(),
                            derive_key(key, Purpose::expression, taken[k] / pool.size(), strata[k]));
    const Index place = pool.begin + turns(taken[k]++ % pool.size());
    const float* const q = &posteriors_[place * 2 * n_latent_];
    const auto z = rows_of(result.z, {sample, sample + 1}, n_latent_);
    stream.fill_normal(z);
    stream.fill_normal(rows_of(result.background_noise, {sample, sample + 1}, n_proteins_));
    for (Index i = 0; i < n_latent_; ++i) z[i] = q[i] + std::sqrt(q[n_latent_ + i]) * z[i];
    append_covariates(pool_[place], result.codes, result.continuous);
    if (request_.test.batch_correction)
      result.codes[sample * std::ssize(columns_.codes) + batch_column] =
          static_cast<std::int32_t>(batches(sample % n_batches));
  }
  return result;
}

}  // namespace syncyte
