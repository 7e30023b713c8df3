#pragma once

#include <array>
#include <cstdint>

#include "core/range.hpp"

namespace syncyte {

enum class Metric : std::uint8_t { elbo, reconstruction_loss, kl_local, loss, classification_loss, accuracy };
constexpr auto names_of(Metric /*tag*/) {
  return std::array{"elbo", "reconstruction_loss", "kl_local", "loss", "classification_loss", "accuracy"};
}

// A figure of each epoch, which should fall.
struct Monitor {
  Metric metric = Metric::elbo;
  bool is_of_training = false;  // or else of the validation cells
  bool should_rise = false;
};

// When a fit validates, and what it then watches. The commands keep the defaults, and a script that is
// accelerated may ask for others.
struct Monitoring {
  Index validate_every = 1;  // rounds; never with 0
  bool classifies_validation = false;
  Monitor stopping;
  Index stopping_warmup = 0;  // the first checks, which do not count
  bool keeps_best = true;     // with early stopping; scvi-tools keeps the last weights
  Monitor slowing;
  double lr_threshold = 0;
  double lr_min = 0;
};

}  // namespace syncyte
