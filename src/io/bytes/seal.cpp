#include "io/bytes/seal.hpp"

namespace syncyte {
namespace {

constexpr std::string_view seal_magic = "SYNCYTE SEAL\r\n\x1A\n";

Bytes seal_for(const BinaryFile& file) {
  Bytes block(seal_magic.begin(), seal_magic.end());
  append_value(block, file.size());
  append_value(block, file.checksum({seal_bytes, file.size()}));
  block.resize(seal_bytes);
  return block;
}

}  // namespace

void seal(const std::filesystem::path& path) {
  const BinaryFile file = BinaryFile::open_for_update(path);
  file.write(0, seal_for(file));
}

Seal check_seal(const std::filesystem::path& path) {
  const BinaryFile file = BinaryFile::open(path);
  Bytes block(std::min(seal_bytes, file.size()));
  file.read(0, block);
  if (file.size() >= seal_bytes && block == seal_for(file)) return Seal::intact;
  // Either half of the magic shows a seal, in case the damage is in the other.
  const std::string text(block.begin(), block.end());
  const bool has_seal = text.starts_with(seal_magic.substr(0, 9)) || text.find(seal_magic.substr(9)) == 9;
  return has_seal && !text.starts_with("SYNCYTE PACK") ? Seal::broken : Seal::absent;
}

}  // namespace syncyte
