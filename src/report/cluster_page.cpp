#include "report/cluster_page.hpp"

#include <cmath>
#include <nlohmann/json.hpp>

#include "atlas/labels/categories.hpp"
#include "core/random.hpp"
#include "report/page_frame.hpp"
#include "report/whole_picture.hpp"

namespace syncyte {
namespace {

// Over all resolutions.
constexpr Index most_listed_clusters = 1000;
constexpr Index most_batches_in_a_bar = 20;

ColourColumn colour_column(const std::string& key, ColumnUse use, const Column& column) {
  if (column.is_categorical())
    return {key, use, column.categories(),
            [column](Range cells, std::span<std::int32_t> codes) { column.read_codes(cells, codes); }};
  static const std::array<Category, 2> booleans{false, true};
  return {key, use, booleans, [column](Range cells, std::span<std::int32_t> codes) {
            std::ranges::transform(column.read(cells), codes.begin(), [](const auto& value) {
              return value ? static_cast<std::int32_t>(*value == Category(true)) : -1;
            });
          }};
}

NumberColumn number_column(const std::string& key, const Column& column) {
  return {key, [column](Range cells, std::span<float> numbers) {
            std::ranges::transform(column.read(cells), numbers.begin(), [](const auto& value) {
              return static_cast<float>(value ? as_number(*value).value_or(NAN) : NAN);
            });
          }};
}

// For each of the first clusters: its name, its cells, how many batches it has, and the largest of those,
// each as a place in `named` and its cells. `named` gains the batches' codes as they come.
Json make_up_json(const ColourColumn& clusters, const CellGroups& batches, Index n_cells, Index most_clusters,
                  std::map<std::int32_t, Index>& named) {
  std::vector<std::int32_t> codes(n_cells);
  clusters.read_codes({0, n_cells}, codes);
  std::vector<std::vector<std::int32_t>> members(std::min(most_clusters, std::ssize(clusters.categories)));
  for (Index cell = 0; cell < n_cells; ++cell) {
    if (codes[cell] >= 0 && codes[cell] < std::ssize(members))
      members[codes[cell]].push_back(batches.codes.size() > 0 ? batches.codes[cell] : -1);
  }
  Json rows = Json::array();
  std::vector<Index> counts(batches.column.categories.size());
  for (std::size_t i = 0; i < members.size(); ++i) {
    std::vector<std::int32_t> present;
    for (const std::int32_t batch : members[i]) {
      if (batch >= 0 && counts[batch]++ == 0) present.push_back(batch);
    }
    std::ranges::sort(present, {}, [&](std::int32_t batch) { return std::pair{-counts[batch], batch}; });
    Json parts = Json::array();
    for (const std::int32_t batch : present) {
      if (std::ssize(parts) < most_batches_in_a_bar)
        parts.push_back({named.try_emplace(batch, std::ssize(named)).first->second, counts[batch]});
      counts[batch] = 0;
    }
    rows.push_back({{"name", shortened_name(to_text(clusters.categories[i]))},
                    {"cells", members[i].size()},
                    {"batches", present.size()},
                    {"parts", parts}});
  }
  return {{"key", clusters.key}, {"n_clusters", clusters.categories.size()}, {"rows", rows}};
}

Json clusters_json(std::span<const ColourColumn> clusterings, const CellGroups& batches, Index n_cells) {
  Json json{{"clusterings", Json::array()}, {"batches", Json::array()}};
  std::map<std::int32_t, Index> named;
  for (const ColourColumn& column : clusterings)
    json["clusterings"].push_back(
        make_up_json(column, batches, n_cells, most_listed_clusters / std::ssize(clusterings), named));
  // Their whole names are in the picture's legend.
  const std::size_t most_bytes = std::clamp<std::size_t>(200'000 / (named.size() + 1), 10, 400);
  for (const auto [code, place] : named)
    json["batches"][place] = {{"code", code},
                              {"name", shortened_name(to_text(batches.column.categories[code]), most_bytes)}};
  return json;
}

}  // namespace

Json cluster_page(const Json& facts, const std::filesystem::path& latent, const CellGroups& batches,
                  Index seed, std::vector<NumberColumn> genes) {
  const Hdf5Node root = Hdf5Node::open(latent);
  const Hdf5Node obs = root["obs"];
  const Index n_cells = facts.at("cells");
  std::vector<ColourColumn> categorical;
  for (const Json& clustering : facts.at("clusterings")) {
    const std::string key = clustering.at("key");
    categorical.push_back(colour_column(key, ColumnUse::cluster, Column(obs[key], n_cells)));
  }
  Json data{{"run", facts}, {"clusters", clusters_json(categorical, batches, n_cells)}};
  data["run"].erase("identity");
  if (!root["obsm"].has("X_umap") || root["obsm/X_umap"].shape()[1] != 2) return data;

  if (batches.codes.size() > 0) {
    categorical.push_back({batches.column.key, ColumnUse::batch, batches.column.categories,
                           [&](Range cells, std::span<std::int32_t> codes) {
                             std::ranges::copy(slice(batches.codes.values(), cells), codes.begin());
                           }});
  }
  std::vector<NumberColumn> numbers = std::move(genes);
  std::vector<std::string> keys = obs.texts_attribute("column-order");
  std::ranges::stable_partition(keys, [](const auto& key) { return !key.starts_with("pct_counts_in_top_"); });
  std::ranges::stable_sort(keys, std::greater(), likeness_to_cell_type);
  for (const std::string& key : keys) {
    if (std::ranges::count(categorical, key, &ColourColumn::key) > 0) continue;
    const Column column(obs[key], n_cells);
    if (column.is_categorical() && column.categories().size() == 1) continue;
    if (column.is_categorical() || column.kind() == ValueKind::boolean) {
      categorical.push_back(colour_column(key, ColumnUse::other, column));
    } else if (column.kind() != ValueKind::text && !(key.starts_with("log1p_") && obs.has(key.substr(6)))) {
      numbers.push_back(number_column(key, column));
    }
  }
  std::vector<PlanePoint> layout(n_cells);
  root["obsm/X_umap"].read<float>({0, n_cells}, {&layout[0].x, 2 * layout.size()});
  // Only a UMAP that came with the input can lack cells.
  if (std::ranges::all_of(layout,
                          [](PlanePoint place) { return std::isfinite(place.x) && std::isfinite(place.y); }))
    data["atlas"] = whole_picture(layout, categorical, numbers, derive_key(seed, Purpose::embedding, 2));
  return data;
}

}  // namespace syncyte
