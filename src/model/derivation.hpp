#pragma once

#include "model/model.hpp"
#include "network/mapping.hpp"

// The models that `annotate` and `map` start from.
namespace syncyte {

// scANVI with the scVI part of `base`, and fresh parts for the classes. The last of `labels` means "no
// label".
Model with_classes(const Model& base, CategoricalColumn labels, bool linear_classifier, Index seed);

// `reference` for `extended`, which has more categories at the ends of its columns. It computes for the old
// categories just what the reference does.
Model with_categories(const Model& reference, const Registry& extended, Index seed);

}  // namespace syncyte
