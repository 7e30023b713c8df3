#include "model/pickle/python_values.hpp"

#include <charconv>

#include <filesystem>

#include "io/tables/table.hpp"

namespace syncyte::pickle {
namespace {

template <class T>
T load_as(const void* bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof(T));
  return value;
}

std::string from_utf32(std::string_view bytes) {
  std::u32string points;
  for (std::size_t i = 0; i + 4 <= bytes.size(); i += 4) points += load_as<char32_t>(&bytes[i]);
  points.erase(points.find_last_not_of(U'\0') + 1);
  if (std::ranges::any_of(
          points, [](char32_t point) { return point > 0x10FFFF || (point >= 0xD800 && point < 0xE000); }))
    throw Unreadable("a name in it is not Unicode");
  // A path is the standard library's one converter that needs no locale.
  const std::u8string text = std::filesystem::path(points).u8string();
  return {text.begin(), text.end()};
}

// One element of a NumPy array, whose type has the letter `kind`.
Category numpy_element(char kind, std::string_view bytes) {
  if (kind == 'U') return from_utf32(bytes);
  if (kind == 'b') return bytes[0] != 0;
  if (kind == 'f' && bytes.size() == sizeof(double)) return load_as<double>(bytes.data());
  if (kind == 'f' && bytes.size() == sizeof(float)) return double{load_as<float>(bytes.data())};
  if ((kind != 'i' && kind != 'u') || bytes.size() > sizeof(Index))
    throw Unreadable("its categories are not text, numbers or booleans");
  Index value = kind == 'i' && static_cast<std::uint8_t>(bytes.back()) >= 0x80 ? -1 : 0;
  std::memcpy(&value, bytes.data(), bytes.size());
  return value;
}

struct StorageType {
  std::string_view name;
  Index element_bytes;
  float (*read)(const void*);
};

constexpr std::array storage_types{
    StorageType{"FloatStorage", 4, load_as<float>},
    StorageType{"DoubleStorage", 8, [](const void* at) { return static_cast<float>(load_as<double>(at)); }},
    StorageType{"HalfStorage", 2, [](const void* at) { return from_half(load_as<std::uint16_t>(at)); }},
    StorageType{"BFloat16Storage", 2, [](const void* at) {
                  return std::bit_cast<float>(std::uint32_t{load_as<std::uint16_t>(at)} << 16U);
                }}};

// Small enough that a sum of products of two cannot overflow.
Index extent(const Object& object) {
  if (object.kind != Object::Kind::integer || object.integer < 0 || object.integer >= Index{1} << 30)
    throw Unreadable("a tensor's shape is damaged");
  return object.integer;
}

}  // namespace

void ValueReader::spend(Index bytes) {
  if (bytes > bytes_left_) throw Unreadable("it describes far more data than it holds");
  bytes_left_ -= bytes;
}

// Protocol 2 has no bytes, so Python writes them as text to be encoded in Latin-1.
std::string ValueReader::raw_bytes(const Object& object) {
  const std::string_view text = object.is_call_of("encode") ? object.argument(0).text : object.text;
  spend(std::ssize(text));
  if (object.kind == Object::Kind::bytes) return std::string(text);
  std::string bytes;
  for (std::size_t i = 0; i < text.size(); ++i) {
    unsigned point = static_cast<std::uint8_t>(text[i]);
    if (point >= 0x80 && ++i < text.size())
      point = (point << 6U) | (static_cast<std::uint8_t>(text[i]) & 0x3FU);
    bytes += static_cast<char>(point);
  }
  return bytes;
}

std::vector<Category> ValueReader::unpack(const Object& dtype, const Object& bytes) {
  const std::string_view code = dtype.argument(0).text;  // such as "i8" or "U12"
  std::uint16_t length = 0;
  if (!code.empty()) std::from_chars(std::to_address(code.begin() + 1), std::to_address(code.end()), length);
  if (length == 0 || dtype.state_item(1).text == ">") throw Unreadable("an array is of an unknown type");
  const std::size_t width = code[0] == 'U' ? std::size_t{4} * length : length;
  const std::string packed = raw_bytes(bytes);
  spend(static_cast<Index>(packed.size() / width * sizeof(Category)));
  std::vector<Category> result;
  for (std::size_t at = 0; at + width <= packed.size(); at += width)
    result.push_back(numpy_element(code[0], std::string_view(packed).substr(at, width)));
  return result;
}

