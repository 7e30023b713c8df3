#include "io/containers/zarr/zarr_chunks.hpp"

#include "core/text.hpp"

namespace syncyte {

ZarrChunks::ZarrChunks(std::shared_ptr<ZarrStore> store, std::string prefix, ZarrArray array)
    : store_(std::move(store)),
      prefix_(std::move(prefix)),
      array_(std::move(array)),
      per_shard_{along(array_.chunks_per_shard, 0), along(array_.chunks_per_shard, 1)} {}

void ZarrChunks::refuse_damaged(std::string_view fault) const {
  refuse("{} is damaged: {} {}. Copy or write it again.", store_->name(),
         printable(prefix_.substr(0, prefix_.size() - 1)), fault);
}

std::string ZarrChunks::key_of(ChunkPlace place) const {
  std::string key = array_.key_prefix;
  for (std::size_t axis = 0; axis < array_.shape.size(); ++axis) {
    if (!key.empty()) key += array_.key_separator;
    key += std::to_string(place.at(axis) / per_shard_.at(axis));
  }
  return prefix_ + (key.empty() ? "0" : key);
}

ZarrChunks::ShardIndex ZarrChunks::shard_index() const {
  return {array_.index_codecs, array_.index_at_start,
          checked_chunk_bytes(array_.chunks_per_shard, 16, store_->name(),
                              "the index of " + prefix_.substr(0, prefix_.size() - 1))};
}

Bytes ZarrChunks::ShardIndex::read(Index shard_size, const std::function<Bytes(Range)>& read_bytes) const {
  const Index length = plain_bytes + 4 * std::ssize(codecs);
  if (length > shard_size) return {};
  const Bytes stored = read_bytes(is_at_start ? Range{0, length} : Range{shard_size - length, shard_size});
  Bytes index;
  Bytes spare;
  return decode_all(codecs, 0, stored, index, spare, plain_bytes, plain_bytes) ? index : Bytes();
}

// One that is out of all bounds comes back as negative.
std::optional<Range> ZarrChunks::ShardIndex::entry(ByteView index, Index chunk) {
  ByteReader in(index.subspan(16 * chunk));
  const auto offset = in.value<Index>();
  const auto length = in.value<Index>();
  if (offset == -1 && length == -1) return std::nullopt;
  const bool is_sound = offset >= 0 && length >= 0 && length <= std::numeric_limits<Index>::max() - offset;
  return is_sound ? Range{offset, offset + length} : Range{-1, -1};
}

std::optional<Range> ZarrChunks::locate(ChunkPlace place) {
  const std::string key = key_of(place);
  const std::optional<Index> size = store_->size(key);
  if (!size) return std::nullopt;
  if (array_.chunks_per_shard.empty()) return Range{0, *size};
  if (key != indexed_shard_) {
    indexed_shard_.clear();
    index_ = shard_index().read(*size, [&](Range bytes) {
      Bytes stored;
      store_->read(key, bytes, stored);
      return stored;
    });
    if (index_.empty()) refuse_damaged("has a shard that is truncated or fails its checksum");
    indexed_shard_ = key;
  }
  const auto bytes =
      ShardIndex::entry(index_, place[0] % per_shard_[0] * per_shard_[1] + place[1] % per_shard_[1]);
  if (bytes && (bytes->begin < 0 || bytes->end > *size))
    refuse_damaged("has a chunk that lies outside its shard");
  return bytes;
}

void ZarrChunks::will_read(Box box) const {
  if (box.rows.empty() || box.columns.empty()) return;
  const auto chunks_of = [&](Range values, std::size_t axis) {
    return Range{values.begin / along(array_.chunk, axis), divide_up(values.end, along(array_.chunk, axis))};
  };
  const Box chunks{chunks_of(box.rows, 0), chunks_of(box.columns, 1)};
  const auto [height, width] = per_shard_;
  for (Index row = chunks.rows.begin / height * height; row < chunks.rows.end; row += height) {
    for (Index column = chunks.columns.begin / width * width; column < chunks.columns.end; column += width) {
      const Box own{
          {std::max(row, chunks.rows.begin) - row, std::min(height, chunks.rows.end - row)},
          {std::max(column, chunks.columns.begin) - column, std::min(width, chunks.columns.end - column)}};
      if (own.size() == height * width) {
        store_->will_read(key_of({row, column}), nullptr);
        continue;
      }
      store_->will_read(key_of({row, column}),
                        [own, width = per_shard_[1], layout = shard_index()](Index size, const auto& read) {
                          const Bytes index = layout.read(size, read);
                          std::vector<Range> parts;
                          for (Index i = own.rows.begin; i < own.rows.end && !index.empty(); ++i) {
                            for (Index j = own.columns.begin; j < own.columns.end; ++j)
                              parts.push_back(ShardIndex::entry(index, i * width + j).value_or(Range()));
                          }
                          return parts;
                        });
    }
  }
}

}  // namespace syncyte
