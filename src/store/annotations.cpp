#include "annotations.hpp"

#include <atomic>

#include "syncyte/core/text.hpp"
#include "syncyte/parallel/agreement.hpp"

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

// `sources` may be empty.
std::vector<NameHash> hash_names(const ColumnValues& names, const ColumnValues& sources) {
  std::vector<NameHash> hashes;
  for (std::size_t i = 0; i < names.size(); ++i) {
    const std::string key = text_of(names[i]) + '\0' + (sources.empty() ? "" : text_of(sources[i]));
    hashes.push_back({std::hash<std::string>()(key), std::hash<std::string>()('\1' + key)});
  }
  return hashes;
}

struct MatchKey {
  std::string names;   // a column of the table; empty for its index
  std::string source;  // a column of both, if it is part of the key
};

struct Match {
  Index n_cells = 0;
  Index unclear_cell = -1;  // one whose key another cell has too, or two entries have
};

// Every call is collective over the world, and every node does the same.
class Matcher {
 public:
  Matcher(const Table& table, const Obs& obs, const SharedArray<Index>& entries, const Cluster& cluster)
      : table_(table),
        obs_(obs),
        entries_(entries),
        cluster_(cluster),
        sorted_(cluster, table.rows(), "the names of --obs"),
        is_taken_(cluster, table.rows(), "marks on the rows of --obs") {}

  Match match(const MatchKey& key) const {
    sort_entries(key);
    is_taken_.fill(cluster_.node, 0);
    Match found;
    bool is_in_step = table_.rows() == obs_.rows();
    share_pieces(obs_.rows(), cluster_.node, cluster_.world, [&](Range cells) {
      const auto hashes = hash_names(obs_.read_index(cells),
                                     key.source.empty() ? ColumnValues() : obs_.read(key.source, cells));
      for (Index cell = cells.begin; const NameHash& hash : hashes) {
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

 private:
  void sort_entries(const MatchKey& key) const {
    share_pieces(table_.rows(), cluster_.node, cluster_.world, [&](Range piece) {
      const Column names = key.names.empty() ? table_.index() : table_.column(key.names, "--obs");
      const auto hashes =
          hash_names(names.read(piece),
                     key.source.empty() ? ColumnValues() : table_.column(key.source, "--obs").read(piece));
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
};

// The ways to try, in turn. A barcode that is in one input may be listed for another, so a source that
// syncyte gave is tried first. One that the inputs have may mean anything, and is only a last resort.
std::vector<MatchKey> keys_to_try(const Table& table, const Obs& obs,
                                  const std::vector<std::string>& readable) {
  const std::string source = obs.source_column().empty() ? "source" : obs.source_column();
  const bool has_source = obs.has(source) && std::ranges::find(readable, source) != readable.end();
  std::vector<std::string> names{""};
  for (const std::string& name : readable) {
    if (name != source && table.column(name, "").kind() == ValueKind::text) names.push_back(name);
  }
  std::vector<MatchKey> keys;
  for (const std::string& name : names) {
    keys.push_back({name, ""});
    if (has_source) keys.insert(keys.end() - (obs.source_column().empty() ? 0 : 1), {name, source});
  }
  return keys;
}

// A row of units, a spreadsheet's error or a thousands separator turns a column of numbers into text.
void warn_of_spoilt_numbers(const Table& table, const std::string& name, Reporter& reporter) {
  const Column column = table.column(name, "--obs");
  if (column.kind() != ValueKind::text) return;
  std::set<std::string> like_numbers;
  std::vector<std::string> others;
  for (const auto& value : column.read({0, std::min(table.rows(), piece_rows)})) {
    const std::string text = text_of(value);
    if (!text.empty() && text.find_first_not_of("0123456789.,- ") == std::string::npos)
      like_numbers.insert(text);
    if (!text.empty() && !parse_number(text)) others.push_back(text);
  }
  const auto is_word = [&](const std::string& text) { return !like_numbers.contains(text); };
  if (others.empty() || std::ssize(like_numbers) < 3 + 2 * std::ranges::count_if(others, is_word)) return;
  std::ranges::stable_partition(others, is_word);
  reporter.warn(fmt::format("{}: column {} is taken as text, since {} is not a plain number.",
                            table.file_name(), in_quotes(name), in_quotes(others[0])));
}

[[noreturn]] void refuse_match(const Table& table, const Obs& obs, Index unclear_cell) {
  const auto name_of_cell = [&](Index cell) {
    return in_quotes(text_of(obs.read_index({cell, cell + 1})[0]));
  };
  if (table.rows() == 0)
    refuse("{} lists no cells. Give --obs a table with a header and a row for each cell.", table.file_name());
  if (unclear_cell < 0) {
    refuse(
        "{} lists none of the cells: its first name is {}, and the data's is {}. Give --obs a table whose "
        "first "
        "column has the cells' names.",
        table.file_name(), in_quotes(table.read_index({0, 1})[0]), name_of_cell(0));
  }
  const std::string& source = obs.source_column();
  refuse("{}: the cell name {} is there twice, or belongs to several cells, so its row is unclear. {}",
         table.file_name(), name_of_cell(unclear_cell),
         source.empty()
             ? "Make the names unique."
             : fmt::format("List each cell once, with a column {} that names its input, such as {}.",
                           in_quotes(source), in_quotes(obs.inputs()[0].label)));
}

}  // namespace

Annotations::Annotations(const std::string& address, const Obs& obs, const DataContext& context)
    : entries_(context.cluster, obs.rows(), "the cells' rows in --obs") {
  const Cluster& cluster = context.cluster;
  std::unique_ptr<Table> table;
  std::vector<std::string> readable;
  std::vector<MatchKey> keys;
  agree(cluster.world, [&] {
    table = std::make_unique<Table>(obs.inputs().opener().open_table(address));
    for (const std::string& name : table->columns()) {
      try {
        warn_of_spoilt_numbers(*table, name, context.reporter);
        readable.push_back(name);
      } catch (const InputError& error) {
        context.reporter.warn(fmt::format("A column of --obs is left out. {}", error.what()));
      }
    }
    keys = keys_to_try(*table, obs, readable);
  });

  const Matcher matcher(*table, obs, entries_, cluster);
  Index unclear_cell = -1;
  const auto key = std::ranges::find_if(keys, [&](const MatchKey& candidate) {
    const Match match = matcher.match(candidate);
    n_matched_ = match.n_cells;
    unclear_cell = std::max(unclear_cell, match.unclear_cell);
    return match.n_cells > 0 && match.unclear_cell < 0;
  });
  agree(cluster.world, [&] {
    if (key == keys.end()) refuse_match(*table, obs, unclear_cell);
  });

  for (const std::string& name : readable) {
    if (name == key->names || name == key->source) continue;
    columns_.emplace_back(table->column(name, "--obs"), table->rows(), cluster);
    names_.push_back(name == obs.source_column() ? name + "_table" : name);
  }
  const std::string summary = fmt::format("{} lists {} of the {}, and gives them {}: {}.", table->file_name(),
                                          with_commas(n_matched_), counted(obs.rows(), "cell"),
                                          counted(std::ssize(names_), "column"), list_names(names_));
  lists_every_cell() ? context.reporter.say(summary) : context.reporter.warn(summary);
}

const SharedColumn* Annotations::find(const std::string& name) const {
  const auto found = std::ranges::find(names_, name);
  return found == names_.end() ? nullptr : &columns_[found - names_.begin()];
}

}  // namespace syncyte
