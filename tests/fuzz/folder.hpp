#pragma once

#include "io/bytes/files.hpp"
#include "support/reading.hpp"

namespace syncyte::test {

// Gives a fuzzer's input to one of the readers in reading.hpp, with a folder that lasts as long as the
// process.
template <class Read>
int fuzz_in_folder(const std::uint8_t* data, std::size_t size, const Read& read) {
  static const struct Folder {
    Folder() { std::filesystem::create_directories(path); }
    ~Folder() {
      std::error_code ignored;
      std::filesystem::remove_all(path, ignored);
    }
    std::filesystem::path path = std::filesystem::temp_directory_path() / unique_name("syncyte-fuzz");
  } folder;
  read({reinterpret_cast<const char*>(data), size}, folder.path);
  return 0;
}

}  // namespace syncyte::test
