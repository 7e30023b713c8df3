#pragma once

#include <cuda_runtime.h>

#include <limits>

#include "cells/cell_draw.hpp"
#include "cells/row_cursor.hpp"
#include "core/random.hpp"
#include "engine/gpu_evaluator.hpp"
#include "engine/latent_terms.hpp"
#include "engine/loss_terms.hpp"
#include "engine/protein_inputs.hpp"
#include "network/model_options.hpp"
#include "network/plan.hpp"
#include "optimizer/adam_rule.hpp"

// The kernels, and the views that they work on. Every pointer is to the GPU's memory, and every function only
// queues work on its stream. No kernel adds floats atomically, so a run repeats bit for bit.
namespace syncyte::cuda {

// Throws unless `status` is success.
void check(cudaError_t status, const char* call);

// The floats in the widest load, and in the alignment that cuBLAS wants for its fastest kernels.
inline constexpr int vector_floats = 4;

constexpr int in_whole_vectors(Index n) {
  return static_cast<int>(round_up(n, vector_floats));
}

// Row-major. A row starts on a vector, and zeros fill its last one.
struct Grid {
  float* data = nullptr;
  int stride = 0;

  SYNCYTE_PORTABLE float* row(Index i) const { return data + i * stride; }
  Grid from_row(Index i) const { return {row(i), stride}; }
  Grid from_column(Index j) const { return {data + j, stride}; }
};

// What changes from step to step. It is read from memory, so that one captured graph serves every step.
struct StepHeader {
  Noise noise;
  float kl_weight = 1;
  float loss_scale = 1;
  float classification_ratio = 0;
  AdamRule adam;
  float cells = 1;  // over all ranks
  float blocks = 1;
  float stop_vote = 0;
  float checkpoint_vote = 0;
  int drawn_blocks = 0;  // the first ones, whose cells the GPU works out
  LossTerms given;       // by an engine that has no rows here; or a NaN, to tell the other ranks of a failure
};

// The rows of a pass. Each block has `block_rows` of them, and its cells come first. The rest are idle: they
// hold finite values and get no gradient.
struct PassRows {
  const StepHeader* header = nullptr;
  const int* block_cells = nullptr;
  const Index* cells = nullptr;  // by row
  int block_rows = 0;
  int blocks = 0;
  bool is_training = false;
  bool has_labelled = false;  // scANVI: the second half of the blocks are labelled, one for each of the first
  int copies = 1;             // scANVI: each cell has a row for each class

  SYNCYTE_PORTABLE int size() const { return blocks * block_rows; }
  SYNCYTE_PORTABLE int live_rows(int block) const { return block_cells[block] * copies; }
  SYNCYTE_PORTABLE bool is_live(int row) const { return row % block_rows < live_rows(row / block_rows); }
  SYNCYTE_PORTABLE Index cell(int row) const { return cells[row / copies]; }
  SYNCYTE_PORTABLE Noise noise(int row) const {
    return copies == 1 ? header->noise : header->noise.of_class(row % copies);
  }

  PassRows unlabelled() const {
    return {header, block_cells, cells, block_rows, has_labelled ? blocks / 2 : blocks, is_training};
  }
};

// What describes a cell besides its counts. The features are its continuous covariates, and then its batch's
// embedding if there is one.
struct CellFacts {
  int n_codes = 0;
  int n_continuous = 0;
  int* codes = nullptr;  // [rows, n_codes]
  float* continuous = nullptr;
  Grid embedding;
  int n_proteins = 0;
  float* proteins = nullptr;  // [rows, n_proteins]

  SYNCYTE_PORTABLE float feature(Index row, int j) const {
    if (j < n_continuous) return continuous[row * n_continuous + j];
    return embedding.row(codes[row * n_codes + batch_column])[j - n_continuous];
  }
};

struct SparseRows {
  Range* entries = nullptr;  // by row, in the other three
  int* genes = nullptr;
  float* counts = nullptr;
  float* log_counts = nullptr;  // ln(1 + count)
};

// gene_layer.cu

// A cell's record is 32-bit words: its row's length in bytes, its codes, its continuous covariates, its
// proteins and its size factor; and then the row. Records start on words.
struct RecordFormat {
  int n_codes = 0;
  int n_continuous = 0;
  int n_proteins = 0;

