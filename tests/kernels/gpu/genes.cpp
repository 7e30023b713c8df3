// The kernels that have a column for each gene: the way in, the likelihood and expression.
#include "cells/count_code.hpp"
#include "kernels/gpu/trials.hpp"

namespace syncyte::test::on_gpu {
namespace {

struct Counts {
  Counts(Trial& t, Index rows, Index genes)
      : sparse(t, rows, genes, genes), entries(t.zeros<Index>(2 * rows)), logs(t.zeros(rows * genes)) {
    for (Index r = 0; r < rows; ++r) note_row(r);
  }
  void note_row(Index r) const {
    entries[2 * r] = sparse.begin[r];
    entries[2 * r + 1] = sparse.end[r];
  }
  cuda::SparseRows view() const {
    return {reinterpret_cast<Range*>(entries.data), sparse.index, sparse.value, logs};
  }

  SparseCountRows sparse;
  Array<Index> entries;
  Floats logs;
};

struct GeneLayer {
  Trial& t;
  Index rows;
  Index genes = t.size(2000, 120);
  Index width = t.size(128, 140);
  bool has_dense = t.maybe(true);
  Facts facts{t, rows};
  Counts counts{t, rows, genes};
  Floats dense = grid_of(t, rows, genes + facts.n_features, 0, 0);
  Floats weights = grid_of(t, genes + facts.n_features, width);
  Floats out = grid_of(t, rows, width);

  cuda::GeneJob job() const {
    return {static_cast<int>(genes),
            static_cast<int>(facts.n_features),
            counts.view(),
            facts.view(),
            has_dense ? cuda::Grid(dense) : cuda::Grid(),
            weights,
            static_cast<int>(width),
            out};
  }

  void gather(Index r) const {
    std::ranges::fill(out.row(r, width), 0);
    const auto add = [&](Index input, double value) {
      if (has_dense) dense(r, input) = value;
      for (Index i = 0; i < width; ++i) out(r, i) += value * weights(input, i);
    };
    for (Index e = counts.entries.at(2 * r); e < counts.entries.at(2 * r + 1); ++e)
      add(counts.sparse.index.at(e), counts.logs[e] = std::log1p(counts.sparse.value[e]));
    for (Index j = 0; j < facts.n_features; ++j) add(genes + j, facts.feature(r, j));
  }
};

void gather_genes(Trial& t) {
  const GeneLayer a{t, t.size(128, 6)};
  t.compare([&] { cuda::gather_genes(stream(), a.rows, a.job()); },
            [&] { for_each_of(a.rows, 1, [&](Index r, Index) { a.gather(r); }); });
}

void read_genes(Trial& t) {
  const Pass pass(t);
  const GeneLayer a{t, pass.size};
  // What the records hold, in place of what the layer's arrays start with.
  const SparseCountRows cells(t, a.rows, a.genes, a.genes);
  const auto codes = t.wholes(a.rows * Facts::n_codes, 0, Facts::categories - 1);
  const Index n_continuous = a.facts.n_continuous;
  const Floats reals = t.table(a.rows, n_continuous + 1, n_continuous + 1, 1, 2);

  std::vector<std::vector<std::int32_t>> genes(a.rows);
  std::vector<std::vector<float>> counts(a.rows);
  PairHistogram histogram;
  for (Index r = 0; r < a.rows; ++r) {
    cells.for_row(r, [&](Index e, Index gene) {
      genes[r].push_back(gene);
      counts[r].push_back(cells.value[e]);
    });
    histogram.add({genes[r], counts[r]});
  }
  const CountCode code(histogram);
  const auto places = t.zeros<Index>(a.rows);
  std::vector<std::uint32_t> words;
  for (Index r = 0; r < a.rows; ++r) {
    places[r] = std::ssize(words);
    std::vector<std::uint32_t> coded(divide_up(CountCode::max_row_bytes(a.genes), 4));
    auto* const bytes = reinterpret_cast<std::uint8_t*>(coded.data());
    const Index length = code.encode({genes[r], counts[r]}, bytes) - bytes;
    words.push_back(length);
    for (Index j = 0; j < Facts::n_codes; ++j) words.push_back(codes.at(r * Facts::n_codes + j));
    for (const double value : reals.row(r, n_continuous + 1))
      words.push_back(std::bit_cast<std::uint32_t>(static_cast<float>(value)));
    words.insert(words.end(), coded.begin(), coded.begin() + divide_up(length, 4));
  }
  const Floats scale = t.reals(a.rows);
  const cuda::DecodeJob decode{
      {{Facts::n_codes, static_cast<int>(n_continuous)}, t.constants<std::uint32_t>(words), places},
      t.constants(code.pairs()),
      static_cast<int>(a.genes),
      t.maybe(false),
      scale};

  t.compare([&] { cuda::read_genes(stream(), pass.rows, decode, a.job()); },
            [&] {
              for (Index r = 0; r < a.rows; ++r) {
                const double live = pass.is_live(r) ? 1 : 0;
                for (Index j = r * Facts::n_codes; j < (r + 1) * Facts::n_codes; ++j)
                  a.facts.codes[j] = live * codes[j];
                for (Index j = 0; j < n_continuous; ++j)
                  a.facts.continuous[r * n_continuous + j] = live * reals(r, j);
                a.counts.entries[2 * r] = live * cells.begin[r];
                a.counts.entries[2 * r + 1] = live * cells.end[r];
                double library = 0;
                for (Index e = a.counts.entries.at(2 * r); e < a.counts.entries.at(2 * r + 1); ++e) {
                  a.counts.sparse.index[e] = cells.index[e];
                  library += a.counts.sparse.value[e] = cells.value[e];
                }
                scale[r] = live * (decode.has_size_factor ? reals(r, n_continuous) : library);
                a.gather(r);
              }
            });
}

void note_places(Trial& t) {
  const Pass pass(t);
  const auto places = t.wholes<Index>(pass.size, 0, 1000);
  const auto by_cell = t.zeros<Index>(3 * pass.size + 1);
  t.compare([&] { cuda::note_places(stream(), pass.rows, places, 7, by_cell); },
            [&] {
              for (Index r = 0; r < pass.size; ++r) {
                if (pass.is_live(r)) by_cell[pass.cell(r)] = 7 + places[r];
              }
            });
}

struct Head {
  Trial& t;
  Index rows;
  Index genes;
  Floats values = grid_of(t, rows, genes);
  Floats bias = grid_of(t, 1, genes, -1, 1);

