// The twins here are the functions that the other engines draw from.
#include "engine/cpu/kernels/noise.hpp"

#include "kernels/cpu/trials.hpp"

namespace syncyte::test::on_cpu {
namespace {

struct Draws {
  explicit Draws(Trial& t) : width(t.size(128, 300)) {
    for (Index n = t.size(cpu::NoiseRows::capacity, cpu::NoiseRows::capacity); rows.size < n;)
      rows.add(noises.emplace_back(t.whole(0, 99), Purpose::training, 0), t.whole(0, Index{1} << 40));
  }

  Index width;
  std::vector<Noise> noises;
  cpu::NoiseRows rows;
};

void draw_dropout(Trial& t) {
  const Draws a(t);
  const auto rate = static_cast<float>(t.real(0, 0.9));
  const auto kept = t.zeros<std::uint8_t>(a.rows.size * a.width);
  t.compare([&] { cpu::draw_dropout(a.rows, 3, rate, a.width, kept); },
            [&] {
              for_each_of(a.rows.size, a.width, [&](Index r, Index i) {
                kept[r * a.width + i] = a.noises[r].dropout_at(a.rows.cells[r], 3, rate, i) > 0 ? 1 : 0;
              });
            });
}

void draw_latents(Trial& t) {
  const Draws a(t);
  const Floats out = rows_of(t, a.rows.size, a.width);
  t.compare([&] { cpu::draw_latents(a.rows, a.width, out); },
            [&] {
              for_each_of(a.rows.size, a.width,
                          [&](Index r, Index i) { out(r, i) = a.noises[r].latent_at(a.rows.cells[r], i); });
            });
}

}  // namespace

KernelTrials noise_trials() {
  return {{"draw_dropout", draw_dropout}, {"draw_latents", draw_latents}};
}

}  // namespace syncyte::test::on_cpu
