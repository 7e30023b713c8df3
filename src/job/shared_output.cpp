#include "job/shared_output.hpp"

#include "io/write/h5ad_writer.hpp"

namespace syncyte {

void send_in_turn(const Communicator& ranks, ByteView own, const std::function<void(int, ByteView)>& take) {
  Bytes received;
  for (int rank = 0; rank < ranks.size(); ++rank) {
    std::vector<ByteView> outgoing(ranks.size());
    if (rank == ranks.rank()) outgoing[0] = own;
    if (rank > 0) ranks.exchange(outgoing, received);
    on_first_rank(ranks, [&] { take(rank, rank == 0 ? own : received); });
  }
}

TextOutput::TextOutput(const std::filesystem::path& path, std::string_view header, const Communicator& ranks)
    : ranks_(ranks) {
  on_first_rank(ranks, [&] {
    write_text_file(path, header);
    written_ = file_.emplace(BinaryFile::open_for_update(path)).size();
  });
}

void TextOutput::append_in_turn(Index n_texts, ThreadTeam& team,
                                const std::function<std::string(Index thread)>& make) {
  std::vector<std::string> texts(n_texts);
  agree(ranks_, [&] {
    team.run([&](int thread) {
      if (thread < n_texts) texts[thread] = make(thread);
    });
  });
  std::string joined;
  for (const std::string& text : texts) joined += text;
  send_in_turn(ranks_, bytes_of(std::span(joined)), [&](int /*rank*/, ByteView text) {
    file_.value().write(written_, text);
    written_ += std::ssize(text);
  });
}

SharedOutput::SharedOutput(std::filesystem::path path, const Communicator& ranks)
    : path_(std::move(path)), ranks_(ranks) {
  if (ranks.size() > 1 && ranks.all(takes_many_writers(path_)))
    root_ = Hdf5Node::open_together(path_, ranks, true);
  is_shared_ = root_ || ranks.size() == 1;
  if (!root_) on_first_rank(ranks, [&] { root_ = Hdf5Node::open_for_update(path_); });
}

std::vector<float> SharedOutput::read(const std::string& array, Range rows, Index width) const {
  const auto read_rows = [&](Range wanted) {
    std::vector<float> values(wanted.size() * width);
    if (!wanted.empty()) root_.value()[array].read(wanted, std::span(values));
    return values;
  };
  std::vector<float> own(rows.size() * width);
  if (is_shared_) {
    agree(ranks_, [&] { own = read_rows(rows); });
    return own;
  }
  const std::vector<Range> all = ranks_.gather_all(rows);
  for (int rank = 0; rank < ranks_.size(); ++rank) {
    std::vector<float> values;
    on_first_rank(ranks_, [&] { values = read_rows(all[rank]); });
    std::vector<ByteView> outgoing(ranks_.size());
    outgoing[rank] = bytes_of(std::span(values));
    Bytes received;
    ranks_.exchange(outgoing, received);
    std::ranges::copy(received, writable_bytes_of(std::span(own)).begin());
  }
  return own;
}

// The one collective call inside an agreement: every rank with the file open reaches it.
void SharedOutput::close() {
  agree(ranks_, [&] {
    if (!root_) return;
    root_->close();
    // What another node still has in its cache, the first rank's rename would not wait for.
    if (!ranks_.is_first()) sync_file(path_);
  });
}

template <class T>
Hdf5Node add_dense(const Hdf5Node& parent, const std::string& name, Index rows, Index columns) {
  Hdf5Node array = parent.add_array<T>(name, {rows, columns});
  set_encoding(array, "array", "0.2.0");
  return array;
}
template Hdf5Node add_dense<float>(const Hdf5Node&, const std::string&, Index, Index);
template Hdf5Node add_dense<double>(const Hdf5Node&, const std::string&, Index, Index);

}  // namespace syncyte
