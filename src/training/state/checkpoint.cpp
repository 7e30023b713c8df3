#include "training/state/checkpoint.hpp"

#include <malloc.h>

#include "core/text.hpp"
#include "core/version.hpp"
#include "io/bytes/seal.hpp"
#include "io/containers/hdf5/hdf5.hpp"
#include "network/tensors.hpp"
#include "parallel/agreement.hpp"
#include "parallel/watchdog.hpp"
#include "store/records.hpp"

namespace syncyte {
namespace {

namespace fs = std::filesystem;

constexpr const char* checkpoint_format = "syncyte-checkpoint";

// The group of each array that a checkpoint of this progress has. A finished run needs only its weights.
struct SavedArray {
  const char* group;
  std::span<float> values;
  std::span<float> statistics;
};

std::vector<SavedArray> saved_arrays(const TrainingState& state) {
  const Snapshot& last = state.last.view();
  std::vector<SavedArray> arrays{{"weights", last.weights, last.statistics}};
  if (state.progress.finished) return arrays;
  arrays.insert(arrays.end(),
                {{"first_moments", last.first_moments}, {"second_moments", last.second_moments}});
  if (state.best && state.progress.best_steps > 0)
    arrays.push_back({"best_weights", state.best->view().weights, state.best->view().statistics});
  return arrays;
}

void write_progress(const Hdf5Node& root, const TrainingProgress& progress) {
  const Hdf5Node scalars = root.add_group("progress");
  TrainingProgress::fields(
      progress, [&](const char* name, auto value) { scalars.set_number(name, static_cast<double>(value)); });
  std::map<std::string, std::vector<double>> columns;
  const auto add = [&](const std::string& name, double value) { columns[name].push_back(value); };
  for (const RoundRecord& record : progress.history) RoundRecord::fields(record, add);
  RoundRecord::fields(progress.round, add);
  const Hdf5Node history = root.add_group("history");
  for (const auto& [name, values] : columns) history.add_array<double>(name, {std::ssize(values)}, values);
}

// A number that the file lacks is from a later release, and keeps its starting value.
TrainingProgress read_progress(const Hdf5Node& root) {
  TrainingProgress progress;
  TrainingProgress::fields(progress, [&]<class T>(const char* name, T& value) {
    for (const double number : root["progress"].numbers_attribute<double>(name))
      value = static_cast<T>(number);
  });
  std::map<std::string, std::vector<double>> columns;
  for (const std::string& name : root["history"].children())
    columns[name] = root["history"][name].read_all<double>();
  for (std::size_t i = 0; i < columns["seconds"].size(); ++i) {
    if (i > 0) progress.history.push_back(progress.round);
    RoundRecord::fields(progress.round, [&](const std::string& name, double& value) {
      value = i < columns[name].size() ? columns[name][i] : 0;
    });
  }
  return progress;
}

void write_checkpoint(const Hdf5Node& root, const Identity& identity, const ParameterLayout& layout,
                      const TrainingState& state) {
  root.set_text("format", checkpoint_format);
  root.set_number("format_version", checkpoint_format_version);
  root.set_text("syncyte_version", std::string(version));
  write_identity(root, identity);
  write_progress(root, state.progress);
  for (const SavedArray& array : saved_arrays(state)) {
    const Hdf5Node group = root.add_group(array.group);
    for_each_tensor_piece(layout, array.values, array.statistics, [&](const Tensor& piece, Range rows) {
      if (rows.begin == 0) group.add_array<float>(piece.name, piece.shape);
      group[piece.name].write<float>(rows, piece.values);
    });
  }
}

Checkpoint read_checkpoint(const fs::path& path) {
  const Hdf5Node root = Hdf5Node::open(path);
  require_checkpoint_format(root, checkpoint_format, checkpoint_format_version);
  Checkpoint checkpoint{path, read_identity(root), read_progress(root)};
  bring_up_to_date(checkpoint.identity);
  return checkpoint;
}

// The nodes need not share the folder.
void broadcast_checkpoint(Checkpoint& checkpoint, const Communicator& ranks) {
  Bytes bytes;
  for (const auto& [name, value] : checkpoint.identity) {
    append_sized(bytes, bytes_of(std::span(name)));
    append_sized(bytes, bytes_of(std::span(value)));
  }
  ranks.broadcast(bytes);
  for (ByteReader in(bytes); !in.done();) {
    const ByteView name = take_sized(in);
    const ByteView value = take_sized(in);
    checkpoint.identity[{name.begin(), name.end()}].assign(value.begin(), value.end());
  }

  TrainingProgress& progress = checkpoint.progress;
  progress.history.resize(ranks.combine(std::ssize(progress.history), Combine::max));
  const auto each_number = [&](const auto& visit) {
    TrainingProgress::fields(progress, visit);
    for (RoundRecord& record : progress.history) RoundRecord::fields(record, visit);
    RoundRecord::fields(progress.round, visit);
  };
  bytes.clear();
  each_number([&](const auto& /*name*/, auto value) { append_value(bytes, value); });
  ranks.broadcast(bytes);
  ByteReader in(bytes);
  each_number([&]<class T>(const auto& /*name*/, T& value) { value = in.value<T>(); });
}

// The first node's values go to the others, which have zeros.
void share_between_nodes(const SharedSnapshot& snapshot, const Cluster& cluster) {
  if (cluster.node.is_first()) cluster.lane.merge(writable_bytes_of(snapshot.values()));
  snapshot.publish();
}

}  // namespace

void require_checkpoint_format(const Hdf5Node& root, std::string_view format, Index newest) {
  if (root.text_attribute("format") != format)
    refuse("{} is not a checkpoint. Move it, or give another --out.", root.file_name());
  if (const Index found = root.numbers_attribute<Index>("format_version").at(0); found > newest) {
    refuse(
        "{} is a checkpoint of format version {}, and this syncyte reads up to version {}. Use a newer "
        "syncyte.",
        root.file_name(), found, newest);
  }
}

Hdf5Node open_sealed_checkpoint(const std::filesystem::path& path, std::string_view format, Index newest) {
  if (check_seal(path) != Seal::intact) {
    refuse(
        "{} is damaged: it is not as it was written. Copy it again, or start again with --overwrite in place "
        "of --resume.",
        printable(path.string()));
  }
  Hdf5Node root = Hdf5Node::open(path);
  require_checkpoint_format(root, format, newest);
  return root;
}

void write_identity(const Hdf5Node& root, const Identity& identity) {
  const Hdf5Node facts = root.add_group("identity");
  std::vector<std::string> names;
  std::vector<std::string> values;
  for (const auto& [name, value] : identity) {
    names.push_back(name);
    values.push_back(value);
  }
  facts.add_texts("names", names);
  facts.add_texts("values", values);
}

Identity read_identity(const Hdf5Node& root) {
  Identity identity;
  const Range entries{0, root["identity/names"].rows()};
  const std::vector<std::string> names = root["identity/names"].read_texts(entries);
  const std::vector<std::string> values = root["identity/values"].read_texts(entries);
  for (std::size_t i = 0; i < names.size(); ++i) identity[names[i]] = values[i];
  return identity;
}

std::optional<Checkpoint> find_checkpoint(const fs::path& folder, const Communicator& ranks,
                                          Reporter& reporter) {
  Checkpoint found;
  on_first_rank(ranks, [&] {
    std::vector<fs::path> damaged;
    for (const char* name : checkpoint_names) {
      const fs::path path = folder / name;
      if (!fs::exists(path)) continue;
      if (check_seal(path) != Seal::intact) {
        damaged.push_back(path);
        continue;
      }
      found = read_checkpoint(path);
      break;
    }
    if (damaged.empty()) return;
    const std::string fault = printable(damaged[0].string()) + " is damaged: it is not as it was written";
    if (found.path.empty())
      refuse(
          "{}, and there is no whole checkpoint before it. Copy it again, or start again with --overwrite in "
          "place of --resume.",
          fault);
    reporter.warn(
        fmt::format("{}. Going on from the one before it, {}.", fault, printable(found.path.string())));
  });
  found.path = ranks.broadcast(found.path.string());
  if (found.path.empty()) return std::nullopt;
  broadcast_checkpoint(found, ranks);
  return found;
}

void restore(const Checkpoint& checkpoint, const ParameterLayout& layout, TrainingState& state,
             const Cluster& cluster) {
  state.progress = checkpoint.progress;
  bool has_best = true;
  on_first_rank(cluster.world, [&] {
    const Hdf5Node root = Hdf5Node::open(checkpoint.path);
    std::vector<Tensor> tensors;
    std::vector<float> spare_statistics(layout.n_statistics);
    for (const SavedArray& array : saved_arrays(state)) {
      has_best = root.has(array.group);
      if (!has_best) continue;
      // The moments have no running statistics, so the weights' stay in the list and are read into a spare.
      std::erase_if(tensors, [&](const Tensor& tensor) { return root[array.group].has(tensor.name); });
      const Hdf5Node group = root[array.group];
      for (const std::string& name : group.children())
        tensors.push_back({name, group[name].shape(), group[name].read_all<float>()});
      from_tensors(layout, tensors, array.values,
                   array.statistics.empty() ? spare_statistics : array.statistics);
    }
  });
  malloc_trim(0);
  // Early stopping may have been left out for a while, and then starts afresh.
  if (!state.progress.finished && !cluster.world.all(has_best && state.best)) {
    state.progress.best_steps = 0;
    state.progress.stopping = {};
  }
  share_between_nodes(state.last, cluster);
  if (state.best) share_between_nodes(*state.best, cluster);
}

void save_checkpoint(const fs::path& folder, const Identity& identity, const ParameterLayout& layout,
                     const TrainingState& state, const Communicator& ranks) {
  set_phase("a checkpoint");
  on_first_rank(ranks, [&] {
    const fs::path newest = folder / checkpoint_names[0];
    PendingFile file(newest, random_mark());
    Hdf5Node root = Hdf5Node::create(file.path(), seal_bytes);
    write_checkpoint(root, identity, layout, state);
    root.close();
    seal(file.path());
    // A damaged one must not take the place of a whole one.
    std::error_code ignored;
    if (fs::exists(newest) && check_seal(newest) == Seal::intact)
      fs::rename(newest, folder / checkpoint_names[1], ignored);
    file.commit();
    malloc_trim(0);
  });
}

}  // namespace syncyte
