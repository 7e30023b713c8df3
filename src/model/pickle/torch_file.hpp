#pragma once

#include <filesystem>
#include <optional>

#include "model/pickle/python_values.hpp"

namespace syncyte {

// What torch.save writes: a pickle, and the storages of its tensors.
struct TorchFile {
  // Of either of PyTorch's layouts, the zip archive or the plain stream before it. Nothing if the file is
  // neither. Refuses a damaged one with a clause.
  static std::optional<TorchFile> open(const std::filesystem::path& path);
  static std::optional<TorchFile> from_stream(Bytes stream);

  Bytes pickled;
  pickle::StorageReader storage;
  Index file_bytes = 0;
};

}  // namespace syncyte
