#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <type_traits>
#include <vector>

#include "core/bytes.hpp"
#include "core/range.hpp"

namespace syncyte {

enum class Combine : std::uint8_t { sum, min, max, bit_or };

// A group of ranks. Every call but the accessors is collective over the group. Sizes are not limited by
// MPI's 32-bit counts: long messages go in pieces.
class Communicator {
 public:
  static Communicator world();
  static Communicator self();

  int rank() const { return rank_; }
  int size() const { return size_; }
  bool is_first() const { return rank_ == 0; }
  // For MPI_Comm_f2c; it keeps mpi.h out of this header.
  int handle() const { return handle_; }

  // The new groups last until MPI ends, and keep the ranks' order.
  Communicator split(int color) const;
  Communicator split_by_node() const;

  void barrier() const;

  // In place. T is float, double, Index or std::uint8_t.
  template <class T>
  void combine_each(std::span<T> values, Combine how) const;
  template <class T>
  T combine(T value, Combine how) const {
    combine_each(std::span(&value, 1), how);
    return value;
  }
  bool all(bool value) const { return combine<Index>(value ? 1 : 0, Combine::min) == 1; }

  // In place. Each byte is zero on all ranks but those that have its value.
  void merge(std::span<std::uint8_t> bytes) const {
    // In pieces, because MPI takes a private buffer as large as the message.
    constexpr Index piece = 1 << 18;
    const Range all{0, std::ssize(bytes)};
    for (Index i = 0; size_ > 1 && i < all.pieces(piece); ++i)
      combine_each(slice(bytes, all.piece(i, piece)), Combine::bit_or);
  }

  // Only the root's `bytes` need have their size.
  void broadcast(Bytes& bytes, int root = 0) const;
  std::string broadcast(const std::string& text, int root = 0) const;

  // Every rank's value, in rank order.
  template <class T>
    requires std::is_trivially_copyable_v<T>
  std::vector<T> gather_all(const T& value) const {
    std::vector<T> values(size_);
    gather_all_bytes(&value, sizeof(T), values.data());
    return values;
  }

  // Sends outgoing[r] to rank r, and sets `incoming` to what all ranks sent here, joined in rank order.
  void exchange(std::span<const ByteView> outgoing, Bytes& incoming) const;
  // Every rank's bytes, joined in rank order.
  Bytes join_all(ByteView bytes) const;

 private:
  explicit Communicator(int handle);
  void gather_all_bytes(const void* value, int bytes, void* values) const;

  int handle_;
  int rank_ = 0;
  int size_ = 1;
};

// The most bytes in one message, and in one shared window of counts: 1 GiB. Tests lower them through the
// variables SYNCYTE_MAX_MESSAGE_BYTES and SYNCYTE_MAX_WINDOW_BYTES, to reach on small data what atlases
// reach.
Index max_message_bytes();
Index max_window_bytes();

}  // namespace syncyte
