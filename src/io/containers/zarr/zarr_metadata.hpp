#pragma once

#include <map>

#include "io/containers/chunk_reader.hpp"
#include "io/containers/zarr/zarr_store.hpp"

namespace syncyte {

// How zarr stores text.
enum class ZarrText : std::uint8_t { none, counted, utf32, padded };

// What .zarray, or an array's zarr.json, says.
struct ZarrArray {
  std::vector<Index> shape;
  std::vector<Index> chunk;  // within a shard, if there are shards
  std::optional<ValueType> type;
  ZarrText text = ZarrText::none;
  Index element_bytes = 1;
  std::string text_fill;
  ChunkLayout layout;  // but for the type and the chunk's shape

  std::vector<Index> chunks_per_shard;  // empty without shards
  std::vector<Codec> index_codecs;
  bool index_at_start = false;

  std::string key_prefix;
  char key_separator = '.';
  // A codec that syncyte lacks. It is refused only if the array is read.
  std::string unknown_codec;
};

struct ZarrMetadata {
  std::optional<ZarrArray> array;  // else it is a group
  std::map<std::string, std::vector<std::string>> texts;
  std::map<std::string, std::vector<Index>> integers;
};

// Of the node whose keys start with `prefix`, if there is one.
std::optional<ZarrMetadata> read_zarr_metadata(ZarrStore& store, const std::string& prefix);

// The metadata files of every node, by key, from the copy that the root has of them. None if it has no copy.
std::map<std::string, std::string> read_consolidated(ZarrStore& store);

}  // namespace syncyte
