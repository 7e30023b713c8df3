// A read-only HDF5 file driver over a ByteSource. The library's own S3 driver is absent from many builds, and
// neither retries nor takes an endpoint.
#include "io/bytes/byte_source.hpp"
#include "io/containers/hdf5/hdf5_drivers.hpp"

namespace syncyte {
namespace {

struct SourceFile : H5FD_t {
  std::shared_ptr<ByteSource> source;
  haddr_t end_of_addresses = 0;
};

std::shared_ptr<ByteSource> source_to_open;
std::exception_ptr source_failure;

const SourceFile& source_file(const H5FD_t* file) {
  return *static_cast<const SourceFile*>(file);
}

herr_t read_source(H5FD_t* file, H5FD_mem_t /*type*/, hid_t /*transfer*/, haddr_t address, std::size_t size,
                   void* buffer) {
  ByteSource& source = *source_file(file).source;
  const std::span out(static_cast<std::uint8_t*>(buffer), size);
  const auto end = static_cast<haddr_t>(source.size());
  const std::size_t present = address < end ? std::min<haddr_t>(size, end - address) : 0;
  std::ranges::fill(out.subspan(present), 0);
  if (source_failure) return -1;
  try {
    if (present > 0) source.read(static_cast<Index>(address), out.first(present));
    return 0;
  } catch (...) {
    source_failure = std::current_exception();
    return -1;
  }
}

hid_t register_driver() {
  H5FD_class_t driver = driver_class<SourceFile>("syncyte", 0);
  driver.open = [](const char*, unsigned, hid_t, haddr_t) -> H5FD_t* {
    // The library would otherwise follow a link to another file through this driver.
    return source_to_open ? new (std::nothrow) SourceFile{{}, source_to_open} : nullptr;
  };
  driver.get_eof = [](const H5FD_t* file, H5FD_mem_t) {
    return static_cast<haddr_t>(source_file(file).source->size());
  };
  driver.read = read_source;
  driver.write = [](H5FD_t*, H5FD_mem_t, hid_t, haddr_t, std::size_t, const void*) { return -1; };
  return H5FDregister(&driver);
}

}  // namespace

hid_t open_through_driver(const std::shared_ptr<ByteSource>& source, hid_t access) {
  static const hid_t driver = register_driver();
  H5Pset_driver(access, driver, nullptr);
  source_to_open = source;
  const hid_t file = H5Fopen(source->name().c_str(), H5F_ACC_RDONLY, access);
  source_to_open.reset();
  return file;
}

void rethrow_source_failure() {
  if (source_failure) std::rethrow_exception(std::exchange(source_failure, nullptr));
}

}  // namespace syncyte
