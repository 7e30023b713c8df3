#include "store/record_sorter.hpp"

#include "parallel/agreement.hpp"

namespace syncyte {

RecordSorter::RecordSorter(const std::filesystem::path& directory, Index n_keys, Index expected_total_bytes,
                           Index buffer_bytes)
    : RecordSorter(directory, Range{0, n_keys},
                   std::max<Index>(1, n_keys / (1 + expected_total_bytes / buffer_bytes)), buffer_bytes) {}

RecordSorter::RecordSorter(const std::filesystem::path& directory, Buckets buckets, Index buffer_bytes)
    : RecordSorter(directory, Range{0, buckets.count * buckets.keys_in_each}, buckets.keys_in_each,
                   buffer_bytes) {}

RecordSorter::RecordSorter(const std::filesystem::path& directory, Range keys, Index keys_per_bucket,
                           Index buffer_bytes)
    : keys_(keys),
      keys_per_bucket_(keys_per_bucket),
      buffer_bytes_(buffer_bytes),
      file_(BinaryFile::temporary(directory)),
      last_runs_(n_buckets()) {
  // Pages that are reserved and never written take no memory, and neither vector is then ever copied to grow.
  buffer_.reserve(2 * buffer_bytes);
  ordered_.reserve(2 * buffer_bytes);
}

void RecordSorter::add(const Record& record) {
  append_record(buffer_, record);
  if (std::ssize(buffer_) >= buffer_bytes_) spill();
}

void RecordSorter::spill() {
  ordered_.clear();
  const std::vector<Record> records = sorted_records(buffer_);
  for (auto record = records.begin(); record != records.end();) {
    const Index bucket = record->key / keys_per_bucket_;
    const Index start = file_bytes_ + std::ssize(ordered_);
    for (; record != records.end() && record->key / keys_per_bucket_ == bucket; ++record)
      append_record(ordered_, *record);
    append_value(ordered_, last_runs_[bucket]);
    last_runs_[bucket] = {start, file_bytes_ + std::ssize(ordered_)};
  }
  file_.write(file_bytes_, ordered_);
  file_bytes_ += std::ssize(ordered_);
  buffer_.clear();
}

std::vector<Record> RecordSorter::collect(Index bucket, const Communicator& ranks, int root) {
  Bytes& own = ordered_;
  agree(ranks, [&] {
    if (!std::exchange(is_collecting_, true)) spill();
    own.clear();
    for (Range run = last_runs_[bucket]; !run.empty();) {
      own.resize(own.size() + run.size());
      file_.read(run.begin, std::span(own).last(run.size()));
      run = ByteReader(std::span(own).last(sizeof(Range))).value<Range>();
      own.resize(own.size() - sizeof(Range));
    }
  });
  std::vector<ByteView> outgoing(ranks.size());
  outgoing[root] = own;
  ranks.exchange(outgoing, buffer_);
  return sorted_records(buffer_);
}

}  // namespace syncyte
