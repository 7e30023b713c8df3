// A dataset's obs, as a table of an h5ad file and as a part of its identity.
#include <array>

#include "atlas/columns/repeated_names.hpp"
#include "core/text.hpp"
#include "dataset/dataset.hpp"
#include "io/write/table_writer.hpp"
#include "parallel/agreement.hpp"

namespace syncyte {
namespace {

using PieceWriter = std::function<void(Range cells)>;

// An input at a time, so that each is opened once.
void write_by_input(const Obs& obs, std::span<const PieceWriter> writers) {
  for (const Input& input : obs.inputs().list()) {
    const Range cells = obs.selection().cells_in(input.rows);
    for (const PieceWriter& write : writers) {
      for (Index i = 0; i < cells.pieces(piece_rows); ++i) write(cells.piece(i, piece_rows));
    }
  }
}

// For each categorical column, a mark on the categories to keep.
std::map<std::string, Bytes> find_used(const Obs& obs, std::span<const std::string> columns) {
  std::map<std::string, Bytes> used;
  std::vector<PieceWriter> markers;
  for (const std::string& name : columns) {
    Bytes& marks = used[name] = Bytes(obs.type(name, "").categories.size(), obs.selection().is_all() ? 1 : 0);
    if (!marks.empty() && !obs.selection().is_all())
      markers.emplace_back([&](Range cells) { mark_used(obs, name, cells, marks); });
  }
  write_by_input(obs, markers);
  return used;
}

// The same for a value of any type that holds it.
std::uint64_t digest_of_value(const Category& value) {
  if (const auto* const text = std::get_if<std::string>(&value)) return Digest().add(*text).value();
  const auto* const whole = std::get_if<Index>(&value);
  const bool is_wide = whole != nullptr && (*whole > Index{1} << 53 || *whole < -(Index{1} << 53));
  return Digest().add(is_wide ? *whole : std::bit_cast<Index>(as_number(value).value_or(0) + 0.0)).value();
}

void add_to_digest(std::uint64_t& sum, const Digest& column, Range cells, const ColumnValues& values) {
  for (Index cell = cells.begin; const auto& value : values) {
    if (value) sum += Digest(column).add(cell).add(digest_of_value(*value)).value();
    ++cell;
  }
}

// A cell with no name gets an empty one.
ColumnType written_index_type(const Obs& obs) {
  return needs_portable_type(obs.index_type()) ? ColumnType() : obs.index_type();
}

// For a column that is not categorical. It may be written as one.
std::function<void(Range, const ColumnValues&)> start_values(const Obs& obs, const std::string& name,
                                                             const TableWriter& table, Reporter& reporter) {
  const bool is_index = name == obs.index_name() && obs.has_index_as_column();
  const std::optional<ColumnType> type =
      is_index ? written_index_type(obs) : portable_type(obs.type(name, ""), [&](const auto& take) {
        write_by_input(obs, std::array<PieceWriter, 1>{[&](Range cells) { take(obs.read(name, cells)); }});
      });
  if (!type)
    reporter.warn(fmt::format(
        "Column {} has too many values to be categories, so its missing ones are written as empty text.",
        in_quotes(name)));
  const ColumnWriter writer = table.column(name, type.value_or(ColumnType()));
  if (!type || !type->categorical)
    return [writer](Range cells, const ColumnValues& values) { writer.write(cells.begin, values); };
  return [writer, labels = type->categories](Range cells, const ColumnValues& values) {
    std::vector<std::int32_t> codes;
    for (const auto& value : values)
      codes.push_back(
          value ? static_cast<std::int32_t>(std::ranges::lower_bound(labels, *value) - labels.begin()) : -1);
    writer.write_codes(cells.begin, codes);
  };
}

// Reads a column, and adds it to `sum`. With a table, it also writes it there, with the categories that are
// marked.
PieceWriter start_column(const Obs& obs, const std::string& name, std::uint64_t& sum,
                         const TableWriter* table, const Bytes& is_used, Reporter& reporter) {
  ColumnType type = obs.type(name, "");
  const Digest column = Digest().add(name);
  if (!type.categorical) {
    return [&obs, &name, &sum, column,
            write = table == nullptr ? nullptr : start_values(obs, name, *table, reporter)](Range cells) {
      const ColumnValues values = obs.read(name, cells);
      add_to_digest(sum, column, cells, values);
      if (write) write(cells, values);
    };
  }
  std::vector<std::uint64_t> of_label(type.categories.size());
  std::ranges::transform(type.categories, of_label.begin(), digest_of_value);
  std::vector<std::int32_t> new_codes;
  std::optional<ColumnWriter> writer;
  if (table != nullptr) {
    new_codes = drop_unused(type.categories, is_used);
    writer = table->column(name, type);
  }
  return [&obs, &name, &sum, column, writer, of_label = std::move(of_label),
          new_codes = std::move(new_codes)](Range cells) {
    std::vector<std::int32_t> codes(cells.size());
    obs.read_codes(name, cells, codes);
    for (Index i = 0; i < cells.size(); ++i) {
      if (codes[i] < 0) continue;
      sum += Digest(column).add(cells.begin + i).add(of_label[codes[i]]).value();
      if (writer) codes[i] = new_codes[codes[i]];
    }
    if (writer) writer->write_codes(cells.begin, codes);
  };
}

// One pass over obs, for its part of the data's identity. With a table it also copies the columns there.
// `others` are called in the same pass, and `take_names` gets the index.
DataIdentity scan_obs(const Obs& obs, std::span<const std::string> columns, const TableWriter* table,
                      const std::function<void(Range, const ColumnValues&)>& take_names,
                      std::vector<PieceWriter> others, Reporter& reporter) {
  DataIdentity identity;
  others.emplace_back([&](Range cells) {
    const ColumnValues names = obs.read_index(cells);
    add_to_digest(identity.cells, Digest(), cells, names);
    if (take_names) take_names(cells, names);
  });
  std::map<std::string, Bytes> used =
      table == nullptr ? std::map<std::string, Bytes>() : find_used(obs, columns);
  std::uint64_t of_source = 0;
  for (const std::string& name : columns)
    others.push_back(start_column(obs, name, name == obs.source_column() ? of_source : identity.columns,
                                  table, used[name], reporter));
  write_by_input(obs, others);
  return identity;
}

}  // namespace

std::vector<std::string> Dataset::readable_columns(Reporter& reporter) const {
  std::vector<std::string> columns;
  for (const std::string& name : obs_.columns()) {
    try {
      obs_.type(name, "");
      if (!joined_batches_ || name != batch_key_) columns.push_back(name);
    } catch (const InputError& error) {
      reporter.warn(fmt::format("A column is left out of the obs that is written. {}", error.what()));
    }
  }
  return columns;
}

Hdf5Node Dataset::write_obs(const Hdf5Node& root, Reporter& reporter) const {
  const std::vector<std::string> columns = readable_columns(reporter);
  std::vector<std::string> names = columns;
  if (joined_batches_) names.push_back(batch_key_);
  const bool is_name_taken = std::ranges::count(names, obs_.index_name()) > 0 && !obs_.has_index_as_column();
  const TableWriter table(root, "obs", is_name_taken ? "_index" : obs_.index_name(), names, n_cells());
  for (const auto& [given, stored] : table.renamings()) {
    reporter.warn(
        fmt::format("An h5ad file cannot hold the column {} under that name, so it is written as {}.",
                    in_quotes(given), in_quotes(stored)));
  }

  std::vector<PieceWriter> others;
  if (joined_batches_) {
    const Grouping& batches = *joined_batches_;
    const ColumnWriter writer =
        table.column(batch_key_, {.categorical = true, .categories = batches.categories()});
    others.emplace_back([&batches, writer](Range cells) {
      std::vector<std::int32_t> codes(cells.size());
      batches.read_codes(cells, codes);
      writer.write_codes(cells.begin, codes);
    });
  }
  const ColumnWriter index = table.index(written_index_type(obs_));
  RepeatedNames repeats(obs_, scratch_);
  const auto take_names = [&](Range cells, const ColumnValues& values) {
    index.write(cells.begin, values);
    repeats.add(cells, values);
  };
  of_obs_ = scan_obs(obs_, columns, &table, take_names, std::move(others), reporter);
  repeats.warn(reporter);
  obs_.close();
  return table.node();
}

DataIdentity Dataset::identify(std::uint64_t counts) const {
  const Communicator& world = cluster_.world;
  on_first_rank(world, [&] {
    Reporter silent;
    if (!of_obs_) of_obs_ = scan_obs(obs_, readable_columns(silent), nullptr, nullptr, {}, silent);
    obs_.close();
  });
  DataIdentity identity = world.gather_all(of_obs_.value_or(DataIdentity()))[0];
  identity.genes = digest_of_names(gene_names());
  identity.counts = counts;
  return identity;
}

}  // namespace syncyte
