#include "statistics/markers/value_runs.hpp"

#include <algorithm>
#include <bit>
#include <boost/sort/spreadsort/integer_sort.hpp>
#include <cmath>

#include "statistics/small_counts.hpp"

namespace syncyte {

void RunMaker::add(CountRow row, Range block, float size_factor, std::int32_t stratum, Bytes& out) {
  const Range own{std::ranges::lower_bound(row.genes, block.begin) - row.genes.begin(),
                  std::ranges::lower_bound(row.genes, block.end) - row.genes.begin()};
  const auto counts = slice(row.counts, own);
  const auto gene_at = [&, genes = slice(row.genes, own)](std::size_t e) {
    return static_cast<std::uint16_t>(genes[e] - block.begin);
  };
  const auto append_run = [&](float count, std::span<const std::uint16_t> genes) {
    const RunHead head{std::log1p(count / size_factor), stratum, static_cast<std::uint32_t>(genes.size())};
    // A value that rounds to zero is one of the zeros.
    if (head.value == 0) return;
    const std::size_t start = out.size();
    append_value(out, head);
    append(out, bytes_of(genes));
    out.resize(start + head.bytes());
  };

  wholes_.resize(counts.size());
  std::ranges::transform(counts, wholes_.begin(),
                         [](float count) { return small_whole(count, small_counts); });
  // Each small count has room for all the genes, so one pass sorts them.
  const std::size_t room = counts.size();
  by_count_.resize(std::max(by_count_.size(), small_counts * room));
  std::array<std::uint32_t, small_counts> ends;
  for (std::size_t count = 0; count < ends.size(); ++count)
    ends[count] = static_cast<std::uint32_t>(count * room);
  others_.clear();
  for (std::size_t e = 0; e < counts.size(); ++e) {
    by_count_[ends[wholes_[e]]++] = gene_at(e);
    if (wholes_[e] == 0) [[unlikely]]
      others_.emplace_back(counts[e], gene_at(e));
  }
  for (std::size_t count = 1; count < ends.size(); ++count) {
    if (ends[count] > count * room)
      append_run(static_cast<float>(count), std::span(by_count_).first(ends[count]).subspan(count * room));
  }
  std::ranges::sort(others_);
  for (std::size_t i = 0, n = 0; i < others_.size(); ++i) {
    by_count_[n++] = others_[i].second;
    if (i + 1 == others_.size() || others_[i + 1].first != others_[i].first)
      append_run(others_[i].first, std::span(by_count_).first(std::exchange(n, 0)));
  }
}

RunSorter::RunSorter(const std::filesystem::path& scratch, Index buffer_bytes)
    : file_(BinaryFile::temporary(scratch)), buffer_bytes_(buffer_bytes) {
  buffer_.reserve(buffer_bytes);
}

void RunSorter::add(ByteView runs) {
  if (std::ssize(buffer_) + std::ssize(runs) > buffer_bytes_) spill();
  append(buffer_, runs);
}

void RunSorter::spill() {
  if (buffer_.empty()) return;
  const auto head_at = [&](std::uint64_t place) {
    return reinterpret_cast<const RunHead*>(&buffer_[static_cast<std::uint32_t>(place)]);
  };
  // Positive floats are ordered as their bits are.
  std::vector<std::uint64_t> order;
  for (std::uint64_t place = 0; place < buffer_.size(); place += head_at(place)->bytes())
    order.push_back(std::uint64_t{std::bit_cast<std::uint32_t>(head_at(place)->value)} << 32U | place);
  boost::sort::spreadsort::integer_sort(order.begin(), order.end());
  const Index start = pieces_.empty() ? 0 : pieces_.back().end;
  Range& piece = pieces_.emplace_back(Range{start, start});
  constexpr std::size_t written_at_once = 1 << 18;
  constexpr std::size_t runs_ahead = 16;
  Bytes sorted;
  for (std::size_t i = 0; i < order.size(); ++i) {
    if (i + runs_ahead < order.size()) __builtin_prefetch(head_at(order[i + runs_ahead]));
    append(sorted,
           std::span(buffer_).subspan(static_cast<std::uint32_t>(order[i]), head_at(order[i])->bytes()));
    if (sorted.size() < written_at_once && i + 1 < order.size()) continue;
    file_.write(piece.end, sorted);
    piece.end += std::ssize(sorted);
    sorted.clear();
  }
  buffer_.clear();
}

void RunSorter::Cursor::fill(Index least_bytes) {
  held_ = {place_, std::min(end_, place_ + std::max(window_bytes_, least_bytes))};
  window_.resize(held_.size());
  file_->read(held_.begin, window_);
}

void RunSorter::start_merge() {
  spill();
  Bytes().swap(buffer_);
  for (const Range piece : pieces_)
    cursors_.emplace_back(file_, piece,
                          std::clamp<Index>(buffer_bytes_ / std::ssize(pieces_), 1 << 14, 1 << 18));
  for (Cursor& cursor : cursors_) lowest_.push_back(&cursor);
}

bool RunSorter::take_lowest() {
  for (Cursor* const cursor : lowest_) {
    if (cursor->peek() == nullptr) continue;
    waiting_.emplace_back(cursor->peek()->value, cursor);
    std::ranges::push_heap(waiting_, std::greater());
  }
  lowest_.clear();
  if (waiting_.empty()) return false;
  value_ = waiting_[0].first;
  for (; !waiting_.empty() && waiting_[0].first == value_; waiting_.pop_back()) {
    lowest_.push_back(waiting_[0].second);
    std::ranges::pop_heap(waiting_, std::greater());
  }
  return true;
}

}  // namespace syncyte
