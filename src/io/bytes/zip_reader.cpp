#include "io/bytes/zip_reader.hpp"

#include <zip.h>

namespace syncyte {

ZipReader::ZipReader(zip* archive) : archive_(archive, zip_discard) {}

std::optional<ZipReader> ZipReader::open(const std::filesystem::path& path) {
  zip_t* const archive = zip_open(path.c_str(), ZIP_RDONLY, nullptr);
  return archive == nullptr ? std::nullopt : std::optional(ZipReader(archive));
}

std::vector<std::string> ZipReader::names() const {
  std::vector<std::string> all;
  for (zip_int64_t i = 0; i < zip_get_num_entries(archive_.get(), 0); ++i) {
    if (const char* const name = zip_get_name(archive_.get(), i, 0)) all.emplace_back(name);
  }
  return all;
}

std::optional<Bytes> ZipReader::read(const std::string& name, Index max_bytes) const {
  zip_stat_t facts;
  if (zip_stat(archive_.get(), name.c_str(), 0, &facts) != 0 || std::cmp_greater(facts.size, max_bytes))
    return std::nullopt;
  const std::unique_ptr<zip_file_t, decltype(&zip_fclose)> entry(
      zip_fopen_index(archive_.get(), facts.index, 0), zip_fclose);
  // The checksum is compared only by a read that reaches past the end.
  Bytes bytes(facts.size + 1);
  if (!entry || std::cmp_not_equal(zip_fread(entry.get(), bytes.data(), facts.size), facts.size) ||
      zip_fread(entry.get(), &bytes.back(), 1) != 0)
    return std::nullopt;
  bytes.pop_back();
  return bytes;
}

}  // namespace syncyte
