// Writing groups, datasets and attributes.
#include "io/containers/hdf5/hdf5_support.hpp"

namespace syncyte {
namespace {

std::vector<const char*> pointers_to(std::span<const std::string> texts) {
  std::vector<const char*> pointers(texts.size());
  std::ranges::transform(texts, pointers.begin(), &std::string::c_str);
  return pointers;
}

// An empty shape is a scalar.
void set_attribute(const Hdf5Node& node, const std::string& name, hid_t type, const std::vector<Index>& shape,
                   const void* data) {
  if (node.has_attribute(name)) node.checked(H5Adelete(node.id(), name.c_str()));
  const ScopedId space = make_space(shape);
  const ScopedId attribute(
      node.checked(H5Acreate2(node.id(), name.c_str(), type, space, H5P_DEFAULT, H5P_DEFAULT)));
  if (shape.empty() || shape[0] > 0) node.checked(H5Awrite(attribute, type, data));
}

}  // namespace

Hdf5Node Hdf5Node::add_group(const std::string& name) const {
  const ScopedId creation = timeless(H5P_GROUP_CREATE);
  return adopt(H5Gcreate2(id(), name.c_str(), H5P_DEFAULT, creation, H5P_DEFAULT));
}

template <class T>
Hdf5Node Hdf5Node::add_array(const std::string& name, const std::vector<Index>& shape) const {
  const ScopedId creation = timeless(H5P_DATASET_CREATE);
  H5Pset_alloc_time(creation, H5D_ALLOC_TIME_EARLY);
  H5Pset_fill_time(creation, H5D_FILL_TIME_NEVER);
  const ScopedId space = make_space(shape);
  return adopt(H5Dcreate2(id(), name.c_str(), native_type<T>(), space, H5P_DEFAULT, creation, H5P_DEFAULT));
}

template <class T>
void Hdf5Node::write(Range rows, std::span<const T> values) const {
  if (values.empty()) return;
  const RowSelection selection(*this, rows, values.size());
  checked(
      H5Dwrite(id(), native_type<T>(), selection.in_memory, selection.in_file, H5P_DEFAULT, values.data()));
}

template Hdf5Node Hdf5Node::add_array<float>(const std::string&, const std::vector<Index>&) const;
template Hdf5Node Hdf5Node::add_array<double>(const std::string&, const std::vector<Index>&) const;
template Hdf5Node Hdf5Node::add_array<Index>(const std::string&, const std::vector<Index>&) const;
template Hdf5Node Hdf5Node::add_array<std::int32_t>(const std::string&, const std::vector<Index>&) const;
template Hdf5Node Hdf5Node::add_array<std::int8_t>(const std::string&, const std::vector<Index>&) const;
template void Hdf5Node::write(Range, std::span<const float>) const;
template void Hdf5Node::write(Range, std::span<const double>) const;
template void Hdf5Node::write(Range, std::span<const Index>) const;
template void Hdf5Node::write(Range, std::span<const std::int32_t>) const;
template void Hdf5Node::write(Range, std::span<const std::int8_t>) const;

Hdf5Node Hdf5Node::add_text(const std::string& name, const std::string& text) const {
  const ScopedId creation = timeless(H5P_DATASET_CREATE);
  Hdf5Node array =
      adopt(H5Dcreate2(id(), name.c_str(), text_type(), make_space({}), H5P_DEFAULT, creation, H5P_DEFAULT));
  array.write_texts(0, std::span(&text, 1));
  return array;
}

Hdf5Node Hdf5Node::add_texts(const std::string& name, Index size) const {
  const ScopedId creation = timeless(H5P_DATASET_CREATE);
  const ScopedId space = make_space({size});
  const ScopedId type = text_type();
  return adopt(H5Dcreate2(id(), name.c_str(), type, space, H5P_DEFAULT, creation, H5P_DEFAULT));
}

Hdf5Node Hdf5Node::add_texts(const std::string& name, std::span<const std::string> texts) const {
  Hdf5Node array = add_texts(name, std::ssize(texts));
  array.write_texts(0, texts);
  return array;
}

void Hdf5Node::write_texts(Index first_row, std::span<const std::string> texts) const {
  if (texts.empty()) return;
  const RowSelection selection(*this, {first_row, first_row + std::ssize(texts)}, texts.size());
  const ScopedId type = text_type();
  checked(H5Dwrite(id(), type, selection.in_memory, selection.in_file, H5P_DEFAULT,
                   static_cast<const void*>(pointers_to(texts).data())));
}

void Hdf5Node::rename(const std::string& from, const std::string& to) const {
  checked(H5Lmove(id(), from.c_str(), id(), to.c_str(), H5P_DEFAULT, H5P_DEFAULT));
}

void Hdf5Node::set_text(const std::string& name, const std::string& text) const {
  const char* const pointer = text.c_str();
  set_attribute(*this, name, text_type(), {}, static_cast<const void*>(&pointer));
}

void Hdf5Node::set_texts(const std::string& name, std::span<const std::string> texts) const {
  set_attribute(*this, name, text_type(), {std::ssize(texts)},
                static_cast<const void*>(pointers_to(texts).data()));
}

void Hdf5Node::set_flag(const std::string& name, bool value) const {
  const std::int8_t stored = value ? 1 : 0;
  set_attribute(*this, name, flag_type(), {}, &stored);
}

template <class T>
void Hdf5Node::set_number(const std::string& name, T value) const {
  set_attribute(*this, name, native_type<T>(), {}, &value);
}
template void Hdf5Node::set_number(const std::string&, Index) const;
template void Hdf5Node::set_number(const std::string&, double) const;

void Hdf5Node::set_numbers(const std::string& name, std::span<const Index> values) const {
  set_attribute(*this, name, native_type<Index>(), {std::ssize(values)}, values.data());
}

}  // namespace syncyte
