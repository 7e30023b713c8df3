#include "statistics/principal_components.hpp"

#include <cmath>
#include <numeric>

#include "core/random.hpp"

namespace syncyte {
namespace {

// Vectors are kept in bands, each of which one thread multiplies.
constexpr Index band_width = 16;
constexpr Index spare_components = 30;
constexpr int subspace_rounds = 12;

using BandRow = std::array<float, band_width>;
using Bands = std::vector<std::vector<BandRow>>;  // [bands][rows]

void add_scaled(BandRow& total, float factor, const BandRow& row) {
  for (Index i = 0; i < band_width; ++i) total[i] += factor * row[i];
}

template <class Work>
Bands make_bands(Index n_bands, Index n_rows, ThreadTeam& team, const Work& work) {
  Bands bands(n_bands, std::vector<BandRow>(n_rows));
  team.run([&](int thread) {
    for (Index band = thread; band < n_bands; band += team.size()) work(band, bands[band]);
  });
  return bands;
}

// The centred matrix times the vectors.
Bands project(const CsrRows& rows, const Bands& axes, ThreadTeam& team) {
  const Index n = std::ssize(rows.offsets) - 1;
  return make_bands(std::ssize(axes), n, team, [&](Index band, std::vector<BandRow>& out) {
    BandRow mean{};
    for (Index row = 0; row < n; ++row) {
      BandRow sum{};
      for (Index i = rows.offsets[row]; i < rows.offsets[row + 1]; ++i)
        add_scaled(sum, rows.values[i], axes[band][rows.genes[i]]);
      add_scaled(mean, 1 / static_cast<float>(n), out[row] = sum);
    }
    for (BandRow& row : out) add_scaled(row, -1, mean);
  });
}

// The transposed matrix times vectors that are centred, so that it need not be.
Bands project_back(const CsrRows& rows, const Bands& scores, Index n_columns, ThreadTeam& team) {
  return make_bands(std::ssize(scores), n_columns, team, [&](Index band, std::vector<BandRow>& out) {
    for (Index row = 0; row < std::ssize(scores[band]); ++row) {
      const BandRow score = scores[band][row];
      for (Index i = rows.offsets[row]; i < rows.offsets[row + 1]; ++i)
        add_scaled(out[rows.genes[i]], rows.values[i], score);
    }
  });
}

using Columns = std::vector<std::vector<double>>;

Columns columns_of(const Bands& bands) {
  Columns columns(bands.size() * band_width);
  for (std::size_t j = 0; j < columns.size(); ++j) {
    for (const BandRow& row : bands[j / band_width]) columns[j].push_back(row[j % band_width]);
  }
  return columns;
}

double dot_of(const std::vector<double>& a, const std::vector<double>& b) {
  return std::transform_reduce(a.begin(), a.end(), b.begin(), 0.0);
}

// Gram and Schmidt's. A vector that only rounding sets apart from those before it becomes zero.
void orthonormalize(Bands& bands) {
  Columns columns = columns_of(bands);
  for (std::size_t j = 0; j < columns.size(); ++j) {
    std::vector<double>& own = columns[j];
    const double before = dot_of(own, own);
    for (const std::vector<double>& other : std::span(columns).first(j)) {
      const double along = dot_of(own, other);
      for (std::size_t i = 0; i < own.size(); ++i) own[i] -= along * other[i];
    }
    const double left = dot_of(own, own);
    const double scale = left > 1e-13 * before ? 1 / std::sqrt(left) : 0;
    for (std::size_t i = 0; i < own.size(); ++i)
      bands[j / band_width][i][j % band_width] = static_cast<float>(own[i] *= scale);
  }
}

// Jacobi's rotations, until the matrix is diagonal. Returns its eigenvectors, the largest first.
Columns eigenvectors_of(Columns matrix) {
  const std::size_t n = matrix.size();
  Columns vectors(n, std::vector<double>(n));
  for (std::size_t i = 0; i < n; ++i) vectors[i][i] = 1;
  for (int sweep = 0; sweep < 10; ++sweep) {
    for (std::size_t p = 0; p < n; ++p) {
      for (std::size_t q = 0; q < p; ++q) {
        if (matrix[p][q] == 0) continue;
        const double angle = std::atan(2 * matrix[p][q] / (matrix[p][p] - matrix[q][q])) / 2;
        const auto turn = [c = std::cos(angle), s = std::sin(angle)](double& a, double& b) {
          std::tie(a, b) = std::pair{c * a + s * b, c * b - s * a};
        };
        for (std::size_t i = 0; i < n; ++i) turn(matrix[p][i], matrix[q][i]);
        for (std::size_t i = 0; i < n; ++i) turn(matrix[i][p], matrix[i][q]);
        for (std::size_t i = 0; i < n; ++i) turn(vectors[p][i], vectors[q][i]);
      }
    }
  }
  std::vector<std::size_t> order(n);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater{}, [&](std::size_t i) { return matrix[i][i]; });
  Columns sorted;
  for (const std::size_t i : order) sorted.push_back(vectors[i]);
  return sorted;
}

}  // namespace

std::vector<float> principal_components(const CsrRows& rows, Index n_columns, Index n_components,
                                        std::uint64_t key, ThreadTeam& team) {
  Bands axes = make_bands(divide_up(n_components + spare_components, band_width), n_columns, team,
                          [&](Index band, std::vector<BandRow>& out) {
                            RandomStream stream(key, band);
                            for (BandRow& row : out)
                              std::ranges::generate(row, [&] { return stream.normal(); });
                          });
  for (int round = 0; round < subspace_rounds; ++round) {
    axes = project_back(rows, project(rows, axes, team), n_columns, team);
    orthonormalize(axes);
  }
  const Columns scores = columns_of(project(rows, axes, team));
  Columns products(scores.size(), std::vector<double>(scores.size()));
  for (std::size_t p = 0; p < scores.size(); ++p) {
    for (std::size_t q = 0; q <= p; ++q) products[p][q] = products[q][p] = dot_of(scores[p], scores[q]);
  }
  const Columns turns = eigenvectors_of(products);
  std::vector<float> result;
  std::vector<double> of_row(scores.size());
  for (std::size_t row = 0; row < scores[0].size(); ++row) {
    for (std::size_t j = 0; j < scores.size(); ++j) of_row[j] = scores[j][row];
    for (Index c = 0; c < n_components; ++c) result.push_back(static_cast<float>(dot_of(of_row, turns[c])));
  }
  return result;
}

}  // namespace syncyte
