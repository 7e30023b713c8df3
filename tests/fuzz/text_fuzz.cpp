#include "folder.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  return syncyte::test::fuzz_in_folder(data, size, syncyte::test::read_as_text);
}
