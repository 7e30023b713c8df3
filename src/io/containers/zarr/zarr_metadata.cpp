#include "io/containers/zarr/zarr_metadata.hpp"

#include <charconv>
#include <cmath>
#include <nlohmann/json.hpp>

#include "core/text.hpp"

namespace syncyte {
namespace {

using Json = nlohmann::json;

constexpr Index max_metadata_bytes = 64 << 20;
constexpr int max_metadata_depth = 64;

// Metadata that is JSON, and not what the specification allows.
class BadMetadata : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// Null if it is absent.
const Json& member(const Json& object, const char* name) {
  static const Json absent;
  const auto found = object.find(name);
  return found == object.end() ? absent : *found;
}

Index size_from(const Json& value) {
  if (!value.is_number_unsigned() || value.get<std::uint64_t>() > std::uint64_t{1} << 56U)
    throw BadMetadata("a size is impossible");
  return value.get<Index>();
}

std::vector<Index> sizes_from(const Json& list) {
  if (!list.is_array()) throw BadMetadata("a shape is not a list");
  std::vector<Index> sizes;
  for (const Json& value : list) sizes.push_back(size_from(value));
  return sizes;
}

void set_text(ZarrArray& array, ZarrText how, Index bytes) {
  array.type = ValueType::text;
  array.text = how;
  array.element_bytes = bytes;
}

// `kind` is numpy's letter.
void set_type(ZarrArray& array, char kind, Index size) {
  if (kind == 'U') return set_text(array, ZarrText::utf32, 4 * size);
  if (kind == 'S') return set_text(array, ZarrText::padded, size);
  if (size != 1 && size != 2 && size != 4 && size != 8) return;
  array.element_bytes = size;
  if (kind == 'b' && size == 1) array.type = ValueType::boolean;
  if (kind == 'i' || kind == 'u') array.type = integer_type(size, kind == 'i');
  if (kind == 'f' && size > 1)
    array.type = size == 2 ? ValueType::float16 : size == 4 ? ValueType::float32 : ValueType::float64;
}

Index trailing_number(const std::string& name) {
  std::int32_t number = 0;
  std::from_chars(&name[name.find_last_not_of("0123456789") + 1], std::to_address(name.end()), number);
  return number;
}

void set_fill(ZarrArray& array, const Json& fill) {
  if (fill.is_number()) array.layout.fill = fill.get<double>();
  if (fill.is_boolean()) array.layout.fill = fill.get<bool>() ? 1 : 0;
  if (!fill.is_string()) return;
  if (array.text == ZarrText::counted || array.text == ZarrText::utf32)
    array.text_fill = fill.get<std::string>();
  array.layout.fill = parse_number(fill.get<std::string>()).value_or(NAN);
}

void add_codec(ZarrArray& array, std::vector<Codec>& codecs, std::string name, const Json& settings) {
  static const std::map<std::string, CodecKind> known{
      {"blosc", CodecKind::blosc}, {"bz2", CodecKind::bzip2}, {"crc32c", CodecKind::crc32c},
      {"gzip", CodecKind::gzip},   {"lz4", CodecKind::lz4},   {"shuffle", CodecKind::shuffle},
      {"zlib", CodecKind::zlib},   {"zstd", CodecKind::zstd}};
  if (name.starts_with("numcodecs.")) name.erase(0, name.find('.') + 1);
  if (name == "vlen-utf8" || name == "vlen-bytes") {
    set_text(array, ZarrText::counted, 4);
  } else if (const auto codec = known.find(name); codec != known.end() && codecs.size() < 8) {
    const Json& width = member(settings, "elementsize");
    codecs.push_back({codec->second, width.is_null() ? 4 : size_from(width)});
  } else {
    array.unknown_codec = name.empty() ? "?" : name;
  }
}

ZarrArray array_of_format_2(const Json& metadata) {
  ZarrArray array{.shape = sizes_from(metadata.at("shape")), .chunk = sizes_from(metadata.at("chunks"))};
  if (const Json& type = metadata.at("dtype"); type.is_string() && type.get<std::string>().size() > 2) {
    const auto name = type.get<std::string>();
    set_type(array, name[1], trailing_number(name));
    array.layout.big_endian = name[0] == '>';
  }
  array.layout.column_major = member(metadata, "order") == "F";
  if (member(metadata, "dimension_separator") == "/") array.key_separator = '/';
  for (const Json& filter : member(metadata, "filters"))
    add_codec(array, array.layout.codecs, filter.at("id"), filter);
  if (const Json& compressor = member(metadata, "compressor"); !compressor.is_null())
    add_codec(array, array.layout.codecs, compressor.at("id"), compressor);
  set_fill(array, member(metadata, "fill_value"));
  return array;
}

// Format 3 lets an extension with no settings be just its name.
std::string extension_name(const Json& extension) {
  return extension.is_string() ? extension : extension.at("name");
}

void add_codecs(ZarrArray& array, const Json& list);

void add_sharding(ZarrArray& array, const Json& settings) {
  const std::vector<Index> shard = std::exchange(array.chunk, sizes_from(settings.at("chunk_shape")));
  if (shard.size() != array.chunk.size() || shard.empty())
    throw BadMetadata("its shards and chunks differ in axes");
  for (std::size_t axis = 0; axis < shard.size(); ++axis) {
    if (array.chunk[axis] == 0 || shard[axis] == 0 || shard[axis] % array.chunk[axis] != 0)
      throw BadMetadata("its chunks do not divide its shards");
    array.chunks_per_shard.push_back(shard[axis] / array.chunk[axis]);
  }
  array.index_at_start = member(settings, "index_location") == "start";
  for (const Json& codec : settings.at("index_codecs")) {
    const std::string name = extension_name(codec);
    if (name == "crc32c") {
      array.index_codecs.push_back({CodecKind::crc32c});
    } else if (name != "bytes" || member(member(codec, "configuration"), "endian") == "big") {
      array.unknown_codec = name + " on the index of a shard";
    }
  }
  add_codecs(array, settings.at("codecs"));
}

void add_codecs(ZarrArray& array, const Json& list) {
  for (const Json& codec : list) {
    const std::string name = extension_name(codec);
    const Json& settings = member(codec, "configuration");
    if (name == "bytes") {
      array.layout.big_endian = member(settings, "endian") == "big";
    } else if (name == "transpose") {
      if (sizes_from(settings.at("order")) == std::vector<Index>{1, 0})
        array.layout.column_major = !array.layout.column_major;
    } else if (name == "sharding_indexed" && list.size() == 1 && array.chunks_per_shard.empty()) {
      add_sharding(array, settings);
    } else {
      add_codec(array, array.layout.codecs, name, settings);
    }
  }
}

ZarrArray array_of_format_3(const Json& metadata) {
  ZarrArray array{.shape = sizes_from(metadata.at("shape"))};
  const Json& grid = metadata.at("chunk_grid");
  if (extension_name(grid) == "regular") {
    array.chunk = sizes_from(grid.at("configuration").at("chunk_shape"));
  } else {
    array.chunk.assign(array.shape.size(), 1);
    array.unknown_codec = extension_name(grid) + " chunks";
  }

  const Json& type = metadata.at("data_type");
  const std::string name = extension_name(type);
  const Json& length = member(member(type, "configuration"), "length_bytes");
  if (name == "bool") set_type(array, 'b', 1);
  if (name.starts_with("int") || name.starts_with("uint") || name == "float16" || name == "float32" ||
      name == "float64")
    set_type(array, name[0], trailing_number(name) / 8);
  if (name == "fixed_length_utf32") set_type(array, 'U', size_from(length) / 4);
  if (name == "null_terminated_bytes") set_type(array, 'S', size_from(length));

  const Json& keys = metadata.at("chunk_key_encoding");
  const Json& separator = member(member(keys, "configuration"), "separator");
  const bool is_default = extension_name(keys) == "default";
  array.key_separator = separator == "/" || (separator.is_null() && is_default) ? '/' : '.';
  if (is_default) array.key_prefix = "c";
  add_codecs(array, metadata.at("codecs"));
  set_fill(array, member(metadata, "fill_value"));
  return array;
}

void take_attributes(const Json& attributes, ZarrMetadata& metadata) {
  if (!attributes.is_object()) return;
  for (const auto& [name, attribute] : attributes.items()) {
    if (attribute.is_object()) continue;
    for (const Json& value : attribute) {  // a single value is a list of itself
      if (value.is_string()) metadata.texts[name].push_back(value);
      if (value.is_number_integer()) metadata.integers[name].push_back(value);
      if (value.is_boolean()) metadata.integers[name].push_back(value.get<bool>() ? 1 : 0);
    }
  }
}

// Null if there is no such file.
Json read_json(ZarrStore& store, const std::string& key) {
  const auto size = store.size(key);
  if (!size) return {};
  if (*size > max_metadata_bytes) throw BadMetadata("it passes the limit of 64 MiB");
  Bytes text;
  store.read(key, {0, *size}, text);
  Json parsed = Json::parse(text, [](int depth, Json::parse_event_t, Json&) {
    if (depth > max_metadata_depth) throw BadMetadata("it is nested past the limit of 64 levels");
    return true;
  });
  if (!parsed.is_object()) throw BadMetadata("it is not a JSON object");
  return parsed;
}

}  // namespace

std::optional<ZarrMetadata> read_zarr_metadata(ZarrStore& store, const std::string& prefix) {
  std::string key;
  const auto load = [&](const char* name) { return read_json(store, key = prefix + name); };
  const auto refuse_metadata = [&](std::string_view fault) {
    refuse("{} is damaged at {}: {}. Copy or write it again.", store.name(), printable(key),
           printable(fault.substr(0, 200)));
  };
  ZarrMetadata metadata;
  try {
    if (const Json node = load("zarr.json"); !node.is_null()) {
      if (node.at("zarr_format") != 3) throw BadMetadata("its zarr_format is not 3");
      take_attributes(member(node, "attributes"), metadata);
      if (node.at("node_type") == "array") metadata.array = array_of_format_3(node);
    } else {
      take_attributes(load(".zattrs"), metadata);
      if (const Json array = load(".zarray"); !array.is_null()) metadata.array = array_of_format_2(array);
      if (!metadata.array && !store.size(prefix + ".zgroup")) return std::nullopt;
    }
    if (metadata.array && metadata.array->chunk.size() != metadata.array->shape.size())
      throw BadMetadata("its shape and chunks differ in axes");
  } catch (const Json::exception& error) {
    const std::string_view fault = error.what();
    refuse_metadata(fault.substr(fault.find(' ') + 1));  // without the library's code for it
  } catch (const BadMetadata& error) {
    refuse_metadata(error.what());
  }
  return metadata;
}

std::map<std::string, std::string> read_consolidated(ZarrStore& store) try {
  std::map<std::string, std::string> files;
  if (Json root = read_json(store, "zarr.json"); !root.is_null()) {
    for (const auto& [path, node] : member(member(root, "consolidated_metadata"), "metadata").items())
      files[path + "/zarr.json"] = node.dump();
    root.erase("consolidated_metadata");
    if (!files.empty()) files["zarr.json"] = root.dump();
  } else {
    const Json copy = read_json(store, ".zmetadata");
    for (const auto& [key, file] : member(copy, "metadata").items()) files[key] = file.dump();
  }
  return files;
} catch (const Json::exception&) {
  return {};  // the nodes' own files may still be sound
} catch (const BadMetadata&) {
  return {};
}

}  // namespace syncyte
