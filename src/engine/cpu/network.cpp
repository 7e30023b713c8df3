#include "engine/cpu/network.hpp"

#include "engine/cpu/operations/class_mixture.hpp"
#include "engine/cpu/operations/classifiers.hpp"
#include "engine/cpu/operations/decoder.hpp"
#include "engine/cpu/operations/gene_heads.hpp"
#include "engine/cpu/operations/protein_heads.hpp"

namespace syncyte::cpu {
namespace {

// For the layers that a block and its labelled block both pass through.
Worker in_shared_layers(Worker worker, bool is_second) {
  worker.statistics_weight = 0.5F;
  worker.is_first_block = worker.is_first_block && !is_second;
  return worker;
}

}  // namespace

Network::Network(const Capacity& capacity, const LibraryPrior& library_prior)
    : plan_(capacity.layout), counts_(capacity) {
  if (plan_.embedding) embedding_.emplace(*plan_.embedding);
  for (const Operation& operation : plan_.operations) {
    Step* const step = steps_.emplace_back(make_step(operation, capacity, library_prior)).get();
    of_all_.push_back(step);
    if (operation.takes_labelled) of_labelled_.push_back(step);
  }
}

void Network::connect(op::Source source, LayerInput& input) {
  at<Feeder>(source).feed(input);
  const auto* const draw = dynamic_cast<LatentDraw*>(steps_[source].get());
  if (embedding_ && draw != nullptr) embedding_->add_user(input, draw->width());
}

std::unique_ptr<Step> Network::make_step(const Operation& operation, const Capacity& capacity,
                                         const LibraryPrior& library_prior) {
  using Made = std::unique_ptr<Step>;
  return std::visit(
      ByKind{[&](const op::EncodeGenes& spec) -> Made {
               auto step = std::make_unique<GeneEncoder>(spec, operation.takes_labelled, capacity, counts_);
               if (embedding_ && spec.takes_features) embedding_->add_user(step->features(), 0);
               return step;
             },
             [&](const op::DrawLatent& spec) -> Made {
               return std::make_unique<LatentDraw>(spec, at<GeneEncoder>(spec.posterior), capacity);
             },
             [&](const op::DrawLibrary& spec) -> Made {
               return std::make_unique<LibraryDraw>(spec, at<GeneEncoder>(spec.posterior), library_prior,
                                                    capacity);
             },
             [&](const op::Decode& spec) -> Made {
               auto step = std::make_unique<Decoder>(spec, at<LatentDraw>(spec.latent), capacity);
               connect(spec.latent, step->input());
               return step;
             },
             [&](const op::ScoreCounts& spec) -> Made {
               auto step = std::make_unique<GeneHeads>(
                   spec, capacity, counts_, spec.library ? &at<LibraryDraw>(*spec.library) : nullptr);
               connect(spec.input, step->input());
               return step;
             },
             [&](const op::MixClasses& spec) -> Made {
               return std::make_unique<ClassMixture>(spec.parts, at<LatentDraw>(spec.latent), capacity);
             },
             [&](const op::ScoreProteins& spec) -> Made {
               auto step = std::make_unique<ProteinHeads>(spec, capacity);
               for (std::size_t i = 0; i < spec.heads.size(); ++i)
                 connect(spec.heads[i].input, step->input(i));
               return step;
             },
             [&](const op::OpposeBatches& spec) -> Made {
               return std::make_unique<Adversary>(spec, at<LatentDraw>(spec.latent), capacity);
             },
             [&](const op::Classify& spec) -> Made {
               return std::make_unique<FeatureClassifier>(spec, capacity);
             }},
      operation.what);
}

LossTerms Network::take_steps(std::span<Step* const> steps, const Turn& turn) {
  LossTerms terms;
  counts_.start_block(turn.own);
  for (Step* const step : steps) step->forward(turn, terms);
  if (!turn.own.wants_gradient()) return terms;

  for (std::size_t i = steps.size(); i-- > 0;) steps[i]->backward(turn);
  // No weight is read after this, so each may be updated as soon as its gradient is known.
  turn.own.meet(Phase::hidden_layers);
  // `annotate` refuses an encoder that takes the embedding, so a labelled block has no part in its gradient.
  if (embedding_ && !turn.is_labelled()) embedding_->deliver(turn.own);
  for (std::size_t i = steps.size(); i-- > 0;) steps[i]->deliver_gradient(turn);
  return terms;
}

LossTerms Network::run(const Worker& worker, bool follows_labelled) {
  LossTerms terms = take_steps(of_all_, {worker, follows_labelled ? in_shared_layers(worker, true) : worker});
  terms.cells = static_cast<double>(worker.cells().size());
  return terms;
}

LossTerms Network::run_labelled(const Worker& worker, Index n_cells) {
  return take_steps(of_labelled_, {worker, in_shared_layers(worker, false), n_cells});
}

}  // namespace syncyte::cpu
