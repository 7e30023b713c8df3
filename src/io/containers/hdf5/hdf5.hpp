#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/range.hpp"
#include "parallel/communicator.hpp"

namespace syncyte {

class ScopedId;
class ByteSource;
struct OutputState;

enum class ValueKind : std::uint8_t { boolean, integer, real, text, other };

// A group or a dataset of an HDF5 file; a file is its root group. Failures in a file that is being read are
// InputErrors. Files are opened without locks, and written without time stamps, so equal contents give equal
// bytes. The number types are float, double, Index, std::int32_t and std::int8_t.
class Hdf5Node {
 public:
  static Hdf5Node open(const std::filesystem::path& path);
  static Hdf5Node open(const std::shared_ptr<ByteSource>& source);
  // `user_block_bytes` at the start of the file are left for the caller.
  static Hdf5Node create(const std::filesystem::path& path, Index user_block_bytes = 0);
  // Collective. Opens the file through MPI-IO, for independent transfers; nothing, on every rank, if that
  // fails. The ranks must then close it at the same point.
  static std::optional<Hdf5Node> open_together(const std::filesystem::path& path, const Communicator& ranks,
                                               bool writable);
  static Hdf5Node open_for_update(const std::filesystem::path& path);
  // Closes a file that was written, once its other nodes are gone, and fails if the data did not reach it.
  void close();

  static bool is_hdf5(const std::filesystem::path& path);
  static bool is_hdf5(ByteSource& source);
  static std::string library_version();

  std::string name() const;  // without the leading slash
  const std::string& file_name() const;
  std::int64_t id() const;

  bool is_group() const;
  bool has(const std::string& path) const;
  Hdf5Node operator[](const std::string& path) const;
  std::vector<std::string> children() const;

  bool has_attribute(const std::string& name) const;
  // Empty if the attribute is absent or is not text.
  std::vector<std::string> texts_attribute(const std::string& name) const;
  std::string text_attribute(const std::string& name) const;
  template <class T>
  std::vector<T> numbers_attribute(const std::string& name) const;

  std::vector<Index> shape() const;
  Index rows() const;
  ValueKind kind() const;
  // The numbers of its compression filters. Refuses one that the library lacks.
  std::vector<int> filters() const;
  // Rows are the first axis.
  template <class T>
  void read(Range rows, std::span<T> out) const;
  template <class T>
  std::vector<T> read_all() const;
  std::vector<std::string> read_texts(Range rows) const;

  Hdf5Node add_group(const std::string& name) const;
  // Room is taken at once, so that ranks can fill it in with `write`.
  template <class T>
  Hdf5Node add_array(const std::string& name, const std::vector<Index>& shape) const;
  template <class T>
  Hdf5Node add_array(const std::string& name, const std::vector<Index>& shape,
                     std::span<const T> values) const {
    Hdf5Node array = add_array<T>(name, shape);
    array.write({0, shape[0]}, values);
    return array;
  }
  // One text, with no axes.
  Hdf5Node add_text(const std::string& name, const std::string& text) const;
  Hdf5Node add_texts(const std::string& name, Index size) const;
  Hdf5Node add_texts(const std::string& name, std::span<const std::string> texts) const;
  template <class T>
  void write(Range rows, std::span<const T> values) const;
  void write_texts(Index first_row, std::span<const std::string> texts) const;

  void rename(const std::string& from, const std::string& to) const;

  // Each replaces an attribute of that name.
  void set_text(const std::string& name, const std::string& text) const;
  void set_texts(const std::string& name, std::span<const std::string> texts) const;
  void set_flag(const std::string& name, bool value) const;
  template <class T>
  void set_number(const std::string& name, T value) const;
  void set_numbers(const std::string& name, std::span<const Index> values) const;

  // For the rest of the io layer. `checked` passes on the result of a library call, or throws its error.
  std::int64_t checked(std::int64_t result) const;
  Hdf5Node adopt(std::int64_t id) const;

 private:
  struct File;
  Hdf5Node(std::shared_ptr<File> file, std::shared_ptr<const ScopedId> id);
  static Hdf5Node from_file_id(const std::filesystem::path& path, std::int64_t id, bool is_input,
                               bool is_collective, const std::shared_ptr<OutputState>& output = nullptr);

  std::shared_ptr<File> file_;
  std::shared_ptr<const ScopedId> id_;
};

}  // namespace syncyte
