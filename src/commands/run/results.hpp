#pragma once

#include "training/run/run_directory.hpp"
#include "training/run/run_record.hpp"

namespace syncyte {

// What a run's files are made from, besides its record.
struct RunEnd {
  RunDirectory& out;
  const RunStart& start;
  const DataIdentity& data_identity;
  const DataContext& context;
  const Stopwatch& since_start;
};

// Collective over the world. Embeds every cell, and writes the run's files.
void write_results(const RunEnd& run, RunRecord& record);

}  // namespace syncyte
