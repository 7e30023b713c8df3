// Telling an input's format from its content.
#include <array>

#include "core/text.hpp"
#include "io/bytes/node_file.hpp"
#include "io/containers/zarr/zarr_store.hpp"
#include "io/formats/delimited_reader.hpp"
#include "io/formats/formats.hpp"
#include "io/remote/downloads.hpp"
#include "io/remote/remote_inputs.hpp"
#include "parallel/agreement.hpp"

namespace syncyte {
namespace {

namespace fs = std::filesystem;

class AssembledFile final : public DataFile {
 public:
  explicit AssembledFile(FileParts parts) : parts_(std::move(parts)) {}

  const std::string& name() const override { return parts_.name; }
  std::string_view format() const override { return parts_.format; }
  Table obs() const override { return parts_.obs(); }
  Table var(bool raw) const override { return parts_.var(raw); }
  std::vector<MatrixName> matrices() const override { return parts_.matrices; }
  std::vector<std::string> notes() const override { return parts_.remarks.notes; }
  std::vector<std::string> warnings() const override { return parts_.remarks.warnings; }

  std::optional<CellArray> cell_array(const std::string& name) const override {
    const NodePtr array = parts_.anndata ? parts_.anndata->find("obsm/" + name) : nullptr;
    if (!array || array->is_group() || array->kind() != ValueKind::real || array->shape().size() != 2 ||
        array->rows() != obs().rows())
      return std::nullopt;
    const Index width = array->shape()[1];
    return CellArray{
        width, [=](Range cells, std::span<float> out) { array->read({cells, {0, width}}, out, nullptr); }};
  }

  std::vector<std::string> cell_array_names() const override {
    const NodePtr arrays = parts_.anndata ? parts_.anndata->find("obsm") : nullptr;
    return arrays && arrays->is_group() ? arrays->children() : std::vector<std::string>();
  }

  std::string unstructured_text(const std::string& path) const override {
    const NodePtr text = parts_.anndata ? parts_.anndata->find("uns/" + path) : nullptr;
    return text && !text->is_group() && text->kind() == ValueKind::text && text->rows() == 1
               ? text->read_texts({0, 1})[0]
               : "";
  }

  std::optional<ProteinCounts> proteins() const override {
    return parts_.open_proteins ? std::optional(parts_.open_proteins()) : std::nullopt;
  }
  std::vector<std::string> other_modalities() const override { return parts_.other_modalities; }

 private:
  std::unique_ptr<CellMatrix> open_matrix(const MatrixName& wanted) const override {
    return parts_.open_matrix(wanted);
  }