  SYNCYTE_PORTABLE int header_words() const { return 2 + n_codes + n_continuous + n_proteins; }
};

struct Records {
  RecordFormat format;
  const std::uint32_t* words = nullptr;
  const Index* places = nullptr;    // in words
  bool places_are_by_cell = false;  // and not by row
  const BlockDraw* draws = nullptr;
  CellShuffle shuffle;
  Index* cells = nullptr;  // the pass's, where those that are drawn go
};

struct DecodeJob {
  Records records;
  const CountPair* pairs = nullptr;
  int max_nonzeros = 0;
  bool has_size_factor = false;
  float* scale = nullptr;  // by row: the size factor or the library size; NaN if the row is damaged
};

// The first layer's linear map, less its bias. It gathers the weights of the nonzero genes, the proteins and
// the features.
struct GeneJob {
  int n_genes = 0;
  int n_features = 0;
  SparseRows rows;
  CellFacts facts;
  Grid dense;  // if there is one, it gets the inputs, for the weights' gradient
  Grid weights;
  int width = 0;
  Grid out;
  bool divides_by_mean = false;  // as in op::EncodeGenes
};

void gather_genes(cudaStream_t stream, int n_rows, const GeneJob& job);
// The same, once it has filled in the job's rows and facts from the cells' records.
void read_genes(cudaStream_t stream, const PassRows& rows, const DecodeJob& decode, const GeneJob& job);
// by_cell[cell] = first_word + place, for the live rows.
void note_places(cudaStream_t stream, const PassRows& rows, const Index* places, Index first_word,
                 Index* by_cell);

// hidden_layer.cu

// A layer's one-hot inputs, which are row look-ups.
struct CategoryRows {
  const int* codes = nullptr;
  int n_codes = 0;
  const int* one_hots = nullptr;  // pairs of a column of codes and its first row
  int n_one_hots = 0;
  Grid weights;
};

struct HiddenJob {
  int width = 0;
  CategoryRows categories;
  const float* bias = nullptr;
  Grid linear;  // the map's output, less those two; batch norm leaves it standardised
  Grid affine;  // of batch norm, if there is one
  const float* running = nullptr;
  Grid block_statistics;    // [blocks, 2 * width]
  Grid inverse_deviations;  // [blocks, width]
  Grid normalized;          // if there is a layer norm
  float* row_inverse_deviations = nullptr;
  float dropout_rate = 0;
  int layer = 0;
  Grid output;
  bool rectifies = true;  // without ReLU there is no dropout, and idle rows must come back with no gradient
};

void activate(cudaStream_t stream, const PassRows& rows, const HiddenJob& job);
// Turns `gradient` from that of the output to that of the linear map. `affine_gradients` gets a row for each
// block, laid out as `affine`.
void activate_backward(cudaStream_t stream, const PassRows& rows, const HiddenJob& job, Grid gradient,
                       Grid affine_gradients);

// latent.cu

// A linear map to or from the latent space. It is too small for a launch of cuBLAS to pay, so a warp takes a
// row through it.
struct SmallMap {
  Grid weights;
  const float* bias = nullptr;  // or none
  int inputs = 0;
  int outputs = 0;
  Grid in;
  Grid out;
  Grid in_gradient;
  Grid out_gradient;
};

void map_rows(cudaStream_t stream, int n_rows, const SmallMap& map);
void map_rows_backward(cudaStream_t stream, int n_rows, const SmallMap& map);

// Copies some columns of one grid into another, or adds them. Their rows need not start on vectors.
struct ColumnMove {
  Grid from;
  Grid to;
  int width = 0;
  bool adds = false;
};

// The second, which may be empty, follows the first.
void move_columns(cudaStream_t stream, int n_rows, const ColumnMove& first, const ColumnMove& second = {});

// From an encoder's last layer to a decoder's first.
struct LatentJob {
  int n_latent = 0;
  VarActivation activation = VarActivation::exp;
  SmallMap head;  // its outputs are the means, then what gives the variances
  SmallMap next;  // its inputs are z, then any features. With no outputs, their gradient is given
  CellFacts facts;
  float* kl = nullptr;                // by row
  const float* kl_weights = nullptr;  // likewise, if they are not all 1

