#include "model/pickle/torch_file.hpp"

#include <map>
#include <memory>

#include "core/text.hpp"
#include "io/bytes/files.hpp"
#include "io/bytes/zip_reader.hpp"

namespace syncyte {
namespace {

constexpr Index stream_start_bytes = 32;

// A stream's first pickle is of this number.
bool starts_stream(ByteView bytes) {
  constexpr std::array<std::uint8_t, 10> magic{0x6C, 0xFC, 0x9C, 0x46, 0xF9, 0x20, 0x6A, 0xA8, 0x50, 0x19};
  return !std::ranges::search(bytes.first(std::min<std::size_t>(bytes.size(), stream_start_bytes)), magic)
              .empty();
}

[[noreturn]] void refuse_big_endian() {
  refuse("it was saved on a big-endian machine");
}

[[noreturn]] void refuse_entry(std::string_view name) {
  refuse("its entry {} is missing or damaged", in_quotes(name.substr(0, 40)));
}

// By key, the bytes of an element of each storage that the pickle refers to.
std::map<std::string_view, Index> element_sizes(const pickle::Document& document) {
  static const std::map<std::string_view, Index> by_type{
      {"DoubleStorage", 8}, {"LongStorage", 8},     {"FloatStorage", 4},  {"IntStorage", 4},
      {"HalfStorage", 2},   {"BFloat16Storage", 2}, {"ShortStorage", 2},  {"CharStorage", 1},
      {"ByteStorage", 1},   {"BoolStorage", 1},     {"UntypedStorage", 1}};
  std::map<std::string_view, Index> sizes;
  for (const pickle::Object& object : document.objects()) {
    if (object.kind != pickle::Object::Kind::persistent) continue;
    if (const auto type = by_type.find(object.argument(1).text); type != by_type.end())
      sizes.emplace(object.argument(2).text, type->second);
  }
  return sizes;
}

std::optional<TorchFile> from_archive(const std::filesystem::path& path, Index file_bytes) {
  auto opened = ZipReader::open(path);
  if (!opened) return std::nullopt;
  const auto archive = std::make_shared<ZipReader>(std::move(*opened));
  const std::vector<std::string> names = archive->names();
  const auto main =
      std::ranges::find_if(names, [](const std::string& name) { return name.ends_with("/data.pkl"); });
  if (main == names.end()) return std::nullopt;
  const std::string folder = main->substr(0, main->rfind('/') + 1);
  if (const auto order = archive->read(folder + "byteorder", 8); order && order->size() == 3)
    refuse_big_endian();
  const auto entry = [archive, folder, file_bytes](const std::string& name) {
    // PyTorch does not compress, and weights hardly would.
    auto bytes = archive->read(folder + name, 4 * file_bytes);
    if (!bytes) refuse_entry(name);
    return std::move(*bytes);
  };
  return TorchFile{entry("data.pkl"),
                   [entry](std::string_view key) { return entry(fmt::format("data/{}", key)); }, file_bytes};
}

}  // namespace

// Five pickles: the magic number, a version, facts of the machine, the contents, and the storages' keys. Then
// each of those storages, after its number of elements.
std::optional<TorchFile> TorchFile::from_stream(Bytes stream) {
  if (!starts_stream(stream)) return std::nullopt;
  const auto whole = std::make_shared<const Bytes>(std::move(stream));
  ByteView rest = *whole;
  std::deque<pickle::Document> pickles;
  std::array<ByteView, 5> places;
  for (ByteView& place : places) {
    place = rest.first(pickles.emplace_back(rest).bytes_read());
    rest = rest.subspan(place.size());
  }
  if (pickles[2].root()["little_endian"].integer != 1) refuse_big_endian();

  const std::map<std::string_view, Index> sizes = element_sizes(pickles[3]);
  std::map<std::string_view, ByteView> storages;
  ByteReader in(rest);
  for (const pickle::Object* key : pickles[4].root().items) {
    const auto size = sizes.find(key->text);
    if (size == sizes.end()) refuse_entry(key->text);
    try {
      const auto elements = in.value<Index>();
      if (elements < 0 || elements > std::ssize(rest)) throw MalformedBytes();
      storages[key->text] = in.take(elements * size->second);
    } catch (const MalformedBytes&) {
      refuse("it is cut short");
    }
  }
  // `whole` owns what the views point at.
  const auto storage = [whole, storages](std::string_view key) {
    const auto found = storages.find(key);
    if (found == storages.end()) refuse_entry(key);
    return Bytes(found->second.begin(), found->second.end());
  };
  return TorchFile{{places[3].begin(), places[3].end()}, storage, std::ssize(*whole)};
}

std::optional<TorchFile> TorchFile::open(const std::filesystem::path& path) {
  const BinaryFile file = BinaryFile::open(path);
  Bytes bytes(std::min(file.size(), stream_start_bytes));
  file.read(0, bytes);
  if (!starts_stream(bytes)) return from_archive(path, file.size());
  bytes.resize(file.size());
  file.read(0, bytes);
  return from_stream(std::move(bytes));
}

}  // namespace syncyte
