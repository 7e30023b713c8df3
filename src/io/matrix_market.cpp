// Cell Ranger's folders: a Matrix Market file, with lists of barcodes and of features beside it.
#include <charconv>

#include "delimited_reader.hpp"
#include "formats.hpp"
#include "syncyte/core/text.hpp"

namespace syncyte {
namespace {

namespace fs = std::filesystem;

// A Matrix Market file in the coordinate format.
class Coordinates {
 public:
  explicit Coordinates(const fs::path& path) : lines_(path) {
    std::string_view line;
    const std::string banner = lines_.next(line) ? lower_case(line) : "";
    const auto says = [&](std::string_view word) { return banner.find(word) != std::string::npos; };
    if (!says("%matrixmarket") || !says("coordinate") || !says("general") || says("complex")) {
      refuse(
          "{} starts with {}, and syncyte reads Matrix Market files that are \"coordinate\", real and "
          "\"general\". Save it from a sparse matrix with symmetry=\"general\".",
          name(), in_quotes(line.substr(0, 80)));
    }
    has_values_ = !says("pattern");
    if (!next_line() || !take(n_rows) || !take(n_columns) || !take(n_entries) || !rest_is_blank() ||
        std::min({n_rows, n_columns, n_entries}) < 0)
      refuse_line("the numbers of rows, columns and entries");
    // No entry takes under four bytes, and gzip shrinks nothing by more than 1,032 times.
    if (std::cmp_greater(n_entries / 258, fs::file_size(path))) refuse_count("far fewer");
  }

  const std::string& name() const { return lines_.name(); }
  Index bytes_read() const { return lines_.bytes_read(); }

  // Calls visit(row, column, value), counting from 0, for the first `n` entries.
  template <class Visit>
  void read(Index n, const Visit& visit) {
    for (Index i = 0; i < n; ++i) {
      if (!next_line()) refuse_count("only " + with_commas(i));
      Index row = 0;
      Index column = 0;
      double value = 1;
      if (!take(row) || !take(column) || (has_values_ && !take(value)) || !rest_is_blank())
        refuse_line("a row, a column and a number");
      if (row < 1 || row > n_rows || column < 1 || column > n_columns)
        refuse_line(fmt::format("a row from 1 to {} and a column from 1 to {}", n_rows, n_columns));
      visit(row - 1, column - 1, static_cast<float>(value));
    }
    if (n == n_entries && next_line()) refuse_count("more");
  }

  Index n_rows = 0;
  Index n_columns = 0;
  Index n_entries = 0;

 private:
  bool next_line() {
    while (lines_.next(line_)) {
      rest_ = line_;
      if (!rest_is_blank() && rest_[0] != '%') return true;
    }
    line_ = {};
    return false;
  }

  bool rest_is_blank() {
    while (!rest_.empty() && (rest_[0] == ' ' || rest_[0] == '\t')) rest_.remove_prefix(1);
    return rest_.empty();
  }

  template <class T>
  bool take(T& number) {
    if (rest_is_blank()) return false;
    const auto [end, error] =
        std::from_chars(std::to_address(rest_.begin()), std::to_address(rest_.end()), number);
    rest_.remove_prefix(end - rest_.data());
    return error == std::errc{} && (rest_.empty() || rest_[0] == ' ' || rest_[0] == '\t');
  }

  [[noreturn]] void refuse_line(std::string_view wanted) const {
    refuse("{} is damaged: line {} is {}, and should be {}. Copy or write it again.", name(),
           with_commas(lines_.number()), in_quotes(line_.substr(0, 80)), wanted);
  }

  [[noreturn]] void refuse_count(std::string_view found) const {
    refuse("{} is truncated or damaged: its header claims {}, and it holds {}. Copy or download it again.",
           name(), counted(n_entries, "entry", "entries"), found);
  }