  cuda::GeneHead view() const { return {values, bias}; }
  double at(Index row, Index gene) const { return values(row, gene) + bias[gene]; }

  std::vector<double> rho(Index row, bool has_size_factor) const {
    const double total = sum_over(genes, [&](Index g) { return std::exp(at(row, g)); });
    std::vector<double> shares(genes);
    for (Index g = 0; g < genes; ++g)
      shares[g] = has_size_factor ? softplus_of(at(row, g)) : std::exp(at(row, g)) / total;
    return shares;
  }
};

void score_rows(Trial& t) {
  const Pass pass(t);
  const Index genes = t.choose(2000, 2, 150) + (t.choose(1, 0, 5) == 0 ? cuda::most_kept_genes : 0);
  const Facts facts{t, pass.size};
  const Counts counts(t, pass.size, genes);
  const Head logits{t, pass.size, genes};
  const Head pi{t, pass.size, genes};
  const Head log_theta{t, pass.size, genes};
  const Floats scale = t.reals(pass.size, 1, 50);
  const Floats spill = grid_of(t, pass.size, genes);
  const Floats table = grid_of(t, Facts::categories, genes);
  const Floats reconstruction = t.reals(pass.size);
  const Floats of_log_scale = t.reals(pass.size);
  cuda::LikelihoodJob job{some_likelihood(t), static_cast<int>(genes),
                          t.maybe(false),     t.choose(1, 0, 3) > 0,
                          counts.view(),      scale,
                          logits.view(),      pi.view(),
                          log_theta.view(),   spill};
  job.reconstruction = reconstruction;
  job.log_scale_gradients = of_log_scale;
  const bool has_table = t.maybe(true);
  if (has_table) {
    job.log_theta.bias = nullptr;
    job.theta_table = table;
    job.theta_codes = t.maybe(false) ? facts.codes.data : nullptr;
    job.n_codes = Facts::n_codes;
  }

  const auto score = [&](Index r) {
    const std::vector<double> x = counts.sparse.dense_row(r, genes);
    const std::vector<double> rho = logits.rho(r, job.has_size_factor);
    const double weight = pass.is_live(r) ? pass.header.loss_scale : 0;
    std::vector<CountFit> fits(genes);
    for (Index g = 0; g < genes; ++g) {
      const double own =
          has_table ? table(job.theta_codes == nullptr ? 0 : facts.code(r, 0), g) : log_theta.at(r, g);
      fits[g] = fit_of(job.likelihood, x[g], std::log(scale[r] * rho[g]), own, pi.at(r, g));
    }
    reconstruction[r] =
        pass.is_live(r) ? -sum_over(genes, [&](Index g) { return fits[g].log_likelihood; }) : 0;
    if (!job.wants_gradient) return;
    const double total = sum_over(genes, [&](Index g) { return fits[g].by_log_mu; });
    if (pass.is_live(r)) of_log_scale[r] = weight * total;
    for (Index g = 0; g < genes; ++g) {
      const double log_slope = 1 / (1 + std::exp(-logits.at(r, g))) / rho[g];
      logits.values(r, g) =
          weight * (job.has_size_factor ? fits[g].by_log_mu * log_slope : fits[g].by_log_mu - rho[g] * total);
      if (job.likelihood == Likelihood::zinb) pi.values(r, g) = weight * fits[g].by_pi;
      if (job.likelihood != Likelihood::poisson) log_theta.values(r, g) = weight * fits[g].by_log_theta;
    }
  };
  t.compare([&] { cuda::score_rows(stream(), pass.rows, job); },
            [&] {
              for (Index r = 0; r < pass.size; ++r) score(r);
              spill.ignore();
              if (job.wants_gradient) counts.sparse.value.ignore();
              if (!job.wants_gradient && genes > cuda::most_kept_genes) logits.values.ignore();
            },
            1e-4);
}

void express(Trial& t) {
  const Index rows = t.size(128, 6);
  const Index genes = t.size(2000, 300);
  const Index n_chosen = t.choose(0, 0, 1) * t.whole(1, 200);
  const Head logits{t, rows, genes};
  const Floats sums = t.reals(rows * n_chosen + 1, 0, 0.01);
  const Floats factors = t.reals(rows);
  const auto chosen = t.wholes<Index>(n_chosen + 1, 0, genes - 1);
  const cuda::ExpressionJob job{static_cast<int>(genes),
                                t.maybe(false),
                                logits.view(),
                                n_chosen > 0 ? sums.data : nullptr,
                                factors,
                                chosen,
                                static_cast<int>(n_chosen)};
  t.compare([&] { cuda::express(stream(), rows, job); },
            [&] {
              for (Index r = 0; r < rows; ++r) {
                const std::vector<double> rho = logits.rho(r, job.has_size_factor);
                if (n_chosen == 0) std::ranges::copy(rho, logits.values.row(r, genes).begin());
                for (Index i = 0; i < n_chosen; ++i) sums[r * n_chosen + i] += factors[r] * rho[chosen.at(i)];
              }
            });
}

struct Samples {
  Trial& t;
  Index n = t.size(5000, 30);
  Index genes = t.size(256, 40);
  Floats first = grid_of(t, n, genes, 0.01, 1);
  Floats second = grid_of(t, n, genes, 0.01, 1);

