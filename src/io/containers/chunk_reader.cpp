#include "io/containers/chunk_reader.hpp"

#include <cmath>
#include <limits>

#include "core/text.hpp"

namespace syncyte {
namespace {

// What is fetched before it is decoded. Chunks above this size are decoded one at a time, and not one a
// thread.
constexpr Index batch_bytes = 16 << 20;

struct Half {
  std::uint16_t bits;
};

template <class T, class Stored>
T converted(Stored value) {
  using Limits = std::numeric_limits<T>;
  if constexpr (std::is_same_v<Stored, Half>) {
    return converted<T>(from_half(value.bits));
  } else if constexpr (std::is_floating_point_v<T> || (std::is_integral_v<Stored> && sizeof(T) == 8)) {
    return static_cast<T>(value);
  } else if constexpr (std::is_integral_v<Stored>) {
    const T bound = std::cmp_less(value, 0) ? Limits::min() : Limits::max();
    return std::in_range<T>(value) ? static_cast<T>(value) : bound;
  } else {
    const T bound = value > 0 ? Limits::max() : Limits::min();
    return std::abs(value) < static_cast<Stored>(Limits::max()) ? static_cast<T>(value) : bound;
  }
}

// Every `step`th element of `in`.
template <class Stored, class T>
void convert_run(const std::uint8_t* in, Index step, std::span<T> out) {
  const auto take = [in](std::size_t element) {
    Stored value;
    std::memcpy(&value, in + element * sizeof(Stored), sizeof(Stored));
    return converted<T>(value);
  };
  if (step == 1) {
    for (std::size_t i = 0; i < out.size(); ++i) out[i] = take(i);
  } else {
    for (std::size_t i = 0; i < out.size(); ++i) out[i] = take(i * step);
  }
}

template <class T>
auto converter(ValueType type) {
  // In the order of ValueType.
  constexpr std::array runs{
      convert_run<std::uint8_t, T>,  convert_run<std::int8_t, T>,   convert_run<std::int16_t, T>,
      convert_run<std::int32_t, T>,  convert_run<std::int64_t, T>,  convert_run<std::uint8_t, T>,
      convert_run<std::uint16_t, T>, convert_run<std::uint32_t, T>, convert_run<std::uint64_t, T>,
      convert_run<Half, T>,          convert_run<float, T>,         convert_run<double, T>};
  return runs.at(static_cast<std::size_t>(type));
}

Range overlap(Range wanted, Index chunk, Index length) {
  return {std::max(wanted.begin, chunk * length), std::min(wanted.end, (chunk + 1) * length)};
}

}  // namespace

void convert_numbers(ValueType type, const std::uint8_t* stored, Numbers out) {
  std::visit([&]<class T>(std::span<T> numbers) { converter<T>(type)(stored, 1, numbers); }, out);
}

ChunkReader::ChunkReader(ChunkLayout layout, Fetch fetch, const Node& array)
    : layout_(std::move(layout)),
      fetch_(std::move(fetch)),
      array_(array),
      chunk_bytes_(layout_.chunk_rows * layout_.chunk_columns * value_bytes(layout_.type)) {}

void ChunkReader::read(Box box, Numbers out, ThreadTeam* team) {
  if (box.size() == 0) return;
  if (chunk_bytes_ > batch_bytes) team = nullptr;
  stored_.clear();
  fetched_.clear();
  for (Index row = box.rows.begin / layout_.chunk_rows; row * layout_.chunk_rows < box.rows.end; ++row) {
    for (Index column = box.columns.begin / layout_.chunk_columns;
         column * layout_.chunk_columns < box.columns.end; ++column) {
      const ChunkPlace place{row, column};
      const Index start = std::ssize(stored_);
      if (const auto kept = std::ranges::find(decoded_, place, &Decoded::place); kept != decoded_.end()) {
        copy_out(place, kept->values.data(), box, out);
      } else if (const auto skipped = fetch_(place, stored_)) {
        fetched_.push_back({place, {start, std::ssize(stored_)}, *skipped});
      } else {
        copy_out(place, nullptr, box, out);
      }
      if (std::ssize(stored_) >= batch_bytes) decode_fetched(box, out, team);
    }
  }
  decode_fetched(box, out, team);
}

void ChunkReader::decode_fetched(Box box, Numbers out, ThreadTeam* team) {
  if (fetched_.size() < 2) team = nullptr;
  decoded_.resize(std::max<std::size_t>(decoded_.size(), team == nullptr ? 1 : team->size()));
  std::atomic<std::size_t> next = 0;
  std::atomic<bool> intact = true;
  const auto work = [&](int thread) {
    Decoded& own = decoded_[thread];
    for (std::size_t i = next++; i < fetched_.size(); i = next++) {
      const Fetched& chunk = fetched_[i];
      own.place = {-1, -1};
      if (!decode_all(layout_.codecs, chunk.skipped, slice(stored_, chunk.bytes), own.values, own.spare,
                      chunk_bytes_, chunk_bytes_) ||
          std::ssize(own.values) != chunk_bytes_) {
        return intact.store(false);
      }
      const Index width = value_bytes(layout_.type);
      for (Index at = 0; layout_.big_endian && at < chunk_bytes_; at += width)
        std::ranges::reverse(slice(own.values, {at, at + width}));
      own.place = chunk.place;
      copy_out(chunk.place, own.values.data(), box, out);
    }
  };
  team == nullptr ? work(0) : team->run(work);
  if (!intact) {
    refuse("{} is damaged: part of {} does not decompress. Copy or write it again.", array_.file_name(),
           printable(array_.path()));
  }
  bytes_read_ += std::ssize(stored_);
  stored_.clear();
  fetched_.clear();
}

void ChunkReader::copy_out(ChunkPlace place, const std::uint8_t* values, Box box, Numbers out) const {
  const Box part{overlap(box.rows, place[0], layout_.chunk_rows),
                 overlap(box.columns, place[1], layout_.chunk_columns)};
  const Index row_step = layout_.column_major ? 1 : layout_.chunk_columns;
  const Index column_step = layout_.column_major ? layout_.chunk_rows : 1;
  // A single column is one run, and otherwise each row is.
  const bool is_column = box.columns.size() == 1;
  const Index run_length = is_column ? part.rows.size() : part.columns.size();
  std::visit(
      [&]<class T>(std::span<T> numbers) {
        const auto convert = converter<T>(layout_.type);
        for (Index row = part.rows.begin; row < part.rows.end; row += is_column ? run_length : 1) {
          const auto run = numbers.subspan(
              (row - box.rows.begin) * box.columns.size() + part.columns.begin - box.columns.begin,
              run_length);
          if (values == nullptr) {
            std::ranges::fill(run, converted<T>(layout_.fill));
            continue;
          }
          const Index first =
              row % layout_.chunk_rows * row_step + part.columns.begin % layout_.chunk_columns * column_step;
          convert(values + first * value_bytes(layout_.type), is_column ? row_step : column_step, run);
        }
      },
      out);
}

}  // namespace syncyte