  LineReader lines_;
  bool has_values_ = true;
  std::string_view line_;
  std::string_view rest_;
};

// What the header and the two lists say.
struct MarketSurvey {
  std::shared_ptr<const SpooledTexts> barcodes;
  std::vector<SpooledTexts> features;  // id, name and type, as far as they are there
  bool genes_in_rows;
  Index n_entries;
};

// GEO puts a sample's name before all three files.
fs::path find_beside(const fs::path& matrix, std::initializer_list<std::string_view> stems) {
  std::string prefix = matrix.filename().string();
  prefix.resize(std::min({prefix.size(), prefix.rfind("matrix"), prefix.rfind(".mtx")}));
  for (const std::string& start : {prefix, prefix + '_', prefix + '.', std::string()}) {
    for (const std::string_view stem : stems) {
      for (const char* const ending : {".tsv.gz", ".tsv", ".txt.gz", ".txt", ".csv.gz", ".csv"}) {
        fs::path path = matrix.parent_path() / fmt::format("{}{}{}", start, stem, ending);
        if (std::error_code ignored; fs::exists(path, ignored)) return path;
      }
    }
  }
  refuse("{} has no {}{}.tsv or .tsv.gz beside it. Put the three files of a 10x folder together.",
         printable(matrix.string()), printable(prefix), *stems.begin());
}

// The first `n_columns` columns of a list, or as many as its first row has.
std::vector<SpooledTexts> read_list(const fs::path& path, std::size_t n_columns, const OpenRequest& request) {
  request.options.watch->note(path);
  // A name may hold a comma.
  DelimitedReader reader(path, path.filename().string().find(".csv") == std::string::npos ? "\t" : ",");
  std::vector<SpooledTexts> columns(n_columns, SpooledTexts(request.scratch->file()));
  for (Fields fields; reader.next(fields);) {
    while (fields.back().empty()) fields.pop_back();
    while (columns[0].size() == 0 && columns.size() > fields.size()) columns.pop_back();
    for (std::size_t i = 0; i < columns.size(); ++i) columns[i].add(fields[i < fields.size() ? i : 0]);
  }
  for (SpooledTexts& column : columns) column.finish();
  return columns;
}

MarketSurvey survey_market(const fs::path& path, const OpenRequest& request) {
  const Coordinates matrix(path);
  require_within_limits(matrix.name(), std::max(matrix.n_rows, matrix.n_columns),
                        std::min(matrix.n_rows, matrix.n_columns));
  auto barcodes = std::make_shared<const SpooledTexts>(
      std::move(read_list(find_beside(path, {"barcodes"}), 1, request)[0]));
  std::vector<SpooledTexts> features = read_list(find_beside(path, {"features", "genes"}), 3, request);
  const std::pair listed{features[0].size(), barcodes->size()};
  const bool genes_in_rows = listed == std::pair{matrix.n_rows, matrix.n_columns};
  if (!genes_in_rows && listed != std::pair{matrix.n_columns, matrix.n_rows}) {
    refuse(
        "{} is {} by {}, and the lists beside it have {} and {}. Give the lists that belong to it, without a "
        "header.",
        matrix.name(), with_commas(matrix.n_rows), with_commas(matrix.n_columns),
        counted(listed.first, "feature"), counted(listed.second, "barcode"));
  }
  require_within_limits(matrix.name(), listed.second, listed.first);
  return {std::move(barcodes), std::move(features), genes_in_rows, matrix.n_entries};
}

Features features_of(const MarketSurvey& survey, const std::string& genome) {
  const auto column = [&](std::size_t i) { return survey.features[i].read({0, survey.features[i].size()}); };
  Features features{column(0), column(survey.features.size() > 1 ? 1 : 0), {}, {}};
  if (survey.features.size() > 2) features.types = column(2);
  // With several genomes, each identifier starts with its genome and underscores.
  if (!genome.empty() && std::ranges::any_of(features.ids, [](const std::string& id) {
        return id.find("_ENS") != std::string::npos;
      })) {
    for (const std::string& id : features.ids)
      features.genomes.push_back(id.substr(0, id.find_last_not_of('_', id.rfind('_')) + 1));
  }
  return features;
}

class MarketMatrix final : public SortedMatrix {
 public:
  MarketMatrix(fs::path path, std::shared_ptr<const MarketSurvey> survey, MatrixContext context)
      : SortedMatrix(std::move(context)), path_(std::move(path)), survey_(std::move(survey)) {}

