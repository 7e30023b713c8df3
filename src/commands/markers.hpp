#pragma once

#include "atlas/inputs/data_options.hpp"
#include "core/reporter.hpp"
#include "job/run_options.hpp"

namespace syncyte {

enum class MarkerMethod : std::uint8_t { wilcoxon, t_test };
constexpr auto names_of(MarkerMethod /*tag*/) {
  return std::array{"wilcoxon", "t-test"};
}

// The names are those of scanpy's rank_genes_groups.
struct MarkerOptions {
  std::string groupby;
  std::vector<std::string> groups;  // by default every group
  std::string reference;            // by default the rest
  std::string within;
  MarkerMethod method = MarkerMethod::wilcoxon;
  bool tie_correct = false;
  double target_sum = 10'000;
  std::optional<Index> n_genes;  // to list for each comparison; by default all

  template <class Self, class Visit>
  static void fields(Self& self, Visit&& visit) {
    visit("groupby", self.groupby);
    visit("groups", self.groups);
    visit("reference", self.reference);
    visit("within", self.within);
    visit("method", self.method);
    visit("tie_correct", self.tie_correct);
    visit("target_sum", self.target_sum);
    visit("n_genes", self.n_genes);
  }
};

struct MarkersRequest {
  std::vector<std::string> inputs;
  std::string out;
  DataOptions data;
  MarkerOptions test;
  RunOptions running;
};

// Refuses options that are out of range.
void check(const MarkerOptions& test);

// Tests every gene between groups of cells, and writes scanpy's table as CSV. Collective over the world.
void find_markers(const MarkersRequest& request, const Cluster& cluster, Reporter& reporter);

}  // namespace syncyte
