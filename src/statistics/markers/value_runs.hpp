#pragma once

#include <array>
#include <cstring>

#include "cells/count_code.hpp"
#include "io/bytes/files.hpp"

// Normalised counts in the order of their values. A cell's genes that have the same count have the same
// value, so it is enough to sort such runs of genes, which are a hundred times fewer than the counts.
namespace syncyte {

// Its genes follow it, counted from the first of their block.
struct RunHead {
  float value;
  std::int32_t stratum;
  std::uint32_t n_genes;

  // Whole runs keep the heads aligned.
  Index bytes() const {
    return Index{sizeof(RunHead)} + round_up(n_genes * Index{sizeof(std::uint16_t)}, alignof(RunHead));
  }
  std::span<const std::uint16_t> genes() const {
    return {reinterpret_cast<const std::uint16_t*>(this + 1), n_genes};
  }
};

inline constexpr Index most_block_genes = 1 << 16;

// For one thread.
class alignas(64) RunMaker {
 public:
  // Appends the runs of a cell's genes in `block`. Their value is ln(1 + count / size_factor), in single
  // precision, as scanpy's is: counts that tie there must tie here.
  void add(CountRow row, Range block, float size_factor, std::int32_t stratum, Bytes& out);

 private:
  static constexpr std::int32_t small_counts = 64;

  std::vector<std::int32_t> wholes_;
  std::vector<std::uint16_t> by_count_;
  std::vector<std::pair<float, std::uint16_t>> others_;
};

// One block's runs. They are sorted a buffer at a time into a scratch file, and merged as they are read.
class RunSorter {
 public:
  RunSorter(const std::filesystem::path& scratch, Index buffer_bytes);

  void add(ByteView runs);

  // After the last `add`. For each value, from the lowest, calls first(run) with each of its runs, then
  // second(run) with each, and then done().
  template <class First, class Second, class Done>
  void sweep_twice(const First& first, const Second& second, const Done& done) {
    start_merge();
    while (take_lowest()) {
      for (Cursor* const cursor : lowest_) {
        const Index start = cursor->place();
        for (const RunHead* run = cursor->peek(); run != nullptr && run->value == value_;
             run = cursor->next())
          first(*run);
        cursor->go_to(start);
      }
      for (Cursor* const cursor : lowest_) {
        for (const RunHead* run = cursor->peek(); run != nullptr && run->value == value_;
             run = cursor->next())
          second(*run);
      }
      done();
    }
  }

 private:
  // Reads one sorted piece of the file.
  class Cursor {
   public:
    Cursor(const BinaryFile& file, Range bytes, Index window_bytes)
        : file_(&file), end_(bytes.end), window_bytes_(window_bytes), place_(bytes.begin) {}

    Index place() const { return place_; }
    void go_to(Index place) { place_ = place; }
    // Null at the end.
    const RunHead* peek() {
      if (place_ == end_) return nullptr;
      if (place_ < held_.begin || place_ + Index{sizeof(RunHead)} > held_.end) fill(sizeof(RunHead));
      if (place_ + head()->bytes() > held_.end) fill(head()->bytes());
      return head();
    }
    const RunHead* next() {
      place_ += head()->bytes();
      return peek();
    }

   private:
    const RunHead* head() const { return reinterpret_cast<const RunHead*>(&window_[place_ - held_.begin]); }
    void fill(Index least_bytes);

    const BinaryFile* file_;
    Index end_;
    Index window_bytes_;
    Index place_;
    Range held_;
    Bytes window_;
  };

  void spill();
  void start_merge();
  // Finds the next value, and the cursors that are at it. False at the end.
  bool take_lowest();

  BinaryFile file_;
  Index buffer_bytes_;
  Bytes buffer_;
  std::vector<Range> pieces_;
  std::vector<Cursor> cursors_;
  std::vector<std::pair<float, Cursor*>> waiting_;  // a heap
  std::vector<Cursor*> lowest_;
  float value_ = 0;
};

}  // namespace syncyte
