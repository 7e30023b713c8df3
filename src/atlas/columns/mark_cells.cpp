#include "atlas/columns/obs.hpp"
#include "atlas/query/cell_query.hpp"
#include "core/text.hpp"
#include "parallel/agreement.hpp"

namespace syncyte {
namespace {

bool is_index(const Obs& obs, const std::string& name) {
  return !obs.has(name) && (name == "index" || name == obs.index_name());
}

QueryColumn for_query(const ColumnType& type) {
  const ValueKind kind = kind_of(type.values);
  QueryColumn column{.categories = type.categories,
                     .is_ordered = type.ordered,
                     .missing_is_unknown = type.nullable && !type.missing_is_nan && !type.categorical &&
                                           kind != ValueKind::real};
  if (kind == ValueKind::boolean) column.holds = QueryColumn::Holds::flags;
  if (kind == ValueKind::text) column.holds = QueryColumn::Holds::text;
  column.is_single_precision = type.values == ValueType::float32;
  return column;
}

}  // namespace

CellMarks mark_cells(const Obs& obs, const std::string& query, std::string_view option,
                     const DataContext& context) {
  const Cluster& cluster = context.cluster;
  std::unique_ptr<CellQuery> parsed;
  // Labels such as 1.10 are text, unless the query takes them for numbers.
  std::set<std::string> as_numbers;
  const auto parse = [&](bool takes_numbers) {
    parsed = std::make_unique<CellQuery>(query, option, [&](const std::string& name) {
      if (is_index(obs, name)) return for_query(obs.index_type());
      if (!takes_numbers || !obs.has_numbers_as_text(name))
        return for_query(obs.type(name, fmt::format("{}, where text needs quotes", option)));
      as_numbers.insert(name);
      return QueryColumn();
    });
  };
  agree(cluster.world, [&] {
    try {
      parse(false);
    } catch (const InputError&) {
      parse(true);
    }
  });
  CellMarks marks(cluster, obs.rows(), "marks on the cells");
  share_pieces(obs.rows(), cluster.node, cluster.world, [&](Range cells) {
    std::vector<ColumnValues> values;
    for (const std::string& name : parsed->columns()) {
      values.push_back(is_index(obs, name) ? obs.read_index(cells) : obs.read(name, cells));
      if (!as_numbers.contains(name)) continue;
      for (auto& value : values.back()) {
        if (value) value = as_number(*value);
      }
    }
    parsed->evaluate(values, slice(marks.values(), cells));
  });
  marks.publish();
  agree(cluster.world, [&] {
    if (std::ranges::find(marks.values(), 1) != marks.values().end()) return;
    refuse("{} {} holds for none of the {}. {}", option, in_quotes(query), counted(obs.rows(), "cell"),
           parsed->doubts().empty() ? "syncyte inspect shows what each column holds." : parsed->doubts()[0]);
  });
  for (const std::string& doubt : parsed->doubts())
    context.reporter.warn(fmt::format("{}: {}", option, doubt));
  return marks;
}

}  // namespace syncyte
