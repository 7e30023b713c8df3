#include "inference/protein_decoder.hpp"

namespace syncyte {

ProteinDecoder::ProteinDecoder(const ProteinRegistry& proteins) : proteins_(proteins) {
  const Index n = proteins.size();
  std::vector<Index> widths;
  for (Index batch = 0; batch * n < std::ssize(proteins.measured); ++batch)
    widths.push_back(std::ranges::count(rows_of(proteins.measured, {batch, batch + 1}, n), 1));
  for (Index p = 0; p < n; ++p) {
    std::int32_t widest = -1;
    for (std::int32_t batch = 0; batch < std::ssize(widths); ++batch) {
      if (proteins.is_measured(batch, p) && (widest < 0 || widths[batch] > widths[widest])) widest = batch;
    }
    if (widest >= 0) proteins_of_stand_in_[widest].push_back(p);
  }
}

void ProteinDecoder::decode(Evaluator& evaluator, Draws draws, const DataShape& shape,
                            std::vector<ProteinLevel>& levels) const {
  const Index n = proteins_.size();
  const Index stride = shape.n_code_columns();
  const Index n_rows = std::ssize(draws.covariates.codes) / stride;
  levels.resize(n_rows * n);
  evaluator.decode_proteins(draws.z, draws.covariates, levels);

  std::vector<std::int32_t> codes(draws.covariates.codes.begin(), draws.covariates.codes.end());
  std::vector<ProteinLevel> imputed;
  for (const auto& [stand_in, proteins] : proteins_of_stand_in_) {
    imputed.clear();
    for (Index i = 0; i < n_rows; ++i) codes[i * stride + batch_column] = stand_in;
    for (Index i = 0; i < n_rows; ++i) {
      for (const Index p : proteins) {
        if (proteins_.is_measured(draws.covariates.codes[i * stride + batch_column], p)) continue;
        if (imputed.empty()) {
          imputed.resize(levels.size());
          evaluator.decode_proteins(draws.z, {codes, draws.covariates.continuous}, imputed);
        }
        levels[i * n + p] = imputed[i * n + p];
      }
    }
  }
}

}  // namespace syncyte
