#pragma once

#include "io/containers/zarr/zarr_metadata.hpp"

namespace syncyte {

// Of an array with fewer axes, 1.
inline Index along(const std::vector<Index>& sizes, std::size_t axis) {
  return axis < sizes.size() ? sizes[axis] : 1;
}

// Where the chunks of a zarr array are: each in a file of its own, or several in a shard.
class ZarrChunks {
 public:
  // `prefix` is that of its keys.
  ZarrChunks(std::shared_ptr<ZarrStore> store, std::string prefix, ZarrArray array);

  // Of the file that holds it.
  std::string key_of(ChunkPlace place) const;
  // Its bytes in that file. Nothing if it is absent, as zarr leaves a chunk that holds only the fill value.
  std::optional<Range> locate(ChunkPlace place);
  // Tells the store of the chunks that hold this part of the array.
  void will_read(Box box) const;

 private:
  // A shard's index has an offset and a length for each chunk, both all ones if it is absent.
  struct ShardIndex {
    std::vector<Codec> codecs;
    bool is_at_start;
    Index plain_bytes;

    // Empty if it is damaged.
    Bytes read(Index shard_size, const std::function<Bytes(Range)>& read_bytes) const;
    static std::optional<Range> entry(ByteView index, Index chunk);
  };

  ShardIndex shard_index() const;
  [[noreturn]] void refuse_damaged(std::string_view fault) const;

  std::shared_ptr<ZarrStore> store_;
  std::string prefix_;
  ZarrArray array_;
  ChunkPlace per_shard_;
  std::string indexed_shard_;
  Bytes index_;
};

}  // namespace syncyte
