#include "network/tensors.hpp"

#include <fmt/ranges.h>

#include <cmath>
#include <functional>
#include <numeric>

#include "core/error.hpp"
#include "core/random.hpp"

namespace syncyte {
namespace {

// One of scvi-tools' tensors, and where its elements are in the weights or the running statistics.
struct TensorPlace {
  std::string name;
  std::vector<Index> shape;
  std::function<Index(Index, Index)> position;  // of element [i, j]; j is 0 in a vector
  InitialValue start;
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

// From a module's output to its column of the matrix.
auto column_finder(const NetworkPlan& plan, const Module& module) {
  return [&plan, first = module.columns.begin, is_gene = module.columns_are_genes](Index output) {
    return is_gene ? plan.place_of_gene(output) : first + output;
  };
}

void add_places(Places& places, const NetworkPlan& plan, const Module& module, const Linear& linear) {
  const Index n_inputs = linear.matrix.rows - 1;
  const InitialValue start{.uniform_bound = 1 / std::sqrt(static_cast<float>(n_inputs))};
  const auto column = column_finder(plan, module);
  const auto weight = [&plan, linear, column](Index output, Index input) {
    if (input < linear.n_genes) input = plan.place_of_gene(input);
    return linear.matrix.at(input < linear.bias_row() ? input : input + 1, column(output));
  };
  const auto bias = [=](Index output, Index) { return linear.matrix.at(linear.bias_row(), column(output)); };
  places.push_back({module.name + ".weight", {module.columns.size(), n_inputs}, weight, start});
  if (linear.has_bias) places.push_back({module.name + ".bias", {module.columns.size()}, bias, start});
}

void add_places(Places& places, const NetworkPlan& plan, const Module& module, const BatchNorm& norm) {
  const Index width = module.columns.size();
  const auto column = column_finder(plan, module);
  const auto affine = [&](Index row) {
    return [=](Index unit, Index) { return norm.affine.at(row, column(unit)); };
  };
  const auto running = [&](Index first) {
    return [=](Index unit, Index) { return norm.statistics + first + column(unit); };
  };
  places.push_back({module.name + ".weight", {width}, affine(0), {.constant = 1}});
  places.push_back({module.name + ".bias", {width}, affine(1), {}});
  places.push_back({module.name + ".running_mean", {width}, running(0), {}, true});
  places.push_back({module.name + ".running_var", {width}, running(width), {.constant = 1}, true});
}

void add_places(Places& places, const NetworkPlan& plan, const Module& module, const LookUp& table) {
  const Matrix matrix = table.matrix;
  TensorPlace& place =
      places.emplace_back(TensorPlace{module.name,
                                      {matrix.rows, matrix.columns},
                                      [matrix](Index row, Index i) { return matrix.at(row, i); },
                                      table.start});
  if (!table.is_transposed) return;
  place.shape = {matrix.columns, matrix.rows};
  if (table.is_vector) place.shape.pop_back();
  place.position = [matrix, column = column_finder(plan, module)](Index i, Index row) {
    return matrix.at(row, column(i));
  };
}

// They borrow the plan.
Places tensor_places(const NetworkPlan& plan) {
  Places places;
  for (const Module& module : plan.modules)
    std::visit([&](const auto& weights) { add_places(places, plan, module, weights); }, module.weights);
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

void put_tensor(const TensorPlace& place, std::span<const Tensor> tensors, std::span<float> buffer) {
  const Tensor& tensor = tensor_for(place, tensors);
  place.for_each([&](Index element, Index position) { buffer[position] = tensor.values[element]; });
}

// Calls set(element, position, initial value) for the whole tensor.
template <class Set>
void draw(const TensorPlace& place, std::uint64_t seed, const Set& set) {
  std::uint64_t name_hash = 0xCBF29CE484222325U;  // FNV-1a
  for (const char letter : place.name)
    name_hash = (name_hash ^ static_cast<unsigned char>(letter)) * 0x100000001B3U;
  RandomStream stream(derive_key(seed, Purpose::initial_weights), static_cast<Index>(name_hash));
  const InitialValue start = place.start;
  place.for_each([&](Index element, Index position) {
    set(element, position,
        start.normal ? stream.normal() : start.constant + start.uniform_bound * (2 * stream.uniform() - 1));
  });
}

}  // namespace

void initialize_weights(const NetworkPlan& plan, std::uint64_t seed, std::span<float> weights) {
  std::ranges::fill(weights, 0);
  for (const auto& place : tensor_places(plan)) {
    if (!place.is_statistic)
      draw(place, seed, [&](Index, Index position, float value) { weights[position] = value; });
  }
}

void initialize_statistics(const NetworkPlan& plan, std::span<float> statistics) {
  for (const auto& place : tensor_places(plan)) {
    if (place.is_statistic)
      place.for_each([&](Index, Index position) { statistics[position] = place.start.constant; });
  }
}

std::vector<Tensor> to_tensors(const NetworkPlan& plan, std::span<const float> weights,
                               std::span<const float> statistics) {
  std::vector<Tensor> tensors;
  for_each_tensor_piece(plan, weights, statistics, [&](const Tensor& piece, Range rows) {
    if (rows.begin == 0) {
      const Index size = std::reduce(piece.shape.begin(), piece.shape.end(), Index{1}, std::multiplies{});
      tensors.emplace_back(Tensor{piece.name, piece.shape, {}}).values.reserve(size);
    }
    std::vector<float>& values = tensors.back().values;
    values.insert(values.end(), piece.values.begin(), piece.values.end());
  });
  return tensors;
}

void for_each_tensor_piece(const NetworkPlan& plan, std::span<const float> weights,
                           std::span<const float> statistics,
                           const std::function<void(const Tensor& piece, Range rows)>& take) {
  constexpr Index piece_elements = 1 << 15;
  for (const auto& place : tensor_places(plan)) {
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

void from_tensors(const NetworkPlan& plan, std::span<const Tensor> tensors, std::span<float> weights,
                  std::span<float> statistics) {
  std::ranges::fill(weights, 0);
  for (const auto& place : tensor_places(plan))
    put_tensor(place, tensors, place.is_statistic ? statistics : weights);
}

void overlay_tensors(const NetworkPlan& plan, std::span<const Tensor> tensors, std::span<float> weights,
                     std::span<float> statistics) {
  for (const auto& place : tensor_places(plan)) {
    if (std::ranges::count(tensors, place.name, &Tensor::name) > 0)
      put_tensor(place, tensors, place.is_statistic ? statistics : weights);
  }
}

std::vector<Tensor> needed_tensors(const NetworkPlan& plan, std::span<const Tensor> tensors) {
  std::vector<Tensor> needed;
  for (const auto& place : tensor_places(plan)) needed.push_back(tensor_for(place, tensors));
  return needed;
}

std::vector<Tensor> unused_tensors(const NetworkPlan& plan, std::uint64_t seed) {
  const Places used = tensor_places(plan);
  std::vector<Tensor> tensors;
  const NetworkPlan whole(plan.options, plan.data, true);
  for (const auto& place : tensor_places(whole)) {
    if (std::ranges::find(used, place.name, &TensorPlace::name) != used.end()) continue;
    Tensor& tensor = tensors.emplace_back(Tensor{place.name, place.shape, std::vector<float>(place.size())});
    draw(place, seed, [&](Index element, Index, float value) { tensor.values[element] = value; });
  }
  return tensors;
}

}  // namespace syncyte
