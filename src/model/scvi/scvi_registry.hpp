#pragma once

#include "model/model.hpp"
#include "model/pickle/python_values.hpp"

namespace syncyte {

// From the `registry_` and `var_names` of a model.pt. Refuses, with a clause, data that was set up with
// something which syncyte would pass over.
Registry registry_from(const pickle::Object& stored, const pickle::Object& var_names,
                       pickle::ValueReader& reader);

// Gives a scANVI model's labels the order that scvi-tools does as it loads them, and sets `unlabeled_code`.
void place_unlabeled_category(const pickle::Object& stored, pickle::ValueReader& reader, Model& model);

}  // namespace syncyte
