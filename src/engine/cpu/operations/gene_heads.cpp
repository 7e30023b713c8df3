#include "engine/cpu/operations/gene_heads.hpp"

#include "engine/cpu/kernels/links.hpp"

namespace syncyte::cpu {

GeneHeads::GeneHeads(const op::ScoreCounts& spec, const Capacity& capacity, CountsByGene& counts,
                     LibraryDraw* library)
    : likelihood_(spec.likelihood),
      n_genes_(spec.scale.linear.matrix.columns),
      is_frozen_(std::ranges::all_of(
          spec.heads(), [&](const Layer& head) { return capacity.layout.is_frozen(head.linear.matrix); })),
      counts_(counts),
      library_(library),
      input_(spec.scale.linear, capacity) {
  const Index rows = spec.scale.linear.matrix.rows;
  const AlignedVector<float> tile(group_cells * panel_width);
  const auto share_of = [&](const std::optional<Layer>& layer) -> std::optional<Head> {
    if (!layer) return std::nullopt;
    Head head{layer->linear.matrix, AlignedVector<float>(rows * panel_width)};
    if (layer->batch_norm) head.norm.emplace(*layer, capacity.cells);
    return head;
  };
  for (int thread = 0; thread < capacity.threads; ++thread) {
    const Range genes = genes_of_thread(n_genes_, thread, capacity.threads);
    shares_.push_back({genes, std::vector<Index>(genes.pieces(panel_width)),
                       MapProducts(input_, capacity.cells, rows),
                       AlignedVector<float>(input_.sums_of({0, capacity.cells}).size()),
                       DispersionTable(spec, capacity.cells), NonzeroScratch(), tile, tile, tile,
                       share_of(spec.scale).value(), share_of(spec.dropout), share_of(spec.dispersion)});
    if (!capacity.layout.data.has_size_factor)
      softmax_.emplace_back(genes.pieces(panel_width), capacity.cells);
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
  const Range genes{0, n_genes_};
  const Range cells = worker.all_cells();
  for (Index i = 0; i < std::ssize(panels); ++i) {
    for (Index group = 0; group < cells.pieces(group_cells); ++group)
      visit(Tile{panels[i], i, group, cells.piece(group, group_cells), genes.piece(panels[i], panel_width)});
  }
}

const float* GeneHeads::next_weights(const Worker& worker, const Head& head, const Tile& tile) const {
  const std::vector<Index>& panels = shares_[worker.thread].panels;
  const bool is_due = tile.cells.end == worker.block.size() && tile.own_panel + 1 < std::ssize(panels);
  return is_due ? panel_of(worker.weights, head.matrix, panels[tile.own_panel + 1]).data : nullptr;
}

void GeneHeads::head_forward(const Worker& worker, Head& head, const Tile& tile, float* output,
                             const SoftmaxShare::Tiles& wanted) {
  worker.clock.charge(Phase::likelihood);
  MapProducts& products = shares_[worker.thread].products;
  if (head.norm) {
    head.norm->forward(worker, input_, products, tile.panel, tile.cells, output);
  } else {
    products.forward(input_, tile.cells, panel_of(worker.weights, head.matrix, tile.panel), panel_width,
                     {output}, {{next_weights(worker, head, tile), wanted[0], wanted[1]}});
  }
  worker.clock.charge(Phase::head_products);
}

void GeneHeads::head_backward(const Worker& worker, Head& head, const Tile& tile,
                              const float* output_gradient, const SoftmaxShare::Tiles& wanted) {
  worker.clock.charge(Phase::likelihood);
  if (!head.norm) return product_backward(worker, head, tile, output_gradient, wanted);
  const float* const of_all = head.norm->backward(worker, input_, shares_[worker.thread].products, tile.panel,
                                                  tile.cells, output_gradient);
  for (Index group = 0; of_all != nullptr && group <= tile.group; ++group) {
    const Range cells = worker.all_cells().piece(group, group_cells);
    product_backward(worker, head, {tile.panel, tile.own_panel, group, cells, tile.genes},
                     of_all + cells.begin * panel_width, wanted);
  }
}

void GeneHeads::product_backward(const Worker& worker, Head& head, const Tile& tile,
                                 const float* output_gradient, const SoftmaxShare::Tiles& wanted) {
  Share& own = shares_[worker.thread];
  const auto to_inputs = [&](const Lookahead& ahead) {
    own.products.backward(input_, tile.cells, panel_of(worker.weights, head.matrix, tile.panel), panel_width,
                          {output_gradient}, {own.input_gradients.data(), input_.sums().stride}, ahead);
  };
  const Lookahead next{{next_weights(worker, head, tile), wanted[0], wanted[1]}};
  if (is_frozen_) {
    to_inputs(next);
    return worker.clock.charge(Phase::head_products);
  }
  const Index offset = head.matrix.panel_row(tile.panel, 0);
  const Worker::Destination to = worker.destination(offset, head.gradient.data());
  to_inputs(to.ahead);
  own.products.weight_gradient(tile.group, {0, head.matrix.rows}, {output_gradient}, panel_width, to.rows,
                               to.holds_sums || tile.group > 0, next);
  worker.clock.charge(Phase::head_products);
  if (tile.cells.end == worker.block.size())
    worker.complete(offset, to.rows, std::ssize(head.gradient), Phase::head_products);
}

double GeneHeads::score(const Worker& worker, const Tile& tile) {
  Share& own = shares_[worker.thread];
  const Index n_cells = tile.cells.size();
  const float weight = worker.pass.genes.weight(tile.panel);
  LikelihoodTile terms{.likelihood = likelihood_,
                       .loss_scale = weight * worker.pass.loss_scale,
                       .cells = n_cells,
                       .counts = counts_.of(worker.thread).rows(tile.group, tile.genes),
                       .mu = own.mu.data(),
                       .pi = own.pi.data()};
  const auto next = softmax_.empty() ? SoftmaxShare::Tiles{}
                                     : softmax_[worker.thread].next_tiles(tile.own_panel, tile.cells);
  terms.ahead = {{next[0], next[1]}};
  if (own.dropout) head_forward(worker, *own.dropout, tile, terms.pi, next);
  if (own.dispersion) head_forward(worker, *own.dispersion, tile, own.dispersions.head_output());
  if (terms.likelihood != Likelihood::poisson) own.dispersions.attach(worker, tile.panel, tile.group, terms);
  if (softmax_.empty()) {
    head_forward(worker, own.scale, tile, terms.mu);
    softplus_rows(terms.mu, &worker.block.scale[tile.cells.begin], n_cells, tile.genes.size(),
                  own.slopes.data());
  } else {
    const float* const sizes = library_ != nullptr ? library_->sizes() : worker.block.scale.data();
    terms.mu = softmax_[worker.thread].means(sizes, tile.own_panel, tile.cells);
  }

  const double log_likelihood = weight * likelihood_and_gradients(terms, own.nonzeros);
  if (!worker.wants_gradient()) return log_likelihood;

  if (softmax_.empty()) {
    multiply_tiles(terms.mu, own.slopes.data(), n_cells);
    head_backward(worker, own.scale, tile, terms.mu);
  } else {
    softmax_[worker.thread].note_gradient(tile.own_panel, tile.cells);
  }
  own.dispersions.collect_gradient(worker, tile.panel, tile.group);
  if (own.dropout) head_backward(worker, *own.dropout, tile, terms.pi);
  if (own.dispersion) head_backward(worker, *own.dispersion, tile, own.dispersions.head_gradient());
  return log_likelihood;
}

// Of the worker's own cells, over all threads' genes.
void GeneHeads::collect_gradients(const Worker& worker) {
  const Range cells = worker.cells();
  const Range sums = input_.sums_of(cells);
  float* const total = input_.sums().row(cells.begin);
  std::fill_n(total, sums.size(), 0.0F);
  for (const Share& share : shares_) add_row(share.input_gradients.data() + sums.begin, sums.size(), total);
  input_.finish_sums(cells);
  if (library_ != nullptr)
    std::ranges::copy(slice(softmax_[worker.thread].total_gradient(), cells),
                      library_->log_gradients() + cells.begin);
  worker.clock.charge(Phase::head_products);
}

void GeneHeads::forward(const Turn& turn, LossTerms& terms) {
  const Worker& worker = turn.own;
  counts_.sort(worker);
  Share& own = shares_[worker.thread];
  list_panels(worker);
  worker.meet(Phase::hidden_layers);
  if (worker.wants_gradient()) {
    if (!is_frozen_) own.products.transpose(input_, worker.block.size(), {0, own.scale.matrix.rows});
    std::ranges::fill(own.input_gradients, 0);
    worker.clock.charge(Phase::head_products);
  }
  if (likelihood_ != Likelihood::poisson) own.dispersions.start_block(worker);

  SoftmaxShare* const softmax = softmax_.empty() ? nullptr : &softmax_[worker.thread];
  if (softmax != nullptr) {
    for_each_tile(worker, [&](const Tile& tile) {
      head_forward(worker, own.scale, tile, softmax->logits(tile.own_panel, tile.cells),
                   {softmax->next_tiles(tile.own_panel, tile.cells)[0]});
      softmax->exponentiate(tile.own_panel, tile.cells, tile.genes.size(),
                            worker.pass.genes.weight(tile.panel));
    });
    softmax->normalize(worker, std::ssize(own.panels), softmax_);
  }

  double reconstruction = 0;
  for_each_tile(worker, [&](const Tile& tile) { reconstruction -= score(worker, tile); });
  terms.reconstruction += reconstruction;
  if (!worker.wants_gradient()) return;

  if (softmax != nullptr) {
    softmax->sum_gradients(worker, softmax_);
    for_each_tile(worker, [&](const Tile& tile) {
      head_backward(worker, own.scale, tile, softmax->logit_gradient(tile.own_panel, tile.cells),
                    softmax->next_tiles(tile.own_panel, tile.cells));
    });
  }
  worker.meet(Phase::likelihood);
  collect_gradients(worker);
}

}  // namespace syncyte::cpu
