#pragma once

#include <fstream>
#include <map>

#include "io/formats/data_file.hpp"
#include "io/formats/text_rows.hpp"

// What the property tests and the fuzzers of the io stage share.
namespace syncyte::test {

// By cell and gene.
using Nonzeros = std::map<std::pair<Index, Index>, float>;

// Reads every column and value. Throws a logic_error if what comes back breaks a promise of the interface.
inline void read_whole(const Table& table) {
  const Range rows{0, std::min<Index>(table.rows(), 10'000)};
  if (std::ssize(table.read_index(rows)) != rows.size()) throw std::logic_error("the index is short");
  for (const std::string& name : table.columns()) {
    for (const Column& column : {table.column(name, ""), table.labels(name, "")}) {
      if (std::ssize(column.read(rows)) != rows.size()) throw std::logic_error("a column is short");
    }
  }
}

inline Nonzeros read_whole(const DataFile& file) {
  read_whole(file.obs());
  read_whole(file.var(false));
  const auto matrix = file.matrix({});
  Nonzeros nonzeros;
  // A few bytes of zarr can stand for any number of zeros.
  if (matrix->n_cells() > 10'000 || matrix->n_entries() > 1'000'000) return nonzeros;
  matrix->sample_values();
  ThreadTeam team(1);
  CsrRows rows;
  const Range all{0, matrix->n_cells()};
  for (Index part = 0; part < 3; ++part) {
    const Range cells = all.part(part, 3);
    std::vector<Index> offsets(cells.size() + 1);
    matrix->read_offsets({cells.begin, cells.end + 1}, offsets);
    matrix->read(cells, rows, team);
    if (std::ssize(rows.genes) != rows.offsets.at(cells.size()) ||
        std::ssize(rows.genes) > offsets.back() - offsets[0])
      throw std::logic_error("the entries do not match the offsets");
    for (Index i = 0; i < cells.size(); ++i) {
      for (Index entry = rows.offsets[i]; entry < rows.offsets[i + 1]; ++entry) {
        if (!Range{0, matrix->n_genes()}.contains(rows.genes.at(entry)))
          throw std::logic_error("a gene is out of range");
        nonzeros[{cells.begin + i, rows.genes[entry]}] += rows.values.at(entry);
      }
    }
  }
  return nonzeros;
}

// Each reads `bytes` in every way that a user could ask for, in files that it makes in `folder`, and returns
// whether the counts were accepted. Only InputErrors are caught.

template <class Read>
bool is_accepted(const Read& read) {
  try {
    read();
    return true;
  } catch (const InputError&) {
    return false;
  }
}

inline bool read_as_text(std::string_view bytes, const std::filesystem::path& folder) {
  const std::filesystem::path path = folder / "text";
  std::ofstream(path, std::ios::binary) << bytes;
  const FileOpener opener({.genes_in = bytes.size() % 2 == 0 ? "" : "rows", .scratch = folder});
  is_accepted([&] { read_text_lines(path); });
  is_accepted([&] { read_text_rows(path); });
  is_accepted([&] { read_whole(opener.open_table(path)); });
  return is_accepted([&] { read_whole(*opener.open(path)); });
}

// The parts of `bytes` between lines of "---" are the contents of `names`, in turn.
inline bool read_as_folder(std::string_view bytes, std::initializer_list<const char*> names,
                           const std::filesystem::path& folder) {
  for (const char* const name : names) {
    constexpr std::string_view seam = "\n---\n";
    const std::string_view part = bytes.substr(0, bytes.find(seam));
    bytes.remove_prefix(std::min(bytes.size(), part.size() + seam.size()));
    const std::filesystem::path path = folder / "input" / name;
    std::filesystem::create_directories(path.parent_path());
    std::filesystem::remove(path);
    if (!part.empty()) std::ofstream(path, std::ios::binary) << part;
  }
  return is_accepted([&] { read_whole(*FileOpener({.scratch = folder}).open(folder / "input")); });
}

inline bool read_as_matrix_market(std::string_view bytes, const std::filesystem::path& folder) {
  return read_as_folder(bytes, {"matrix.mtx", "features.tsv", "barcodes.tsv"}, folder);
}

// Formats 2 and 3 side by side, and a matrix that may be dense or sparse.
inline bool read_as_zarr(std::string_view bytes, const std::filesystem::path& folder) {
  return read_as_folder(bytes,
                        {"zarr.json", "obs/.zgroup", "obs/.zattrs", "obs/_index/.zarray", "obs/_index/0",
                         "X/zarr.json", "X/c/0/0", "X/indptr/.zarray", "X/indptr/0", "X/indices/.zarray",
                         "X/indices/0", "X/data/zarr.json", "X/data/c/0"},
                        folder);
}

}  // namespace syncyte::test
