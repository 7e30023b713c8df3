// What totalVI and SOLO add.
#include "kernels/gpu/trials.hpp"

namespace syncyte::test::on_gpu {
namespace {

void score_proteins(Trial& t) {
  const Pass pass(t);
  const Facts facts{t, pass.size};
  const Index n = t.size(200, 40);
  const Floats counts = protein_counts(t, pass.size * n);
  const Floats reconstruction = t.zeros(pass.size);
  const Floats kl = t.zeros(pass.size);
  cuda::ProteinJob job{.facts = facts.view(), .reconstruction = reconstruction, .kl = kl};
  job.facts.n_proteins = static_cast<int>(n);
  job.facts.proteins = counts;
  ByProteinInput<Floats> inputs;
  const Floats gradients = t.table(protein_input::count * pass.size, n, n);
  for (int i = 0; i < protein_input::count; ++i) {
    job.inputs[i] = inputs[i] =
        t.table(i < protein_input::first_table ? pass.size : Facts::categories, n, n, -1, 2);
    job.gradients[i] = {gradients.data + i * pass.size * n, static_cast<int>(n)};
  }
  t.compare([&] { cuda::score_proteins(stream(), pass.rows, job); },
            [&] {
              for_each_of(pass.size, n, [&](Index r, Index p) {
                ByProteinInput<double> own{};
                for (int i = 0; i < protein_input::count; ++i)
                  own[i] = inputs[i](i < protein_input::first_table ? r : facts.code(r), p);
                const ProteinFit fit =
                    pass.is_live(r)
                        ? fit_of_protein(counts[r * n + p], pass.noise(r).background_at(pass.cell(r), p), own)
                        : ProteinFit();
                reconstruction[r] += fit.reconstruction;
                kl[r] += fit.kl;
                for (int i = 0; i < protein_input::count; ++i)
                  gradients(i * pass.size + r, p) =
                      pass.header.loss_scale * pass.header.kl_weight * fit.gradients[i];
              });
            },
            1e-4);
}

void move_columns(Trial& t) {
  const Index rows = t.size(256, 20);
  const Index width = t.size(20, 70);
  const Floats from = t.table(rows, width, width + 1);
  const Floats to = t.table(rows, width, width + 3);
  const Floats last = t.table(rows, width, width);
  const bool adds = t.maybe(true);
  const auto n = static_cast<int>(width);
  t.compare(
      [&] {
        cuda::move_columns(stream(), static_cast<int>(rows), {from, to, n, adds}, {to, last, n, !adds});
      },
      [&] {
        for_each_of(rows, width, [&](Index r, Index c) {
          to(r, c) = from(r, c) + (adds ? to(r, c) : 0);
          last(r, c) = to(r, c) + (adds ? 0 : last(r, c));
        });
      });
}

void cross_entropy(Trial& t) {
  const Pass pass(t);
  const Index n = t.choose(10, 2, 70);
  const Array<int> codes = t.wholes(2 * pass.size, 0, n - 1);
  const Floats logits = grid_of(t, pass.size, n);
  const Floats gradient = grid_of(t, pass.size, n);
  const Floats losses = t.zeros(pass.size);
  const cuda::CrossEntropyJob job{static_cast<int>(n), codes,          2,     logits, gradient,
                                  t.maybe(true),       t.maybe(false), losses};
  t.compare(
      [&] { cuda::cross_entropy(stream(), pass.rows, job); },
      [&] {
        const double scale = pass.header.loss_scale * (job.is_adversary ? 1.0 - pass.header.kl_weight : 1.0);
        for (Index r = 0; r < pass.size; ++r) {
          const auto surprise = [&](Index c) {
            return std::log(sum_over(n, [&](Index i) { return std::exp(logits(r, i)); })) - logits(r, c);
          };
          const Index own = codes.at(2 * r);
          const auto loss = [&] {
            return job.wants_own ? surprise(own) : (sum_over(n, surprise) - surprise(own)) / (n - 1);
          };
          losses[r] = surprise(own);
          for (Index c = 0; c < n; ++c)
            gradient(r, c) = pass.is_live(r) ? scale * slope_by(logits(r, c), loss) : 0;
        }
      });
}

}  // namespace

KernelTrials protein_trials() {
  return {
      {"score_proteins", score_proteins}, {"move_columns", move_columns}, {"cross_entropy", cross_entropy}};
}

}  // namespace syncyte::test::on_gpu
