#pragma once

#include <cuda_runtime.h>

#include "../latent_terms.hpp"
#include "syncyte/core/model_options.hpp"
#include "syncyte/core/random.hpp"
#include "syncyte/core/row_cursor.hpp"
#include "syncyte/engine/loss_terms.hpp"
#include "syncyte/optimizer/adam_rule.hpp"

// The kernels, and the views that they work on. Every pointer is to the GPU's memory, and every function only
// queues work on its stream. No kernel adds floats atomically, so a run repeats bit for bit.
namespace syncyte::cuda {

// Throws unless `status` is success.
void check(cudaError_t status, const char* call);

// Row-major.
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
  LossTerms given;  // by an engine that has no rows here; or a NaN, to tell the other ranks of a failure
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

// decode.cu

// A cell's record is 32-bit words: its row's length in bytes, its codes, its continuous covariates and its
// size factor; and then the row. Records start on words.
struct RecordFormat {
  int n_codes = 0;
  int n_continuous = 0;

  SYNCYTE_PORTABLE int header_words() const { return 2 + n_codes + n_continuous; }
};

struct Records {
  const std::uint32_t* words = nullptr;
  const Index* places = nullptr;    // in words
  bool places_are_by_cell = false;  // and not by row
};

struct DecodedRows {
  Grid counts;
  Grid log_counts;  // ln(1 + count), dense
  int max_nonzeros = 0;
  int* n_nonzeros = nullptr;
  int* genes = nullptr;     // [rows, max_nonzeros]
  float* values = nullptr;  // likewise: ln(1 + count)
  int* codes = nullptr;     // [rows, codes]
  float* continuous = nullptr;
  float* scale = nullptr;  // the size factor or the library size; NaN if the row is damaged
};

struct DecodeJob {
  RecordFormat format;
  Records records;
  const CountPair* pairs;
  int n_genes;
  bool has_size_factor;
  DecodedRows out;
};

void decode_rows(cudaStream_t stream, const PassRows& rows, const DecodeJob& job);
// by_cell[cell] = first_word + place, for the live rows.
void note_places(cudaStream_t stream, const PassRows& rows, const Index* places, Index first_word,
                 Index* by_cell);

// gene_layer.cu

// Writes a row's continuous covariates, its batch's embedding if there is one, and a 1 for the bias.
struct FeatureJob {
  const float* continuous = nullptr;
  int n_continuous = 0;
  const int* codes = nullptr;
  int n_codes = 0;
  Grid embedding;
  Grid out;
};

void write_features(cudaStream_t stream, const PassRows& rows, const FeatureJob& job);

// The first layer's linear map. It gathers the weights of the nonzero genes, and then takes the `n_tail`
// inputs that follow the genes in `log_counts`.
void gather_genes(cudaStream_t stream, const PassRows& rows, const DecodedRows& decoded, int n_genes,
                  int n_tail, Grid weights, int width, Grid out);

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
  Grid linear;  // the map's output; batch norm leaves it standardised
  Grid affine;  // of batch norm, if there is one
  const float* running = nullptr;
  Grid block_statistics;    // [blocks, 2 * width]
  Grid inverse_deviations;  // [blocks, width]
  Grid normalized;          // if there is a layer norm
  float* row_inverse_deviations = nullptr;
  float dropout_rate = 0;
  int layer = 0;
  Grid output;  // with a 1 after each row, for the next map's bias
};

void activate(cudaStream_t stream, const PassRows& rows, const HiddenJob& job);
// Turns `gradient` from that of the output to that of the linear map. `affine_gradients` gets a row for each
// block, laid out as `affine`.
void activate_backward(cudaStream_t stream, const PassRows& rows, const HiddenJob& job, Grid gradient,
                       Grid affine_gradients);

// latent.cu

struct LatentJob {
  int n_latent = 0;
  VarActivation activation = VarActivation::exp;
  Grid head;  // means, then what gives the variances
  Grid z;
  float* kl = nullptr;                // by row
  const float* kl_weights = nullptr;  // likewise, if they are not all 1

  SYNCYTE_PORTABLE Posterior posterior(int row, int i) const {
    return {head.row(row)[i], head.row(row)[n_latent + i], activation};
  }
};

void draw_latent(cudaStream_t stream, const PassRows& rows, const LatentJob& job);
void latent_backward(cudaStream_t stream, const PassRows& rows, const LatentJob& job, Grid z_gradient,
                     Grid head_gradient);
// [rows, n_latent] each.
void write_posteriors(cudaStream_t stream, const PassRows& rows, const LatentJob& job, float* means,
                      float* variances);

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
void collect_latent_gradient(cudaStream_t stream, const PassRows& rows, const ClassJob& job, Grid z_gradient,
                             Grid head_gradient);

// likelihood.cu

// With a gradient, each of the three inputs is replaced by its own, and `counts` is overwritten.
struct LikelihoodJob {
  Likelihood likelihood = Likelihood::zinb;
  int n_genes = 0;
  bool has_size_factor = false;
  bool wants_gradient = false;
  Grid counts;
  const float* scale = nullptr;
  Grid logits;
  Grid pi;
  Grid log_theta;  // by row; with a table it is only the gradient's place
  Grid theta_table;
  const int* theta_codes = nullptr;  // `n_codes` apart; none if the table has one row
  int n_codes = 0;
  float* reconstruction = nullptr;  // by row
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
// sums[code] += the sum of the group's rows of `values`.
void add_group_sums(cudaStream_t stream, const Groups& groups, Grid values, int width, Grid sums);

// update.cu

struct TallyJob {
  const float* reconstruction = nullptr;
  const float* kl = nullptr;
  const float* label_tallies = nullptr;
  StepSums* of_pass = nullptr;
  float* extras = nullptr;  // a StepExtras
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
  const std::uint8_t* frozen = nullptr;  // as in ParameterLayout, but in the order of the arrays here
  const float* sums = nullptr;  // over the ranks: the gradient, the blocks' statistics and the extras
  float* weights = nullptr;
  float* first_moments = nullptr;
  float* second_moments = nullptr;
  float* statistics = nullptr;
  float* partial_squares = nullptr;  // [max_update_blocks]
  const StepSums* of_pass = nullptr;
  StepSums* of_steps = nullptr;
  StepOutcome* outcome = nullptr;
};

// Adam, unless the loss or the gradient's length is not finite.
void update_weights(cudaStream_t stream, const UpdateJob& job);

// Between the host's panels and the rows that cuBLAS takes, for one matrix.
void reorder(cudaStream_t stream, const float* from, float* to, Index rows, Index panels, bool to_rows);

}  // namespace syncyte::cuda
