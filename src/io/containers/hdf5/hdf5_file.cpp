// Opening and closing files, finding nodes in them, and turning libhdf5's errors into ours.
#include <array>

#include "core/text.hpp"
#include "io/bytes/byte_source.hpp"
#include "io/bytes/files.hpp"
#include "io/containers/hdf5/hdf5_drivers.hpp"

namespace syncyte {
namespace {

void prepare_library() {
  [[maybe_unused]] static const bool prepared = [] {
    H5dont_atexit();
    // Its lists of freed blocks would keep megabytes on whichever rank has copied obs.
    constexpr int kept_bytes = 1 << 15;
    H5set_free_list_limits(kept_bytes, kept_bytes, kept_bytes, kept_bytes, kept_bytes, kept_bytes);
    register_filters();
    return H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr) >= 0;
  }();
}

// The innermost error on the library's stack, which is the most specific.
std::string last_error() {
  std::string text = "unknown error";
  const auto take_first = [](unsigned depth, const H5E_error2_t* error, void* out) -> herr_t {
    if (depth == 0 && error->desc != nullptr) *static_cast<std::string*>(out) = error->desc;
    return 0;
  };
  H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, take_first, &text);
  // A failed system call comes with a page of detail, of which the system's own words are enough.
  constexpr std::string_view marker = "error message = '";
  if (const auto start = text.find(marker); start != std::string::npos) {
    text = text.substr(start + marker.size());
    text.resize(std::min(text.size(), text.find('\'')));
  }
  return printable(text);
}

ScopedId access_list() {
  prepare_library();
  ScopedId list(H5Pcreate(H5P_FILE_ACCESS));
  H5Pset_file_locking(list, false, true);
  // The metadata cache holds strings, and by default grows to many times its nominal 32 MB on a long column.
  H5AC_cache_config_t cache{};
  cache.version = H5AC__CURR_CACHE_CONFIG_VERSION;
  H5Pget_mdc_config(list, &cache);
  cache.set_initial_size = true;
  cache.initial_size = cache.min_size = cache.max_size = std::size_t{1} << 15U;
  H5Pset_mdc_config(list, &cache);
  return list;
}

// The signature is at 0, or after a user block of 512 bytes times a power of two.
template <class File>
bool has_signature(File& file) {
  constexpr std::array<std::uint8_t, 8> signature{0x89, 'H', 'D', 'F', '\r', '\n', 0x1A, '\n'};
  for (Index offset = 0; offset + std::ssize(signature) <= file.size();
       offset = std::max<Index>(512, 2 * offset)) {
    std::array<std::uint8_t, signature.size()> found{};
    file.read(offset, found);
    if (found == signature) return true;
  }
  return false;
}

[[noreturn]] void report(const std::string& file, bool is_input, const std::string& cause,
                         const std::string& node) {
  rethrow_source_failure();
  if (!is_input) fail("{} could not be written: {}. Check the room and the permissions there.", file, cause);
  if (cause.starts_with("truncated file")) {
    refuse("{} is truncated: it is shorter than its header says. Copy or download it again.", file);
  }
  refuse("{} is damaged{}: {}. Copy or write it again.", file, node.empty() ? "" : " at " + printable(node),
         cause);
}

}  // namespace

struct Hdf5Node::File {
  File(std::string file_name, hid_t file_id, bool input, bool collective)
      : name(std::move(file_name)), id(file_id), is_input(input), is_collective(collective) {}
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  // Closing an MPI-IO file is collective, so while an exception unwinds it is left to MPI_Finalize.
  ~File() {
    if (id >= 0 && !(is_collective && std::uncaught_exceptions() > 0)) H5Fclose(id);
  }

  std::string name;
  hid_t id;
  bool is_input;
  bool is_collective;
  std::shared_ptr<OutputState> output;  // if this rank alone writes it
};

Hdf5Node::Hdf5Node(std::shared_ptr<File> file, std::shared_ptr<const ScopedId> id)
    : file_(std::move(file)), id_(std::move(id)) {}

Hdf5Node Hdf5Node::from_file_id(const std::filesystem::path& path, std::int64_t id, bool is_input,
                                bool is_collective, const std::shared_ptr<OutputState>& output) {
  if (id < 0 && output && output->failure) std::rethrow_exception(output->failure);
  if (id < 0) report(printable(path.string()), is_input, last_error(), "");
  const Hdf5Node file(std::make_shared<File>(printable(path.string()), id, is_input, is_collective), nullptr);
  file.file_->output = output;
  return file.adopt(H5Gopen2(id, "/", H5P_DEFAULT));
}

Hdf5Node Hdf5Node::open(const std::filesystem::path& path) {
  const ScopedId access = access_list();
  return from_file_id(path, H5Fopen(path.c_str(), H5F_ACC_RDONLY, access), true, false);
}

