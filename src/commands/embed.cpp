#include "commands/embed.hpp"

#include <cmath>
#include <numeric>

#include "core/stopwatch.hpp"
#include "core/text.hpp"
#include "inference/expression/group_table.hpp"
#include "inference/expression/minified.hpp"
#include "inference/label_outputs.hpp"
#include "inference/latent_encoder.hpp"
#include "inference/model_job.hpp"
#include "io/write/h5ad_writer.hpp"

namespace syncyte {
namespace {

void check_embedding(const EmbedRequest& request) {
  if (request.minify && request.normalized)
    refuse("--minify leaves X empty, and --normalized fills it. Give one of them.");
}

// totalVI's proteins are always decoded.
void check_decoding(const EmbedRequest& request, const Model& model) {
  ExpressionOptions of_genes = request.expression;
  if (model.registry.proteins.size() > 0) {
    if (request.minify) refuse("Only the models without proteins can minify. Leave out --minify.");
    of_genes.transform_batch.clear();
    of_genes.n_samples = ExpressionOptions().n_samples;
  }
  if (!request.normalized && of_genes != ExpressionOptions()) {
    refuse(
        "--gene-list, --transform-batch, --library-size, --n-samples and --groupby describe decoded "
        "expression. Give --normalized too, or leave them out.");
  }
}

ColumnNeeds needs_of(const EmbedRequest& request, const Model& model) {
  const bool encodes = model.options.encode_covariates;
  const bool decodes = request.normalized || model.registry.proteins.size() > 0;
  return {.batch = encodes || (decodes && request.expression.transform_batch.empty()),
          .covariates = encodes || decodes,
          .size_factor = request.normalized && !request.expression.library_size,
          .other_cure = encodes ? "" : ", or decode as a batch that it knows with --transform-batch"};
}

// One pass over the cells. Nothing that it holds grows with their number.
class Embedding {
 public:
  Embedding(const EmbedRequest& request, ModelJob& job)
      : request_(request),
        job_(job),
        columns_(job.dataset.obs(), job.model, job.options, needs_of(request, job.model), job.world) {
    columns_.require_known_panels(job.dataset, job.world);
    agree(job.world, [&] {
      if (request.normalized || n_proteins() > 0)
        decoder_.emplace(job.model, request.expression, request.seed, request.data.encoding,
                         job.context.reporter);
      if (request.minify && job.evaluators.layout().draws_library())
        refuse("scvi-tools cannot minify a model that infers its library sizes. Leave out --minify.");
    });
  }

  void write_cells() {
    const Model& model = job_.model;
    const Index n_cells = job_.dataset.n_cells();
    const Index width = (request_.minify ? 5 : 1) * model.options.n_latent + model.options.n_classes +
                        n_genes() + 2 * n_proteins();
    announce(n_cells, "cell", width);
    on_first_rank(job_.world, [&] {
      Hdf5Node root = create_h5ad(job_.out.pending());
      lay_out(root);
      root.close();
    });
    SharedOutput out(job_.out.pending(), job_.world);
    const LatentSummary summary(model.options, model.seed);
    for_each_slab([&](EncodedSlab& slab) {
      if (model.is_scanvi()) write_predictions(out, job_.evaluators, slab.cells, slab.posteriors.means);
      if (request_.minify) write_minified(out, model, slab);
      for_each_decoded(slab, [&](Range cells) {
        for (const Decoded& array : decoded_arrays()) out.write<float>(array.path, cells, *array.values);
      });
      summary.apply(slab.posteriors.means, slab.posteriors.variances, job_.team);
      out.write<float>("obsm/" + latent_key(model.options), slab.cells, slab.posteriors.means);
    });
    out.close();
  }

