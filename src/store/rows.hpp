#pragma once

#include <memory>

#include "cells/block.hpp"
#include "store/count_reader.hpp"
#include "store/packed_file.hpp"

// Where coded rows are during training: in the node's shared windows, or streamed from a packed file.
namespace syncyte {

class Rows {
 public:
  virtual ~Rows() = default;

  virtual const CountCode& code() const = 0;
  virtual const CountTotals& totals() const = 0;
  // The slots of the cells with no counts, rising.
  virtual std::span<const Index> empty_slots() const = 0;
  // The memory that the rows and their offsets take on this node.
  virtual Index node_bytes() const = 0;

  // The cells' coded rows, which last until the next call. Allocates nothing.
  virtual void locate(CellList cells, std::span<ByteView> rows) = 0;
  // A hint that these slots will be wanted soon.
  virtual void expect(Range /*slots*/) {}
};

// Some slots that a node is to hold.
struct Holding {
  Range slots;
  int node = 0;
};

struct ResidentPlan {
  Permutation shuffle;
  std::vector<Holding> holdings;  // a node's do not overlap; none means that every node holds every cell
  Index slab_nonzeros = 0;
  Index max_node_bytes = 0;  // more coded rows than this on this node are refused
};

// Collective over the world. Each slab is read by one rank, and sent to the nodes that hold its cells.
std::unique_ptr<Rows> load_resident_rows(CountReader& counts, const ResidentPlan& plan,
                                         const Cluster& cluster, ThreadTeam& team, Reporter& reporter);

// Keeps the `cached_pages` that this rank used last.
std::unique_ptr<Rows> stream_rows(std::shared_ptr<const PackedFile> file, Index cached_pages,
                                  Index max_block_cells, int ranks_on_node);

}  // namespace syncyte
