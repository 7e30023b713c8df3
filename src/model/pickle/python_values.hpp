#pragma once

#include <functional>

#include "cells/registry.hpp"
#include "model/pickle/pickle_reader.hpp"
#include "network/tensors.hpp"

namespace syncyte::pickle {

// The bytes of a tensor's storage, by its key.
using StorageReader = std::function<Bytes(std::string_view key)>;

// Python's, NumPy's and PyTorch's values, from the calls that would have made them. A pickle can refer to one
// object any number of times, so all that is copied out of it counts against a budget. Throws Unreadable.
class ValueReader {
 public:
  ValueReader(Index budget_bytes, StorageReader storage)
      : bytes_left_(budget_bytes), storage_(std::move(storage)) {}

  // A boolean, number or string; nothing for any other object.
  std::optional<Category> scalar(const Object& object);
  // Empty for None.
  std::string text(const Object& object);
  // Those of a list, a tuple, an array or an index of pandas. Empty for None.
  std::vector<Category> values(const Object& holder);
  std::vector<std::string> texts(const Object& object);
  // Nothing if the object is not a tensor of real numbers.
  std::optional<Tensor> tensor(const Object& object);

 private:
  void spend(Index bytes);
  std::string raw_bytes(const Object& object);
  std::vector<Category> unpack(const Object& dtype, const Object& bytes);

  Index bytes_left_;
  StorageReader storage_;
};

}  // namespace syncyte::pickle
