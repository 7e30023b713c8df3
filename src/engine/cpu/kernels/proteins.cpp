#include "engine/cpu/kernels/proteins.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/cpu/kernels/proteins.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "engine/cpu/kernels/vector_math-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace syncyte::cpu::HWY_NAMESPACE {
namespace {

#include "engine/protein_terms-inl.hpp"

void score_proteins(const ProteinRun& run, ProteinSums& sums) {
  Vec reconstruction = splat(0);
  Vec kl = splat(0);
  for (Index first = 0; first < run.size; first += lanes) {
    const auto n = static_cast<std::size_t>(std::min(lanes, run.size - first));
    ByProteinInput<Vec> inputs;
    for (std::size_t i = 0; i < inputs.size(); ++i) inputs[i] = hn::LoadN(floats, run.inputs[i] + first, n);
    const ProteinTerms terms =
        protein_terms(hn::LoadN(floats, run.counts + first, n), hn::LoadN(floats, run.noise + first, n),
                      inputs, splat(run.scale));
    for (std::size_t i = 0; i < inputs.size(); ++i)
      hn::StoreN(terms.gradients[i], floats, run.gradients[i] + first, n);
    reconstruction += hn::IfThenElseZero(hn::FirstN(floats, n), terms.reconstruction);
    kl += hn::IfThenElseZero(hn::FirstN(floats, n), terms.kl);
  }
  sums.reconstruction += sum_of_lanes(reconstruction);
  sums.kl += sum_of_lanes(kl);
}

}  // namespace
}  // namespace syncyte::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace syncyte::cpu {

HWY_EXPORT(score_proteins);

void score_proteins(const ProteinRun& run, ProteinSums& sums) {
  HWY_DYNAMIC_DISPATCH(score_proteins)(run, sums);
}

}  // namespace syncyte::cpu
#endif
