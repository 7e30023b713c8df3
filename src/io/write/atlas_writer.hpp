#pragma once

#include <memory>

#include "core/thread_team.hpp"
#include "io/containers/hdf5/hdf5.hpp"

// A whole atlas in one of the formats that other programs read, for one rank. Its annotations are first
// written as an h5ad file with no X, which each format then takes them from.
namespace syncyte {

// The arrays of a CSR matrix.
enum class CsrPart : std::uint8_t { ends, genes, counts };

class AtlasWriter {
 public:
  struct Setup {
    std::filesystem::path annotations;
    std::filesystem::path out;
    Index n_cells;
    Index n_genes;
    bool compress;
    ThreadTeam& team;
  };

  virtual ~AtlasWriter() = default;

  // The next values of one array: Index, std::int32_t and float. The ends start with the 0 before the first
  // cell.
  virtual void append(CsrPart part, ByteView values) = 0;
  // After it, the annotations may still be added to.
  virtual void finish_counts() = 0;
  virtual void finish() {}
};

// Its `out` is the file of the annotations.
std::unique_ptr<AtlasWriter> h5ad_atlas_writer(const AtlasWriter::Setup& setup);
// Version 2, which every reader of zarr takes.
std::unique_ptr<AtlasWriter> zarr_atlas_writer(const AtlasWriter::Setup& setup);
// That of Cell Ranger 3 and later. It holds whole counts only, and nothing about the cells but their names,
// so their columns and embeddings go to `cells_table` as CSV.
std::unique_ptr<AtlasWriter> tenx_atlas_writer(const AtlasWriter::Setup& setup,
                                               std::filesystem::path cells_table);

}  // namespace syncyte
