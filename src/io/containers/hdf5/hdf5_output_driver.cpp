// The HDF5 file driver for outputs. libhdf5 crashes when it cannot write what it flushes, as it closes a file
// or converts strings. So under this driver no write fails: what the disk does not take is kept in memory,
// and the failure is thrown once the library has returned.
#include "io/bytes/files.hpp"
#include "io/containers/hdf5/hdf5_drivers.hpp"

namespace syncyte {
namespace {

struct WrittenFile : H5FD_t {
  WrittenFile(const char* path, std::shared_ptr<OutputState> shared)
      : H5FD_t{},
        file(BinaryFile::open_for_update(path)),
        state(std::move(shared)),
        stored_bytes(file.size()) {
    state->is_open = true;
  }
  ~WrittenFile() { state->is_open = false; }
  WrittenFile(const WrittenFile&) = delete;
  WrittenFile& operator=(const WrittenFile&) = delete;

  // False after a failure, now or before.
  template <class Work>
  bool attempt(const Work& work) {
    try {
      if (!state->failure) work();
    } catch (...) {
      state->failure = std::current_exception();
    }
    return !state->failure;
  }

  void write(Index offset, ByteView bytes) {
    if (attempt([&] { file.write(offset, bytes); })) {
      stored_bytes = std::max(stored_bytes, offset + std::ssize(bytes));
    } else {
      unwritten.emplace_back(offset, Bytes(bytes.begin(), bytes.end()));
    }
  }

  void read(Index offset, std::span<std::uint8_t> out) const {
    const Index present = std::clamp<Index>(stored_bytes - offset, 0, std::ssize(out));
    file.read(offset, out.first(present));
    std::ranges::fill(out.subspan(present), 0);
    for (const auto& [start, bytes] : unwritten) {
      const Range both{std::max(offset, start),
                       std::min(offset + std::ssize(out), start + std::ssize(bytes))};
      if (!both.empty()) std::copy_n(&bytes[both.begin - start], both.size(), &out[both.begin - offset]);
    }
  }

  void resize(Index bytes) {
    if (bytes != stored_bytes && attempt([&] { file.resize(bytes); })) stored_bytes = bytes;
  }

  BinaryFile file;
  std::shared_ptr<OutputState> state;
  Index stored_bytes;
  haddr_t end_of_addresses = 0;
  std::vector<std::pair<Index, Bytes>> unwritten;  // in the order of writing
};

std::shared_ptr<OutputState> output_to_open;

template <class Work>
herr_t on_written_file(H5FD_t* file, const Work& work) {
  auto& written = *static_cast<WrittenFile*>(file);
  try {
    work(written);
    return 0;
  } catch (...) {
    if (!written.state->failure) written.state->failure = std::current_exception();
    return -1;
  }
}

hid_t register_output_driver() {
  H5FD_class_t driver = driver_class<WrittenFile>("syncyte-output", 1);
  driver.open = [](const char* path, unsigned flags, hid_t, haddr_t) -> H5FD_t* {
    if (!output_to_open) return nullptr;
    try {
      auto file = std::make_unique<WrittenFile>(path, output_to_open);
      if ((flags & H5F_ACC_TRUNC) != 0) file->resize(0);
      return file.release();
    } catch (...) {
      output_to_open->failure = std::current_exception();
      return nullptr;
    }
  };
  // As for the library's own driver, so that files are laid out alike.
  driver.query = [](const H5FD_t*, unsigned long* features) {
    *features = 0UL + H5FD_FEAT_AGGREGATE_METADATA + H5FD_FEAT_ACCUMULATE_METADATA + H5FD_FEAT_DATA_SIEVE +
                H5FD_FEAT_AGGREGATE_SMALLDATA;
    return 0;
  };
  std::ranges::copy(std::array<H5FD_mem_t, H5FD_MEM_NTYPES> H5FD_FLMAP_DICHOTOMY, driver.fl_map);
  driver.get_eof = [](const H5FD_t* file, H5FD_mem_t) {
    return static_cast<haddr_t>(static_cast<const WrittenFile*>(file)->stored_bytes);
  };
  driver.read = [](H5FD_t* file, H5FD_mem_t, hid_t, haddr_t address, std::size_t size, void* buffer) {
    return on_written_file(file, [&](const WrittenFile& written) {
      written.read(static_cast<Index>(address), {static_cast<std::uint8_t*>(buffer), size});
    });
  };
  driver.write = [](H5FD_t* file, H5FD_mem_t, hid_t, haddr_t address, std::size_t size, const void* buffer) {
    return on_written_file(file, [&](WrittenFile& written) {
      written.write(static_cast<Index>(address), {static_cast<const std::uint8_t*>(buffer), size});
    });
  };
  driver.truncate = [](H5FD_t* file, hid_t, hbool_t is_closing) {
    return on_written_file(file, [&](WrittenFile& written) {
      written.resize(static_cast<Index>(written.end_of_addresses));
      // Arrays that were only laid out are filled in later, perhaps through MPI-IO.
      if (is_closing) written.attempt([&] { written.file.reserve(); });
    });
  };
  return H5FDregister(&driver);
}

}  // namespace

hid_t open_output(const std::shared_ptr<OutputState>& state, hid_t access,
                  const std::function<hid_t()>& open) {
  static const hid_t driver = register_output_driver();
  H5Pset_driver(access, driver, nullptr);
  output_to_open = state;
  const hid_t file = open();
  output_to_open.reset();
  return file;
}

}  // namespace syncyte
