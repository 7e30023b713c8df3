#pragma once

#include <functional>

#include "core/range.hpp"
#include "core/thread_team.hpp"
#include "io/bytes/files.hpp"
#include "io/containers/hdf5/hdf5.hpp"
#include "parallel/agreement.hpp"

namespace syncyte {

// Collective. The first rank calls take(rank, bytes) with each rank's bytes in turn, so it holds one at a
// time.
void send_in_turn(const Communicator& ranks, ByteView own, const std::function<void(int, ByteView)>& take);

// A text file that the first rank writes for all. Both calls are collective.
class TextOutput {
 public:
  TextOutput(const std::filesystem::path& path, std::string_view header, const Communicator& ranks);

  // Each of the first `n_texts` threads makes a text. They are written in the order of the ranks, and then of
  // the threads.
  void append_in_turn(Index n_texts, ThreadTeam& team, const std::function<std::string(Index thread)>& make);

 private:
  const Communicator& ranks_;
  std::optional<BinaryFile> file_;
  Index written_ = 0;
};

// An HDF5 file that the first rank has laid out, and whose arrays all ranks fill in. Where they do not share
// it, or cannot write it together, the first reads and writes for all. Every call is collective.
class SharedOutput {
 public:
  // `path` has a random mark, so a rank that finds it has the first rank's file.
  SharedOutput(std::filesystem::path path, const Communicator& ranks);

  // Each rank gives its own rows, which may be none.
  template <class T>
  void write(const std::string& array, Range rows, std::span<const T> values) const {
    if (is_shared_) {
      return agree(ranks_, [&] {
        if (!rows.empty()) root_.value()[array].write(rows, values);
      });
    }
    const std::vector<Range> all = ranks_.gather_all(rows);
    send_in_turn(ranks_, bytes_of(values), [&](int rank, ByteView bytes) {
      const std::span received(reinterpret_cast<const T*>(bytes.data()), bytes.size() / sizeof(T));
      if (!all[rank].empty()) root_.value()[array].write(all[rank], received);
    });
  }
  std::vector<float> read(const std::string& array, Range rows, Index width) const;

  void close();

 private:
  std::filesystem::path path_;
  const Communicator& ranks_;
  std::optional<Hdf5Node> root_;
  bool is_shared_;
};

// An array of obsm, or X, for ranks to fill in.
template <class T = float>
Hdf5Node add_dense(const Hdf5Node& parent, const std::string& name, Index rows, Index columns);

}  // namespace syncyte
