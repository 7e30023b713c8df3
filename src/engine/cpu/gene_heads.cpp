#include "gene_heads.hpp"

#include "links.hpp"
#include "sparse_products.hpp"

namespace syncyte::cpu {

GeneHeads::GeneHeads(const Capacity& capacity)
    : layout_(capacity.layout),
      is_frozen_(layout_.is_frozen(layout_.scale_head.matrix)),
      input_(layout_.scale_head, layout_, capacity.cells) {
  const Index rows = layout_.scale_head.matrix.rows;
  const AlignedVector<float> tile(group_cells * panel_width);
  const AlignedVector<float> panel(rows * panel_width);
  for (int thread = 0; thread < capacity.threads; ++thread) {
    const Range genes = genes_of_thread(layout_.data.n_genes, thread, capacity.threads);
    shares_.push_back(
        {genes, std::vector<Index>(genes.pieces(panel_width)), Transposed(capacity.cells, rows, rows),
         AlignedVector<float>(input_.gradients().size()), DispersionTable(layout_, capacity.cells),
         NonzeroScratch(), tile, tile, tile, panel, panel, panel});
    if (!layout_.data.has_size_factor) softmax_.emplace_back(genes.pieces(panel_width), capacity.cells);
  }
}

void GeneHeads::list_panels(const Worker& worker) {
  Share& own = shares_[worker.thread];
  own.panels.clear();
  for (Index gene = own.genes.begin; gene < own.genes.end; gene += panel_width) {
    if (worker.pass.genes.weight(gene / panel_width) > 0) own.panels.push_back(gene / panel_width);
  }
}

template <class Visit>
void GeneHeads::for_each_tile(const Worker& worker, const Visit& visit) const {
  const std::vector<Index>& panels = shares_[worker.thread].panels;
  const Range genes{0, layout_.data.n_genes};
  const Range cells = worker.all_cells();
  for (Index i = 0; i < std::ssize(panels); ++i) {
    for (Index group = 0; group < cells.pieces(group_cells); ++group)
      visit(Tile{panels[i], i, group, cells.piece(group, group_cells), genes.piece(panels[i], panel_width)});
  }
}

const float* GeneHeads::next_weights(const Worker& worker, const Linear& head, const Tile& tile) const {
  const std::vector<Index>& panels = shares_[worker.thread].panels;
  const bool is_due = tile.cells.end == worker.block.size() && tile.own_panel + 1 < std::ssize(panels);
  return is_due ? panel_of(worker.weights, head.matrix, panels[tile.own_panel + 1]).data : nullptr;
}

void GeneHeads::forward(const Worker& worker, const Linear& head, const Tile& tile, float* output,
                        const SoftmaxShare::Tiles& wanted) const {
  worker.clock.charge(Phase::likelihood);
  gather_rows(input_.rows(tile.cells), panel_of(worker.weights, head.matrix, tile.panel), {output}, false,
              {{next_weights(worker, head, tile), wanted[0], wanted[1]}});
  worker.clock.charge(Phase::head_products);
}

void GeneHeads::backward(const Worker& worker, const Linear& head, const Tile& tile,
                         const float* output_gradient, AlignedVector<float>& scratch,
                         const SoftmaxShare::Tiles& wanted) {
  worker.clock.charge(Phase::likelihood);
  Share& own = shares_[worker.thread];
  if (is_frozen_) {
    add_sampled_dots(input_.real_rows(tile.cells), {output_gradient},
                     panel_of(worker.weights, head.matrix, tile.panel), own.input_gradients.data(),
                     {{next_weights(worker, head, tile), wanted[0], wanted[1]}});
    return worker.clock.charge(Phase::head_products);
  }
  const Index offset = head.matrix.panel_row(tile.panel, 0);
  const Worker::Destination to = worker.destination(offset, scratch.data());
  add_sampled_dots(input_.real_rows(tile.cells), {output_gradient},
                   panel_of(worker.weights, head.matrix, tile.panel), own.input_gradients.data(), to.ahead);
  gather_rows(own.input_by_unit.rows(tile.group, {0, head.matrix.rows}), {output_gradient}, {to.rows},
              to.holds_sums || tile.group > 0, {{next_weights(worker, head, tile), wanted[0], wanted[1]}});
  worker.clock.charge(Phase::head_products);
  if (tile.cells.end == worker.block.size())
    worker.complete(offset, to.rows, std::ssize(scratch), Phase::head_products);
}

double GeneHeads::score(const Worker& worker, const Tile& tile, const Transposed& counts) {
  Share& own = shares_[worker.thread];
  const Index n_cells = tile.cells.size();
  const float weight = worker.pass.genes.weight(tile.panel);
  LikelihoodTile terms{.likelihood = layout_.options.gene_likelihood,
                       .loss_scale = weight * worker.pass.loss_scale,
                       .cells = n_cells,
                       .counts = counts.rows(tile.group, tile.genes),
                       .mu = own.mu.data(),
                       .pi = own.pi.data()};
  const auto next = softmax_.empty() ? SoftmaxShare::Tiles{}
                                     : softmax_[worker.thread].next_tiles(tile.own_panel, tile.cells);
  if (layout_.dropout_head) forward(worker, *layout_.dropout_head, tile, terms.pi, next);
  if (layout_.dispersion_head) forward(worker, *layout_.dispersion_head, tile, own.dispersions.head_output());
  if (terms.likelihood != Likelihood::poisson) own.dispersions.attach(worker, tile.panel, tile.group, terms);
  if (softmax_.empty()) {
    forward(worker, layout_.scale_head, tile, terms.mu);
    softplus_rows(terms.mu, &worker.block.scale[tile.cells.begin], n_cells, tile.genes.size(),
                  own.slopes.data());
  } else {
    terms.mu = softmax_[worker.thread].means(worker, tile.own_panel, tile.cells);
  }

  const double log_likelihood = weight * likelihood_and_gradients(terms, own.nonzeros);
  if (!worker.wants_gradient()) return log_likelihood;

  if (softmax_.empty()) {
    multiply_tiles(terms.mu, own.slopes.data(), n_cells);
    backward(worker, layout_.scale_head, tile, terms.mu, own.scale_gradient);
  } else {
    softmax_[worker.thread].note_gradient(tile.own_panel, tile.cells);
  }
  own.dispersions.collect_gradient(worker, tile.panel, tile.group);
  if (layout_.dropout_head) backward(worker, *layout_.dropout_head, tile, terms.pi, own.dropout_gradient);
  if (layout_.dispersion_head) {
    backward(worker, *layout_.dispersion_head, tile, own.dispersions.head_gradient(),
             own.dispersion_gradient);
  }
  return log_likelihood;
}

double GeneHeads::run(const Worker& worker, const Transposed& counts) {
  Share& own = shares_[worker.thread];
  list_panels(worker);
  worker.meet(Phase::hidden_layers);
  if (worker.wants_gradient()) {
    if (!is_frozen_)
      own.input_by_unit.build(input_.rows(worker.all_cells()), {0, layout_.scale_head.matrix.rows});
    std::ranges::fill(own.input_gradients, 0);
    worker.clock.charge(Phase::head_products);
  }
  if (layout_.options.gene_likelihood != Likelihood::poisson) own.dispersions.start_block(worker);

  SoftmaxShare* const softmax = softmax_.empty() ? nullptr : &softmax_[worker.thread];
  if (softmax != nullptr) {
    for_each_tile(worker, [&](const Tile& tile) {
      forward(worker, layout_.scale_head, tile, softmax->logits(tile.own_panel, tile.cells),
              {softmax->next_tiles(tile.own_panel, tile.cells)[0]});
      softmax->exponentiate(tile.own_panel, tile.cells, tile.genes.size(),
                            worker.pass.genes.weight(tile.panel));
    });
    softmax->normalize(worker, std::ssize(own.panels), softmax_);
  }

  double reconstruction = 0;
  for_each_tile(worker, [&](const Tile& tile) { reconstruction -= score(worker, tile, counts); });
  if (!worker.wants_gradient()) return reconstruction;

  if (softmax != nullptr) {
    softmax->sum_gradients(worker, softmax_);
    for_each_tile(worker, [&](const Tile& tile) {
      backward(worker, layout_.scale_head, tile, softmax->logit_gradient(tile.own_panel, tile.cells),
               own.scale_gradient, softmax->next_tiles(tile.own_panel, tile.cells));
    });
  }
  worker.meet(Phase::likelihood);

  const Range entries = input_.entries_of(worker.cells());
  const auto total = slice(input_.gradients(), entries);
  std::ranges::fill(total, 0);
  for (const Share& share : shares_)
    add_row(share.input_gradients.data() + entries.begin, entries.size(), total.data());
  worker.clock.charge(Phase::head_products);
  return reconstruction;
}

}  // namespace syncyte::cpu
