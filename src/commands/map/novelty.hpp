#pragma once

#include "graph/base/crew.hpp"
#include "training/run/recipe.hpp"

// How unlike the reference a query cell is. An encoder often puts a type that it has never seen on top of one
// that it has, so distance in the latent is not enough. But the decoder then expects the wrong genes.
namespace syncyte {

// Collective over the world. The logarithm of each cell's misfit, which is the mean surprise of the genes
// that it has, over that of the genes that the model would have it show. A gene of mean m is taken to show
// with the chance m / (1 + m).
SharedArray<float> log_misfits(const RunOutput& output);

// `distance` is a cell's from the reference, over that of a typical reference cell.
float log_novelty(float distance, float log_misfit);

// Gives each cell the geometric mean of the novelties of itself and its nearest others, from their
// logarithms.
void pool_novelty(const Points& cells, std::span<const float> logarithms, std::span<float> novelty,
                  Crew& crew);

}  // namespace syncyte
