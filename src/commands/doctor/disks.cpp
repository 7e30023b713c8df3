#include <cmath>

#include "atlas/inputs/input_list.hpp"
#include "commands/doctor/facts.hpp"
#include "core/random.hpp"
#include "core/stopwatch.hpp"
#include "core/text.hpp"
#include "io/bytes/files.hpp"
#include "io/formats/data_file.hpp"
#include "parallel/agreement.hpp"

namespace syncyte {
namespace {

constexpr Index trial_piece_bytes = 4 << 20;
constexpr Index trial_file_bytes = 64 << 20;

double time_reading(const BinaryFile& file, Range bytes) {
  Bytes piece(trial_piece_bytes);
  const Stopwatch watch;
  for (Index i = 0; i < bytes.pieces(trial_piece_bytes); ++i) {
    const Range part = bytes.piece(i, trial_piece_bytes);
    file.read(part.begin, std::span(piece).first(part.size()));
  }
  return static_cast<double>(bytes.size()) / watch.seconds();
}

void time_folder(DiskFacts& disk) {
  require_writable_directory(disk.path, disk.option);
  disk.free_bytes = static_cast<Index>(std::filesystem::space(disk.path).available);
  const Range bytes{0, std::clamp<Index>(disk.free_bytes / 4, 1, trial_file_bytes)};
  // Noise, which a file system cannot compress.
  std::vector<RandomWords> noise(trial_piece_bytes / sizeof(RandomWords));
  std::ranges::generate(noise, [stream = RandomStream(0, 0)]() mutable { return stream.words(); });
  const BinaryFile file = BinaryFile::temporary(disk.path);
  const Stopwatch watch;
  for (Index i = 0; i < bytes.pieces(trial_piece_bytes); ++i) {
    const Range part = bytes.piece(i, trial_piece_bytes);
    file.write(part.begin, bytes_of(std::span(noise)).first(part.size()));
  }
  file.leave_cache();
  disk.write_bytes_per_second = static_cast<double>(bytes.size()) / watch.seconds();
  disk.read_bytes_per_second = time_reading(file, bytes);
}

// The input itself, or the largest of the first files in a folder. Empty if the folder has none.
std::filesystem::path file_of_input(const std::filesystem::path& input) {
  if (!std::filesystem::is_directory(input)) return input;
  std::pair<std::uintmax_t, std::filesystem::path> largest;
  std::error_code error;
  std::filesystem::recursive_directory_iterator entry(input, error);
  for (int seen = 0; seen < 1000 && entry != end(entry); ++seen, entry.increment(error)) {
    const std::uintmax_t size = entry->file_size(error);
    if (!error && size > largest.first) largest = {size, entry->path()};
  }
  return largest.second;
}

// A list's first input stands for all. Each node reads a part of its own, as in a run.
void time_input(DiskFacts& disk, const Cluster& cluster) {
  Reporter silent;
  const std::string input = list_inputs({&disk.path, 1}, silent).at(0);
  const std::filesystem::path path = is_remote(input) ? "" : file_of_input(input);
  if (path.empty()) return;
  require_readable_file(path);
  const BinaryFile file = BinaryFile::open(path);
  Range bytes = Range{0, file.size()}.part(cluster.node_index, cluster.n_nodes());
  bytes.end = std::min(bytes.end, bytes.begin + trial_file_bytes);
  // A small file's time is all in its first byte.
  if (bytes.size() >= trial_piece_bytes) disk.read_bytes_per_second = time_reading(file, bytes);
}

bool all_ranks_see(const std::filesystem::path& folder, const Communicator& world) {
  const std::filesystem::path mark = folder / world.broadcast(unique_name(".syncyte-doctor"));
  std::optional<Janitor> janitor;
  on_first_rank(world, [&] { write_text_file(janitor.emplace(mark).path(), ""); });
  return world.all(std::filesystem::exists(mark));
}

std::filesystem::path nearest_existing(const std::filesystem::path& path) {
  std::filesystem::path folder = std::filesystem::absolute(path).lexically_normal();
  for (std::error_code ignored; folder.has_relative_path() && !std::filesystem::exists(folder, ignored);)
    folder = folder.parent_path();
  return folder;
}

}  // namespace

std::vector<DiskFacts> measure_disks(const DoctorRequest& request, const Cluster& cluster) {
  const Communicator& world = cluster.world;
  std::vector<DiskFacts> disks{{"--out", world.broadcast(nearest_existing(request.out).string())}};
  if (!request.running.scratch.empty()) disks.push_back({"--scratch", request.running.scratch});
  for (const std::string& input : request.inputs) disks.push_back({"", without_secrets(input)});

  const bool measures = cluster.node.is_first();
  const auto least = [&](double value) { return world.combine(measures ? value : INFINITY, Combine::min); };
  for (DiskFacts& disk : disks) {
    try {
      agree(world, [&] {
        if (measures) disk.option.empty() ? time_input(disk, cluster) : time_folder(disk);
      });
      if (!disk.option.empty()) disk.is_seen_by_all = all_ranks_see(disk.path, world);
    } catch (const AgreedError& error) {
      disk.fault = error.what();
    }
    disk.read_bytes_per_second = least(disk.read_bytes_per_second);
    disk.write_bytes_per_second = least(disk.write_bytes_per_second);
    disk.free_bytes = static_cast<Index>(least(static_cast<double>(disk.free_bytes)));
  }
  return disks;
}

}  // namespace syncyte
