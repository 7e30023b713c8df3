#pragma once

#include <array>
#include <set>
#include <string>
#include <vector>

#include "core/enum_names.hpp"
#include "core/range.hpp"
#include "inference/model_request.hpp"

namespace syncyte {

enum class DeMode : std::uint8_t { vanilla, change };
constexpr auto names_of(DeMode /*tag*/) {
  return std::array{"vanilla", "change"};
}

// The names and defaults are those of scvi-tools' differential_expression.
struct DeOptions {
  std::string groupby;
  std::vector<std::string> group1;  // by default every group
  std::string group2;               // by default all other cells
  DeMode mode = DeMode::vanilla;
  double delta = 0.25;
  bool batch_correction = false;
  double fdr_target = 0.05;
  Index n_samples_overall = 5000;
  std::string within;  // a key in each of whose categories the comparisons are repeated
};

struct DeRequest : ModelRequest {
  DeOptions test;
  // As in TrainRequest. Unless "mode" is among them, totalVI tests for change, as in scvi-tools.
  std::set<std::string> named;
};

}  // namespace syncyte
