#include "commands/doublets/verdict_log.hpp"

#include "io/bytes/seal.hpp"
#include "training/state/checkpoint.hpp"

namespace syncyte {
namespace {

constexpr const char* doublets_checkpoint_format = "syncyte doublets checkpoint";
constexpr Index doublets_checkpoint_version = 1;
constexpr Index log_piece_bytes = 1 << 20;

struct VerdictHead {
  SampleVerdict::Facts facts;
  Index n_cells = 0;
  Index n_classifier_values = 0;
};

}  // namespace

void SampleVerdict::append_to(Bytes& out) const {
  append_value(out, VerdictHead{facts, std::ssize(cells), std::ssize(classifier)});
  for (const ByteView bytes :
       {bytes_of(std::span(cells)), bytes_of(std::span(scores)), bytes_of(std::span(classifier))})
    append(out, bytes);
}

void VerdictLog::add(ByteView verdicts) {
  file_.write(bytes_, verdicts);
  bytes_ += std::ssize(verdicts);
}

void VerdictLog::for_each(const std::function<void(const SampleVerdict&)>& visit) const {
  for (Index place = 0; place < bytes_;) {
    const auto take = [&](auto values) {
      file_.read(place, writable_bytes_of(values));
      place += static_cast<Index>(values.size_bytes());
    };
    VerdictHead head;
    take(std::span(&head, 1));
    SampleVerdict verdict{head.facts, std::vector<Index>(head.n_cells), std::vector<float>(head.n_cells),
                          std::vector<float>(head.n_classifier_values)};
    take(std::span(verdict.cells));
    take(std::span(verdict.scores));
    take(std::span(verdict.classifier));
    visit(verdict);
  }
}

void VerdictLog::save(const std::filesystem::path& folder, const Identity& identity) const {
  PendingFile file(folder / doublets_checkpoint_name, random_mark());
  Hdf5Node root = Hdf5Node::create(file.path(), seal_bytes);
  root.set_text("format", doublets_checkpoint_format);
  root.set_number("format_version", doublets_checkpoint_version);
  write_identity(root, identity);
  root.add_array<std::int8_t>("verdicts", {bytes_});
  const Range all{0, bytes_};
  for (Index i = 0; i < all.pieces(log_piece_bytes); ++i) {
    const Range piece = all.piece(i, log_piece_bytes);
    std::vector<std::int8_t> bytes(piece.size());
    file_.read(piece.begin, writable_bytes_of(std::span(bytes)));
    root["verdicts"].write<std::int8_t>(piece, bytes);
  }
  root.close();
  seal(file.path());
  file.commit();
}

void VerdictLog::restore(const std::filesystem::path& folder, const Identity& identity) {
  if (!std::filesystem::exists(folder / doublets_checkpoint_name)) return;
  const Hdf5Node root = open_sealed_checkpoint(folder / doublets_checkpoint_name, doublets_checkpoint_format,
                                               doublets_checkpoint_version);
  require_same(identity, read_identity(root), folder);
  const Range all{0, root["verdicts"].rows()};
  for (Index i = 0; i < all.pieces(log_piece_bytes); ++i) {
    const Range piece = all.piece(i, log_piece_bytes);
    std::vector<std::int8_t> bytes(piece.size());
    root["verdicts"].read<std::int8_t>(piece, bytes);
    add(bytes_of(std::span(bytes)));
  }
}

}  // namespace syncyte
