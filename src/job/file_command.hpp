#pragma once

#include "dataset/dataset.hpp"
#include "job/identities.hpp"
#include "job/output_file.hpp"

namespace syncyte {

// A command that reads cells and writes one file.
struct FileCommand {
  const std::vector<std::string>& inputs;
  const DataOptions& data;
  const RunOptions& running;
  std::filesystem::path out;
  OutputKind kind;
  std::vector<std::string> other_inputs;  // files that it reads besides the data's
};

struct FileJob {
  const Dataset& dataset;
  const DataContext& context;
  const OutputFile& out;
};

// Collective over the world, as `write` is, which fills in the pending file and says what it came from. The
// output is claimed first, and gets its name only if no input has changed, and it replaces none.
void run_file_command(const FileCommand& command, const Cluster& cluster, Reporter& reporter,
                      const std::function<Identities(const FileJob&)>& write);

}  // namespace syncyte
