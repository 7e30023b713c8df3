#include "syncyte/store/input_list.hpp"

#include <cstdlib>
#include <map>
#include <set>

#include "syncyte/core/text.hpp"
#include "syncyte/io/data_file.hpp"
#include "syncyte/io/text_rows.hpp"

namespace syncyte {
namespace {

namespace fs = std::filesystem;

std::string without_extension(std::string name) {
  for (const std::string_view ending :
       {".gz", ".zip", ".h5ad", ".h5mu", ".h5", ".zarr", ".loom", ".csv", ".tsv", ".txt", ".mtx", ".pack"}) {
    if (name.size() > ending.size() && lower_case(name).ends_with(ending))
      name.erase(name.size() - ending.size());
  }
  return name;
}

class Manifest {
 public:
  explicit Manifest(fs::path path) : path_(std::move(path)) {
    for (TextLine& line : read_text_lines(path_)) lines_[line.number] = std::move(line.text);
    rows_ = read_text_rows(path_);
    std::erase_if(rows_, [](const TextRow& row) { return row.fields[0].starts_with("```"); });
  }

  std::vector<std::string> addresses(Reporter& reporter) const {
    // Paths start from the manifest's folder, unless more are found from the working one.
    const auto found_from = [&](const fs::path& base) {
      return std::ranges::count_if(rows_, [&](const TextRow& row) { return find(row, base).has_value(); });
    };
    const fs::path base = found_from(path_.parent_path()) >= found_from("") ? path_.parent_path() : "";
    std::vector<std::string> all;
    for (const TextRow& row : rows_) {
      if (const auto address = find(row, base)) {
        all.push_back(*address);
      } else if (all.empty() && !looks_like_a_path(row)) {
        reporter.warn(fmt::format("{} is no input, and is taken as a heading.", describe(row)));
      } else {
        refuse("{}: no such file or folder. Give one input a line, by its path from the list's folder.",
               describe(row));
      }
    }
    if (all.empty()) refuse("{} lists no input. Give one path a line.", printable(path_.string()));
    return all;
  }

 private:
  std::string whole(const TextRow& row) const {
    const auto line = lines_.find(row.line);
    return line == lines_.end() ? "" : line->second;
  }

  std::string shown(const TextRow& row) const {
    std::string line = whole(row);
    for (const std::string& field : row.fields) {
      if (const auto at = line.find(field); at != std::string::npos)
        line.replace(at, field.size(), without_secrets(field));
    }
    return line;
  }

  std::string describe(const TextRow& row) const {
    return fmt::format("{}, line {}: {}", printable(path_.string()), row.line, in_quotes(shown(row)));
  }

  static bool looks_like_a_path(const TextRow& row) {
    return std::ranges::any_of(row.fields, [](const std::string& field) {
      const bool has_spaces = field.find(' ') != std::string::npos;
      return without_extension(field) != field ||
             (!has_spaces && field.find_first_of("/\\") != std::string::npos);
    });
  }

  static std::optional<std::string> locate(std::string text, const fs::path& base) {
    if (is_remote(text)) return text;
    if (text.empty()) return std::nullopt;
    const char* const home = std::getenv("HOME");
    if (text.starts_with("~/") && home != nullptr) text.replace(0, 1, home);
    std::error_code error;
    if (!fs::exists(base / text, error)) std::ranges::replace(text, '\\', '/');
    return fs::exists(base / text, error) ? std::optional((base / text).string()) : std::nullopt;
  }

  // The whole line, since a path may have a comma in it; or the one field of a sample sheet that is a path.
  std::optional<std::string> find(const TextRow& row, const fs::path& base) const {
    const std::string line(unquote(whole(row)));
    if (auto address = is_remote(line) ? std::nullopt : locate(line, base)) return address;
    std::optional<std::string> found;
    for (const std::string& field : row.fields) {
      auto address = locate(std::string(unquote(field)), base);
      // A sample's name may also be that of the folder which its file is in.
      if (!address || (found && fs::path(*found).string().starts_with(*address))) continue;
      if (found && !address->starts_with(*found))
        refuse("{} names two inputs. Give one a line.", describe(row));
      found = std::move(address);
    }
    return found;
  }

  fs::path path_;
  std::map<Index, std::string> lines_;
  std::vector<TextRow> rows_;
};

void require_each_once(std::span<const std::string> addresses) {
  std::set<fs::path> seen;
  for (const std::string& address : addresses) {
    std::error_code error;
    const fs::path place = fs::canonical(address, error);
    if (!seen.insert(error ? fs::path(address) : place).second)
      refuse("{} is given twice, which would count its cells twice. Give it once.",
             printable(without_secrets(address)));
  }
}

bool all_differ(const std::vector<std::string>& labels) {
  return std::set(labels.begin(), labels.end()).size() == labels.size();
}

}  // namespace

std::vector<std::string> list_inputs(std::span<const std::string> data, Reporter& reporter) {
  std::vector<std::string> addresses;
  for (const std::string& word : data) {
    if (word == "@")
      refuse("@ is followed by no file. Write it against the name of a list of inputs: @files.txt");
    for (const std::string& address :
         word.starts_with('@') ? Manifest(word.substr(1)).addresses(reporter) : std::vector{word})
      std::ranges::move(expand_collection(address), std::back_inserter(addresses));
  }
  require_each_once(addresses);
  return addresses;
}

std::vector<std::string> label_inputs(std::span<const std::string> addresses) {
  // Each path from its end.
  std::vector<std::vector<std::string>> paths;
  std::size_t longest = 0;
  for (const std::string& address : addresses) {
    const std::string name = without_secrets(address);
    const fs::path path = is_remote(name) ? fs::path(name.substr(0, name.find('?'))) : fs::absolute(name);
    std::vector<std::string>& parts = paths.emplace_back();
    for (const fs::path& part : path.lexically_normal().relative_path()) {
      if (!part.empty()) parts.insert(parts.begin(), part.string());
    }
    longest = std::max(longest, parts.size());
  }
  for (auto& parts : paths) parts.resize(longest);

  std::vector<std::string> labels(paths.size());
  for (const bool with_extension : {false, true}) {
    std::ranges::fill(labels, "");
    for (std::size_t level = 0; level < longest; ++level) {
      const auto part_of = [&](const auto& parts) {
        return level > 0 || with_extension ? parts[level] : without_extension(parts[0]);
      };
      const auto is_as_first = [&](const auto& parts) { return part_of(parts) == part_of(paths[0]); };
      if (paths.size() > 1 && std::ranges::all_of(paths, is_as_first)) continue;
      for (std::size_t i = 0; i < paths.size(); ++i)
        labels[i] = part_of(paths[i]) + (labels[i].empty() || paths[i][level].empty() ? "" : "/") + labels[i];
      if (all_differ(labels)) return labels;
    }
  }
  for (std::size_t i = 0; i < labels.size(); ++i) labels[i] += fmt::format("#{}", i + 1);
  return labels;
}

}  // namespace syncyte
