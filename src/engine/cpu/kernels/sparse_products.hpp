#pragma once

#include "engine/cpu/kernels/panel.hpp"

// Products that skip zeros: counts are mostly zero, one-hots nearly all, and ReLU zeroes about half of each
// hidden layer. That is exact, and with the other factor in the level-1 cache it beats a dense fp32 product.
namespace syncyte::cpu {

// out[r] = sum over the entries (j, v) of a[r] of v * b[j]; added to `out` if `accumulate`.
void gather_rows(SparseRows a, ConstPanel b, Panel out, bool accumulate, const Lookahead& ahead = {});

// out[j] += v * b[r] for each entry (j, v) of a[r]: the product of the transpose of `a`.
void scatter_rows(SparseRows a, ConstPanel b, Panel out);

// dots[e] += left[r] . right[j] for each entry e = (j, v) of a[r]. Entries are taken `dots_at_once` at a
// time, so each row needs room, and indices that are valid, up to the next multiple.
inline constexpr Index dots_at_once = 8;
void add_sampled_dots(SparseRows a, ConstPanel left, ConstPanel right, float* dots,
                      const Lookahead& ahead = {});

}  // namespace syncyte::cpu
