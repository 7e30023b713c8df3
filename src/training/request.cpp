#include "training/request.hpp"

#include "core/error.hpp"
#include "network/description.hpp"

namespace syncyte {

void check(const TrainRequest& request) {
  check(request.model);
  check(request.training);
  const Description& model = description_of(request.model);
  if (request.model.kind == ModelKind::solo)
    refuse("SOLO is trained on a model's latent. Use syncyte doublets.");
  if (!model.takes_proteins &&
      (request.training.adversarial_classifier || request.training.empirical_protein_background_prior))
    refuse("{} has no option --{}. Leave it out, or give --model totalvi.", model.title,
           request.training.adversarial_classifier ? "adversarial-classifier"
                                                   : "empirical-protein-background-prior");
  if (model.takes_covariates) return;
  const DataOptions& data = request.data;
  if (!data.categorical_covariate_keys.empty()) {
    refuse(
        "{} corrects only for the batch. Leave out --categorical-covariate-keys, and add those columns to "
        "--batch-key.",
        model.title);
  }
  if (!data.continuous_covariate_keys.empty())
    refuse("{} corrects only for the batch. Leave out --continuous-covariate-keys, or --model.", model.title);
  if (!data.size_factor_key.empty())
    refuse("{} takes no size factors. Leave out --size-factor-key, or --model.", model.title);
}

}  // namespace syncyte
