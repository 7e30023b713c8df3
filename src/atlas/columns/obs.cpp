#include "atlas/columns/obs.hpp"

#include "atlas/columns/annotations.hpp"
#include "atlas/inputs/input_list.hpp"
#include "atlas/labels/gene_list.hpp"
#include "core/text.hpp"
#include "parallel/agreement.hpp"

namespace syncyte {

// A column of the input in hand, and the way from its values and those of --obs to the merged codes.
struct Obs::OpenColumn {
  std::optional<Column> column;  // none if the input lacks it
  struct Layer {
    const Annotations* table;
    const SharedColumn* column;
    std::vector<std::int32_t> codes;
  };
  std::vector<Layer> layers;  // each hides the input and those before it, in the cells that it lists
  const ColumnType* type = nullptr;
  std::vector<std::int32_t> from_input;
  std::map<Category, std::int32_t> code_of_label;  // filled when first needed

  std::int32_t code_of(const std::optional<Category>& value) {
    if (!value) return -1;
    if (code_of_label.empty()) {
      for (std::int32_t code = 0; const Category& label : type->categories)
        code_of_label.emplace(label, code++);
    }
    const auto found = code_of_label.find(converted(*value, type->values));
    return found == code_of_label.end() ? -1 : found->second;
  }

  // Calls visit(layer, entry, i) where a layer lists the inputs' row `first_row + i`.
  template <class Visit>
  void for_each_entry(Index first_row, Index n_rows, const Visit& visit) const {
    for (const Layer& layer : layers) {
      for (Index i = 0; i < n_rows; ++i) {
        if (const Index entry = layer.table->entry_of(first_row + i); entry >= 0) visit(layer, entry, i);
      }
    }
  }

  // Empty if codes stay as they are.
  std::vector<std::int32_t> recoding(const ColumnType& from) {
    std::vector<std::int32_t> codes;
    if (!type->categorical || from.categories == type->categories) return codes;
    for (const Category& label : from.categories) codes.push_back(code_of(label));
    return codes;
  }

