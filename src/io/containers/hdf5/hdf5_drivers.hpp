#pragma once

#include <functional>
#include <limits>

#include "io/containers/hdf5/hdf5_support.hpp"

#if H5_VERSION_GE(1, 13, 0)
#include <H5FDdevelop.h>
#endif

// The two file drivers that syncyte gives libhdf5. Only the main thread calls the library. An exception
// cannot pass through it, so each driver keeps one until the call has returned.
namespace syncyte {

// Negative on failure, like the library's own calls.
hid_t open_through_driver(const std::shared_ptr<ByteSource>& source, hid_t access);
// If a library call failed because such a source threw, throws that again.
void rethrow_source_failure();

// What has become of a file that is being written.
struct OutputState {
  std::exception_ptr failure;  // the first. The library is not told of it
  bool is_open = false;
};
// `open` calls H5Fcreate or H5Fopen with `access`.
hid_t open_output(const std::shared_ptr<OutputState>& state, hid_t access,
                  const std::function<hid_t()>& open);

// What both have in common. `File` extends H5FD_t with an `end_of_addresses`.
template <class File>
H5FD_class_t driver_class(const char* name, [[maybe_unused]] int number) {
  H5FD_class_t driver{};
#if H5_VERSION_GE(1, 13, 2)
  driver.version = H5FD_CLASS_VERSION;
  driver.value = 511 - number;  // from the last of those left for private use
#endif
  driver.name = name;
  driver.maxaddr = std::numeric_limits<Index>::max();
  driver.fc_degree = H5F_CLOSE_WEAK;
  driver.close = [](H5FD_t* file) {
    delete static_cast<File*>(file);
    return 0;
  };
  driver.get_eoa = [](const H5FD_t* file, H5FD_mem_t) {
    return static_cast<const File*>(file)->end_of_addresses;
  };
  driver.set_eoa = [](H5FD_t* file, H5FD_mem_t, haddr_t address) {
    static_cast<File*>(file)->end_of_addresses = address;
    return 0;
  };
  return driver;
}

}  // namespace syncyte