  SYNCYTE_PORTABLE float* z(int row) const { return next.in.row(row); }
  SYNCYTE_PORTABLE Posterior posterior(int row, int i) const {
    return {head.out.row(row)[i], head.out.row(row)[n_latent + i], activation};
  }
};

// Labelled rows go only through the head.
void cross_latent(cudaStream_t stream, const PassRows& rows, const LatentJob& job);
void cross_latent_backward(cudaStream_t stream, const PassRows& rows, const LatentJob& job);
// Its halves: through the head, to [2, rows, n_latent] of means and variances; and on from [rows, n_latent].
void write_posteriors(cudaStream_t stream, int n_rows, const LatentJob& job, float* posteriors);
void leave_latent(cudaStream_t stream, int n_rows, const LatentJob& job, const float* z);

// From an encoder's last layer to a library size.
struct LibraryJob {
  VarActivation activation = VarActivation::exp;
  SmallMap head;
  CellFacts facts;
  const float* prior_means = nullptr;  // of the logarithm, by batch
  const float* prior_variances = nullptr;
  bool has_kl_weight = false;
  // The rest are by row.
  const float* observed = nullptr;  // a NaN there is passed on
  float* sizes = nullptr;
  float* kl = nullptr;
  const float* log_gradients = nullptr;
};

void draw_library(cudaStream_t stream, const PassRows& rows, const LibraryJob& job);
void draw_library_backward(cudaStream_t stream, const PassRows& rows, const LibraryJob& job);

// classes.cu

// The arrays of the classifier have a row for each row of the pass; those of u and of z's head, for each
// class row.
struct ClassJob {
  int n_classes = 0;
  LatentJob latent;
  const int* labels = nullptr;  // `n_codes` apart
  int n_codes = 0;
  Grid classifier_input;
  Grid classifier_input_gradient;
  Grid logits;
  Grid logit_gradient;
  Grid u_input;
  Grid u_input_gradient;
  const float* u_kl = nullptr;
  Grid z_head;  // the means of p(z | u, class), then its log variances
  Grid z_head_gradient;
  float* probabilities = nullptr;
  float* reconstruction = nullptr;
  float* label_tallies = nullptr;  // [labelled rows, 3]: their parts of the last three LossTerms
};

// Writes the two inputs: z, or for the classifier a labelled cell's mean.
void spread_latent(cudaStream_t stream, const PassRows& rows, const ClassJob& job);
// The losses, and the gradients of the logits and of z's head.
void mix_classes(cudaStream_t stream, const PassRows& rows, const ClassJob& job);
// From the gradients of all that takes z, to that of the encoder's head.
void collect_latent_gradient(cudaStream_t stream, const PassRows& rows, const ClassJob& job);

// The gradient of a classifier's logits, by a column of codes.
struct CrossEntropyJob {
  int n_classes = 0;
  const int* codes = nullptr;  // `n_codes` apart
  int n_codes = 0;
  Grid logits;
  Grid gradient;
  bool wants_own = true;
  bool is_adversary = false;  // and so has its weight
  float* losses = nullptr;    // by row, if they are wanted: minus the log probability of its own class
};

void cross_entropy(cudaStream_t stream, const PassRows& rows, const CrossEntropyJob& job);

// proteins.cu

struct ProteinJob {
  CellFacts facts;
  // Their rows need not start on vectors. A table's are by batch, and have a stride of 0 if there is only
  // one.
  ByProteinInput<Grid> inputs;
  ByProteinInput<Grid> gradients;   // by row; they may be the inputs
  float* reconstruction = nullptr;  // by row, as is the next
  float* kl = nullptr;
};

void score_proteins(cudaStream_t stream, const PassRows& rows, const ProteinJob& job);

// likelihood.cu

// A row of up to so many genes stays in shared memory between the sweeps.
inline constexpr int most_kept_genes = 4096;

// An output head's [rows, genes], less the bias.
struct GeneHead {
  Grid values;
  const float* bias = nullptr;
};

// With a gradient, each head's values are replaced by their own, and the counts are overwritten.
struct LikelihoodJob {
  Likelihood likelihood = Likelihood::zinb;
  int n_genes = 0;
  bool has_size_factor = false;
  bool wants_gradient = false;
  SparseRows counts;
  const float* scale = nullptr;
  GeneHead logits;
  GeneHead pi;
  GeneHead log_theta;  // with a table it has no bias, and is only the gradient's place
  Grid spill;          // [rows, genes], if they are not kept
  Grid theta_table;
  const int* theta_codes = nullptr;  // `n_codes` apart; none if the table has one row
  int n_codes = 0;
  float* reconstruction = nullptr;       // by row
  float* log_scale_gradients = nullptr;  // likewise, if they are wanted
};

void score_rows(cudaStream_t stream, const PassRows& rows, const LikelihoodJob& job);

// groups.cu

// Rows in order of a column of codes. With no arrays, all rows are one group.
struct Groups {
  int n_rows = 0;
  int n_categories = 1;
  int* rows = nullptr;
  int* codes = nullptr;
};

void sort_groups(cudaStream_t stream, const int* codes, int n_codes, const Groups& groups);

// sums[code] += the sum over the group's rows of some columns of `values`.
struct SumJob {
  Groups groups;
  Grid values;
  int width = 0;
  Grid sums;  // its rows need not start on vectors
  int first_column = 0;
};

// Sums for one launch. No two may add to the same place.
struct SumJobs {
  std::array<SumJob, 24> jobs;
  int size = 0;
};

void add_group_sums(cudaStream_t stream, const SumJobs& jobs);

// expression.cu

// From the logits to rho. It replaces them, or if there are `sums` is added to those.
struct ExpressionJob {
  int n_genes = 0;
  bool has_size_factor = false;
  GeneHead logits;
  float* sums = nullptr;  // [rows, n_chosen]
  const float* factors = nullptr;
  const Index* chosen = nullptr;
  int n_chosen = 0;
};

void express(cudaStream_t stream, int n_rows, const ExpressionJob& job);

// Paired samples of rho.
struct Sides {
  int n_samples = 0;
  int n_genes = 0;
  Grid first;
  Grid second;
};

// [2, genes]
void find_largest(cudaStream_t stream, const Sides& sides, float* largest);
// It overwrites the first side.
void compare_genes(cudaStream_t stream, const Sides& sides, const ChangeTest& test, GeneChange* by_gene);

// update.cu

struct TallyJob {
  const float* reconstruction = nullptr;
  const float* kl = nullptr;  // any of the others may be absent
  const float* library_kl = nullptr;
  bool library_has_kl_weight = false;
  const float* label_tallies = nullptr;
  StepSums* of_pass = nullptr;
  float* extras = nullptr;     // a StepExtras
  LossTerms* total = nullptr;  // if there is one, the pass is added to it
  const float* protein_reconstruction = nullptr;
  const float* protein_kl = nullptr;
};

void tally(cudaStream_t stream, const PassRows& rows, const TallyJob& job);

// What the host learns of a step.
struct StepOutcome {
  float loss = 0;
  float stop_votes = 0;
  float checkpoint_votes = 0;
  int refused = 0;
};

inline constexpr int max_update_blocks = 512;

struct UpdateJob {
  const StepHeader* header = nullptr;
  Index n_weights = 0;
  int n_statistics = 0;
  bool updates_statistics = true;
  float gradient_clip = 0;
  const std::uint8_t* frozen = nullptr;  // as in NetworkPlan, but in the order of the arrays here
  const float* sums = nullptr;  // over the ranks: the gradient, the blocks' statistics and the extras
  float* weights = nullptr;
  float* first_moments = nullptr;
  float* second_moments = nullptr;
  float* statistics = nullptr;
  float* partial_squares = nullptr;  // [max_update_blocks]
  const StepSums* of_pass = nullptr;
  StepSums* of_steps = nullptr;
  StepOutcome* outcome = nullptr;
  Index first_adversary_weight = std::numeric_limits<Index>::max();
  const std::uint8_t* frozen_statistics = nullptr;  // as in NetworkPlan
};

// Adam, unless the loss or the gradient's length is not finite.
void update_weights(cudaStream_t stream, const UpdateJob& job);

// A matrix in the host's panels, and in the rows that cuBLAS takes. Those have a gap of zeros.
struct MatrixOrder {
  Index in_panels = 0;
  Index in_rows = 0;
  Index rows = 0;  // without the gap
  Index panels = 0;
  Index gap_row = 0;
  Index gap = 0;

  // Where a row of a panel starts, in each.
  SYNCYTE_PORTABLE Index panel_place(Index row, Index panel) const {
    return in_panels + (panel * rows + row) * panel_width;
  }
  SYNCYTE_PORTABLE Index row_place(Index row, Index panel) const {
    return in_rows + ((row < gap_row ? row : row + gap) * panels + panel) * panel_width;
  }
};

void reorder(cudaStream_t stream, const float* from, float* to, const MatrixOrder& matrix, bool to_rows);

}  // namespace syncyte::cuda
