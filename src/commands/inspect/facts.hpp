#pragma once

#include "commands/inspect/inspect.hpp"
#include "dataset/dataset.hpp"

// What inspect finds out, and how it shows it.
namespace syncyte {

struct MatrixFacts {
  MatrixName matrix;
  std::string layout;
  Bytes state;  // by input: 0 if it lacks the matrix, else 1, and 2 if a sample shows whole counts

  Index n_inputs() const { return std::ssize(state) - std::ranges::count(state, 0); }
  Index n_with_counts() const { return std::ranges::count(state, 2); }
};

struct ColumnFacts {
  std::string name;
  std::optional<ColumnType> type;
  std::string problem;  // if it has no type
  Index missing = 0;
  double least = std::numeric_limits<double>::infinity();  // of numbers
  double most = -least;
};

struct CountFacts {
  CountTotals totals;    // of all values, counts or not
  Index not_counts = 0;  // values that are negative, not finite or past the limit
  bool looks_normalized = false;
  CountCode code{PairHistogram()};
  Index empty_cells = 0;
  Index n_empty_runs = 0;
  std::vector<Range> longest_empty_runs;  // of two cells or more, as rows of the inputs
};

struct MemoryFacts {
  Index nodes = 0;
  Index ranks_per_node = 0;
  std::array<Index, 3> bytes{};  // to replicate, shard and stream
};

struct Facts {
  const InspectRequest& request;
  const Dataset& dataset;
  std::vector<MatrixFacts> matrices;
  std::vector<ColumnFacts> obs;
  std::vector<ColumnFacts> var;
  CountFacts counts;
  Index store_bytes = 0;
  std::vector<MemoryFacts> memory;
  std::string command;   // empty if nothing would train
  std::string obstacle;  // then why
  std::string identity;  // empty if there are no counts
};

// Each is collective over the world.
std::vector<MatrixFacts> find_matrices(const Inputs& inputs, const Communicator& ranks);
std::vector<ColumnFacts> examine_obs(const Obs& obs, const Communicator& ranks);
CountFacts examine_counts(const Dataset& dataset, const DataContext& context);

std::vector<ColumnFacts> examine_var(const StoredGenes& genes);
// Sets `command`, or else `obstacle`.
void propose_command(Facts& facts);
std::string facts_as_json(const Facts& facts);
std::string facts_as_text(const Facts& facts);

}  // namespace syncyte
