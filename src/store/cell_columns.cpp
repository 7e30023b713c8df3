#include "syncyte/store/cell_columns.hpp"

#include <cmath>
#include <set>

#include "syncyte/core/text.hpp"
#include "syncyte/parallel/agreement.hpp"
#include "syncyte/store/dataset.hpp"
#include "syncyte/store/records.hpp"

namespace syncyte {
namespace {

void append_category(Bytes& out, const Category& category) {
  if (const auto* const text = std::get_if<std::string>(&category))
    return append_sized(out, bytes_of(std::span(*text)));
  if (const auto* const real = std::get_if<double>(&category)) return append_value(out, *real);
  const auto* const flag = std::get_if<bool>(&category);
  append_value(out, flag == nullptr ? std::get<Index>(category) : static_cast<Index>(*flag));
}

Category take_category(ByteReader& in, ValueKind kind) {
  if (kind == ValueKind::boolean) return in.value<Index>() != 0;
  if (kind == ValueKind::integer) return in.value<Index>();
  if (kind == ValueKind::real) return in.value<double>();
  const ByteView text = take_sized(in);
  return std::string(text.begin(), text.end());
}

std::optional<double> as_number(const Category& value) {
  if (const auto* const text = std::get_if<std::string>(&value)) return parse_number(*text);
  if (const auto* const real = std::get_if<double>(&value)) return *real;
  if (const auto* const flag = std::get_if<bool>(&value)) return *flag ? 1 : 0;
  return static_cast<double>(std::get<Index>(value));
}

// One column of obs on its way into a node's memory. Every call is collective over the world.
class ColumnLoader {
 public:
  ColumnLoader(const Dataset& dataset, const Cluster& cluster, const std::string& key,
               std::string_view option)
      : cluster_(cluster),
        cells_{0, dataset.n_cells()},
        option_(option),
        subject_(fmt::format("{}: column {} of obs", dataset.file().name(), in_quotes(key))) {
    agree(cluster.world,
          [&] { column_ = std::make_unique<Column>(dataset.file().obs().column(key, option)); });
  }

  // A categorical column's own, and otherwise the sorted distinct values, as in scvi-tools.
  std::vector<Category> categories() const {
    if (column_->is_categorical()) return column_->categories();
    std::set<Category> distinct;
    const auto add = [&](Category value) {
      distinct.insert(std::move(value));
      if (std::ssize(distinct) <= max_categories) return;
      refuse("{} has over {} distinct values, which is the limit. Give {} a column that groups cells.",
             subject_, with_commas(max_categories), option_);
    };
    Bytes own;
    in_pieces(cluster_.world, [&](Range piece) {
      for (auto& value : column_->read(piece)) {
        if (value) add(std::move(*value));
      }
    });
    for (const Category& value : distinct) append_category(own, value);
    const Bytes all = cluster_.world.join_all(own);
    agree(cluster_.world, [&] {
      for (ByteReader in(all); !in.done();) add(take_category(in, column_->kind()));
    });
    return {distinct.begin(), distinct.end()};
  }

  SharedArray<std::int32_t> codes(const std::vector<Category>& categories) const {
    return fill<std::int32_t>([&](Range piece, std::span<std::int32_t> codes) {
      if (column_->is_categorical()) {
        column_->read_codes(piece, codes);
      } else {
        std::ranges::transform(
            column_->read(piece), codes.begin(), [&](const std::optional<Category>& value) {
              return value ? static_cast<std::int32_t>(std::ranges::lower_bound(categories, *value) -
                                                       categories.begin())
                           : -1;
            });
      }
      return std::ranges::count(codes, -1);
    });
  }

  SharedArray<float> numbers(bool may_be_negative) const {
    return fill<float>([&](Range piece, std::span<float> numbers) {
      const auto values = column_->read(piece);
      std::ranges::transform(values, numbers.begin(), [&](const std::optional<Category>& value) {
        if (!value) return 0.0F;
        const double number = as_number(*value).value_or(NAN);
        if (std::abs(number) < 1e30 && (may_be_negative || number >= 0)) return static_cast<float>(number);
        refuse("{} holds {}. Give {} a column of finite numbers{}.", subject_, in_quotes(to_text(*value)),
               option_, may_be_negative ? "" : " that are not negative");
      });
      return std::ranges::count(values, std::optional<Category>());
    });
  }

