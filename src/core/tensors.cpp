#include "syncyte/core/tensors.hpp"

#include <fmt/ranges.h>

#include <cmath>
#include <functional>
#include <numeric>

#include "syncyte/core/error.hpp"
#include "syncyte/core/random.hpp"

namespace syncyte {
namespace {

// A constant, plus a uniform draw on +-`uniform_bound` or a standard normal one.
struct Start {
  float constant = 0;
  float uniform_bound = 0;
  bool normal = false;
};

// One of scvi-tools' tensors, and where its elements are in the weights or the running statistics.
struct TensorPlace {
  std::string name;
  std::vector<Index> shape;
  std::function<Index(Index, Index)> position;  // of element [i, j]; j is 0 in a vector
  Start start;
  bool is_statistic = false;

  Index size() const { return shape[0] * inner(); }
  Index inner() const { return shape.size() > 1 ? shape[1] : 1; }

  // Calls visit(element in row-major order, position in the flat buffer).
  template <class Visit>
  void for_each(const Visit& visit) const {
    for (Index i = 0; i < shape[0]; ++i) {
      for (Index j = 0; j < inner(); ++j) visit(i * inner() + j, position(i, j));
    }
  }
};

using Places = std::vector<TensorPlace>;

// As in ParameterLayout::gene_places.
using GenePlaces = std::span<const std::int32_t>;

// `genes` orders the map's inputs if it has genes among them, and otherwise its outputs.
void add_linear(Places& places, const std::string& name, const Linear& linear, Range outputs,
                GenePlaces genes = {}) {
  const Index n_inputs = linear.matrix.rows - 1;
  const Start start{.uniform_bound = 1 / std::sqrt(static_cast<float>(n_inputs))};
  const auto column = [=](Index output) -> Index {
    return linear.n_genes > 0 || genes.empty() ? outputs.begin + output : genes[output];
  };
  const auto weight = [=](Index output, Index input) {
    if (input < linear.n_genes && !genes.empty()) input = genes[input];
    return linear.matrix.at(input < linear.bias_row() ? input : input + 1, column(output));
  };
  const auto bias = [=](Index output, Index) { return linear.matrix.at(linear.bias_row(), column(output)); };
  places.push_back({name + ".weight", {outputs.size(), n_inputs}, weight, start});
  places.push_back({name + ".bias", {outputs.size()}, bias, start});
}

void add_stack(Places& places, const std::string& name, const std::vector<Layer>& layers,
               GenePlaces genes = {}) {
  for (std::size_t i = 0; i < layers.size(); ++i) {
    const Layer& layer = layers[i];
    const std::string prefix = fmt::format("{}.fc_layers.Layer {}", name, i);
    const Index width = layer.linear.matrix.columns;
    add_linear(places, prefix + ".0", layer.linear, {0, width}, i == 0 ? genes : GenePlaces());
    if (!layer.batch_norm) continue;
    const BatchNorm norm = *layer.batch_norm;
    const auto affine = [norm](Index row) {
      return [=](Index unit, Index) { return norm.affine.at(row, unit); };
    };
    const auto running = [norm](Index first) {
      return [=](Index unit, Index) { return norm.statistics + first + unit; };
    };
    places.push_back({prefix + ".1.weight", {width}, affine(0), {.constant = 1}});
    places.push_back({prefix + ".1.bias", {width}, affine(1), {}});
    places.push_back({prefix + ".1.running_mean", {width}, running(0), {}, true});
    places.push_back({prefix + ".1.running_var", {width}, running(width), {.constant = 1}, true});
  }
}

// `role` is "encoder" or "decoder".
void add_encoder(Places& places, const std::string& name, const Encoder& encoder, GenePlaces genes = {},
                 std::string_view role = "encoder") {
  const Range outputs{0, encoder.head.matrix.columns};
  add_stack(places, fmt::format("{}.{}", name, role), encoder.layers, genes);
  add_linear(places, fmt::format("{}.mean_{}", name, role), encoder.head, outputs.part(0, 2));
  add_linear(places, fmt::format("{}.var_{}", name, role), encoder.head, outputs.part(1, 2));
}

void add_class_parts(Places& places, const ClassParts& parts) {
  const Encoder& classifier = parts.classifier;
  add_stack(places, "classifier.classifier.0", classifier.layers);
  add_linear(places, classifier.layers.empty() ? "classifier.classifier.0" : "classifier.classifier.1",
             classifier.head, {0, classifier.head.matrix.columns});
  add_encoder(places, "encoder_z2_z1", parts.u_encoder);
  add_encoder(places, "decoder_z1_z2", parts.z_decoder, {}, "decoder");
}

Places tensor_places(const ParameterLayout& layout) {
  Places places;
  const Range genes{0, layout.data.n_genes};
  const GenePlaces order = layout.gene_places;
  if (layout.dispersion) {
    const Matrix matrix = *layout.dispersion;
    std::vector<Index> shape{genes.size()};
    if (layout.dispersion_column()) shape.push_back(matrix.rows);
    places.push_back({"px_r",
                      shape,
                      [matrix, order](Index gene, Index row) {
                        return matrix.at(row, order.empty() ? gene : order[gene]);
                      },
                      {.normal = true}});
  }
  if (layout.embedding) {
    const Matrix matrix = *layout.embedding;
    places.push_back({"_embeddings_dict.batch.weight",
                      {matrix.rows, matrix.columns},
                      [matrix](Index batch, Index i) { return matrix.at(batch, i); },
                      {.normal = true}});
  }
  add_encoder(places, "z_encoder", layout.z_encoder, order);
  if (layout.l_encoder) add_encoder(places, "l_encoder", *layout.l_encoder, order);
  add_stack(places, "decoder.px_decoder", layout.decoder);
  add_linear(places, "decoder.px_scale_decoder.0", layout.scale_head, genes, order);
  if (layout.dispersion_head)
    add_linear(places, "decoder.px_r_decoder", *layout.dispersion_head, genes, order);
  if (layout.dropout_head)
    add_linear(places, "decoder.px_dropout_decoder", *layout.dropout_head, genes, order);
  if (layout.scanvi) add_class_parts(places, *layout.scanvi);
  return places;
}

const Tensor& tensor_for(const TensorPlace& place, std::span<const Tensor> tensors) {
  const auto tensor = std::ranges::find(tensors, place.name, &Tensor::name);
  if (tensor == tensors.end()) refuse("it has no tensor \"{}\"", place.name);
  if (tensor->shape != place.shape || std::ssize(tensor->values) != place.size()) {
    refuse("its tensor \"{}\" has shape {}, where its options imply {}", place.name, tensor->shape,
           place.shape);
  }
  return *tensor;
}

// Calls set(element, position, initial value) for the whole tensor.
template <class Set>
void draw(const TensorPlace& place, std::uint64_t seed, const Set& set) {
  std::uint64_t name_hash = 0xCBF29CE484222325U;  // FNV-1a
  for (const char letter : place.name)
    name_hash = (name_hash ^ static_cast<unsigned char>(letter)) * 0x100000001B3U;
  RandomStream stream(derive_key(seed, Purpose::initial_weights), static_cast<Index>(name_hash));
  const Start start = place.start;
  place.for_each([&](Index element, Index position) {
    set(element, position,
        start.normal ? stream.normal() : start.constant + start.uniform_bound * (2 * stream.uniform() - 1));
  });
}

}  // namespace

void initialize_weights(const ParameterLayout& layout, std::uint64_t seed, std::span<float> weights) {
  std::ranges::fill(weights, 0);
  for (const auto& place : tensor_places(layout)) {
    if (!place.is_statistic)
      draw(place, seed, [&](Index, Index position, float value) { weights[position] = value; });
  }
}

void initialize_statistics(const ParameterLayout& layout, std::span<float> statistics) {
  for (const auto& place : tensor_places(layout)) {
    if (place.is_statistic)
      place.for_each([&](Index, Index position) { statistics[position] = place.start.constant; });
  }
}

std::vector<Tensor> to_tensors(const ParameterLayout& layout, std::span<const float> weights,
                               std::span<const float> statistics) {
  std::vector<Tensor> tensors;
  for_each_tensor_piece(layout, weights, statistics, [&](const Tensor& piece, Range rows) {
    if (rows.begin == 0) {
      const Index size = std::reduce(piece.shape.begin(), piece.shape.end(), Index{1}, std::multiplies{});
      tensors.emplace_back(Tensor{piece.name, piece.shape, {}}).values.reserve(size);
    }
    std::vector<float>& values = tensors.back().values;
    values.insert(values.end(), piece.values.begin(), piece.values.end());
  });
  return tensors;
}

void for_each_tensor_piece(const ParameterLayout& layout, std::span<const float> weights,
                           std::span<const float> statistics,
                           const std::function<void(const Tensor& piece, Range rows)>& take) {
  constexpr Index piece_elements = 1 << 15;
  for (const auto& place : tensor_places(layout)) {
    const auto buffer = place.is_statistic ? statistics : weights;
    if (buffer.empty()) continue;
    Tensor piece{place.name, place.shape, {}};
    const Range all{0, place.shape[0]};
    const Index piece_rows = std::max<Index>(1, piece_elements / place.inner());
    for (Index number = 0; number < all.pieces(piece_rows); ++number) {
      const Range rows = all.piece(number, piece_rows);
      piece.values.clear();
      for (Index i = rows.begin; i < rows.end; ++i) {
        for (Index j = 0; j < place.inner(); ++j) piece.values.push_back(buffer[place.position(i, j)]);
      }
      take(piece, rows);
    }
  }
}

void from_tensors(const ParameterLayout& layout, std::span<const Tensor> tensors, std::span<float> weights,
                  std::span<float> statistics) {
  std::ranges::fill(weights, 0);
  for (const auto& place : tensor_places(layout)) {
    const Tensor& tensor = tensor_for(place, tensors);
    const auto buffer = place.is_statistic ? statistics : weights;
    place.for_each([&](Index element, Index position) { buffer[position] = tensor.values[element]; });
  }
}

std::vector<Tensor> needed_tensors(const ParameterLayout& layout, std::span<const Tensor> tensors) {
  std::vector<Tensor> needed;
  for (const auto& place : tensor_places(layout)) needed.push_back(tensor_for(place, tensors));
  return needed;
}

std::vector<Tensor> unused_tensors(const ParameterLayout& layout, std::uint64_t seed) {
  const Places used = tensor_places(layout);
  std::vector<Tensor> tensors;
  for (const auto& place : tensor_places(ParameterLayout(layout.options, layout.data, true))) {
    if (std::ranges::find(used, place.name, &TensorPlace::name) != used.end()) continue;
    Tensor& tensor = tensors.emplace_back(Tensor{place.name, place.shape, std::vector<float>(place.size())});
    draw(place, seed, [&](Index element, Index, float value) { tensor.values[element] = value; });
  }
  return tensors;
}

}  // namespace syncyte
