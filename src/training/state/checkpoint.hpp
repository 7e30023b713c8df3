#pragma once

#include "io/containers/hdf5/hdf5.hpp"
#include "training/state/run_identity.hpp"
#include "training/state/training_state.hpp"

// checkpoint.h5, which docs/reference/formats.md specifies. The first rank writes and reads it for all.
namespace syncyte {

inline constexpr Index checkpoint_format_version = 1;

// In a run's folder: the newest, then the one before it.
inline constexpr std::array checkpoint_names{"checkpoint.h5", "checkpoint.previous.h5"};

struct Checkpoint {
  std::filesystem::path path;
  Identity identity;
  TrainingProgress progress;
};

// What every kind of checkpoint has. The first refuses another kind, or a version past `newest`.
void require_checkpoint_format(const Hdf5Node& root, std::string_view format, Index newest);
// The same for a kind that keeps no earlier one, so that damage is refused too.
Hdf5Node open_sealed_checkpoint(const std::filesystem::path& path, std::string_view format, Index newest);
void write_identity(const Hdf5Node& root, const Identity& identity);
Identity read_identity(const Hdf5Node& root);

// Each of these is collective over the world.

// The newest that is whole, with a warning if that is not the newest. Refuses if there are only damaged ones.
std::optional<Checkpoint> find_checkpoint(const std::filesystem::path& folder, const Communicator& ranks,
                                          Reporter& reporter);
void restore(const Checkpoint& checkpoint, const ParameterLayout& layout, TrainingState& state,
             const Cluster& cluster);
// If it fails, those already there are as they were.
void save_checkpoint(const std::filesystem::path& folder, const Identity& identity,
                     const ParameterLayout& layout, const TrainingState& state, const Communicator& ranks);

}  // namespace syncyte