std::optional<Category> ValueReader::scalar(const Object& object) {
  spend(static_cast<Index>(sizeof(Category) + object.text.size()));
  if (object.kind == Object::Kind::boolean) return object.integer != 0;
  if (object.kind == Object::Kind::integer) return object.integer;
  if (object.kind == Object::Kind::real) return object.real;
  if (object.kind == Object::Kind::text) return std::string(object.text);
  if (!object.is_call_of("scalar")) return std::nullopt;
  const std::vector<Category> unpacked = unpack(object.argument(0), object.argument(1));
  return unpacked.size() == 1 ? std::optional(unpacked[0]) : std::nullopt;
}

std::string ValueReader::text(const Object& object) {
  const auto value = scalar(object);
  return value ? to_text(*value) : "";
}

std::vector<Category> ValueReader::values(const Object& holder) {
  const Object& object = holder.is_call_of("_new_Index") ? holder.argument(1)["data"] : holder;
  // An array's state is its version, shape, type, order and contents.
  const Object& list = object.is_call_of("_reconstruct") ? object.state_item(4) : object;
  if (&list != &object && list.kind != Object::Kind::sequence) return unpack(object.state_item(2), list);
  if (object.is_call_of("_frombuffer")) return unpack(object.argument(1), object.argument(0));
  if (list.kind != Object::Kind::sequence && !list.is_none())
    throw Unreadable("its genes or categories are not a plain array");
  std::vector<Category> result;
  for (const Object* item : list.items) {
    auto value = scalar(*item);
    if (!value) throw Unreadable("its genes or categories are not text, numbers or booleans");
    result.push_back(std::move(*value));
  }
  return result;
}

std::vector<std::string> ValueReader::texts(const Object& object) {
  std::vector<std::string> result;
  for (const Category& value : values(object)) result.push_back(to_text(value));
  return result;
}

std::optional<Tensor> ValueReader::tensor(const Object& object) {
  const Object& call = object.is_call_of("_rebuild_parameter") ? object.argument(0) : object;
  const Object& storage = call.argument(0);  // its id is "storage", type, key, device, elements
  const auto* const type = std::ranges::find(storage_types, storage.argument(1).text, &StorageType::name);
  const std::size_t axes = call.argument(2).items.size();
  if (!call.is_call_of("_rebuild_tensor_v2") || type == storage_types.end() || axes < 1 || axes > 2)
    return std::nullopt;

  const Index offset = extent(call.argument(1));
  std::array<Index, 2> sizes{1, 1};
  std::array<Index, 2> strides{};
  for (std::size_t axis = 0; axis < axes; ++axis) {
    sizes[axis] = extent(call.argument(2).item(axis));
    strides[axis] = extent(call.argument(3).item(axis));
  }
  Tensor result{.shape = {sizes.begin(), sizes.begin() + axes}};
  if (sizes[0] * sizes[1] == 0) return result;
  spend(sizes[0] * sizes[1] * Index{sizeof(float)});
  const Bytes bytes = storage_(storage.argument(2).text);
  spend(std::ssize(bytes) / 8);  // time, as many tensors may be views of one storage
  const Index last = offset + (sizes[0] - 1) * strides[0] + (sizes[1] - 1) * strides[1];
  if (last >= std::ssize(bytes) / type->element_bytes) throw Unreadable("a tensor is cut short");
  result.values.reserve(sizes[0] * sizes[1]);
  for (Index i = 0; i < sizes[0]; ++i) {
    for (Index j = 0; j < sizes[1]; ++j)
      result.values.push_back(
          type->read(&bytes[(offset + i * strides[0] + j * strides[1]) * type->element_bytes]));
  }
  return result;
}

}  // namespace syncyte::pickle
