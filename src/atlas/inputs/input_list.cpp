#include "atlas/inputs/input_list.hpp"

#include <cstdlib>
#include <iterator>
#include <map>
#include <set>
#include <sstream>

#include "atlas/inputs/sample_names.hpp"
#include "core/text.hpp"
#include "io/formats/data_file.hpp"
#include "io/formats/text_rows.hpp"

namespace syncyte {
namespace {

namespace fs = std::filesystem;

// Whether it is made only of words that head a list of files, as "sample_id" is and "sample_1" is not.
bool is_column_name(const std::string& field) {
  static const std::set<std::string, std::less<>> words{
      "address", "count", "counts",   "data",      "dataset",  "datasets", "dir",     "directory",
      "donor",   "file",  "filename", "filenames", "filepath", "files",    "folder",  "folders",
      "h5",      "h5ad",  "id",       "input",     "inputs",   "library",  "list",    "location",
      "matrix",  "name",  "names",    "path",      "paths",    "sample",   "samples", "uri",
      "url",     "value", "batch",    "condition", "patient",  "outs"};
  std::string text = lower_case(field);
  std::ranges::replace_if(
      text, [](char letter) { return std::string_view("_-.:").find(letter) != std::string_view::npos; }, ' ');
  std::istringstream in(text);
  const std::vector<std::string> own{std::istream_iterator<std::string>(in), {}};
  // pandas and R head a nameless column with 0, x or V1.
  return !own.empty() && std::ranges::all_of(own, [&](const std::string& word) {
    return words.contains(word) || (own.size() == 1 && (word == "0" || word == "x" || word == "v1"));
  });
}

// An input, and the other fields of its row by their headings.
struct Listed {
  std::string address;
  std::vector<std::pair<std::string, std::string>> fields;
  std::string delimiter;
  bool is_past_header = false;
};

class Manifest {
 public:
  Manifest(fs::path path, const std::string& encoding, Reporter& reporter) : path_(std::move(path)) {
    for (TextLine& line : read_text_lines(path_, encoding)) lines_[line.number] = std::move(line.text);
    rows_ = read_text_rows(path_, encoding, reporter);
    std::erase_if(rows_, [](const TextRow& row) { return row.fields[0].starts_with("```"); });
  }

