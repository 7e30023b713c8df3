// The formats of an atlas that are HDF5: h5ad and 10x.
#include <fmt/ranges.h>

#include <cmath>
#include <future>

#include "core/text.hpp"
#include "io/bytes/files.hpp"
#include "io/containers/hdf5/hdf5_support.hpp"
#include "io/containers/hdf5/long_array.hpp"
#include "io/formats/known_names.hpp"
#include "io/tables/tables.hpp"
#include "io/write/atlas_writer.hpp"
#include "io/write/h5ad_writer.hpp"

namespace syncyte {
namespace {

constexpr Index rows_written_at_once = 1 << 12;

template <class T>
std::span<const T> values_in(ByteView bytes) {
  return {reinterpret_cast<const T*>(bytes.data()), bytes.size() / sizeof(T)};
}

class CsrArrays {
 public:
  CsrArrays(const Hdf5Node& group, const AtlasWriter::Setup& setup, bool has_real_counts)
      : team_(setup.team),
        file_(BinaryFile::open_for_update(setup.out)),
        ends_(group.add_array<Index>("indptr", {setup.n_cells + 1})),
        genes_(group, "indices", {false, setup.compress, true}),
        counts_(group, "data", {has_real_counts, setup.compress, true}) {}

  void append(CsrPart part, ByteView values) {
    keep_disk_busy(std::ssize(values));
    if (part != CsrPart::ends) return (part == CsrPart::genes ? genes_ : counts_).append_bytes(values, team_);
    const auto ends = values_in<Index>(values);
    ends_.write({n_ends_, n_ends_ + std::ssize(ends)}, ends);
    n_ends_ += std::ssize(ends);
  }

  void finish() {
    genes_.finish(team_);
    counts_.finish(team_);
  }

 private:
  // Otherwise the file would fill the system's cache, and the disk would start only when all else is done.
  void keep_disk_busy(Index bytes) {
    unflushed_bytes_ += bytes;
    if (unflushed_bytes_ < 32 << 20) return;
    unflushed_bytes_ = 0;
    flush_ = std::async(std::launch::async, &BinaryFile::write_behind, &file_);
  }

  ThreadTeam& team_;
  BinaryFile file_;
  Index unflushed_bytes_ = 0;
  std::future<void> flush_;
  Hdf5Node ends_;
  Index n_ends_ = 0;
  LongArrayWriter genes_;
  LongArrayWriter counts_;
};

class H5adAtlas final : public AtlasWriter {
 public:
  explicit H5adAtlas(const Setup& setup) : root_(Hdf5Node::open_for_update(setup.out)) {
    const Hdf5Node matrix = root_.add_group("X");
    set_encoding(matrix, "csr_matrix", "0.1.0");
    matrix.set_numbers("shape", std::array{setup.n_cells, setup.n_genes});
    arrays_.emplace(matrix, setup, true);
  }

  void append(CsrPart part, ByteView values) override { arrays_.value().append(part, values); }

  void finish_counts() override {
    arrays_.value().finish();
    arrays_.reset();
    root_.close();
  }

