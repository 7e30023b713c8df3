#include "graph/search/copies.hpp"

#include <bit>

namespace syncyte {

Copies::Copies(const Points& points, Crew& crew) : next(crew.filled<PointId>(points.size, -1)) {
  constexpr unsigned bucket_bits = 8;
  const SharedArray<std::uint32_t> hashes = crew.array<std::uint32_t>(points.size);
  const SharedArray<PointId> keys = crew.array<PointId>(points.size);
  crew.for_each(points.size, [&](Index i) {
    std::uint64_t hash = 0;
    // Adding zero makes -0 into 0.
    for (const float value : std::span(points[i], points.width))
      hash = (std::rotl(hash, 27) ^ std::bit_cast<std::uint32_t>(value + 0.0F)) * 0x9E3779B97F4A7C15U;
    keys[i] = static_cast<PointId>(hash >> (64 - bucket_bits));
    hashes[i] = static_cast<std::uint32_t>(hash >> (32 - bucket_bits));
  });
  const KeyGroups buckets(keys.values(), 1 << bucket_bits, crew);
  // From here on a key is 0 for a first copy, and -1 for another.
  crew.for_tasks(buckets.size(), [&](Index bucket) {
    using Entry = std::pair<std::uint32_t, PointId>;
    std::vector<Entry> entries;
    for (const PointId i : buckets[bucket]) entries.emplace_back(hashes[i], i);
    const auto is_before = [&](Entry a, Entry b) {
      if (a.first != b.first) return a.first < b.first;
      return std::ranges::lexicographical_compare(std::span(points[a.second], points.width),
                                                  std::span(points[b.second], points.width));
    };
    std::ranges::stable_sort(entries, is_before);
    for (std::size_t i = 0; i < entries.size(); ++i) {
      const bool is_first = i == 0 || is_before(entries[i - 1], entries[i]);
      keys[entries[i].second] = is_first ? 0 : -1;
      if (!is_first) next[entries[i - 1].second] = entries[i].second;
    }
  });
  const KeyGroups distinct(keys.values(), 1, crew);
  firsts = crew.array<PointId>(distinct.range(0).size());
  crew.for_each(firsts.size(), [&](Index i) { firsts[i] = distinct.members[i]; });
}

}  // namespace syncyte
