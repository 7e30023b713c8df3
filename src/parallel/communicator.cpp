#include "parallel/communicator.hpp"

#include <mpi.h>

#include <array>
#include <cstdlib>
#include <numeric>

#include "core/text.hpp"

// MPI's default error handler ends the job, so no call's result is checked.
namespace syncyte {
namespace {

Index limit_from_environment(const char* variable) {
  constexpr double gibibyte = 1 << 30;
  const char* const text = std::getenv(variable);
  const double value = text == nullptr ? gibibyte : parse_number(text).value_or(gibibyte);
  return static_cast<Index>(value >= 8 ? std::min(value, gibibyte) : gibibyte);
}

template <class T>
MPI_Datatype datatype() {
  if (std::is_same_v<T, float>) return MPI_FLOAT;
  if (std::is_same_v<T, double>) return MPI_DOUBLE;
  return std::is_same_v<T, Index> ? MPI_INT64_T : MPI_UINT8_T;
}

// Calls send(first element, count) for each message that `values` takes.
template <class T, class Send>
void in_messages(std::span<T> values, const Send& send) {
  const Range all{0, std::ssize(values)};
  const Index most = max_message_bytes() / static_cast<Index>(sizeof(T));
  for (Index i = 0; i < all.pieces(most); ++i) {
    const Range piece = all.piece(i, most);
    send(values.data() + piece.begin, static_cast<int>(piece.size()));
  }
}

}  // namespace

Index max_message_bytes() {
  static const Index limit = limit_from_environment("SYNCYTE_MAX_MESSAGE_BYTES");
  return limit;
}

Index max_window_bytes() {
  static const Index limit = limit_from_environment("SYNCYTE_MAX_WINDOW_BYTES");
  return limit;
}

Communicator::Communicator(int handle) : handle_(handle) {
  MPI_Comm_rank(MPI_Comm_f2c(handle), &rank_);
  MPI_Comm_size(MPI_Comm_f2c(handle), &size_);
}

Communicator Communicator::world() {
  return Communicator(MPI_Comm_c2f(MPI_COMM_WORLD));
}
Communicator Communicator::self() {
  return Communicator(MPI_Comm_c2f(MPI_COMM_SELF));
}

Communicator Communicator::split(int color) const {
  MPI_Comm part = MPI_COMM_NULL;
  MPI_Comm_split(MPI_Comm_f2c(handle_), color, rank_, &part);
  return Communicator(MPI_Comm_c2f(part));
}

Communicator Communicator::split_by_node() const {
  MPI_Comm part = MPI_COMM_NULL;
  MPI_Comm_split_type(MPI_Comm_f2c(handle_), MPI_COMM_TYPE_SHARED, rank_, MPI_INFO_NULL, &part);
  return Communicator(MPI_Comm_c2f(part));
}

void Communicator::barrier() const {
  MPI_Barrier(MPI_Comm_f2c(handle_));
}

template <class T>
void Communicator::combine_each(std::span<T> values, Combine how) const {
  if (size_ == 1) return;
  const std::array<MPI_Op, 4> operations{MPI_SUM, MPI_MIN, MPI_MAX, MPI_BOR};
  in_messages(values, [&](T* first, int count) {
    MPI_Allreduce(MPI_IN_PLACE, first, count, datatype<T>(), operations[static_cast<std::size_t>(how)],
                  MPI_Comm_f2c(handle_));
  });
}
template void Communicator::combine_each(std::span<float>, Combine) const;
template void Communicator::combine_each(std::span<double>, Combine) const;
template void Communicator::combine_each(std::span<Index>, Combine) const;
template void Communicator::combine_each(std::span<std::uint8_t>, Combine) const;

void Communicator::broadcast(Bytes& bytes, int root) const {
  Index size = std::ssize(bytes);
  MPI_Bcast(&size, 1, MPI_INT64_T, root, MPI_Comm_f2c(handle_));
  bytes.resize(size);
  in_messages(std::span(bytes), [&](std::uint8_t* first, int count) {
    MPI_Bcast(first, count, MPI_BYTE, root, MPI_Comm_f2c(handle_));
  });
}

std::string Communicator::broadcast(const std::string& text, int root) const {
  Bytes bytes(text.begin(), text.end());
  broadcast(bytes, root);
  return {bytes.begin(), bytes.end()};
}

void Communicator::gather_all_bytes(const void* value, int bytes, void* values) const {
  MPI_Allgather(value, bytes, MPI_BYTE, values, bytes, MPI_BYTE, MPI_Comm_f2c(handle_));
}

void Communicator::exchange(std::span<const ByteView> outgoing, Bytes& incoming) const {
  MPI_Comm comm = MPI_Comm_f2c(handle_);
  std::vector<Index> sizes(size_);
  std::ranges::transform(outgoing, sizes.begin(), [](ByteView bytes) { return std::ssize(bytes); });
  MPI_Alltoall(MPI_IN_PLACE, 1, MPI_INT64_T, sizes.data(), 1, MPI_INT64_T, comm);
  incoming.resize(std::reduce(sizes.begin(), sizes.end()));

  // MPI delivers the pieces between two ranks in the order in which they were sent.
  std::vector<MPI_Request> requests;
  Index offset = 0;
  for (int other = 0; other < size_; offset += sizes[other++]) {
    in_messages(slice(incoming, {offset, offset + sizes[other]}), [&](std::uint8_t* first, int count) {
      MPI_Irecv(first, count, MPI_BYTE, other, 0, comm, &requests.emplace_back());
    });
    in_messages(outgoing[other], [&](const std::uint8_t* first, int count) {
      MPI_Isend(first, count, MPI_BYTE, other, 0, comm, &requests.emplace_back());
    });
  }
  MPI_Waitall(static_cast<int>(requests.size()), requests.data(), MPI_STATUSES_IGNORE);
}

Bytes Communicator::join_all(ByteView bytes) const {
  Bytes joined;
  exchange(std::vector<ByteView>(size_, bytes), joined);
  return joined;
}

}  // namespace syncyte