  std::string_view layout() const override { return "coordinates"; }
  Index n_entries() const override { return survey_->n_entries; }
  Index bytes_read() const override { return bytes_read_; }
  std::string_view method() const override { return "posix"; }

  std::vector<float> sample_values() override {
    std::vector<float> values;
    Coordinates(path_).read(std::min(n_entries(), sampled_values),
                            [&](Index, Index, float value) { values.push_back(value); });
    return values;
  }

 private:
  void scan(CellSorter& sorter, ThreadTeam* /*team*/) override {
    Coordinates matrix(path_);
    const bool genes_in_rows = survey_->genes_in_rows;
    if (std::pair{matrix.n_rows, matrix.n_columns} !=
        (genes_in_rows ? std::pair{n_genes(), n_cells()} : std::pair{n_cells(), n_genes()}))
      refuse_changed(matrix.name());
    matrix.read(n_entries(), [&](Index row, Index column, float value) {
      sorter.add(genes_in_rows ? column : row, genes_in_rows ? row : column, value);
    });
    bytes_read_ += matrix.bytes_read();
  }

  fs::path path_;
  std::shared_ptr<const MarketSurvey> survey_;
  Index bytes_read_ = 0;
};

// The names of a folder's Matrix Market files: only Cell Ranger's, if that is there.
std::vector<std::string> matrices_in(const fs::path& folder) {
  std::vector<std::string> names;
  std::error_code error;
  for (const char* const name : {"matrix.mtx.gz", "matrix.mtx"}) {
    if (fs::exists(folder / name, error)) return {name};
  }
  for (const auto& entry : fs::directory_iterator(folder, error)) {
    const std::string name = entry.path().filename().string();
    if (!name.starts_with('.') && (name.ends_with(".mtx") || name.ends_with(".mtx.gz")))
      names.push_back(name);
  }
  std::ranges::sort(names);
  return names;
}

}  // namespace

std::optional<fs::path> find_matrix_market(const fs::path& folder, const std::string& genome) {
  const std::vector<std::string> names = matrices_in(folder);
  if (names.size() == 1) return folder / names[0];
  if (names.size() > 1)
    refuse("{} holds several matrices: {}. Give those files, and not the folder.", printable(folder.string()),
           list_names(names));

  std::vector<std::string> genomes;
  std::error_code error;
  if (fs::weakly_canonical(folder, error).filename().string().find("gene_bc_matrices") == std::string::npos)
    return std::nullopt;
  for (const auto& entry : fs::directory_iterator(folder, error)) {
    if (matrices_in(entry).size() == 1) genomes.push_back(entry.path().filename().string());
  }
  if (genomes.empty()) return std::nullopt;
  std::ranges::sort(genomes);
  return find_matrix_market(
      folder / choose_part(printable(folder.string()), genomes, genome, "--genome", "genome", "genomes"),
      genome);
}

FileParts open_matrix_market(const fs::path& path, const OpenRequest& request) {
  const auto survey = request.scratch->remember<MarketSurvey>("market\n" + request.address,
                                                              [&] { return survey_market(path, request); });
  FileParts parts{.name = printable(request.address), .format = "Matrix Market"};
  const auto features = std::make_shared<const Features>(features_of(*survey, request.options.genome));
  const std::vector<Index> kept = features->choose(parts.name, request.options.genome, parts.notes);
  const MatrixContext context{
      parts.name,      "the matrix",   survey->barcodes->size(), std::ssize(features->ids),
      request.scratch, request.address};
  parts.obs = [=] {
    return names_table(context.file, "obs", context.n_cells, spooled_column(survey->barcodes));
  };
  parts.var = [=](bool) { return features->table(context.file, kept); };
  parts.open_matrix = [=](const MatrixName&) {
    return keep_genes(std::make_unique<MarketMatrix>(path, survey, context), kept);
  };
  return parts;
}

}  // namespace syncyte
