// Labels that look alike and are not, as after pasting from a web page or a spreadsheet.
#include <boost/locale/encoding_utf.hpp>
#include <unordered_map>

#include "atlas/labels/categories.hpp"
#include "core/text.hpp"

namespace syncyte {
namespace {

bool is_a_space(char32_t letter) {
  return (letter >= 0x2000 && letter <= 0x200A) ||
         std::u32string_view(U" \t\r\n\u00A0\u202F\u205F\u3000").find(letter) != std::u32string_view::npos;
}

bool has_no_width(char32_t letter) {
  return (letter >= 0x200B && letter <= 0x200F) || letter == 0xAD || letter == 0x2060 || letter == 0xFEFF;
}

// With one plain space between words, and none around them.
std::u32string as_it_looks(const std::u32string& label) {
  std::u32string look;
  for (const char32_t letter : label) {
    if (has_no_width(letter) || (is_a_space(letter) && (look.empty() || look.back() == U' '))) continue;
    look += is_a_space(letter) ? U' ' : letter;
  }
  if (look.ends_with(U' ')) look.pop_back();
  return look;
}

std::string with_hidden_shown(const std::u32string& label) {
  std::string text;
  for (const char32_t letter : label) {
    const bool is_hidden = letter != U' ' && (is_a_space(letter) || has_no_width(letter));
    text += is_hidden ? fmt::format("<U+{:04X}>", static_cast<std::uint32_t>(letter))
                      : boost::locale::conv::utf_to_utf<char>(&letter, &letter + 1);
  }
  return in_quotes(text);
}

}  // namespace

void warn_of_lookalikes(std::span<const Category> labels, const std::string& column, Reporter& reporter) {
  const auto letters_of = [](const Category& label) {
    return boost::locale::conv::utf_to_utf<char32_t>(to_text(label));
  };
  std::unordered_map<std::u32string, const Category*> by_look;
  for (const Category& label : labels) {
    const std::u32string letters = letters_of(label);
    const auto [first, is_new] = by_look.try_emplace(as_it_looks(letters), &label);
    if (is_new || letters_of(*first->second) == letters) continue;
    return reporter.warn(fmt::format(
        "Column {} has the labels {} and {}, which differ only in spaces, such as a no-break space, and "
        "count as "
        "two. If they are one, spell them alike.",
        in_quotes(column), with_hidden_shown(letters_of(*first->second)), with_hidden_shown(letters)));
  }
}

}  // namespace syncyte
