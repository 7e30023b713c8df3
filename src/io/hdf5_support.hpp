#pragma once

#include <hdf5.h>

#include <utility>

#include "syncyte/io/hdf5.hpp"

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

}  // namespace syncyte
