#pragma once

#include "model/model.hpp"
#include "model/pickle/python_values.hpp"

namespace syncyte {

// The model in the pickle of a model.pt of `file_bytes`, which bounds what is allocated. Refuses with a
// clause such as "its pickle is damaged".
Model model_from_pickle(ByteView pickled, const pickle::StorageReader& storage, Index file_bytes);

}  // namespace syncyte
