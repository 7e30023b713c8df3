#include "store/record_sorter.hpp"

#include "parallel/agreement.hpp"

namespace syncyte {

RecordSorter::RecordSorter(const std::filesystem::path& directory, Index n_keys, Index expected_total_bytes,
                           Index buffer_bytes)
    : keys_{0, n_keys},
      keys_per_bucket_(std::max<Index>(1, n_keys / (1 + expected_total_bytes / buffer_bytes))),
      buffer_bytes_(buffer_bytes),
      file_(BinaryFile::temporary(directory)) {
  // Pages that are reserved and never written take no memory, and neither vector is then ever copied to grow.
  buffer_.reserve(2 * buffer_bytes);
  ordered_.reserve(2 * buffer_bytes);
}

void RecordSorter::add(const Record& record) {
  append_record(buffer_, record);
  if (std::ssize(buffer_) >= buffer_bytes_) spill();
}

void RecordSorter::spill() {
  const Index start = spills_.empty() ? 0 : spills_.back().back();
  std::vector<Index>& offsets = spills_.emplace_back();
  ordered_.clear();
  for (const Record& record : sorted_records(buffer_)) {
    offsets.resize(record.key / keys_per_bucket_ + 1, start + std::ssize(ordered_));
    append_record(ordered_, record);
  }
  offsets.resize(n_buckets() + 1, start + std::ssize(ordered_));
  file_.write(start, ordered_);
  buffer_.clear();
}

std::vector<Record> RecordSorter::collect(Index bucket, const Communicator& ranks, int root) {
  Bytes& own = ordered_;
  agree(ranks, [&] {
    if (bucket == 0) spill();
    own.clear();
    for (const auto& offsets : spills_) {
      const Index size = offsets[bucket + 1] - offsets[bucket];
      own.resize(own.size() + size);
      file_.read(offsets[bucket], std::span(own).last(size));
    }
  });
  std::vector<ByteView> outgoing(ranks.size());
  outgoing[root] = own;
  ranks.exchange(outgoing, buffer_);
  return sorted_records(buffer_);
}

}  // namespace syncyte
