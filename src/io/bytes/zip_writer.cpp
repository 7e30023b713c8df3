#include "io/bytes/zip_writer.hpp"

#include <zip.h>

#include <memory>

#include "core/text.hpp"

namespace syncyte {

void write_zip(const std::filesystem::path& path, std::span<const ZipEntry> entries) {
  std::unique_ptr<zip_t, decltype(&zip_discard)> archive(
      zip_open(path.c_str(), ZIP_CREATE | ZIP_TRUNCATE, nullptr), zip_discard);
  const auto require = [&](bool done) {
    if (done) return;
    fail("{} could not be written: {}. Check the room and the permissions there.", printable(path.string()),
         archive ? zip_strerror(archive.get()) : "it cannot be created");
  };
  require(archive != nullptr);

  constexpr zip_uint16_t first_of_january_1980 = 0x21;
  for (const ZipEntry& entry : entries) {
    zip_source_t* const source =
        zip_source_buffer(archive.get(), entry.contents.data(), entry.contents.size(), 0);
    require(source != nullptr);
    const zip_int64_t index = zip_file_add(archive.get(), entry.name.c_str(), source, ZIP_FL_ENC_UTF_8);
    if (index < 0) zip_source_free(source);
    require(index >= 0 && zip_set_file_compression(archive.get(), index, ZIP_CM_STORE, 0) == 0 &&
            zip_file_set_dostime(archive.get(), index, 0, first_of_january_1980, 0) == 0);
  }
  require(zip_close(archive.get()) == 0);
  std::ignore = archive.release();  // closing freed it
}

}  // namespace syncyte
