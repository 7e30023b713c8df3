#include "io/bytes/line_reader.hpp"

#include <array>
#include <bit>
#include <boost/locale/encoding_utf.hpp>

#include "core/text.hpp"
#include "io/bytes/files.hpp"

namespace syncyte {
namespace {

using namespace std::string_view_literals;

constexpr std::size_t text_block_bytes = 1 << 16;

struct BinaryKind {
  std::size_t offset;
  std::string_view signature;
  std::string_view explanation;
};

constexpr std::string_view r_data = "R's own format. Write it as h5ad with anndataR or zellkonverter";
constexpr std::string_view other_compression =
    "compressed with something other than gzip. Decompress it first";
constexpr std::array binary_kinds{
    BinaryKind{0, "PK\3\4", "a workbook or another zip file. Save the sheet as CSV, or unzip it"},
    BinaryKind{0, "\xD0\xCF\x11\xE0", "a workbook. Save the sheet as CSV"},
    BinaryKind{0, "{\\rtf", "rich text. Save it as plain text"},
    BinaryKind{0, "<!DOCTYPE", "a web page, as a failed download leaves. Download it again"},
    BinaryKind{0, "<!doctype", "a web page, as a failed download leaves. Download it again"},
    BinaryKind{0, "<html", "a web page, as a failed download leaves. Download it again"},
    BinaryKind{0, "version https://git-lfs", "a Git LFS pointer, and not the data. Run git lfs pull"},
    BinaryKind{
        0, "\x89HDF\r\n",
        "HDF5, which is read only as data and only when not gzipped. Give a text file, or gunzip it first"},
    BinaryKind{0, "\x1F\x8B", "gzipped twice. Gunzip it once"},
    BinaryKind{0, "X\n\0\0"sv, r_data},
    BinaryKind{0, "RDX", r_data},
    BinaryKind{0, "PAR1", "Parquet. Save it as CSV"},
    BinaryKind{4, "1AY&SY", other_compression},
    BinaryKind{0, "\xFD\x37zXZ", other_compression},
    BinaryKind{0, "\x28\xB5\x2F\xFD", other_compression},
    BinaryKind{257, "ustar\0"sv, "a tar archive. Unpack it first"},
    BinaryKind{257, "ustar  \0"sv, "a tar archive. Unpack it first"}};

bool is_utf8(std::string_view text) {
  namespace utf = boost::locale::utf;
  for (const auto* next = text.begin(); next != text.end();) {
    if (!utf::is_valid_codepoint(utf::utf_traits<char>::decode(next, text.end()))) return false;
  }
  return true;
}

// It is Latin-1, but for 0x80 to 0x9F.
std::string from_windows_1252(std::string_view text) {
  constexpr std::u16string_view replaced = u"€\x81‚ƒ„…†‡ˆ‰Š‹Œ\x8DŽ\x8F\x90‘’“”•–—˜™š›œ\x9DžŸ";
  std::u16string letters;
  for (const unsigned char byte : text)
    letters += byte >= 0x80 && byte < 0xA0 ? replaced[byte - 0x80] : char16_t{byte};
  return boost::locale::conv::utf_to_utf<char>(letters);
}

std::shared_ptr<std::remove_pointer_t<iconv_t>> open_converter(const std::string& encoding) {
  iconv_t converter = iconv_open("UTF-8", encoding.c_str());
  if (std::bit_cast<std::intptr_t>(converter) == -1)
    refuse(
        "--encoding is {}, which is not an encoding's name. Give one such as CP932, GBK, BIG5, CP949 or "
        "CP1251.",
        in_quotes(encoding));
  return {converter, iconv_close};
}

}  // namespace

void require_encoding(const std::string& encoding) {
  if (!encoding.empty()) open_converter(encoding);
}

LineReader::LineReader(const std::filesystem::path& path, const std::string& encoding)
    : name_(printable(path.string())), file_(nullptr, gzclose), encoding_(encoding) {
  require_readable_file(path);
  file_.reset(gzopen(path.c_str(), "rbe"));
  if (!file_) refuse("{} could not be opened. Check the file and its permissions.", name_);
  gzbuffer(file_.get(), text_block_bytes);
  buffer_ = read_raw(text_block_bytes);
  for (const BinaryKind& kind : binary_kinds) {
    if (kind.offset < buffer_.size() &&
        std::string_view(buffer_).substr(kind.offset).starts_with(kind.signature))
      refuse("{} is {}.", name_, kind.explanation);
  }
  if (buffer_.starts_with("\xFF\xFE") || buffer_.starts_with("\xFE\xFF")) {
    utf16_high_byte_ = buffer_[0] == '\xFF' ? 1 : 0;
    buffer_ = from_utf16(buffer_);
  } else if (!encoding.empty() && !buffer_.starts_with("\xEF\xBB\xBF")) {
    converter_ = open_converter(encoding);
    buffer_ = from_encoding(std::exchange(buffer_, {}));
  }
}

std::string LineReader::from_encoding(const std::string& raw) {
  unconverted_ += raw;
  std::string text(16 * unconverted_.size(), '\0');
  char* in = unconverted_.data();
  char* out = text.data();
  std::size_t left = unconverted_.size();
  std::size_t room = text.size();
  const bool has_failed = iconv(converter_.get(), &in, &left, &out, &room) == std::string::npos &&
                          (errno != EINVAL || raw.empty());
  text.resize(text.size() - room);
  if (has_failed) {
    refuse("{}: line {} is not text in {}. Give --encoding the one that the file has, or save it in UTF-8.",
           name_, with_commas(number_ + 1 + std::ranges::count(text, '\n')), printable(encoding_));
  }
  unconverted_.erase(0, unconverted_.size() - left);
  return text;
}

std::string LineReader::read_raw(std::size_t bytes) {
  std::string raw(bytes, '\0');
  const int size = gzread(file_.get(), raw.data(), bytes);
  int error = Z_OK;
  gzerror(file_.get(), &error);
  if (size < 0 || error != Z_OK)
    refuse("{} is {}. Copy or download it again.", name_,
           error == Z_BUF_ERROR ? "truncated: its gzip stream stops short" : "damaged or unreadable");
  raw.resize(size);
  return raw;
}

std::string LineReader::from_utf16(std::string raw) {
  // A letter that takes two units must not be cut.
  if (raw.size() == text_block_bytes && (raw[raw.size() - 2 + utf16_high_byte_] & 0xFC) == 0xD8)
    raw += read_raw(2);
  std::u16string units(raw.size() / 2, 0);
  for (std::size_t i = 0; i < units.size(); ++i)
    units[i] = static_cast<std::uint8_t>(raw[2 * i + utf16_high_byte_]) << 8U |
               static_cast<std::uint8_t>(raw[2 * i + 1 - utf16_high_byte_]);
  return boost::locale::conv::utf_to_utf<char>(units);
}

bool LineReader::read_more() {
  buffer_.erase(0, std::exchange(next_, 0));
  if (std::ssize(buffer_) > max_line_bytes)
    refuse("{}: line {} passes the limit of 256 MiB. Save the data as h5ad.", name_,
           with_commas(number_ + 1));
  const std::string raw = read_raw(text_block_bytes);
  if (converter_) {
    buffer_ += from_encoding(raw);
  } else {
    buffer_ += utf16_high_byte_ < 0 ? raw : from_utf16(raw);
  }
  return !raw.empty();
}

bool LineReader::next(std::string_view& line) {
  std::size_t length = 0;
  unsigned all_bits = 0;
  while (true) {
    if (next_ + length == buffer_.size()) {
      if (read_more()) continue;
      if (length == 0) return false;
      break;
    }
    if (std::exchange(after_return_, false) && buffer_[next_] == '\n') ++next_;
    // The string's own terminator ends this loop at the end of the buffer.
    const char* const start = &buffer_[next_];
    for (; static_cast<unsigned char>(start[length]) > '\r' || start[length] == '\t'; ++length)
      all_bits |= static_cast<unsigned char>(start[length]);
    if (next_ + length == buffer_.size()) continue;
    if (start[length] == '\n' || start[length] == '\r') break;
    if (start[length++] == '\0') {
      refuse(
          "{} is not text, nor any format that syncyte reads: line {} has a zero byte. Save it as h5ad, or "
          "as text in UTF-8.",
          name_, with_commas(number_ + 1));
    }
  }
  line = std::string_view(buffer_).substr(next_, length);
  after_return_ = buffer_[next_ + length] == '\r';
  next_ = std::min(buffer_.size(), next_ + length + 1);
  ++number_;
  if (all_bits < 0x80) return true;
  // Files that were joined have a byte-order mark at each seam.
  while (line.starts_with("\xEF\xBB\xBF")) line.remove_prefix(3);
  if (is_utf8(line)) return true;
  line = recoded_ = from_windows_1252(line);
  if (doubt_.empty()) {
    doubt_ = fmt::format(
        "{}: line {} is not UTF-8, and is taken as Windows-1252. If its names come out garbled, give "
        "--encoding, such as CP932 for Japanese or GBK for Chinese.",
        name_, with_commas(number_));
  }
  return true;
}

Index LineReader::bytes_read() const {
  return gzoffset(file_.get());
}

}  // namespace syncyte