 private:
  // Calls visit(piece) over this rank's share of the cells among `ranks`.
  void in_pieces(const Communicator& ranks, const std::function<void(Range)>& visit) const {
    constexpr Index piece_cells = 1 << 14;
    const Range own = cells_.part(ranks.rank(), ranks.size());
    agree(cluster_.world, [&] {
      for (Index i = 0; i < own.pieces(piece_cells); ++i) visit(own.piece(i, piece_cells));
    });
  }

  // `read(piece, out)` returns how many values it found missing.
  template <class T, class Read>
  SharedArray<T> fill(const Read& read) const {
    SharedArray<T> array(cluster_, cells_.size(), "a column of obs");
    Index missing = 0;
    in_pieces(cluster_.node, [&](Range piece) { missing += read(piece, slice(array.values(), piece)); });
    missing = cluster_.node.combine(missing, Combine::sum);
    agree(cluster_.world, [&] {
      if (missing == 0) return;
      refuse(
          "{} is missing for {} of {}. Fill in the missing values or remove those cells, or give {} another "
          "column.",
          subject_, with_commas(missing), counted(cells_.size(), "cell"), option_);
    });
    array.publish();
    return array;
  }

  const Cluster& cluster_;
  Range cells_;
  std::string_view option_;
  std::string subject_;
  std::unique_ptr<Column> column_;
};

void require_no_repeats(std::vector<std::string> keys, std::string_view option) {
  std::ranges::sort(keys);
  const auto repeat = std::ranges::adjacent_find(keys);
  if (repeat != keys.end()) refuse("{} has {} twice. Give it once.", option, in_quotes(*repeat));
}

}  // namespace

Index CellColumns::bytes() const {
  Index total = size_factors.bytes();
  for (const auto& column : codes) total += column.bytes();
  for (const auto& column : continuous) total += column.bytes();
  return total;
}

CellColumns load_cell_columns(const Dataset& dataset, const DataOptions& options, const Cluster& cluster) {
  constexpr std::string_view categorical_option = "--categorical-covariate-keys";
  constexpr std::string_view continuous_option = "--continuous-covariate-keys";
  agree(cluster.world, [&] {
    require_no_repeats(options.categorical_covariate_keys, categorical_option);
    require_no_repeats(options.continuous_covariate_keys, continuous_option);
  });
  CellColumns columns{.registry = {.layer = dataset.matrix().layer,
                                   .n_cells = dataset.n_cells(),
                                   .genes = dataset.gene_names(),
                                   .categorical = {},
                                   .continuous_keys = options.continuous_covariate_keys,
                                   .size_factor_key = options.size_factor_key}};

  const auto add_categorical = [&](const std::string& key, std::string_view option) {
    CategoricalColumn& column = columns.registry.categorical.emplace_back(CategoricalColumn{.key = key});
    SharedArray<std::int32_t>& codes = columns.codes.emplace_back();
    if (key.empty()) return;
    const ColumnLoader loader(dataset, cluster, key, option);
    column.categories = loader.categories();
    codes = loader.codes(column.categories);
  };
  add_categorical(options.batch_key, "--batch-key");
  add_categorical(options.labels_key, "--labels-key");
  for (const auto& key : options.categorical_covariate_keys) add_categorical(key, categorical_option);
  for (const auto& key : options.continuous_covariate_keys) {
    columns.continuous.push_back(ColumnLoader(dataset, cluster, key, continuous_option).numbers(true));
  }
  if (!options.size_factor_key.empty()) {
    columns.size_factors =
        ColumnLoader(dataset, cluster, options.size_factor_key, "--size-factor-key").numbers(false);
  }
  return columns;
}

}  // namespace syncyte
