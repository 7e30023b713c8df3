#pragma once

#include "matrices.hpp"
#include "syncyte/io/data_file.hpp"
#include "tables.hpp"

// The readers of each format, among which FileOpener chooses.
namespace syncyte {

struct OpenRequest {
  const std::string& address;
  const OpenOptions& options;
  const std::shared_ptr<Scratch>& scratch;
};

// A DataFile put together by a format's reader.
struct FileParts {
  std::string name;
  std::string_view format;
  std::function<Table()> obs;
  std::function<Table(bool raw)> var;
  std::vector<MatrixName> matrices{{}};
  std::function<std::unique_ptr<CellMatrix>(const MatrixName&)> open_matrix;
  std::vector<std::string> notes;
};

// An AnnData, or one modality of a MuData. `format` is "h5ad" or "zarr".
FileParts open_anndata(const NodePtr& root, std::string_view format, const OpenRequest& request);
FileParts open_loom(const NodePtr& root, const OpenRequest& request);
bool is_tenx(const Node& root);
FileParts open_tenx(const NodePtr& root, const OpenRequest& request);
FileParts open_matrix_market(const std::filesystem::path& path, const OpenRequest& request);
FileParts open_text_matrix(const std::filesystem::path& path, const OpenRequest& request);
Table open_text_table(const std::filesystem::path& path, Scratch& scratch);

// The matrix file of a 10x folder, if it is one. With Cell Ranger 2's subfolders, that of `genome`.
std::optional<std::filesystem::path> find_matrix_market(const std::filesystem::path& folder,
                                                        const std::string& genome);

// The one of `choices` that `option` gave, or the only one. `noun` is what they are, and `nouns` its plural.
std::string choose_part(const std::string& file, const std::vector<std::string>& choices,
                        const std::string& given, std::string_view option, std::string_view noun,
                        std::string_view nouns);

// The features of a 10x file. Columns that it lacks are empty.
struct Features {
  std::vector<std::string> ids;
  std::vector<std::string> names;
  std::vector<std::string> types;
  std::vector<std::string> genomes;

  // The rows of gene expression, and of `genome` if that is given. Says in `notes` what is left out.
  std::vector<Index> choose(const std::string& file, const std::string& genome,
                            std::vector<std::string>& notes) const;
  // With the columns that scanpy gives it.
  Table table(const std::string& file, const std::vector<Index>& rows) const;
};

// A table with only an index.
Table names_table(const std::string& file, std::string name, Index rows, Column index);
Column spooled_column(std::shared_ptr<const SpooledTexts> texts);

class TextTableReader;
// The leading columns of a text table, of which the first is the index.
Table spooled_table(const TextTableReader& reader, std::string name, std::vector<SpooledTexts> texts);

}  // namespace syncyte
