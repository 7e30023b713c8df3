// The embedding that integrates nothing, against which the runs are scored.
#include <cmath>

#include "atlas/columns/annotations.hpp"
#include "commands/compare/compared_cells.hpp"
#include "core/random.hpp"
#include "parallel/agreement.hpp"
#include "statistics/principal_components.hpp"
#include "store/records.hpp"
#include "training/run/record_parts.hpp"

namespace syncyte {
namespace {

// scanpy's defaults, and those of its tutorials.
constexpr Index baseline_components = 50;
constexpr double baseline_target_sum = 1e4;

struct CountsPlace {
  std::vector<std::string> inputs;
  DataOptions data;
};

// As the run's record has it.
CountsPlace place_of_counts(const std::string& run, const Communicator& world) {
  CountsPlace place;
  std::error_code unseen;
  if (!world.all(std::filesystem::exists(std::filesystem::path(run) / "model.h5", unseen))) return place;
  read_record(run, world, [&](const Json& record) {
    const Json& options = record.at("options");
    place.inputs = options.at("data").get<std::vector<std::string>>();
    const auto text = [&](const char* name) {
      return options.contains(name) && options[name].is_string() ? options[name].get<std::string>() : "";
    };
    place.data = {.layer = text("layer"),
                  .use_raw = options.value("use_raw", false),
                  .modality = text("modality"),
                  .genome = text("genome"),
                  .genes_in = text("genes_in"),
                  .join = from_name<Join>(text("join")).value_or(Join::inner),
                  .gene_key = text("gene_key"),
                  .index_unique = text("index_unique"),
                  .encoding = text("encoding")};
  });
  return place;
}

bool is_gone(const std::string& input) {
  std::error_code unseen;
  return !is_remote(input) && !std::filesystem::exists(input, unseen) &&
         !(input.starts_with('@') && std::filesystem::exists(input.substr(1), unseen));
}

// On the first rank, a record for each of the run's `rows` that the counts have, keyed by its place among
// them.
Bytes read_sampled(const Dataset& counts, std::span<const Index> rows, const DataContext& context) {
  const Cluster& cluster = context.cluster;
  const CellSelection& all = counts.obs().selection();
  const Annotations& run = *counts.obs().annotations().back();
  const CellMarks marks(cluster, all.size(), "marks on the cells");
  const Range own = Range{0, all.size()}.part(cluster.node.rank(), cluster.node.size());
  for (Index cell = own.begin; cell < own.end; ++cell)
    marks[cell] = std::ranges::binary_search(rows, run.entry_of(all.row(cell))) ? 1 : 0;
  marks.publish();
  const CellSelection sampled = all.narrowed(marks, cluster);

  Bytes records;
  Bytes payload;
  RowReader({counts.inputs(), sampled, counts.genes().places}, cluster, context.team)
      .read_all(cached_slab_work(context.team), "Reading", context.reporter, [&](const RowSlab& slab) {
        for (std::size_t i = 0; i < slab.cells.size(); ++i) {
          payload.clear();
          append(payload, bytes_of(slab.rows[i].genes));
          append(payload, bytes_of(slab.rows[i].counts));
          const Index row = run.entry_of(sampled.row(slab.cells[i]));
          append_record(records, {std::ranges::lower_bound(rows, row) - rows.begin(), payload});
        }
      });
  std::vector<ByteView> outgoing(cluster.world.size());
  outgoing[0] = records;
  Bytes gathered;
  cluster.world.exchange(outgoing, gathered);
  return gathered;
}

CsrRows log_normalized(ByteView records) {
  CsrRows rows{.offsets = {0}};
  for (const Record& record : sorted_records(records)) {
    ByteReader in(record.payload);
    const Index n = std::ssize(record.payload) / 8;
    for (Index i = 0; i < n; ++i) rows.genes.push_back(in.value<std::int32_t>());
    for (Index i = 0; i < n; ++i) rows.values.push_back(in.value<float>());
    rows.offsets.push_back(rows.offsets.back() + n);
    const std::span<float> values = std::span(rows.values).last(n);
    const auto scale = static_cast<float>(baseline_target_sum / total_of({{}, values}));
    for (float& value : values) value = std::log1p(scale * value);
  }
  return rows;
}

}  // namespace

std::optional<ComparedEmbedding> unintegrated_cells(const CompareRequest& request, const std::string& run,
                                                    const Dataset& first, std::span<const Index> rows,
                                                    const DataContext& context) {
  const Communicator& world = context.cluster.world;
  CountsPlace place = place_of_counts(run, world);
  if (!request.counts.empty()) place.inputs = request.counts;
  if (request.counts.empty() &&
      !world.all(!place.inputs.empty() && std::ranges::none_of(place.inputs, is_gone))) {
    context.reporter.warn(
        fmt::format("The counts that {} came from are not at hand, so there is no unintegrated "
                    "baseline, and no PCR comparison. Give them with --counts.",
                    printable(run)));
    return std::nullopt;
  }
  DataOptions& data = place.data;
  data.obs = table_at(run);
  if (!request.data.layer.empty() || request.data.use_raw)
    std::tie(data.layer, data.use_raw) = std::tie(request.data.layer, request.data.use_raw);
  agree(world, [&] { data.model_genes = first.inputs().stored_genes(0).names(""); });
  Reporter silence;
  const Dataset counts(
      place.inputs, data,
      {context.cluster, context.team, silence, context.scratch, context.max_memory, context.watch});
  Bytes bytes = read_sampled(counts, rows, context);

  const Index n_genes = std::ssize(counts.gene_names());
  ComparedEmbedding baseline{"Unintegrated (PCA)",
                             std::min({baseline_components, n_genes, std::ssize(rows) - 1})};
  baseline.values.resize(rows.size() * baseline.width);
  on_first_rank(world, [&] {
    const CsrRows levels = log_normalized(std::exchange(bytes, {}));
    if (levels.offsets.size() != rows.size() + 1)
      refuse("{} lacks some cells of {}. Give --counts the run's inputs, or give --no-baseline.",
             counts.inputs().name(), printable(run));
    baseline.values = principal_components(levels, n_genes, baseline.width,
                                           derive_key(request.seed, Purpose::embedding), context.team);
  });
  world.merge(writable_bytes_of(std::span(baseline.values)));
  return baseline;
}

}  // namespace syncyte
