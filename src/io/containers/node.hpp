#pragma once

#include <memory>
#include <variant>

#include "core/thread_team.hpp"
#include "io/containers/value_type.hpp"

// HDF5 and zarr as one kind of thing: a tree of groups and arrays.
namespace syncyte {

// The most bytes in one text of fixed width.
inline constexpr Index max_text_bytes = 1 << 20;

// Part of an array. One with a single axis is a column.
struct Box {
  Range rows;
  Range columns{0, 1};

  Index size() const { return rows.size() * columns.size(); }
};

// Where numbers are read to, row by row. Those out of range saturate, but a uint64 keeps its bits in an
// Index.
using Numbers = std::variant<std::span<float>, std::span<double>, std::span<std::int32_t>, std::span<Index>>;

class Node;
using NodePtr = std::shared_ptr<Node>;

class Node {
 public:
  virtual ~Node() = default;

  virtual const std::string& file_name() const = 0;
  virtual std::string path() const = 0;  // without the leading slash

  virtual bool is_group() const = 0;
  // Null if there is none.
  virtual NodePtr find(const std::string& path) const = 0;
  virtual std::vector<std::string> children() const = 0;
  // Each is empty if the attribute is absent or of the other kind. Booleans count as integers.
  virtual std::vector<std::string> texts_attribute(const std::string& name) const = 0;
  virtual std::vector<Index> integers_attribute(const std::string& name) const = 0;

  // The rest is for arrays.
  virtual std::vector<Index> shape() const = 0;
  // Empty if it is stored in one piece.
  virtual std::vector<Index> chunk_shape() const = 0;
  // Nothing for records, complex numbers and the like.
  virtual std::optional<ValueType> type() const = 0;
  // Refuses an array whose compression is unknown or whose chunks pass the limit.
  virtual void require_readable() const = 0;
  // Chunks are decompressed on the threads of `team`, if there is one.
  virtual void read(Box box, Numbers out, ThreadTeam* team) = 0;
  virtual std::vector<std::string> read_texts(Range rows) = 0;
  // From now on, a chunk that is absent is taken as lost and not as zeros.
  virtual void expect_no_gaps() {}

  // Hints, with which a store at an address has many requests in flight. A group is told of the children that
  // will be opened, and of the names that their own children may have. An array is told of the next read, and
  // of rows that will be read from end to end.
  virtual void will_open(const std::vector<std::string>& /*paths*/,
                         std::span<const std::string_view> /*parts*/) const {}
  virtual void will_read(Box /*box*/) {}
  virtual void expect_rows(Range /*rows*/) {}

  // Of an array of records.
  virtual std::vector<std::string> fields() const { return {}; }
  virtual NodePtr field(const std::string& /*name*/) const { return nullptr; }

  virtual Index bytes_read() const = 0;
  virtual std::string_view method() const { return "posix"; }
  // Collective. The file's root through MPI-IO, or null on every rank.
  virtual NodePtr open_together(const Communicator& /*ranks*/) const { return nullptr; }

  // These three refuse what is absent, or is not an array with one axis.
  NodePtr at(const std::string& path) const;
  NodePtr vector_at(const std::string& path) const;
  std::vector<std::string> texts_at(const std::string& path, Index most_rows) const;

  std::string text_attribute(const std::string& name) const;
  Index rows() const;
  ValueKind kind() const;
};

class ByteSource;

// The root of a file.
NodePtr open_hdf5_tree(const std::filesystem::path& path);
NodePtr open_hdf5_tree(const std::shared_ptr<ByteSource>& source);
NodePtr hdf5_tree(Hdf5Node node);

}  // namespace syncyte
