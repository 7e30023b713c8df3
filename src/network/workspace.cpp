#include "network/workspace.hpp"

namespace syncyte {

Workspace plan_workspace(const NetworkPlan& plan, Index block_cells) {
  const Index n_hidden = plan.options.n_hidden;
  const Index n_latent = plan.options.n_latent;
  const Index per_map = 8 * (n_hidden + n_latent + panel_width);
  Workspace need;
  const ByKind add{
      [&](const op::EncodeGenes& encode) {
        need.hidden += (std::ssize(encode.encoder.layers) + 1) * per_map;
        need.hidden += 4 * plan.data.n_proteins;
        need.per_nonzero += 1;
      },
      [](const op::DrawLatent& /*draw*/) {}, [](const op::DrawLibrary& /*draw*/) {},
      [&](const op::Decode& decode) { need.hidden += std::ssize(decode.layers) * per_map; },
      [&](const op::ScoreCounts& counts) {
        need.hidden += per_map;
        // Softmax keeps its exponentials and their gradients.
        if (!plan.data.has_size_factor) need.genes += 2 * round_up(plan.data.n_genes, panel_width);
        if (counts.dispersion_table) need.per_thread += counts.dispersion_table->rows * panel_width;
        for (const Layer& head : counts.heads()) {
          if (head.batch_norm) need.per_thread += (2 * block_cells + head.linear.matrix.rows) * panel_width;
          need.per_thread += 2 * block_cells * head.linear.n_one_hot;
        }
      },
      // Only the output of each map is kept.
      [&](const op::MixClasses& mixture) {
        const Index layers =
            std::ssize(mixture.parts.u_encoder.layers) + std::ssize(mixture.parts.z_decoder.layers);
        need.classes += mixture.parts.classifier.head.matrix.columns *
                        ((layers + 3) * (n_hidden + 32) + 9 * (n_latent + 32));
      },
      [&](const op::ScoreProteins& proteins) {
        need.hidden += 3 * per_map + 16 * round_up(proteins.n_proteins(), panel_width);
        need.per_thread += proteins.tables.back().rows * panel_width;
      },
      [&](const op::OpposeBatches& adversary) {
        need.hidden += per_map + adversary.classifier.head.matrix.columns;
      },
      [&](const op::Classify& classify) { need.hidden += std::ssize(classify.classifier.layers) * per_map; }};
  for (const Operation& operation : plan.operations) std::visit(add, operation.what);
  return need;
}

}  // namespace syncyte
