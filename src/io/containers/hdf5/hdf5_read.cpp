// Reading attributes and datasets.
#include <array>

#include "core/text.hpp"
#include "io/bytes/plugin_codecs.hpp"
#include "io/containers/hdf5/hdf5_support.hpp"

namespace syncyte {

RowSelection::RowSelection(const Hdf5Node& array, Range rows, std::size_t buffer_elements)
    : in_file(array.checked(H5Dget_space(array.id()))),
      in_memory(make_space({static_cast<Index>(buffer_elements)})) {
  const std::vector<Index> shape = array.shape();
  if (shape.empty()) return;
  std::vector<hsize_t> start(shape.size());
  std::vector<hsize_t> count(shape.begin(), shape.end());
  start[0] = rows.begin;
  count[0] = rows.size();
  array.checked(H5Sselect_hyperslab(in_file, H5S_SELECT_SET, start.data(), nullptr, count.data(), nullptr));
}

bool Hdf5Node::has_attribute(const std::string& name) const {
  return checked(H5Aexists(id(), name.c_str())) > 0;
}

std::vector<std::string> Hdf5Node::texts_attribute(const std::string& name) const {
  if (!has_attribute(name)) return {};
  const ScopedId attribute(checked(H5Aopen(id(), name.c_str(), H5P_DEFAULT)));
  const ScopedId type(checked(H5Aget_type(attribute)));
  const Index n = checked(H5Sget_simple_extent_npoints(ScopedId(H5Aget_space(attribute))));
  if (n == 0 || H5Tget_class(type) != H5T_STRING) return {};
  return read_strings(type, n,
                      [&](hid_t memory_type, void* out) { checked(H5Aread(attribute, memory_type, out)); });
}

std::string Hdf5Node::text_attribute(const std::string& name) const {
  const auto texts = texts_attribute(name);
  return texts.empty() ? "" : texts[0];
}

template <class T>
std::vector<T> Hdf5Node::numbers_attribute(const std::string& name) const {
  if (!has_attribute(name)) return {};
  const ScopedId attribute(checked(H5Aopen(id(), name.c_str(), H5P_DEFAULT)));
  std::vector<T> values(checked(H5Sget_simple_extent_npoints(ScopedId(H5Aget_space(attribute)))));
  if (!values.empty()) checked(H5Aread(attribute, native_type<T>(), values.data()));
  return values;
}
template std::vector<Index> Hdf5Node::numbers_attribute(const std::string&) const;
template std::vector<double> Hdf5Node::numbers_attribute(const std::string&) const;

std::vector<Index> Hdf5Node::shape() const {
  const ScopedId space(checked(H5Dget_space(id())));
  std::vector<hsize_t> sizes(checked(H5Sget_simple_extent_ndims(space)));
  checked(H5Sget_simple_extent_dims(space, sizes.data(), nullptr));
  return {sizes.begin(), sizes.end()};
}

Index Hdf5Node::rows() const {
  const auto sizes = shape();
  return sizes.empty() ? 1 : sizes[0];
}

ValueKind Hdf5Node::kind() const {
  const ScopedId type(checked(H5Dget_type(id())));
  switch (H5Tget_class(type)) {
    case H5T_INTEGER:
      return ValueKind::integer;
    case H5T_FLOAT:
      return ValueKind::real;
    case H5T_STRING:
      return ValueKind::text;
    case H5T_ENUM:  // h5py's booleans
      return H5Tget_nmembers(type) == 2 ? ValueKind::boolean : ValueKind::other;
    default:
      return ValueKind::other;
  }
}

std::vector<int> Hdf5Node::filters() const {
  const ScopedId creation(checked(H5Dget_create_plist(id())));
  std::vector<int> numbers;
  for (int i = 0; i < H5Pget_nfilters(creation); ++i) {
    std::array<char, 32> label{};
    numbers.push_back(
        H5Pget_filter2(creation, i, nullptr, nullptr, nullptr, label.size(), label.data(), nullptr));
    if (codec_of_filter(numbers.back()) == CodecKind::zfp && !has_zfp())
      refuse(
          "{}: {} is compressed with zfp, whose library is not installed. Install it, or save the file with "
          "zstd.",
          file_name(), printable(name()));
    if (H5Zfilter_avail(numbers.back()) > 0) continue;
    refuse(
        "{}: {} is compressed with {}, which syncyte cannot read. Save it with gzip, LZF, zstd or blosc, or "
        "with none.",
        file_name(), printable(name()), in_quotes(label.data()));
  }
  return numbers;
}

template <class T>
void Hdf5Node::read(Range rows, std::span<T> out) const {
  if (out.empty()) return;
  const RowSelection selection(*this, rows, out.size());
  checked(H5Dread(id(), native_type<T>(), selection.in_memory, selection.in_file, H5P_DEFAULT, out.data()));
}
template void Hdf5Node::read(Range, std::span<float>) const;
template void Hdf5Node::read(Range, std::span<double>) const;
template void Hdf5Node::read(Range, std::span<Index>) const;
template void Hdf5Node::read(Range, std::span<std::int32_t>) const;
template void Hdf5Node::read(Range, std::span<std::int8_t>) const;

template <class T>
std::vector<T> Hdf5Node::read_all() const {
  std::vector<T> values(checked(H5Sget_simple_extent_npoints(ScopedId(H5Dget_space(id())))));
  read({0, rows()}, std::span(values));
  return values;
}
template std::vector<float> Hdf5Node::read_all() const;
template std::vector<double> Hdf5Node::read_all() const;
template std::vector<Index> Hdf5Node::read_all() const;

std::vector<std::string> Hdf5Node::read_texts(Range rows) const {
  if (rows.empty()) return {};
  if (kind() != ValueKind::text)
    refuse("{} is damaged: {} is not text. Write it again.", file_name(), printable(name()));
  const RowSelection selection(*this, rows, rows.size());
  return read_strings(ScopedId(H5Dget_type(id())), rows.size(), [&](hid_t memory_type, void* out) {
    checked(H5Dread(id(), memory_type, selection.in_memory, selection.in_file, H5P_DEFAULT, out));
  });
}

}  // namespace syncyte
