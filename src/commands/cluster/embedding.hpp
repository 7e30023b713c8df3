#pragma once

#include "dataset/embeddings.hpp"
#include "graph/base/points.hpp"
#include "job/identities.hpp"

namespace syncyte {

// `given`, or with none the likely array of obsm. Refuses one that the file lacks.
std::string choose_embedding(const DataFile& file, const std::string& given);

// The array of obsm in which neighbours are found, at the chosen cells of a dataset that has one input.
class InputEmbedding {
 public:
  // Collective over the world. Refuses a name that the input lacks; with none it takes the likely one.
  InputEmbedding(const Dataset& dataset, std::string name, const Communicator& world);

  const std::string& name() const { return name_; }
  Index width() const { return width_; }

  // Collective over the world. Refuses values that are not finite.
  SharedArray<float> load(const Cluster& cluster) const;

  // For one rank. Copies this array and the input's other embeddings, all but `replaced`.
  void copy_all(const Hdf5Node& obsm, const std::string& replaced, Reporter& reporter) const;
  // What the input says that it came from.
  Identities identities() const;

 private:
  RowOfCell row_of_cell() const;

  const Dataset& dataset_;
  std::string name_;
  Index width_ = 0;
};

}  // namespace syncyte