Hdf5Node Hdf5Node::open(const std::shared_ptr<ByteSource>& source) {
  const ScopedId access = access_list();
  const hid_t id = open_through_driver(source, access);
  return from_file_id(source->name(), id, true, false);
}

Hdf5Node Hdf5Node::open_for_update(const std::filesystem::path& path) {
  if (std::error_code ignored; !std::filesystem::exists(path, ignored))
    fail("{} was removed while it was written. Run the command again.", printable(path.string()));
  const ScopedId access = access_list();
  const auto output = std::make_shared<OutputState>();
  const hid_t id = open_output(output, access, [&] { return H5Fopen(path.c_str(), H5F_ACC_RDWR, access); });
  return from_file_id(path, id, false, false, output);
}

Hdf5Node Hdf5Node::create(const std::filesystem::path& path, Index user_block_bytes) {
  const ScopedId access = access_list();
  // The 1.8 format lifts the 64 kB limit on attributes, which a table's list of columns can pass.
  H5Pset_libver_bounds(access, H5F_LIBVER_V18, H5F_LIBVER_LATEST);
  const ScopedId creation = timeless(H5P_FILE_CREATE);
  H5Pset_userblock(creation, user_block_bytes);
  const auto output = std::make_shared<OutputState>();
  const hid_t id =
      open_output(output, access, [&] { return H5Fcreate(path.c_str(), H5F_ACC_TRUNC, creation, access); });
  return from_file_id(path, id, false, false, output);
}

std::optional<Hdf5Node> Hdf5Node::open_together(const std::filesystem::path& path, const Communicator& ranks,
                                                bool writable) {
  const ScopedId access = access_list();
  H5Pset_fapl_mpio(access, MPI_Comm_f2c(ranks.handle()), MPI_INFO_NULL);
  const hid_t id = H5Fopen(path.c_str(), writable ? H5F_ACC_RDWR : H5F_ACC_RDONLY, access);
  // If only some ranks opened it they cannot close it, for that needs all.
  if (!ranks.all(id >= 0)) return std::nullopt;
  return from_file_id(path, id, !writable, true);
}

void Hdf5Node::close() {
  id_.reset();
  checked(H5Fclose(std::exchange(file_->id, H5I_INVALID_HID)));
  if (file_->output && file_->output->is_open)
    fail("{} was closed while a part of it was in use. This is a fault in syncyte.", file_->name);
}

bool Hdf5Node::is_hdf5(const std::filesystem::path& path) {
  const BinaryFile file = BinaryFile::open(path);
  return has_signature(file);
}

bool Hdf5Node::is_hdf5(ByteSource& source) {
  return has_signature(source);
}

std::string Hdf5Node::library_version() {
  std::array<unsigned, 3> parts{};
  H5get_libversion(parts.data(), &parts[1], &parts[2]);
  return fmt::format("{}.{}.{}", parts[0], parts[1], parts[2]);
}

std::int64_t Hdf5Node::checked(std::int64_t result) const {
  if (file_->output && file_->output->failure) std::rethrow_exception(file_->output->failure);
  if (result >= 0) return result;
  const std::string cause = last_error();  // before another call clears it
  report(file_->name, file_->is_input, cause, id_ ? name() : "");
}

Hdf5Node Hdf5Node::adopt(std::int64_t id) const {
  auto owned = std::make_shared<const ScopedId>(id);
  checked(id);
  return {file_, std::move(owned)};
}

std::int64_t Hdf5Node::id() const {
  return *id_;
}
const std::string& Hdf5Node::file_name() const {
  return file_->name;
}

std::string Hdf5Node::name() const {
  std::array<char, 1024> text{};
  return H5Iget_name(id(), text.data(), text.size()) > 0 ? text.data() + 1 : "";
}

bool Hdf5Node::is_group() const {
  return H5Iget_type(id()) == H5I_GROUP;
}

bool Hdf5Node::has(const std::string& path) const {
  const bool found = !path.empty() && is_group() && H5Lexists(id(), path.c_str(), H5P_DEFAULT) > 0;
  rethrow_source_failure();
  return found;
}

Hdf5Node Hdf5Node::operator[](const std::string& path) const {
  return adopt(H5Oopen(id(), path.c_str(), H5P_DEFAULT));
}

std::vector<std::string> Hdf5Node::children() const {
  H5G_info_t info{};
  checked(H5Gget_info(id(), &info));
  std::vector<std::string> names;
  for (hsize_t i = 0; i < info.nlinks; ++i) {
    const auto get = [&](char* out, std::size_t size) {
      return checked(H5Lget_name_by_idx(id(), ".", H5_INDEX_NAME, H5_ITER_INC, i, out, size, H5P_DEFAULT));
    };
    std::string& child = names.emplace_back(get(nullptr, 0), '\0');
    get(child.data(), child.size() + 1);
  }
  return names;
}

}  // namespace syncyte
