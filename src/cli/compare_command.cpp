#include "cli/compare_command.hpp"

#include "cli/shared_options.hpp"
#include "commands/compare/compare.hpp"

namespace syncyte::cli {
namespace {

void run_compare(const Invocation& call) {
  CompareRequest request;
  DataOptions& data = request.data;
  OptionSet set("compare");
  add_output_options(set, request.out, request.running, "DIR", "the folder for the results");
  set.heading("Scores");
  set.add_key("batch-key", data.batch_key, "the column of obs with each cell's batch");
  set.add("labels-key", data.labels_key, "COLUMN", "the column of obs with each cell's type");
  set.add("use-rep", request.use_rep, "KEY", "the embedding in obsm, for a file that is not a run's");
  set.add_repeated("obs", "FILE",
                   "add columns to the first run's obs from a folder or a table; it may be repeated",
                   [&data](std::string_view option, std::string_view text) {
                     parse(option, text, data.more_obs.emplace_back());
                   });
  set.add("cells", data.cells, "EXPR", "score only these cells, as in pandas' query");
  set.add("sample", request.sample, "N", "score at most this many cells, drawn at random");
  set.add("seed", request.seed, "N", "the random seed");
  set.heading("Baseline");
  set.add("baseline", request.baseline, "", "also score the principal components of the counts");
  set.add_repeated("counts", "DATA",
                   "those counts, if they are not where the first run read them; it may be repeated",
                   [&request](std::string_view option, std::string_view text) {
                     parse(option, text, request.counts.emplace_back());
                   });
  set.add("layer", data.layer, "NAME", "take them from this layer (default: as the first run did)");
  set.add("use-raw", data.use_raw, "", "take them from raw");
  add_streaming_options(set, request.running);
  set.add("report", request.running.report, "", "write report.html, with the scores as a table");
  if (parse_command(call, set, &request.runs, &request.out))
    compare_runs(request, call.cluster, call.console);
}

}  // namespace

Command compare_command() {
  return {"compare", "RUN... --batch-key COLUMN --out DIR [options]",
          "Score the integration of several runs on the same cells, as scib-metrics does",
          "  syncyte compare run1 run2 --batch-key donor --labels-key cell_type --out scores\n"
          "  syncyte compare runs harmony.h5ad --use-rep X_harmony --batch-key donor --out scores",
          run_compare};
}

}  // namespace syncyte::cli