  std::vector<Listed> inputs(Reporter& reporter) const {
    // Paths start from the manifest's folder, unless more are found from the working one.
    const auto found_from = [&](const fs::path& base) {
      return std::ranges::count_if(rows_, [&](const TextRow& row) { return find(row, base).has_value(); });
    };
    const fs::path base = found_from(path_.parent_path()) >= found_from("") ? path_.parent_path() : "";
    const Pattern pattern = pattern_from(base);
    std::vector<Listed> all;
    std::vector<const TextRow*> headings;
    const TextRow* header = nullptr;
    bool has_warned = false;
    for (const TextRow& row : rows_) {
      if (const auto address = find(row, base)) {
        if (all.empty()) header = header_among(headings, row, pattern, reporter);
        all.push_back(header == nullptr ? Listed{*address} : with_fields(*address, row, *header, pattern));
        if (all.back().is_past_header && !std::exchange(has_warned, true))
          reporter.warn(
              fmt::format("{} has more fields than the header, so such rows give obs no values. Head every "
                          "column, and quote a value that has a comma.",
                          describe(row)));
      } else if (all.empty() && is_heading(row, pattern)) {
        headings.push_back(&row);
      } else {
        refuse("{}: no such file or folder. Give one input a line, by its path from the list's folder.{}",
               describe(row),
               all.empty() && !looks_like_a_path(row) ? " If it is a heading, start it with #." : "");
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

  std::string describe(const TextRow& row) const {
    return fmt::format("{}, line {}: {}", printable(path_.string()), row.line, in_quotes(whole(row)));
  }

  static bool has_spaces(const std::string& field) { return field.find(' ') != std::string::npos; }

  static bool is_path_like(const std::string& field) {
    return without_extension(field) != field ||
           (!has_spaces(field) && field.find_first_of("/\\") != std::string::npos);
  }

  static bool looks_like_a_path(const TextRow& row) { return std::ranges::any_of(row.fields, is_path_like); }

  // How the inputs that are found are written.
  struct Pattern {
    std::size_t column = 0;
    bool has_fields = false;   // a path is one field of a row, and not a whole line
    bool has_phrases = false;  // such as "Patient 2", which a title cannot be told from
  };

  Pattern pattern_from(const fs::path& base) const {
    Pattern pattern;
    for (const TextRow& row : rows_) {
      const auto address = find(row, base);
      for (std::size_t i = 0; address && i < row.fields.size(); ++i) {
        if (locate(std::string(unquote(row.fields[i])), base) != address) continue;
        pattern.column = i;
        pattern.has_fields = true;
        const std::string& field = row.fields[i];
        pattern.has_phrases =
            pattern.has_phrases ||
            (has_spaces(field) && without_extension(field) == field && field.find('/') == std::string::npos);
      }
    }
    return pattern;
  }

  // A folder that is missing must not pass for a heading, so that takes a sign of its own.
  static bool is_heading(const TextRow& row, const Pattern& pattern) {
    if (looks_like_a_path(row)) return false;
    return row.fields.size() <= pattern.column || std::ranges::any_of(row.fields, is_column_name) ||
           (has_spaces(row.fields[pattern.column]) && !pattern.has_phrases);
  }

  // The header of a sample sheet, or null if it is not one. It warns of the other headings.
  const TextRow* header_among(const std::vector<const TextRow*>& headings, const TextRow& first_input,
                              const Pattern& pattern, Reporter& reporter) const {
    const TextRow* header = nullptr;
    for (const TextRow* const row : headings) {
      if (row->fields.size() > std::max<std::size_t>(1, pattern.column)) header = row;
    }
    for (const TextRow* const row : headings) {
      if (row != header)
        reporter.warn(fmt::format("{} is no input, and is taken as a heading.", describe(*row)));
    }
    if (header == nullptr && pattern.has_fields && first_input.fields.size() > 1)
      reporter.warn(fmt::format(
          "{} has no header, so its other columns are not added to obs. Head each column with its name.",
          printable(path_.string())));
    return header;
  }

  Listed with_fields(const std::string& address, const TextRow& row, const TextRow& header,
                     const Pattern& pattern) const {
    const std::string line = whole(header);
    Listed listed{address, {}, line.substr(std::min(line.find_first_of("\t;,"), line.size()), 1)};
    // A comma that was not quoted, or R's row names, would put values under the wrong headings.
    if (row.fields.size() > header.fields.size()) {
      listed.is_past_header = true;
      return listed;
    }
    for (std::size_t i = 0; i < row.fields.size(); ++i) {
      if (i != pattern.column && !header.fields[i].empty())
        listed.fields.emplace_back(header.fields[i], row.fields[i]);
    }
    return listed;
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

// annbatch numbers a collection's datasets from 0.
void warn_of_gap(const std::string& collection, std::span<const std::string> datasets, Reporter& reporter) {
  for (std::size_t i = 0; i < datasets.size(); ++i) {
    if (fs::path(without_secrets(datasets[i])).stem() == fmt::format("dataset_{}", i)) continue;
    return reporter.warn(fmt::format("{} has no dataset_{}, so it may have been copied only in part.",
                                     printable(collection), i));
  }
}

void enter_fields(const Listed& listed, std::size_t first_input, std::size_t n_inputs, SampleSheet& sheet) {
  for (const auto& [heading, text] : listed.fields) {
    auto column = std::ranges::find(sheet.columns, heading, &SampleSheet::Entries::heading);
    if (column == sheet.columns.end()) column = sheet.columns.insert(column, {heading, listed.delimiter});
    if (column->texts.size() > first_input)
      refuse("The sample sheet has two columns headed {}. Rename or remove one.", in_quotes(heading));
    column->texts.resize(first_input);
    column->texts.resize(first_input + n_inputs, text);
  }
}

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

}  // namespace

std::vector<std::string> list_inputs(std::span<const std::string> data, Reporter& reporter,
                                     const std::string& encoding) {
  SampleSheet unused;
  return list_inputs(data, reporter, encoding, unused);
}

std::vector<std::string> list_inputs(std::span<const std::string> data, Reporter& reporter,
                                     const std::string& encoding, SampleSheet& sheet) {
  std::vector<std::string> addresses;
  for (const std::string& word : data) {
    if (word == "@")
      refuse("@ is followed by no file. Write it against the name of a list of inputs: @files.txt");
    for (const Listed& listed : word.starts_with('@')
                                    ? Manifest(word.substr(1), encoding, reporter).inputs(reporter)
                                    : std::vector{Listed{word}}) {
      const std::vector<std::string> parts = expand_collection(listed.address);
      if (parts[0] != listed.address) warn_of_gap(listed.address, parts, reporter);
      enter_fields(listed, addresses.size(), parts.size(), sheet);
      addresses.insert(addresses.end(), parts.begin(), parts.end());
    }
  }
  require_each_once(addresses);
  for (SampleSheet::Entries& column : sheet.columns) column.texts.resize(addresses.size());
  return addresses;
}

}  // namespace syncyte
