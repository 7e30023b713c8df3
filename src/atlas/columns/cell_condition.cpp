#include "atlas/columns/cell_condition.hpp"

#include "atlas/labels/gene_list.hpp"
#include "core/text.hpp"
#include "io/formats/delimited_reader.hpp"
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

// Reads the lines of a mask, of which the first may be a header.
class MaskReader {
 public:
  MaskReader(const std::string& path, const std::string& encoding, Index n_rows)
      : lines_(path, ",\t;", encoding), n_rows_(n_rows) {}

  // The flag of a later row than the last, which must have one of these names if it has any.
  bool flag_of(Index row, std::span<const std::string> names) {
    while (n_read_ <= row) {
      if (!next()) refuse_length();
    }
    if (fields_.size() > 1 && std::ranges::count(names, fields_[0]) == 0)
      refuse(
          "{}, line {}: the cell is {}, and the data has {} there. Give --cells the mask in the data's "
          "order.",
          lines_.name(), lines_.line(), in_quotes(fields_[0]), in_quotes(names[0]));
    return as_flag(fields_.back()) == true;
  }

  void finish() {
    while (next()) {
    }
    if (n_read_ != n_rows_) refuse_length();
  }

 private:
  bool next() {
    if (!lines_.next(fields_)) return false;
    if (!as_flag(fields_.back()) && !std::exchange(has_started_, true)) return next();
    has_started_ = true;
    if (!as_flag(fields_.back()))
      refuse("{}, line {} has {}. Give --cells True or False for each cell.", lines_.name(), lines_.line(),
             in_quotes(fields_.back()));
    ++n_read_;
    return true;
  }

  [[noreturn]] void refuse_length() const {
    refuse("{} has {}, and the data has {}. Give --cells True or False for each cell.", lines_.name(),
           counted(n_read_, "value"), counted(n_rows_, "cell"));
  }

  DelimitedReader lines_;
  Index n_rows_;
  Fields fields_;
  Index n_read_ = 0;
  bool has_started_ = false;
};

}  // namespace

CellCondition::CellCondition(const Obs& obs, std::string query, std::string_view option, OtherColumns others,
                             const DataContext& context)
    : obs_(obs), text_(std::move(query)), option_(option), others_(std::move(others)), context_(context) {
  const auto parse = [&](bool takes_numbers) {
    query_.emplace(text_, option, [&](const std::string& name) { return find(name, takes_numbers); });
  };
  agree(context.cluster.world, [&] {
    try {
      parse(false);
    } catch (const InputError&) {
      parse(true);
    }
  });
}

QueryColumn CellCondition::find(const std::string& name, bool takes_numbers) {
  if (is_index(obs_, name)) return for_query(obs_.index_type());
  if (auto other = others_.find && !obs_.has(name) ? others_.find(name) : std::nullopt) {
    of_others_.insert(name);
    return std::move(*other);
  }
  if (!takes_numbers || !obs_.has_numbers_as_text(name))
    return for_query(obs_.type(name, fmt::format("{}, where text needs quotes", option_)));
  as_numbers_.insert(name);
  return {};
}

ColumnValues CellCondition::read(const std::string& name, Range cells) const {
  if (of_others_.contains(name)) return others_.read(name, cells);
  ColumnValues values = is_index(obs_, name) ? obs_.read_index(cells) : obs_.read(name, cells);
  if (!as_numbers_.contains(name)) return values;
  for (auto& value : values) {
    if (value) value = as_number(*value);
  }
  return values;
}

CellMarks CellCondition::mark() const {
  const Cluster& cluster = context_.cluster;
  const CellQuery& query = query_.value();
  CellMarks marks(cluster, obs_.rows(), "marks on the cells");
  share_pieces(obs_.rows(), cluster.node, cluster.world, [&](Range cells) {
    std::vector<ColumnValues> values;
    for (const std::string& name : query.columns()) values.push_back(read(name, cells));
    query.evaluate(values, slice(marks.values(), cells));
  });
  marks.publish();
  agree(cluster.world, [&] {
    if (std::ranges::find(marks.values(), 1) != marks.values().end()) return;
    refuse("{} {} holds for none of the {}. {}", option_, in_quotes(text_), counted(obs_.rows(), "cell"),
           query.doubts().empty() ? "syncyte inspect shows what each column holds." : query.doubts()[0]);
  });
  for (const std::string& doubt : query.doubts())
    context_.reporter.warn(fmt::format("{}: {}", option_, doubt));
  return marks;
}

CellMarks mark_cells(const Obs& obs, const std::string& query, std::string_view option,
                     const DataContext& context) {
  return CellCondition(obs, query, option, {}, context).mark();
}

CellMarks read_cell_mask(const Obs& obs, const std::string& path, const std::string& encoding,
                         const DataContext& context) {
  const Cluster& cluster = context.cluster;
  CellMarks marks(cluster, obs.rows(), "marks on the cells");
  marks.fill(cluster.node, 0);
  on_first_rank(cluster.world, [&] {
    context.watch->protect(path);
    MaskReader mask(path, encoding, obs.inputs().n_rows());
    const Range all{0, obs.rows()};
    for (Index piece = 0; piece < all.pieces(piece_rows); ++piece) {
      const Range cells = all.piece(piece, piece_rows);
      const ColumnValues stored = obs.read_stored_index(cells);
      const ColumnValues unique = obs.read_index(cells);
      for (Index i = 0; i < cells.size(); ++i) {
        const std::array names{to_text(stored[i].value_or(std::string())),
                               to_text(unique[i].value_or(std::string()))};
        marks[cells.begin + i] = mask.flag_of(obs.selection().row(cells.begin + i), names) ? 1 : 0;
      }
    }
    mask.finish();
    if (std::ranges::count(marks.values(), 1) == 0)
      refuse("{} is False for every cell. Give --cells another mask.", printable(path));
  });
  unite_marks(marks, cluster);
  return marks;
}

}  // namespace syncyte
