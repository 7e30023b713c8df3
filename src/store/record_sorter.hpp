#pragma once

#include "io/bytes/files.hpp"
#include "parallel/communicator.hpp"
#include "store/records.hpp"

namespace syncyte {

// Puts all ranks' records in order of key, in bounded memory. Keys are cut into buckets that fit in memory.
// Each rank spills its records to a nameless file, bucket by bucket, and a bucket is then collected whole.
class RecordSorter {
 public:
  // Holds about `buffer_bytes` of records at a time, and twice that while it collects.
  RecordSorter(const std::filesystem::path& directory, Index n_keys, Index expected_total_bytes,
               Index buffer_bytes);
  // The same with buckets of the caller's choice, each of which must fit in memory.
  struct Buckets {
    Index count;
    Index keys_in_each;
  };
  RecordSorter(const std::filesystem::path& directory, Buckets buckets, Index buffer_bytes);

  void add(const Record& record);

  Index n_buckets() const { return keys_.pieces(keys_per_bucket_); }
  Range keys_of(Index bucket) const { return keys_.piece(bucket, keys_per_bucket_); }
  // Collective, after the last `add`, for any bucket. The bucket's records in order on `root`, and
  // none elsewhere. They last until the next call.
  std::vector<Record> collect(Index bucket, const Communicator& ranks, int root);

 private:
  RecordSorter(const std::filesystem::path& directory, Range keys, Index keys_per_bucket, Index buffer_bytes);
  void spill();

  Range keys_;
  Index keys_per_bucket_;
  Index buffer_bytes_;
  BinaryFile file_;
  Bytes buffer_;
  Bytes ordered_;
  Index file_bytes_ = 0;
  bool is_collecting_ = false;
  // By bucket: its last run in the file. A run ends with the place of the one before it, so that the memory
  // does not grow with the spills.
  std::vector<Range> last_runs_;
};

}  // namespace syncyte