 private:
  Hdf5Node root_;
  std::optional<CsrArrays> arrays_;
};

using ReadTexts = std::function<std::vector<std::string>(Range)>;

// Of one width, as Cell Ranger's are.
void add_fixed_texts(const Hdf5Node& parent, const std::string& name, Index rows, const ReadTexts& read) {
  const Range all{0, rows};
  std::size_t width = 1;
  for (Index i = 0; i < all.pieces(rows_written_at_once); ++i) {
    for (const std::string& text : read(all.piece(i, rows_written_at_once)))
      width = std::max(width, text.size());
  }
  const ScopedId type(H5Tcopy(H5T_C_S1));
  H5Tset_size(type, width);
  H5Tset_strpad(type, H5T_STR_NULLPAD);
  const ScopedId creation = timeless(H5P_DATASET_CREATE);
  const Hdf5Node array = parent.adopt(
      H5Dcreate2(parent.id(), name.c_str(), type, make_space({rows}), H5P_DEFAULT, creation, H5P_DEFAULT));
  for (Index i = 0; i < all.pieces(rows_written_at_once); ++i) {
    const Range some = all.piece(i, rows_written_at_once);
    std::string letters;
    for (std::string& text : read(some)) letters += text.append(width - text.size(), '\0');
    const RowSelection selection(array, some, some.size());
    array.checked(
        H5Dwrite(array.id(), type, selection.in_memory, selection.in_file, H5P_DEFAULT, letters.data()));
  }
}

void add_features(const Hdf5Node& features, const Table& var) {
  // From the first column that has one of these headings, and where it has no value from `otherwise`.
  const auto add = [&](const std::string& name, const std::set<std::string>& headings,
                       const std::string& otherwise) {
    const auto key = std::ranges::find_if(
        var.columns(), [&](const std::string& column) { return headings.contains(bare_name(column)); });
    add_fixed_texts(features, name, var.rows(), [&](Range rows) {
      std::vector<std::string> texts =
          otherwise.empty() ? var.read_index(rows) : std::vector(rows.size(), otherwise);
      if (key == var.columns().end()) return texts;
      for (std::size_t i = 0; const auto& value : var.column(*key, "").read(rows)) {
        if (value) texts[i] = to_text(*value);
        ++i;
      }
      return texts;
    });
  };
  add("id", {"ensemblid", "featureid", "geneid", "geneids"}, "");
  add("name", {"featurename", "genename", "genesymbol", "genesymbols"}, "");
  add("feature_type", {}, "Gene Expression");
  add("genome", {"genome"}, "unknown");
  add_fixed_texts(features, "_all_tag_keys", 1,
                  [](Range /*rows*/) { return std::vector<std::string>{"genome"}; });
}

std::string csv_value(const std::optional<Category>& value, ValueType type) {
  if (!value) return "";
  if (type == ValueType::text) return csv_field(std::get<std::string>(*value));
  return type == ValueType::float32 ? fmt::format("{}", static_cast<float>(std::get<double>(*value)))
                                    : to_text(*value);
}

// An embedding's columns are numbered from 1, as Seurat's are.
void write_cells_table(const Hdf5Node& root, const Table& obs, const std::filesystem::path& path) {
  std::string header = "barcode";
  std::vector<Column> columns;
  for (const std::string& name : obs.columns()) {
    header += ',' + csv_field(name == "barcode" ? "barcode_input" : name);
    columns.push_back(obs.column(name, ""));
  }
  std::vector<Hdf5Node> embeddings;
  for (const std::string& name : root["obsm"].children()) {
    for (Index i = 0, width = embeddings.emplace_back(root["obsm"][name]).shape()[1]; i < width; ++i)
      header += ',' + csv_field(fmt::format("{}_{}", name, i + 1));
  }
  write_text_file(path, header + '\n');
  const BinaryFile file = BinaryFile::open_for_update(path);
  const Range all{0, obs.rows()};
  for (Index piece = 0, written = file.size(); piece < all.pieces(rows_written_at_once); ++piece) {
    const Range cells = all.piece(piece, rows_written_at_once);
    std::vector<std::string> lines = obs.read_index(cells);
    std::ranges::transform(lines, lines.begin(), csv_field);
    for (const Column& column : columns) {
      for (std::size_t i = 0; const auto& value : column.read(cells))
        lines[i++] += ',' + csv_value(value, column.type().values);
    }
    for (const Hdf5Node& embedding : embeddings) {
      const Index width = embedding.shape()[1];
      std::vector<float> values(cells.size() * width);
      embedding.read<float>(cells, values);
      for (Index i = 0; const float value : values)
        lines[i++ / width] += std::isnan(value) ? "," : fmt::format(",{}", value);
    }
    const std::string text = fmt::format("{}\n", fmt::join(lines, "\n"));
    file.write(written, bytes_of(std::span(text)));
    written += std::ssize(text);
  }
}

class TenxAtlas final : public AtlasWriter {
 public:
  TenxAtlas(const Setup& setup, std::filesystem::path cells_table)
      : annotations_(setup.annotations),
        cells_table_(std::move(cells_table)),
        root_(Hdf5Node::create(setup.out)) {
    root_.set_text("filetype", "matrix");
    root_.set_number<Index>("version", 2);
    const Hdf5Node matrix = root_.add_group("matrix");
    matrix.add_array<std::int32_t>("shape", {2},
                                   std::array{static_cast<std::int32_t>(setup.n_genes),
                                              narrow<std::int32_t>(setup.n_cells, "The number of cells")});
    arrays_.emplace(matrix, setup, false);
  }

  void append(CsrPart part, ByteView values) override {
    if (part != CsrPart::counts) return arrays_.value().append(part, values);
    wholes_.clear();
    for (const float count : values_in<float>(values)) {
      if (count != std::trunc(count) || count > 2e9F)
        refuse(
            "The data has the count {}, and a 10x file holds whole counts up to 2,000,000,000. End --out "
            "with .h5ad.",
            count);
      wholes_.push_back(static_cast<std::int32_t>(count));
    }
    arrays_.value().append(part, bytes_of(std::span(wholes_)));
  }

  void finish_counts() override {
    arrays_.value().finish();
    arrays_.reset();
  }

  void finish() override {
    const Hdf5Node annotations = Hdf5Node::open(annotations_);
    const Table obs = anndata_table(hdf5_tree(annotations["obs"]), nullptr);
    add_fixed_texts(root_["matrix"], "barcodes", obs.rows(),
                    [&](Range rows) { return obs.read_index(rows); });
    add_features(root_["matrix"].add_group("features"),
                 anndata_table(hdf5_tree(annotations["var"]), nullptr));
    root_.set_text("syncyte_data_identity", annotations["uns/syncyte/data_identity"].read_texts({0, 1})[0]);
    root_.close();
    write_cells_table(annotations, obs, cells_table_);
  }

 private:
  std::filesystem::path annotations_;
  std::filesystem::path cells_table_;
  Hdf5Node root_;
  std::optional<CsrArrays> arrays_;
  std::vector<std::int32_t> wholes_;
};

}  // namespace

std::unique_ptr<AtlasWriter> h5ad_atlas_writer(const AtlasWriter::Setup& setup) {
  return std::make_unique<H5adAtlas>(setup);
}

std::unique_ptr<AtlasWriter> tenx_atlas_writer(const AtlasWriter::Setup& setup,
                                               std::filesystem::path cells_table) {
  return std::make_unique<TenxAtlas>(setup, std::move(cells_table));
}

}  // namespace syncyte
