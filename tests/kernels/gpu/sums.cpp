// Sums over rows, and the update.
#include "kernels/gpu/trials.hpp"

namespace syncyte::test::on_gpu {
namespace {

struct Grouped {
  Trial& t;
  Index n = t.size(128, 40);
  Index categories = t.size(10, 50);
  Array<int> codes = t.wholes(2 * n, 0, categories - 1);
  Array<int> rows = t.zeros<int>(n);
  Array<int> sorted = t.zeros<int>(n);

  cuda::Groups view() const { return {static_cast<int>(n), static_cast<int>(categories), rows, sorted}; }
  void sort() const {
    std::iota(rows.twin.begin(), rows.twin.end(), 0);
    std::ranges::stable_sort(rows.twin, {}, [&](double row) { return codes[2 * static_cast<Index>(row)]; });
    for (Index i = 0; i < n; ++i) sorted[i] = codes[2 * rows.at(i)];
  }
};

void sort_groups(Trial& t) {
  const Grouped a{t};
  t.compare([&] { cuda::sort_groups(stream(), a.codes, 2, a.view()); }, [&] { a.sort(); });
}

// Two jobs: by category, and over all rows.
void add_group_sums(Trial& t) {
  const Grouped a{t};
  a.sort();
  const auto first = static_cast<int>(t.choose(0, 0, 9));
  const auto width = static_cast<int>(t.size(2000, 40));
  const Floats values = grid_of(t, a.n, first + width);
  const Floats sums = t.table(a.categories, width, width);
  const Floats totals = t.table(1, width, width);
  cuda::SumJobs jobs;
  jobs.jobs[jobs.size++] = {a.view(), values, width, sums, first};
  jobs.jobs[jobs.size++] = {{static_cast<int>(a.n)}, values, width, totals, first};
  t.compare([&] { cuda::add_group_sums(stream(), jobs); },
            [&] {
              for_each_of(a.n, width, [&](Index r, Index i) {
                sums(a.codes.at(2 * r), i) += values(r, first + i);
                totals[i] += values(r, first + i);
              });
            });
}

constexpr Index loss_terms = sizeof(LossTerms) / sizeof(double);

void tally(Trial& t) {
  const Pass pass(t);
  const Floats reconstruction = t.reals(pass.size, 0, 9);
  const Floats kl = t.reals(pass.size, 0, 9);
  const Floats library_kl = t.reals(pass.size, 0, 9);
  const Floats tallies = t.table(pass.size, 3, 3, 0, 1);
  const Floats of_proteins = t.reals(pass.size, 0, 9);
  const Floats protein_kl = t.reals(pass.size, 0, 9);
  const bool has_proteins = t.maybe(false);
  const auto of_pass = t.zeros<double>(loss_terms + 1);
  const auto total = t.reals<double>(loss_terms);
  const Floats extras = t.reals(3);
  const cuda::TallyJob job{reconstruction,
                           kl,
                           t.maybe(false) ? library_kl.data : nullptr,
                           t.maybe(false),
                           t.maybe(false) ? tallies.data : nullptr,
                           reinterpret_cast<StepSums*>(of_pass.data),
                           extras,
                           reinterpret_cast<LossTerms*>(total.data),
                           has_proteins ? of_proteins.data : nullptr,
                           has_proteins ? protein_kl.data : nullptr};
  t.compare([&] { cuda::tally(stream(), pass.rows, job); },
            [&] {
              for (Index r = 0; r < pass.size; ++r) {
                for (Index j = 0; job.label_tallies != nullptr && j < 3; ++j) of_pass[4 + j] += tallies(r, j);
                if (!pass.is_live(r)) continue;
                of_pass[0] += 1;
                of_pass[1] += reconstruction[r];
                of_pass[2] += kl[r];
                if (job.library_kl != nullptr) of_pass[job.library_has_kl_weight ? 2 : 3] += library_kl[r];
                if (!has_proteins) continue;
                of_pass[1] += of_proteins[r];
                of_pass[2] += protein_kl[r];
                of_pass[7] += of_proteins[r];
              }
              for (Index j = 0; j < loss_terms; ++j) total[j] += of_pass[j];
              of_pass[loss_terms] =
                  of_pass[1] - of_pass[7] + pass.header.kl_weight * (of_pass[2] + of_pass[7]) + of_pass[3];
              extras[0] = (of_pass[1] + of_pass[2] + of_pass[3]) / pass.header.cells;
              extras[1] = extras[2] = 0;
            });
}

void update_weights(Trial& t) {
  const Index rows = t.size(12000, 40);
  const Index n = rows * panel_width;
  const Index n_statistics = t.size(512, 300);
  const PlainAdam plain{t.size(10, 1000)};
  const cuda::StepHeader header{
      .adam = AdamRule::at(plain.number, PlainAdam::rate, PlainAdam::decay, PlainAdam::epsilon), .blocks = 2};
  const auto frozen = t.wholes<std::uint8_t>(rows, 0, t.maybe(false) ? 1 : 0);
  const Floats sums = t.reals(n + n_statistics + 3);
  const Floats weights = t.reals(n);
  const Floats first = t.reals(n);
  const Floats second = t.reals(n, 0, 2);
  const Floats statistics = t.reals(n_statistics);
  const Floats scratch = t.zeros(cuda::max_update_blocks);
  const auto of_pass = t.reals<double>(loss_terms + 1);
  const auto of_steps = t.reals<double>(loss_terms + 1);
  const Floats outcome = t.reals(4);  // the last is an integer, whose zero is a float's too
  const cuda::UpdateJob job{t.constants<cuda::StepHeader>({&header, 1}),
                            n,
                            static_cast<int>(n_statistics),
                            t.maybe(true),
                            t.maybe(false) ? 5.0F : 0,
                            frozen,
                            sums,
                            weights,
                            first,
                            second,
                            statistics,
                            scratch,
                            reinterpret_cast<StepSums*>(of_pass.data),
                            reinterpret_cast<StepSums*>(of_steps.data),
                            reinterpret_cast<cuda::StepOutcome*>(outcome.data)};
  t.compare([&] { cuda::update_weights(stream(), job); },
            [&] {
              const auto trains = [&](Index i) { return frozen[i / panel_width] == 0; };
              const double length =
                  std::sqrt(sum_over(n, [&](Index i) { return trains(i) ? square(sums[i]) : 0; }));
              const double scale =
                  job.gradient_clip > 0 ? std::min(1.0, job.gradient_clip / (length + 1e-6)) : 1;
              for (Index i = 0; i < n; ++i) {
                if (trains(i)) plain.update(scale * sums[i], weights[i], first[i], second[i]);
              }
              for (Index i = 0; job.updates_statistics && i < n_statistics; ++i)
                statistics[i] = 0.99 * statistics[i] + 0.01 * sums[n + i] / header.blocks;
              for (Index j = 0; j <= loss_terms; ++j) of_steps[j] += of_pass[j];
              for (Index j = 0; j < 4; ++j) outcome[j] = j < 3 ? sums[n + n_statistics + j] : 0;
              scratch.ignore();
            });
}

void reorder(Trial& t) {
  const Index rows = t.size(2000, 20);
  const Index panels = t.size(2, 3);
  const cuda::MatrixOrder order{panel_width, 2 * panel_width, rows, panels, t.whole(0, rows), t.whole(0, 3)};
  const bool to_rows = t.maybe(true);
  const Floats in_panels = t.reals(order.in_panels + rows * panels * panel_width);
  const Floats in_rows = t.reals(order.in_rows + (rows + order.gap) * panels * panel_width);
  t.compare(
      [&] {
        cuda::reorder(stream(), to_rows ? in_panels : in_rows, to_rows ? in_rows : in_panels, order, to_rows);
      },
      [&] {
        for_each_of(rows, panels * panel_width, [&](Index r, Index c) {
          double& a =
              in_panels[order.in_panels + (c / panel_width * rows + r) * panel_width + c % panel_width];
          double& b =
              in_rows[order.in_rows + (r + (r < order.gap_row ? 0 : order.gap)) * panels * panel_width + c];
          to_rows ? b = a : a = b;
        });
      });
}

}  // namespace

KernelTrials sum_trials() {
  return {{"sort_groups", sort_groups},
          {"add_group_sums", add_group_sums},
          {"tally", tally},
          {"update_weights", update_weights},
          {"reorder", reorder}};
}

}  // namespace syncyte::test::on_gpu
