#pragma once

#include <hdf5.h>

#include <utility>

#include "io/bytes/codecs.hpp"
#include "io/containers/hdf5/hdf5.hpp"

// What the io layer's files share in calling libhdf5.
namespace syncyte {

static_assert(std::is_same_v<hid_t, std::int64_t>);

// Owns a type, dataspace, attribute or property list.
class ScopedId {
 public:
  explicit ScopedId(hid_t id) : id_(id) {}
  ~ScopedId() {
    if (id_ >= 0) H5Idec_ref(id_);
  }
  ScopedId(ScopedId&& other) noexcept : id_(std::exchange(other.id_, H5I_INVALID_HID)) {}
  ScopedId& operator=(ScopedId&&) = delete;

  operator hid_t() const { return id_; }

 private:
  hid_t id_;
};

template <class T>
hid_t native_type() {
  if (std::is_same_v<T, float>) return H5T_NATIVE_FLOAT;
  if (std::is_same_v<T, double>) return H5T_NATIVE_DOUBLE;
  if (std::is_same_v<T, Index>) return H5T_NATIVE_INT64;
  return std::is_same_v<T, std::int32_t> ? H5T_NATIVE_INT32 : H5T_NATIVE_INT8;
}

// UTF-8 of any length.
inline ScopedId text_type() {
  ScopedId type(H5Tcopy(H5T_C_S1));
  H5Tset_size(type, H5T_VARIABLE);
  H5Tset_cset(type, H5T_CSET_UTF8);
  return type;
}

// As h5py stores a boolean.
inline ScopedId flag_type() {
  ScopedId type(H5Tenum_create(H5T_NATIVE_INT8));
  const std::int8_t no = 0;
  const std::int8_t yes = 1;
  H5Tenum_insert(type, "FALSE", &no);
  H5Tenum_insert(type, "TRUE", &yes);
  return type;
}

inline ScopedId make_space(const std::vector<Index>& shape) {
  const std::vector<hsize_t> sizes(shape.begin(), shape.end());
  return ScopedId(H5Screate_simple(static_cast<int>(sizes.size()), sizes.data(), nullptr));
}

// A creation property list of this class that records no times.
inline ScopedId timeless(hid_t list_class) {
  ScopedId list(H5Pcreate(list_class));
  H5Pset_obj_track_times(list, false);
  return list;
}

// Some rows of a dataset, in the file and in a buffer that holds only them.
struct RowSelection {
  RowSelection(const Hdf5Node& array, Range rows, std::size_t buffer_elements);

  ScopedId in_file;
  ScopedId in_memory;
};

// `read(memory type, buffer)` fetches `n` strings that are stored with type `stored`, of fixed or any length.
template <class Read>
std::vector<std::string> read_strings(hid_t stored, Index n, const Read& read) {
  std::vector<std::string> texts;
  texts.reserve(n);
  if (H5Tis_variable_str(stored) > 0) {
    std::vector<char*> pointers(n);
    read(stored, static_cast<void*>(pointers.data()));
    for (char* const pointer : pointers) {
      texts.emplace_back(pointer == nullptr ? "" : pointer);
      H5free_memory(pointer);
    }
  } else {
    const std::size_t width = H5Tget_size(stored);
    const bool space_padded = H5Tget_strpad(stored) == H5T_STR_SPACEPAD;
    std::vector<char> letters(n * width);
    read(stored, letters.data());
    for (Index i = 0; i < n; ++i) {
      std::string& text = texts.emplace_back(&letters[i * width], strnlen(&letters[i * width], width));
      if (space_padded) text.erase(text.find_last_not_of(' ') + 1);
    }
  }
  return texts;
}

// Adds a name to the columns of an h5ad file's table.
void list_column(const Hdf5Node& table, const std::string& name);

// Teaches the library LZF, blosc, LZ4 and zstd.
void register_filters();
// Nothing for a filter that only the library can undo.
std::optional<CodecKind> codec_of_filter(int number);

}  // namespace syncyte
