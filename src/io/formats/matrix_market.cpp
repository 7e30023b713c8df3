// The folders of Cell Ranger and other pipelines: a Matrix Market file, with lists of cells and genes beside
// it.
#include <charconv>

#include "core/text.hpp"
#include "io/bytes/line_reader.hpp"
#include "io/formats/market_lists.hpp"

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

struct MarketSurvey {
  MarketLists lists;
  Index n_entries;
};

MarketSurvey survey_market(const fs::path& path, const OpenRequest& request) {
  const Coordinates matrix(path);
  require_within_limits(matrix.name(), std::max(matrix.n_rows, matrix.n_columns),
                        std::min(matrix.n_rows, matrix.n_columns));
  MarketLists lists = find_market_lists(path, matrix.n_rows, matrix.n_columns, request);
  require_within_limits(matrix.name(), lists.cells.size(), lists.genes.size());
  return {std::move(lists), matrix.n_entries};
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
    const bool genes_in_rows = survey_->lists.genes_in_rows;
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

  if (matrices_in(folder / "alevin").size() == 1) return find_matrix_market(folder / "alevin", genome);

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
  const MarketLists& lists = survey->lists;
  FileParts parts{.name = printable(request.address), .format = "Matrix Market", .remarks = lists.remarks};
  const MatrixContext context{parts.name,         "the matrix",    lists.cells.size(),
                              lists.genes.size(), request.scratch, request.address};
  parts.obs = [=] { return survey->lists.obs(context.file); };
  // Cell Ranger 2 has a folder for each genome.
  const bool is_chosen = fs::absolute(path).parent_path().filename() == request.options.genome &&
                         fs::absolute(path).parent_path().parent_path().filename().string().find(
                             "gene_bc_matrices") != std::string::npos;
  take_features(
      lists.features(), is_chosen ? "" : request.options.genome,
      [=] { return std::make_unique<MarketMatrix>(path, survey, context); }, parts,
      request.options.proteins.has_value());
  return parts;
}

}  // namespace syncyte
