#pragma once

#include <filesystem>
#include <memory>

#include "core/protein_place.hpp"
#include "core/reporter.hpp"
#include "core/text.hpp"
#include "io/bytes/input_watch.hpp"
#include "io/matrices/matrix.hpp"
#include "io/tables/table.hpp"

// Inputs of every format. All that is wrong with one is an InputError. Only one call here is collective.
namespace syncyte {

// Empty means not given.
struct OpenOptions {
  std::string modality;           // --modality: of an h5mu file
  std::string genome;             // --genome: of a 10x file
  std::string genes_in;           // --genes-in: "rows" or "columns" of a text table; else told from the names
  std::filesystem::path scratch;  // --scratch: by default the system's temporary folder
  std::shared_ptr<InputWatch> watch = std::make_shared<InputWatch>();  // is told of every file that is opened
  std::string encoding;                                                // --encoding: of text
  std::vector<std::string> layers;       // to look for at an address whose server lists no folders
  std::optional<ProteinPlace> proteins;  // if they are wanted
};

// An array of obsm, which has a row of numbers for each cell.
struct CellArray {
  Index width = 0;
  std::function<void(Range cells, std::span<float> out)> read;
};

// The counts of a file's proteins.
struct ProteinCounts {
  std::string label;  // in messages
  Index width = 0;
  std::vector<std::string> names;  // none if the file does not name them
  // As [cells, width], with NaN for what was not measured. The values may be anything.
  std::function<void(Range cells, std::span<float> out, ThreadTeam& team)> read;
};

// Cells by genes, with their annotations. It is closed once it, and the tables, columns and matrices that
// came from it, are gone.
class DataFile {
 public:
  virtual ~DataFile() = default;

  // For messages.
  virtual const std::string& name() const = 0;
  // "h5ad", "h5mu", "zarr", "10x HDF5", "Matrix Market", "loom" or "text table".
  virtual std::string_view format() const = 0;
  virtual Table obs() const = 0;
  // With `raw`, that of raw.X, which must be among the matrices.
  virtual Table var(bool raw) const = 0;
  virtual std::vector<MatrixName> matrices() const = 0;
  // What was left out or assumed in reading it, as sentences for the user.
  virtual std::vector<std::string> notes() const { return {}; }
  // The same for what may well be wrong.
  virtual std::vector<std::string> warnings() const { return {}; }
  // Nothing if obsm has no such array.
  virtual std::optional<CellArray> cell_array(const std::string& /*name*/) const { return std::nullopt; }
  // The names in obsm, whatever they hold.
  virtual std::vector<std::string> cell_array_names() const { return {}; }
  // A text of uns, by its path there. Empty if there is none.
  virtual std::string unstructured_text(const std::string& /*path*/) const { return ""; }

  // Nothing if it has none where the opener was told to look.
  virtual std::optional<ProteinCounts> proteins() const { return std::nullopt; }
  // The names of an h5mu file's modalities, but for that of the genes.
  virtual std::vector<std::string> other_modalities() const { return {}; }

  // Refuses one that is absent, naming those that there are.
  std::unique_ptr<CellMatrix> matrix(const MatrixName& wanted) const;

 private:
  virtual std::unique_ptr<CellMatrix> open_matrix(const MatrixName& wanted) const = 0;
};

class BinaryFile;
class Downloads;
class Scratch;

// Opens inputs, and keeps what it had to convert in one nameless scratch file, so that thousands of inputs
// can be opened again and again with none held open.
class FileOpener {
 public:
  explicit FileOpener(OpenOptions options);

  // `address` is a file, a folder, or starts with s3://, https:// or http://. The format is told from the
  // content.
  std::unique_ptr<DataFile> open(const std::string& address) const;

  // The obs of an input, or a delimited text table. The index of the latter is its first column. Its other
  // columns get the types that pandas would give them, with text as sorted categories where values repeat.
  Table open_table(const std::string& address) const;
  // The same, with a warning if it is taken as Windows-1252.
  Table open_table(const std::string& address, Reporter& reporter) const;

  // Optional, and collective over the world. What one rank of a node fetches from an address, the others then
  // need not.
  void share_downloads(const Cluster& cluster);

 private:
  const std::shared_ptr<Downloads>& downloads() const;
  void start_downloads(BinaryFile log, bool is_shared) const;

  OpenOptions options_;
  std::shared_ptr<Scratch> scratch_;
  mutable std::shared_ptr<Downloads> downloads_;  // from the first address on
};

bool is_remote(std::string_view address);
// The inputs that an address stands for: the datasets of an annbatch collection, and otherwise itself.
std::vector<std::string> expand_collection(const std::string& address);

}  // namespace syncyte
