#pragma once

#include "io/formats/data_file.hpp"
#include "io/matrices/matrices.hpp"
#include "io/tables/tables.hpp"

// The readers of each format, among which FileOpener chooses.
namespace syncyte {

struct OpenRequest {
  const std::string& address;
  const OpenOptions& options;
  const std::shared_ptr<Scratch>& scratch;
};

// What a reader has to tell the user.
struct Remarks {
  std::vector<std::string> notes;
  std::vector<std::string> warnings;

  void take_doubt(const std::string& doubt) {
    if (!doubt.empty()) warnings.push_back(doubt);
  }
};

// A DataFile put together by a format's reader.
struct FileParts {
  std::string name;
  std::string_view format;
  std::function<Table()> obs;
  std::function<Table(bool raw)> var;
  std::vector<MatrixName> matrices{{}};
  std::function<std::unique_ptr<CellMatrix>(const MatrixName&)> open_matrix;
  Remarks remarks;
  NodePtr anndata;                               // the group that has obsm and uns, if any does
  std::function<ProteinCounts()> open_proteins;  // if they are wanted, and it has them
  std::vector<std::string> other_modalities;
};

// An AnnData, or one modality of a MuData. `format` is "h5ad" or "zarr".
FileParts open_anndata(const NodePtr& root, std::string_view format, const OpenRequest& request);
FileParts open_loom(const NodePtr& root, const OpenRequest& request);
bool is_tenx(const Node& root);
FileParts open_tenx(const NodePtr& root, const OpenRequest& request);
FileParts open_matrix_market(const std::filesystem::path& path, const OpenRequest& request);
FileParts open_text_matrix(const std::filesystem::path& path, const OpenRequest& request);

// The matrix file of a 10x folder, if it is one. With Cell Ranger 2's subfolders, that of `genome`.
std::optional<std::filesystem::path> find_matrix_market(const std::filesystem::path& folder,
                                                        const std::string& genome);

// The one of `choices` that `option` gave, or the only one. `noun` is what they are, and `nouns` its plural.
std::string choose_part(const std::string& file, const std::vector<std::string>& choices,
                        const std::string& given, std::string_view option, std::string_view noun,
                        std::string_view nouns);

// A table with only an index.
Table names_table(const std::string& file, std::string name, Index rows, Column index);
// With the type that a text table would give these fields.
Column typed_column(const std::vector<std::string>& texts, char delimiter, bool for_labels);
Column spooled_column(std::shared_ptr<const SpooledTexts> texts);

class TextTableReader;
// Some columns of a text table, of which the first is the index. `columns` are their places in it.
Table spooled_table(const TextTableReader& reader, std::string name, std::span<const std::size_t> columns,
                    std::vector<SpooledTexts> texts);
// All of them, from the rows that are still to be read.
Table open_text_table(TextTableReader& reader, std::string name, Scratch& scratch);

}  // namespace syncyte
