#include "io/formats/data_file.hpp"
#include "io/remote/address.hpp"

// Only the address is parsed. No request is made.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) try {
  const std::string address(data, data + size);
  if (syncyte::is_remote(address) &&
      syncyte::RemoteAddress(address).url({.region = "us-east-1"}).find_first_of(" \r\n") !=
          std::string::npos)
    __builtin_trap();
  return 0;
} catch (const syncyte::InputError&) {
  return 0;
}
