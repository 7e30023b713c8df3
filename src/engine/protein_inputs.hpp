#pragma once

#include <array>

// What the likelihood of one protein in one cell depends on, besides its count and the noise.
namespace syncyte {

// In the order of op::ScoreProteins: the outputs of its heads, and then its tables.
namespace protein_input {
inline constexpr int background = 0;  // the mean of ln(background)
inline constexpr int spread = 1;      // whose softplus is the deviation of that
inline constexpr int fold = 2;        // whose positive part is the foreground over the background, less one
inline constexpr int mixing = 3;      // the logit of the background
inline constexpr int log_theta = 4;
inline constexpr int log_efficiency = 5;
inline constexpr int prior_mean = 6;
inline constexpr int prior_log_scale = 7;

inline constexpr int first_table = log_theta;
inline constexpr int count = 8;

// The head that gives an input before the tables, and which of its runs of outputs does.
constexpr int head_of(int input) {
  return input <= spread ? 0 : input - 1;
}
constexpr int run_of(int input) {
  return input == spread ? 1 : 0;
}
}  // namespace protein_input

template <class T>
using ByProteinInput = std::array<T, protein_input::count>;

// Constants of scvi-tools' model.
inline constexpr float spread_floor = 1e-8F;
inline constexpr float background_preference = 1e-3F;  // the weight of -ln P(background)

}  // namespace syncyte
