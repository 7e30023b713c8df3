#pragma once

#include "sampler/split.hpp"
#include "store/count_reader.hpp"
#include "training/request.hpp"

// What a run will allocate on a node, worked out before it does. It leaves out the program itself and MPI.
namespace syncyte {

// The sizes that do not depend on how the job is laid out.
struct Footprint {
  Footprint(const TrainRequest& request, const NetworkPlan& plan, EngineKind engine, int threads,
            const CountSurvey& survey, Index cells, Index columns_bytes);

  Index n_cells;
  Index coded_bytes;
  Index column_bytes;
  Index weight_bytes;
  Index rank_bytes;     // an engine's workspace and the like
  Index run_cells;      // taken together when streaming
  Index weight_copies;  // on a node, besides the weights in use and their gradients
  double train_share;
};

// A node's place in the job.
struct NodeRole {
  std::vector<int> ranks;  // in the world
  int n_ranks = 1;
  Index blocks_per_step = 1;
};

struct MemoryNeed {
  Index rows = 0;     // coded counts, or the buffers that they stream through
  Index cells = 0;    // offsets and columns
  Index model = 0;    // weights, gradients, Adam's moments and workspaces
  Index loading = 0;  // the least that reading needs; it is freed before the model is made

  Index total() const { return rows + cells + std::max(model, loading); }
};

// `placement` is not `automatic`.
MemoryNeed memory_need(Placement placement, const Footprint& footprint, const NodeRole& node);

// The pages of a packed file that a rank keeps, so that it reads each page once for each run that it is in.
Index pages_to_cache(Index run_cells, Index own_strata, Index cells_per_page, double share_with_counts);

// What a rank takes beyond the plan: the program, MPI and HDF5, with the buffers through which it copies obs.
inline constexpr Index program_bytes = 40'000'000;

// Of the weights, on each node, while what runs on a GPU is checked.
inline constexpr Index copies_in_check = 7;

// The least that a rank needs in buffers to read or to pack.
inline constexpr Index min_buffer_bytes = 3 << 20;

struct MemoryPlan {
  Placement placement = Placement::replicate;
  MemoryNeed need;
  Index budget = 0;
  Index max_row_bytes = 0;  // what the coded counts may grow to on this node

  // What each of a node's ranks may use for reading, and later for sorting the latent.
  Index reading_bytes = 0;
  Index output_bytes = 0;
};

// Collective over the world. The first placement that fits every node; refuses if none, or not the one asked
// for.
MemoryPlan plan_memory(const TrainRequest& request, const Footprint& footprint, Index blocks_per_step,
                       const Cluster& cluster);

}  // namespace syncyte
