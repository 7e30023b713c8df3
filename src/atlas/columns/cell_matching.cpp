#include "atlas/columns/cell_matching.hpp"

#include <atomic>

#include "core/text.hpp"
#include "parallel/agreement.hpp"

namespace syncyte {
namespace {

// With 128 bits, no two names of any atlas share one.
using NameHash = std::array<std::size_t, 2>;

struct HashedEntry {
  NameHash hash;
  Index entry;

  friend auto operator<=>(const HashedEntry&, const HashedEntry&) = default;
};

std::string text_of(const std::optional<Category>& value) {
  return value ? to_text(*value) : "";
}

// Of each row of these columns.
std::vector<NameHash> hash_rows(std::span<const ColumnValues> columns) {
  std::vector<NameHash> hashes;
  for (std::size_t i = 0; i < columns[0].size(); ++i) {
    std::string key;
    for (const ColumnValues& column : columns) key += text_of(column[i]) + '\0';
    hashes.push_back({std::hash<std::string>()(key), std::hash<std::string>()('\1' + key)});
  }
  return hashes;
}

struct MatchKey {
  std::string names;                 // a column of the table; empty for its index
  std::vector<std::string> sources;  // columns that are part of the key
  bool names_have_source = false;    // as --index-unique writes them
};

struct Match {
  Index n_cells = 0;
  Index unclear_cell = -1;  // one whose key another cell has too, or two entries have

  bool is_clear() const { return n_cells > 0 && unclear_cell < 0; }
};

// `match` is collective over the world, and every node does the same.
class Matcher {
 public:
  Matcher(const Table& table, const Obs& obs, const SharedArray<Index>& entries, const Cluster& cluster)
      : table_(table),
        obs_(obs),
        entries_(entries),
        cluster_(cluster),
        sorted_(cluster, table.rows(), "the names of --obs"),
        is_taken_(cluster, table.rows(), "marks on the rows of --obs") {
    if (obs.inputs().size() == 1) return;
    for (const Input& input : obs.inputs().list()) label_of_former_[input.former_label] = input.label;
    for (const Input& input : obs.inputs().list()) label_of_former_.erase(input.label);
  }

  Match match(const MatchKey& key) const {
    sort_entries(key);
    is_taken_.fill(cluster_.node, 0);
    Match found;
    bool is_in_step = table_.rows() == obs_.rows();
    share_pieces(obs_.rows(), cluster_.node, cluster_.world, [&](Range cells) {
      std::vector<ColumnValues> columns{key.names_have_source ? obs_.read_index(cells)
                                                              : obs_.read_stored_index(cells)};
      for (const std::string& source : key.sources) columns.push_back(sources_of_cells(source, cells));
      for (Index cell = cells.begin; const NameHash& hash : hash_rows(columns)) {
        const auto same = std::ranges::equal_range(sorted_.values(), hash, {}, &HashedEntry::hash);
        is_in_step = is_in_step && std::ranges::binary_search(same, HashedEntry{hash, cell});
        entries_[cell] = same.empty() ? -1 : same[0].entry;
        if (!same.empty()) {
          ++found.n_cells;
          if (same.size() > 1 || std::atomic_ref(is_taken_[same[0].entry]).exchange(1) != 0)
            found.unclear_cell = cell;
        }
        ++cell;
      }
    });
    // The very same names in the same order, as from an earlier run on these inputs, are the same cells.
    if (cluster_.world.all(is_in_step)) {
      share_pieces(obs_.rows(), cluster_.node, cluster_.world, [&](Range cells) {
        for (Index cell = cells.begin; cell < cells.end; ++cell) entries_[cell] = cell;
      });
      found.unclear_cell = -1;
    }
    entries_.publish();
    return {cluster_.node.combine(found.n_cells, Combine::sum),
            cluster_.world.combine(found.unclear_cell, Combine::max)};
  }

  // A lone input has a name, though it has no column for it.
  ColumnValues sources_of_cells(const std::string& source, Range cells) const {
    return obs_.can_read(source) ? obs_.read(source, cells)
                                 : ColumnValues(cells.size(), obs_.inputs()[0].label);
  }

 private:
  ColumnValues sources_in_table(const std::string& source, Range rows) const {
    ColumnValues values = table_.labels(source, "--obs").read(rows);
    if (source != obs_.source_column()) return values;
    for (auto& value : values) {
      if (const auto now = label_of_former_.find(text_of(value)); now != label_of_former_.end())
        value = now->second;
    }
    return values;
  }

  void sort_entries(const MatchKey& key) const {
    share_pieces(table_.rows(), cluster_.node, cluster_.world, [&](Range piece) {
      const Column names = key.names.empty() ? table_.index() : table_.column(key.names, "--obs");
      std::vector<ColumnValues> columns{names.read(piece)};
      for (const std::string& source : key.sources) columns.push_back(sources_in_table(source, piece));
      const auto hashes = hash_rows(columns);
      for (Index i = 0; i < piece.size(); ++i) sorted_[piece.begin + i] = {hashes[i], piece.begin + i};
    });
    sorted_.publish();
    if (cluster_.node.is_first()) std::ranges::sort(sorted_.values());
    sorted_.publish();
  }