  void write_group_means() {
    const GroupTable table(job_.dataset.obs(), request_.expression.groupby, job_.world,
                           job_.context.reporter);
    const Index need = table.rows() * (n_genes() + 2 * n_proteins()) * Index{sizeof(double)};
    const Index budget = table_budget(request_.running, job_.context.cluster);
    agree(job_.world, [&] {
      if (need <= budget) return;
      refuse(
          "The means of {} need {} on each rank, and it has {}. Choose fewer genes with --gene-list, or "
          "fewer groups.",
          counted(table.rows(), "group"), format_bytes(need), format_bytes(budget));
    });
    announce(table.rows(), "group", n_genes());
    const std::vector<Decoded> arrays = decoded_arrays();
    std::map<std::string, std::vector<double>> means;
    for (const Decoded& array : arrays) means[array.path].resize(table.rows() * array.width);
    std::vector<std::int32_t> rows;
    for_each_slab([&](EncodedSlab& slab) {
      rows.resize(slab.cells.size());
      agree(job_.world, [&] { table.read_rows(slab.cells, rows); });
      for_each_decoded(slab, [&](Range cells) {
        for (const auto& [path, n, values] : arrays) {
          std::vector<double>& sums = means[path];
          for (Index i = 0; i < cells.size(); ++i) {
            const Index row = rows[cells.begin - slab.cells.begin + i];
            if (row < 0) continue;
            const double weight = 1 / static_cast<double>(table.n_cells(row));
            for (Index j = 0; j < n; ++j) sums[row * n + j] += weight * (*values)[i * n + j];
          }
        }
      });
    });
    for (auto& [path, sums] : means) job_.world.combine_each(std::span(sums), Combine::sum);
    on_first_rank(job_.world, [&] {
      Hdf5Node root = create_h5ad(job_.out.pending());
      table.write_obs(root);
      write_genes(root);
      if (n_proteins() > 0) add_dictionary(root, "obsm");
      lay_out_decoded(root, table.rows());
      for (const auto& [path, sums] : means) root[path].write<double>({0, table.rows()}, sums);
      root.close();
    });
  }

 private:
  Index n_genes() const { return request_.normalized ? std::ssize(decoder_.value().genes()) : 0; }
  Index n_proteins() const { return job_.model.registry.proteins.size(); }

  // An array of the output, and its rows for the cells that were decoded last.
  struct Decoded {
    std::string path;
    Index width;
    const std::vector<float>* values;
  };
  std::vector<Decoded> decoded_arrays() const {
    std::vector<Decoded> all{
        {"X", n_genes(), &expression_},
        {"obsm/denoised_protein", n_proteins(), &proteins_.denoised},
        {"obsm/protein_foreground_probability", n_proteins(), &proteins_.foreground_probability}};
    std::erase_if(all, [](const Decoded& array) { return array.width == 0; });
    return all;
  }

  void lay_out_decoded(const Hdf5Node& root, Index rows) const {
    for (const Decoded& array : decoded_arrays()) add_dense(root, array.path, rows, array.width);
    if (n_proteins() > 0)
      set_encoding(add_dictionary(root, "uns").add_texts("protein_names", job_.model.registry.proteins.names),
                   "string-array", "0.2.0");
  }

  void announce(Index rows, std::string_view noun, Index width) const {
    const Index bytes = rows * width * Index{sizeof(float)};
    if (request_.normalized) {
      job_.context.reporter.say(fmt::format("The output will have {} x {}: {}, besides obs.",
                                            counted(rows, noun), counted(n_genes(), "gene"),
                                            format_bytes(bytes)));
    }
    on_first_rank(job_.world, [&] { require_room(job_.out.folder(), bytes, "--out"); });
  }

  void write_genes(const Hdf5Node& root) const {
    const std::vector<std::string>& genes = decoder_ ? decoder_->genes() : job_.model.registry.genes;
    table_index(add_table(root, "var", std::ssize(genes))).write_texts(0, genes);
  }

  void lay_out(const Hdf5Node& root) const {
    const Model& model = job_.model;
    const Index n_cells = job_.dataset.n_cells();
    Reporter& reporter = job_.context.reporter;
    job_.dataset.write_obs(root, reporter);
    write_genes(root);
    add_dense(add_dictionary(root, "obsm"), latent_key(model.options), n_cells, model.options.n_latent);
    if (model.is_scanvi()) lay_out_predictions(root, model, n_cells, reporter);
    if (request_.minify) lay_out_minified(root, model, n_cells, reporter);
    lay_out_decoded(root, n_cells);
  }