  cuda::Sides view() const { return {static_cast<int>(n), static_cast<int>(genes), first, second}; }
};

void find_largest(Trial& t) {
  const Samples a{t};
  const Floats largest = t.table(2, a.genes, a.genes, -1, 0);
  t.compare([&] { cuda::find_largest(stream(), a.view(), largest); },
            [&] {
              for_each_of(a.n, a.genes, [&](Index i, Index g) {
                largest(0, g) = std::max(largest(0, g), a.first(i, g));
                largest(1, g) = std::max(largest(1, g), a.second(i, g));
              });
            });
}

void compare_genes(Trial& t) {
  const Samples a{t};
  const ChangeTest test{t.maybe(true), 2, 0.0625F};
  constexpr Index fields = sizeof(GeneChange) / sizeof(double);
  const auto by_gene = t.zeros<double>(fields * a.genes);
  const auto twin = [&](Index g) {
    const auto mean = [&](const auto& term) { return sum_over(a.n, term) / a.n; };
    const auto ratio = [&](Index i, double offset) {
      return (a.first(i, g) + offset) / (a.second(i, g) + offset);
    };
    std::array<double, fields> result{mean([&](Index i) { return ratio(i, 0) > 1; }),
                                      mean([&](Index i) { return a.first(i, g); }),
                                      mean([&](Index i) { return a.second(i, g); })};
    if (!test.is_change) return result;
    std::vector<double> changes(a.n);
    for (Index i = 0; i < a.n; ++i) changes[i] = std::log2(ratio(i, test.offset()));
    std::ranges::sort(changes);
    result[0] = std::max(mean([&](Index i) { return ratio(i, test.pseudocount) >= test.fold; }),
                         mean([&](Index i) { return ratio(i, test.pseudocount) < 1 / test.fold; }));
    result[3] = mean([&](Index i) { return changes[i]; });
    result[4] = (changes[(a.n - 1) / 2] + changes[a.n / 2]) / 2;
    result[5] = std::sqrt(mean([&](Index i) { return square(changes[i] - result[3]); }));
    result[6] = changes.front();
    result[7] = changes.back();
    return result;
  };
  t.compare(
      [&] { cuda::compare_genes(stream(), a.view(), test, reinterpret_cast<GeneChange*>(by_gene.data)); },
      [&] {
        for (Index g = 0; g < a.genes; ++g) std::ranges::copy(twin(g), &by_gene[fields * g]);
        a.first.ignore();
      });
}

}  // namespace

KernelTrials gene_trials() {
  return {{"gather_genes", gather_genes},  {"read_genes", read_genes}, {"note_places", note_places},
          {"score_rows", score_rows},      {"express", express},       {"find_largest", find_largest},
          {"compare_genes", compare_genes}};
}

}  // namespace syncyte::test::on_gpu
