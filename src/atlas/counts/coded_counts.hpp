#pragma once

#include "atlas/counts/row_reader.hpp"
#include "store/row_coder.hpp"

namespace syncyte {

// The chosen cells and genes of any inputs, put in a code that suits a sample of them.
class CodedCounts final : public CountReader {
 public:
  // Collective over the world, as is its destruction.
  CodedCounts(const RowChoice& choice, const Cluster& cluster, ThreadTeam& team);

  Index n_cells() const override { return rows_.n_cells(); }
  const CountSurvey& survey() const override { return survey_; }
  Index work() const override { return rows_.work(); }
  bool prefers_turns() const override { return rows_.prefers_turns(); }
  CountTotals read(Index slab, Index n_slabs, Bytes& records, ThreadTeam& team) override;
  Index bytes_read() const override { return rows_.bytes_read(); }
  std::string_view method() const override { return rows_.method(); }

 private:
  void take_survey(const RowChoice& choice, const Communicator& ranks);

  RowReader rows_;
  CountSurvey survey_;
  std::vector<RowCoder> coders_;  // by thread
};

}  // namespace syncyte