  const Table& table_;
  const Obs& obs_;
  const SharedArray<Index>& entries_;
  const Cluster& cluster_;
  SharedArray<HashedEntry> sorted_;
  CellMarks is_taken_;
  std::map<std::string, std::string> label_of_former_;
};

// The table's columns that say which sample a cell is from, and that the cells can be compared by.
std::vector<std::string> shared_sources(const std::vector<std::string>& columns, const Obs& obs) {
  std::vector<std::string> sources;
  for (std::string name = "source"; name == "source" || obs.has(name); name += "_file") {
    if (std::ranges::count(columns, name) > 0 && (obs.can_read(name) || obs.inputs().size() == 1))
      sources.push_back(name);
  }
  return sources;
}

// Where the cells' names may be, in the order to try, each with these sources.
std::vector<MatchKey> keys_to_try(const Table& table, const std::vector<std::string>& columns, const Obs& obs,
                                  const std::vector<std::string>& sources) {
  std::vector<std::string> names{""};
  for (const std::string& name : columns) {
    if (std::ranges::count(sources, name) == 0 && table.column(name, "").kind() == ValueKind::text)
      names.push_back(name);
  }
  std::vector<MatchKey> keys;
  for (const std::string& name : names) {
    if (!obs.index_unique().empty()) keys.push_back({name, sources, true});
    keys.push_back({name, sources});
  }
  return keys;
}

struct Attempt {
  std::optional<MatchKey> key;  // the first that is clear
  Match match;                  // its match, or else the greatest of each figure
};

Attempt try_keys(std::span<const MatchKey> keys, const Matcher& matcher) {
  Match most;
  for (const MatchKey& key : keys) {
    const Match match = matcher.match(key);
    if (match.is_clear()) return {key, match};
    most = {std::max(most.n_cells, match.n_cells), std::max(most.unclear_cell, match.unclear_cell)};
  }
  return {std::nullopt, most};
}

[[noreturn]] void refuse_match(const Table& table, const Obs& obs, Index unclear_cell) {
  const std::string& source = obs.source_column();
  refuse("{}: the cell name {} is there twice, or belongs to several cells, so its row is unclear. {}",
         table.file_name(), in_quotes(text_of(obs.read_stored_index({unclear_cell, unclear_cell + 1})[0])),
         source.empty() && obs.has("source")
             ? "Make the names unique, or give the table the data's column \"source\"."
             : fmt::format("List each cell once, with a column {} that names its input, such as {}.",
                           in_quotes(source.empty() ? "source" : source), in_quotes(obs.inputs()[0].label)));
}

[[noreturn]] void refuse_sources(const Table& table, std::span<const std::string> sources,
                                 const Matcher& matcher) {
  std::vector<std::string> theirs;
  std::vector<std::string> ours;
  for (const std::string& source : sources) {
    theirs.push_back(in_quotes(text_of(table.column(source, "").read({0, 1})[0])));
    ours.push_back(in_quotes(text_of(matcher.sources_of_cells(source, {0, 1})[0])));
  }
  refuse(
      "{} lists some of the cells' names, but under other samples: in column {} it starts with {}, and the "
      "data "
      "with {}. Give the table of these samples, with their names as the data has them. If that column means "
      "something else, rename it.",
      table.file_name(), list_names(sources), list_names(theirs), list_names(ours));
}

}  // namespace

std::optional<CellMatch> match_cells(const Table& table, const std::vector<std::string>& columns,
                                     const Obs& obs, const SharedArray<Index>& entries,
                                     const DataContext& context) {
  const Communicator& world = context.cluster.world;
  const std::vector<std::string> sources = shared_sources(columns, obs);
  std::vector<MatchKey> keys;
  agree(world, [&] { keys = keys_to_try(table, columns, obs, sources); });
  const Matcher matcher(table, obs, entries, context.cluster);
  Attempt attempt = try_keys(keys, matcher);

  if (attempt.match.n_cells == 0 && !sources.empty()) {
    for (MatchKey& key : keys) key.sources.clear();
    attempt = try_keys(keys, matcher);
    // The cells of a lone input have no such column, so the table's may mean anything. Barcodes of two
    // samples meet by chance, but only a few in a hundred.
    const bool is_no_chance =
        !obs.has(sources[0]) && attempt.key && 2 * attempt.match.n_cells > std::min(table.rows(), obs.rows());
    agree(world, [&] {
      if (attempt.match.n_cells > 0 && !is_no_chance) refuse_sources(table, sources, matcher);
    });
    if (is_no_chance) {
      context.reporter.warn(
          fmt::format("{} has a column \"source\", which never names the input, {}. Its cells are matched by "
                      "name alone: check "
                      "that it is this sample's table.",
                      table.file_name(), in_quotes(obs.inputs()[0].label)));
    }
  }
  if (attempt.match.n_cells == 0) return std::nullopt;
  agree(world, [&] {
    if (!attempt.key) refuse_match(table, obs, attempt.match.unclear_cell);
  });

  CellMatch result{attempt.match.n_cells, attempt.key.value().sources};
  std::erase_if(result.key_columns, [&](const std::string& name) { return !obs.has(name); });
  result.key_columns.push_back(attempt.key.value().names);
  return result;
}

}  // namespace syncyte
