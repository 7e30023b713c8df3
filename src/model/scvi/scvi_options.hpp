#pragma once

#include "model/pickle/python_values.hpp"
#include "network/description.hpp"

namespace syncyte {

// From the `init_params_` of a model.pt. Refuses, with a clause, any argument that would change the
// mathematics and that syncyte lacks.
ModelOptions options_from(const pickle::Object& init_params, const Description& model,
                          pickle::ValueReader& reader);

[[noreturn]] void refuse_option(std::string_view name);

}  // namespace syncyte
