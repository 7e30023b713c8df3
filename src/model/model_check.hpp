#pragma once

#include "model/model.hpp"

namespace syncyte {

// For a model that came from a file: keeps the tensors that it needs, and moves the others to `unused`. If
// its parts disagree, refuses with a clause such as "it has no genes".
void settle(Model& model);

}  // namespace syncyte
