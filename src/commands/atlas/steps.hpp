#pragma once

#include "commands/atlas/atlas.hpp"

// The commands that `atlas` is made of.
namespace syncyte {

struct AtlasStep {
  std::string name;     // the command's
  std::string inputs;   // as words of a shell's command
  std::string options;  // likewise
  std::filesystem::path out;
  std::vector<std::string> reads;  // files and folders, of which a change means that it must be redone
  const char* checkpoint = nullptr;
  std::function<void(const RunOptions&, const Cluster&, Reporter&)> run;

  // The file that it writes last.
  std::filesystem::path result() const { return out.has_extension() ? out : out / "run.json"; }
  std::string command() const;
};

class AtlasSteps {
 public:
  // `addresses` are those that the inputs stand for. With an empty `folder`, the steps' words are the same
  // wherever the atlas is kept.
  AtlasSteps(const AtlasRequest& request, std::vector<std::string> addresses, std::filesystem::path folder);

  // Refuses options that a step would.
  void check() const;

  AtlasStep pack() const;
  AtlasStep qc() const;
  AtlasStep genes() const;
  AtlasStep train() const;
  AtlasStep doublets() const;
  AtlasStep cluster(bool after_doublets) const;
  AtlasStep markers() const;
  AtlasStep export_counts() const;

  const std::string& batch_key() const { return batch_key_; }
  std::string cluster_key() const;
  std::string counts() const { return folder_ / "counts.pack"; }
  std::filesystem::path clusters() const { return folder_ / "clusters"; }
  // For reading the atlas's cells from there.
  DataOptions clustered_cells() const;

 private:
  DataOptions from_pack() const;
  DataOptions sound_cells() const;
  DataOptions qc_data() const;
  DataOptions genes_data() const;
  MarkerOptions marker_options() const;

  const AtlasRequest& request_;
  std::vector<std::string> addresses_;
  std::filesystem::path folder_;
  std::string batch_key_;
  std::string sample_key_;
};

}  // namespace syncyte