  static std::int32_t recode(std::int32_t code, const std::vector<std::int32_t>& codes) {
    return code < 0 || codes.empty() ? code : codes[code];
  }
};

Obs::Obs(Inputs& inputs, const DataOptions& options, const DataContext& context)
    : inputs_(inputs), selection_(inputs.n_rows()), index_unique_(options.index_unique) {
  ObsSchema schema = inputs.take_schema();
  problems_ = schema.problems;
  index_name_ = schema.index_name;
  index_type_ = index_unique_.empty() ? schema.index.without_categories() : ColumnType();
  name_source(schema, options, context.reporter);
  settle_types(schema, context.cluster.world);
  const Communicator& world = context.cluster.world;
  agree(world, [&] {
    if (options.listed_only && options.obs_tables().empty())
      refuse("--listed-only is given without --obs. Give the table that lists the cells.");
  });
  if (!inputs.sheet().columns.empty())
    annotate(schema, std::make_unique<Annotations>(inputs.sheet(), options, *this, context), world);
  for (const std::string& table : options.obs_tables())
    annotate(schema, std::make_unique<Annotations>(table, options, *this, context), world);
  if (options.listed_only) keep_listed(context);
}

Obs::~Obs() = default;

// One input has it only if an option asks for it, so that a command works on any number of them.
void Obs::name_source(const ObsSchema& schema, const DataOptions& options, Reporter& reporter) {
  std::string name = "source";
  if (inputs_.size() == 1) {
    bool is_wanted = (options.cells + ' ' + options.train_cells).find(name) != std::string::npos;
    for (const std::string& key : label_keys(options))
      is_wanted = is_wanted || std::ranges::count(split_key(key), name) > 0;
    if (!is_wanted || schema.columns.contains(name)) return;
  }
  while (schema.columns.contains(name) || name == index_name_) name += "_file";
  if (name != "source")
    reporter.say(fmt::format(
        "The inputs have a column \"source\" of their own, so each cell's input is in {}.", in_quotes(name)));
  source_ = name;
  ColumnType& type = types_[name] = {.categorical = true};
  std::vector<std::string> namesakes;
  for (const Input& input : inputs_.list()) {
    type.categories.emplace_back(input.label);
    if (input.label != sample_name(input.address)) namesakes.push_back(input.label);
  }
  if (namesakes.empty()) return;
  reporter.say(
      fmt::format("{} named by the part of the path that tells each from the others, and would have another "
                  "name alone: {}. To keep a sample's name from one "
                  "command to the next, give its file a name of its own.",
                  counted(std::ssize(namesakes), "input is", "inputs are"), list_some(namesakes)));
}

void Obs::settle_types(const ObsSchema& schema, const Communicator& ranks) {
  names_ = schema.names;
  if (!source_.empty() && !schema.columns.contains(source_)) names_.push_back(source_);
  for (const auto& [name, merger] : schema.columns) {
    if (problems_.contains(name)) continue;
    open_columns_.clear();
    if (!merger.is_mixed()) {
      types_[name] = merger.merged();
      continue;
    }
    types_[name] = merger.without_categories();
    const auto values = gather_distinct(ranks, {0, rows()}, [&](Range cells) { return read(name, cells); });
    if (values) types_[name] = merger.merged(*values);
  }
  open_columns_.clear();
}

// A table's values win, and a cell that it does not list keeps its own. The sample sheet only fills in for
// the inputs that lack a column.
void Obs::annotate(ObsSchema& schema, std::unique_ptr<Annotations> table, const Communicator& ranks) {
  const Annotations& added = *annotations_.emplace_back(std::move(table));
  for (const std::string& name : added.names()) {
    const bool is_new = !schema.columns.contains(name);
    if (is_new) schema.names.push_back(name);
    ColumnMerger& merger = schema.columns[name];
    if (added.lists_every_cell()) {
      merger = {};
      problems_.erase(name);
    } else if (is_new && !added.is_sheet()) {
      merger.allow_missing();
    }
    merger.add(added.find(name)->type());
  }
  settle_types(schema, ranks);
}

void Obs::keep_listed(const DataContext& context) {
  const Cluster& cluster = context.cluster;
  const CellMarks marks(cluster, rows(), "marks on the cells");
  share_pieces(rows(), cluster.node, cluster.world, [&](Range cells) {
    for (Index cell = cells.begin; cell < cells.end; ++cell)
      marks[cell] =
          std::ranges::all_of(annotations_, [&](const auto& table) { return table->entry_of(cell) >= 0; })
              ? 1
              : 0;
  });
  marks.publish();
  if (std::ranges::count(marks.values(), 0) > 0) keep(marks, cluster);
  agree(cluster.world, [&] {
    if (rows() == 0)
      refuse("No cell is in all the tables of --obs. Leave out one of them, or --listed-only.");
  });
}

bool Obs::is_annotated(const std::string& column) const {
  return std::ranges::any_of(annotations_, [&](const auto& table) { return table->find(column) != nullptr; });
}

const ColumnType& Obs::type(const std::string& column, std::string_view option) const {
  if (const auto problem = problems_.find(column); problem != problems_.end())
    throw InputError(problem->second);
  if (const auto found = types_.find(column); found != types_.end()) return found->second;
  const std::string missing = fmt::format("{}: obs has no column {}", inputs_.name(), in_quotes(column));
  if (names_.empty()) refuse("{}, nor any other. Add it with --obs, or leave out {}.", missing, option);
  refuse("{}.{} Its columns are {}. Give one to {}.", missing, suggestion(column, names_), list_names(names_),
         option);
}

Obs::OpenColumn& Obs::open(Index input, const std::string& column) const {
  // Each may have a megabyte of its file in a cache.
  constexpr std::size_t most_open = 6;
  const bool is_full = open_columns_.size() == most_open && !open_columns_.contains(column);
  if (std::exchange(open_input_, input) != input || is_full) open_columns_.clear();
  if (const auto found = open_columns_.find(column); found != open_columns_.end()) return *found->second;

  auto opened = std::make_unique<OpenColumn>();
  opened->type = &types_.at(column);
  std::vector<OpenColumn::Layer>& layers = opened->layers;
  for (const auto& table : annotations_) {
    if (table->find(column) == nullptr) continue;
    if (table->lists_every_cell()) layers.clear();
    layers.push_back({table.get(), table->find(column)});
  }
  if (layers.empty() || !layers[0].table->lists_every_cell()) {
    if (const Table table = inputs_.file(input).obs(); table.has(column)) {
      opened->from_input = opened->recoding(opened->column.emplace(table.column(column, "")).type());
      std::erase_if(layers, [](const OpenColumn::Layer& layer) { return layer.table->is_sheet(); });
    }
  }
  for (OpenColumn::Layer& layer : layers) layer.codes = opened->recoding(layer.column->type());
  return *(open_columns_[column] = std::move(opened));
}

// `read(input, rows)` gives the values of some rows of one input, counted from its first.
template <class T, class Read>
void Obs::gather(Range cells, std::span<T> out, const Read& read) const {
  for (Index cell = cells.begin; cell < cells.end;) {
    const Index first = selection_.row(cell);
    const Index input = inputs_.input_of_row(first);
    const Range all = inputs_[input].rows;
    const Index end =
        std::min(cells.end, selection_.cells_in({first, std::min(all.end, first + piece_rows)}).end);
    std::vector<T> values = read(input, Range{first - all.begin, selection_.row(end - 1) + 1 - all.begin});
    for (; cell < end; ++cell) out[cell - cells.begin] = std::move(values[selection_.row(cell) - first]);
  }
}

void Obs::read_codes(const std::string& column, Range cells, std::span<std::int32_t> codes) const {
  gather(cells, codes, [&](Index input, Range rows) {
    std::vector<std::int32_t> found(rows.size(), column == source_ ? static_cast<std::int32_t>(input) : -1);
    if (column == source_) return found;
    OpenColumn& from = open(input, column);
    if (from.column && from.column->is_categorical()) {
      from.column->read_codes(rows, found);
      for (std::int32_t& code : found) code = OpenColumn::recode(code, from.from_input);
    } else if (from.column) {
      std::ranges::transform(from.column->read(rows), found.begin(),
                             [&](const auto& value) { return from.code_of(value); });
    }
    from.for_each_entry(inputs_[input].rows.begin + rows.begin, rows.size(),
                        [&](const OpenColumn::Layer& layer, Index entry, Index i) {
                          found[i] = layer.column->type().categorical
                                         ? OpenColumn::recode(layer.column->code(entry), layer.codes)
                                         : from.code_of(layer.column->value(entry));
                        });
    return found;
  });
}

ColumnValues Obs::read(const std::string& column, Range cells) const {
  ColumnValues values(cells.size());
  const ColumnType& merged = types_.at(column);
  if (merged.categorical) {
    std::vector<std::int32_t> codes(cells.size());
    read_codes(column, cells, codes);
    for (std::size_t i = 0; i < codes.size(); ++i) {
      if (codes[i] >= 0) values[i] = merged.categories[codes[i]];
    }
    return values;
  }
  gather(cells, std::span(values), [&](Index input, Range rows) {
    const OpenColumn& from = open(input, column);
    ColumnValues found = from.column ? from.column->read(rows) : ColumnValues(rows.size());
    from.for_each_entry(
        inputs_[input].rows.begin + rows.begin, rows.size(),
        [&](const OpenColumn::Layer& layer, Index entry, Index i) { found[i] = layer.column->value(entry); });
    return found;
  });
  for (auto& value : values) {
    if (value) value = converted(std::move(*value), merged.values);
  }
  return values;
}

bool Obs::has_numbers_as_text(const std::string& column) const {
  if (!is_annotated(column) || !can_read(column)) return false;
  const ColumnType& merged = types_.at(column);
  return merged.values == ValueType::text && !merged.categories.empty() &&
         std::ranges::all_of(merged.categories,
                             [](const Category& label) { return as_number(label).has_value(); });
}

bool Obs::has_index_as_column() const {
  return can_read(index_name_) && types_.at(index_name_) == index_type_ && index_unique_.empty() &&
         !is_annotated(index_name_);
}

ColumnValues Obs::read_index(Range cells) const {
  ColumnValues names = read_stored_index(cells);
  for (Index i = 0; !index_unique_.empty() && i < cells.size(); ++i) {
    const Input& input = inputs_[inputs_.input_of_row(selection_.row(cells.begin + i))];
    names[i] = to_text(names[i].value_or(std::string("nan"))) + index_unique_ + input.label;
  }
  return names;
}

ColumnValues Obs::read_stored_index(Range cells) const {
  ColumnValues names(cells.size());
  gather(cells, std::span(names), [&](Index input, Range rows) {
    if (open_index_.first != input || !open_index_.second)
      open_index_ = {input, inputs_.file(input).obs().index()};
    return open_index_.second.value().read(rows);
  });
  return names;
}

void Obs::close() const {
  open_columns_.clear();
  open_index_ = {};
  inputs_.close();
}

void share_pieces(Index n_cells, const Communicator& ranks, const Communicator& world,
                  const std::function<void(Range)>& visit) {
  const Range own = Range{0, n_cells}.part(ranks.rank(), ranks.size());
  agree(world, [&] {
    for (Index i = 0; i < own.pieces(piece_rows); ++i) visit(own.piece(i, piece_rows));
  });
}

}  // namespace syncyte
