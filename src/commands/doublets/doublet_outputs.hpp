#pragma once

#include "commands/doublets/samples.hpp"
#include "commands/doublets/verdict_log.hpp"
#include "training/run/run_directory.hpp"
#include "training/run/run_record.hpp"

// What `doublets` makes of its verdicts, all on the first rank.
namespace syncyte {

class DoubletOutputs {
 public:
  DoubletOutputs(const DoubletOptions& options, const Samples& samples, const VerdictLog& log);

  // To a closed latent.h5ad.
  void add_scores(const std::filesystem::path& path, Index n_cells, const DataContext& context) const;
  void write_classifiers(const std::filesystem::path& folder, Index n_features) const;
  std::string samples_csv() const;
  void tell(Reporter& reporter) const;
  // For run.json, and for the report.
  Json totals() const;
  Json pictures() const;

 private:
  struct Row {
    Index scored = 0;
    Index doublets = 0;
    Index epochs = 0;
    std::optional<double> simulated_found;

    double rate() const { return static_cast<double>(doublets) / static_cast<double>(scored); }
  };

  std::vector<std::string> unscored_names() const;

  const DoubletOptions& options_;
  const Samples& samples_;
  const VerdictLog& log_;
  std::vector<Row> rows_;  // by sample
  Row all_;
  ScoreHistogram observed_{};
  ScoreHistogram simulated_{};
};

}  // namespace syncyte