  // Both call their visitor equally often on all ranks, so it may be collective.
  void for_each_slab(const std::function<void(EncodedSlab&)>& visit) {
    EncodedSlab slab;
    read_in_order(
        job_.dataset, cached_slab_work(job_.team), "Embedding", job_.context, [&](const CountSlab& counts) {
          slab.cells = counts.cells;
          agree(job_.world, [&] {
            ModelColumns::Values& columns = slab.columns;
            columns_.read(slab.cells, columns);
            columns.proteins.resize(slab.cells.size() * n_proteins());
            if (n_proteins() > 0) job_.digest += job_.dataset.proteins()->read(slab.cells, columns.proteins);
            job_.evaluators.encode({counts.offsets, counts.genes, counts.counts},
                                   {columns.codes, columns.continuous, columns.proteins}, slab.posteriors);
          });
          job_.digest += counts.digest(job_.team);
          slab.library_sizes.resize(request_.minify || decoder_ ? slab.cells.size() : 0);
          for (Index i = 0; float& size : slab.library_sizes) {
            const std::span<const float> row = counts.row(i++).counts;
            size = static_cast<float>(std::accumulate(row.begin(), row.end(), 0.0));
          }
          if (job_.stored.any()) agree(job_.world, [&] { take_stored(slab); });
          visit(slab);
        });
  }

  void take_stored(EncodedSlab& slab) {
    std::vector<Index> cells(slab.cells.size());
    std::iota(cells.begin(), cells.end(), slab.cells.begin);
    const bool needs_sizes = request_.minify || (decoder_ && !request_.expression.library_size);
    job_.digest +=
        job_.stored.replace(cells, slab.posteriors, needs_sizes ? slab.library_sizes : std::span<float>());
  }

  void for_each_decoded(const EncodedSlab& slab, const std::function<void(Range)>& visit) {
    if (!decoder_) return;
    const Index width = n_genes() + 2 * n_proteins();
    const Index piece_cells =
        job_.evaluators.gpu() != nullptr
            ? std::min(job_.evaluators.max_gpu_draws(), std::max<Index>(32, (1 << 22) / width))
            : job_.team.size() * std::clamp<Index>((1 << 21) / width, 32, 512);
    const Range all{0, slab.cells.size()};
    for (Index i = 0, n = job_.world.combine(all.pieces(piece_cells), Combine::max); i < n; ++i) {
      const Range piece = all.piece(i, piece_cells);
      if (n_genes() > 0) decoder_->decode(job_.evaluators, slab, piece, expression_);
      if (n_proteins() > 0) decoder_->decode_proteins(job_.evaluators, slab, piece, proteins_);
      visit({slab.cells.begin + piece.begin, slab.cells.begin + piece.end});
    }
  }

  const EmbedRequest& request_;
  ModelJob& job_;
  ModelColumns columns_;
  std::optional<ExpressionDecoder> decoder_;
  std::vector<float> expression_;
  ExpressionDecoder::Proteins proteins_;
};

}  // namespace

void embed(const EmbedRequest& request, const Cluster& cluster, Reporter& reporter) {
  const Stopwatch watch;
  agree(cluster.world, [&] { check_embedding(request); });
  const ExpressionOptions& expression = request.expression;
  Index n_cells = 0;
  run_model_job(request,
                {OutputKind::h5ad, expression.groupby, expression.gene_list, request.normalized, 0,
                 [&](const Model& model) { check_decoding(request, model); }},
                cluster, reporter, [&](ModelJob& job) {
                  Embedding embedding(request, job);
                  expression.groupby.empty() ? embedding.write_cells() : embedding.write_group_means();
                  n_cells = job.dataset.n_cells();
                });
  reporter.say(fmt::format("Embedded {} into {} in {}, at {} cells/s.", counted(n_cells, "cell"),
                           printable(request.out), format_duration(watch.seconds()),
                           with_commas(std::llround(static_cast<double>(n_cells) / watch.seconds()))));
}

}  // namespace syncyte
