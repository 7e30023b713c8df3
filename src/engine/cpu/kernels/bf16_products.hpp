#pragma once

#include "engine/cpu/kernels/dense_products.hpp"

// Dense products of factors rounded to bfloat16, with fp32 sums. The processor multiplies two neighbours
// along the inner dimension at once, so a factor is kept as such pairs, each in the 32 bits of a float with
// the first in the lower half. An odd one out is paired with 0. Rows of pairs need room for whole cache
// lines.
namespace syncyte::cpu {

// out[r][j] = the pair of in[r][2j] and in[r][2j + 1]
void pair_columns(ConstPanel in, Index rows, Index columns, Panel out);

// out[i][c] = the pair of in[2i][c] and in[2i + 1][c]
void pair_rows(ConstPanel in, Index rows, Index columns, Panel out);

// As `multiply`, where `a` has paired columns and `b` paired rows.
void multiply_pairs(const Product& product, const Lookahead& ahead = {});

}  // namespace syncyte::cpu