  FileParts parts_;
};

bool is_anndata(const Node& root) {
  return root.find("mod") || root.find("obs") || (root.find("X") && root.find("var")) ||
         root.text_attribute("encoding-type") == "anndata";
}

FileParts open_hdf5(const NodePtr& root, const OpenRequest& request) {
  if (is_anndata(*root)) return open_anndata(root, "h5ad", request);
  if (root->find("matrix") && root->find("col_attrs")) return open_loom(root, request);
  if (is_tenx(*root)) return open_tenx(root, request);
  if (root->find("umi") && root->find("gem_group")) {
    refuse(
        "{} is Cell Ranger's list of molecules, and not a matrix. Give the filtered_feature_bc_matrix.h5 of "
        "the same run.",
        root->file_name());
  }
  if (root->find("assays"))
    refuse("{} is an h5Seurat file. Convert it to h5ad with SeuratDisk's Convert.", root->file_name());
  refuse(
      "{} is HDF5, but not an h5ad file, nor h5mu, loom or a 10x matrix. Read it with scanpy, and save it "
      "with adata.write_h5ad.",
      root->file_name());
}

FileParts open_zarr(const std::shared_ptr<ZarrStore>& store, const OpenRequest& request) {
  const NodePtr root = open_zarr_tree(store);
  root->will_open({"mod", "obs", "var", "uns", "layers", "raw/X", "raw.X"}, {});
  if (is_anndata(*root)) return open_anndata(root, "zarr", request);
  refuse("{} is a zarr store, but not an AnnData: it has no obs. It holds {}. Give the folder of an AnnData.",
         store->name(), root->children().empty() ? "nothing" : list_names(root->children()));
}

FileParts open_folder(const fs::path& folder, const OpenRequest& request) {
  if (const auto store = open_folder_store(folder, request.options.watch)) return open_zarr(store, request);
  if (const auto matrix = find_matrix_market(folder, request.options.genome)) {
    request.options.watch->note(*matrix);
    return open_matrix_market(*matrix, request);
  }
  std::vector<std::string> names;
  std::error_code error;
  for (const auto& entry : fs::directory_iterator(folder, error))
    names.push_back(entry.path().filename().string());
  std::ranges::sort(names);
  refuse(
      "{} is a folder, but neither a zarr store nor a 10x folder with matrix.mtx. It holds {}. Give the "
      "inputs themselves.",
      printable(folder.string()),
      error           ? "nothing readable"
      : names.empty() ? "nothing"
                      : list_names(names));
}

bool is_zip(const fs::path& path) {
  const BinaryFile file = BinaryFile::open(path);
  std::array<std::uint8_t, 4> start{};
  if (file.size() >= std::ssize(start)) file.read(0, start);
  return start == std::array<std::uint8_t, 4>{'P', 'K', 3, 4};
}

FileParts open_address(const OpenRequest& request, const std::shared_ptr<Downloads>& downloads) {
  const RemoteInput input = open_remote(request.address, downloads);
  return input.store ? open_zarr(input.store, request) : open_hdf5(open_hdf5_tree(input.file), request);
}

// Nothing if it is text other than Matrix Market.
std::optional<FileParts> open_unless_table(const OpenRequest& request) {
  if (const auto mark = request.address.find("://"); mark < 8)
    refuse(
        "{}:// is not a kind of address that syncyte reads. Give s3:// or https://, or download the file "
        "first.",
        printable(request.address.substr(0, mark)));
  const fs::path path = request.address;
  request.options.watch->note(path);
  if (std::error_code ignored; fs::is_directory(path, ignored)) return open_folder(path, request);
  require_readable_file(path);
  if (Hdf5Node::is_hdf5(path)) return open_hdf5(open_hdf5_tree(path), request);
  if (const auto store = is_zip(path) ? open_zip_store(path) : nullptr) return open_zarr(store, request);
  LineReader lines(path, request.options.encoding);
  if (std::string_view first;
      lines.next(first) && lower_case(first.substr(0, 16)).find("%matrixmarket") != std::string::npos)
    return open_matrix_market(path, request);
  return std::nullopt;
}

}  // namespace

std::string MatrixName::path() const {
  if (raw) return "raw/X";
  return layer.empty() ? "X" : "layers/" + layer;
}

std::string MatrixName::label() const {
  if (raw) return "raw.X";
  return layer.empty() ? "X" : "layer " + in_quotes(layer);
}

std::string MatrixName::option() const {
  if (raw) return "give --use-raw";
  return layer.empty() ? "give neither --layer nor --use-raw" : "give --layer " + shell_word(layer);
}

std::unique_ptr<CellMatrix> DataFile::matrix(const MatrixName& wanted) const {
  std::vector<std::string> layers;
  std::vector<std::string> choices;
  for (const MatrixName& other : matrices()) {
    if (other == wanted) return open_matrix(wanted);
    if (!other.layer.empty()) layers.push_back(other.layer);
    choices.push_back(fmt::format("{} ({})", other.label(), other.option()));
  }
  if (choices.empty())
    refuse("{} has no {}, nor any other matrix. Give a file that holds counts.", name(), wanted.label());
  refuse("{} has no {}.{} It has {}.", name(), wanted.label(), suggestion(wanted.layer, layers),
         list_names(choices));
}

std::string choose_part(const std::string& file, const std::vector<std::string>& choices,
                        const std::string& given, std::string_view option, std::string_view noun,
                        std::string_view nouns) {
  if (choices.empty()) refuse("{} has no {}. Give a file that holds counts.", file, nouns);
  if (given.empty() && choices.size() == 1) return choices[0];
  if (std::ranges::count(choices, given) > 0) return given;
  if (given.empty())
    refuse("{} has several {}: {}. Give one to {}.", file, nouns, list_names(choices), option);
  refuse("{} has no {} {}.{} It has {}. Give one to {}.", file, noun, in_quotes(given),
         suggestion(given, choices), list_names(choices), option);
}

FileOpener::FileOpener(OpenOptions options)
    : options_(std::move(options)), scratch_(std::make_shared<Scratch>(options_.scratch)) {}

std::unique_ptr<DataFile> FileOpener::open(const std::string& address) const {
  if (!options_.genes_in.empty() && options_.genes_in != "rows" && options_.genes_in != "columns")
    refuse("--genes-in is {}. Give rows or columns.", in_quotes(options_.genes_in));
  require_encoding(options_.encoding);
  const OpenRequest request{address, options_, scratch_};
  auto parts = is_remote(address) ? open_address(request, downloads()) : open_unless_table(request);
  return std::make_unique<AssembledFile>(parts ? std::move(*parts) : open_text_matrix(address, request));
}

Table FileOpener::open_table(const std::string& address) const {
  Reporter silent;
  return open_table(address, silent);
}

Table FileOpener::open_table(const std::string& address, Reporter& reporter) const {
  if (is_remote(address)) return open_address({address, options_, scratch_}, downloads()).obs();
  if (const auto parts = open_unless_table({address, options_, scratch_})) return parts->obs();
  return *scratch_->remember<Table>("table\n" + address, [&] {
    TextTableReader reader(address, options_.encoding);
    Table table = open_text_table(reader, "the table", *scratch_);
    if (!reader.rows().doubt().empty()) reporter.warn(reader.rows().doubt());
    return table;
  });
}

// Half of the room is left for sorting, and for the outputs.
void FileOpener::start_downloads(BinaryFile log, bool is_shared) const {
  std::error_code error;
  const fs::space_info space = fs::space(scratch_->folder(), error);
  const Index room = error || space.capacity == 0 ? std::numeric_limits<Index>::max()
                                                  : static_cast<Index>(space.available / 2);
  downloads_ = std::make_shared<Downloads>(std::make_unique<DownloadLog>(std::move(log), is_shared, room));
  options_.watch->note_addresses([downloads = downloads_] { downloads->require_unchanged(); });
}

const std::shared_ptr<Downloads>& FileOpener::downloads() const {
  if (!downloads_) start_downloads(BinaryFile::temporary(scratch_->folder()), false);
  return downloads_;
}

void FileOpener::share_downloads(const Cluster& cluster) {
  if (cluster.world.all(cluster.node.size() == 1)) return;
  agree(cluster.world, [&] { scratch_->folder(); });
  std::optional<BinaryFile> log = file_of_node(scratch_->folder(), cluster);
  const bool has_locks = log && log->lock(0);
  if (has_locks) log->unlock(0);
  if (cluster.world.all(has_locks)) start_downloads(std::move(log.value()), true);
}

bool is_remote(std::string_view address) {
  return address.starts_with("s3://") || address.starts_with("https://") || address.starts_with("http://");
}

std::vector<std::string> expand_collection(const std::string& address) {
  if (is_remote(address)) {
    const std::vector<std::string> datasets = remote_datasets(address);
    return datasets.empty() ? std::vector{address} : datasets;
  }
  // annbatch names them dataset_0, dataset_1 and so on: groups of a store, or h5ad files of a folder.
  std::map<double, std::string> datasets;
  std::error_code error;
  for (const auto& entry : fs::directory_iterator(address, error)) {
    constexpr std::string_view stem = "dataset_";
    const fs::path& path = entry.path();
    const std::string name =
        (path.extension() == ".h5ad" || path.extension() == ".zarr" ? path.stem() : path.filename()).string();
    if (!name.starts_with(stem) || name.find_first_not_of("0123456789", stem.size()) != std::string::npos)
      continue;
    if (const auto number = parse_number(name.substr(stem.size()))) datasets[*number] = path.string();
  }
  std::vector<std::string> inputs;
  inputs.reserve(datasets.size());
  for (const auto& [number, path] : datasets) inputs.push_back(path);
  return inputs.empty() ? std::vector{address} : inputs;
}

}  // namespace syncyte
