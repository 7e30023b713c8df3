#include "atlas/query/query_tokens.hpp"

#include <array>
#include <charconv>

#include "atlas/query/cell_query.hpp"
#include "core/error.hpp"
#include "core/text.hpp"

namespace syncyte {
namespace {

using TokenKind = QueryToken::Kind;

// Word processors and chat programs curl quotes.
constexpr std::array<std::pair<std::string_view, std::string_view>, 4> quote_pairs{
    {{"'", "'"}, {"\"", "\""}, {"\u2018", "\u2019"}, {"\u201C", "\u201D"}}};
constexpr std::string_view no_break_space = "\xC2\xA0";

bool is_digit(char letter) {
  return letter >= '0' && letter <= '9';
}

bool is_in_word(char letter) {
  return is_digit(letter) || letter == '_' || letter == '.' || (letter >= 'a' && letter <= 'z') ||
         (letter >= 'A' && letter <= 'Z') || static_cast<unsigned char>(letter) >= 0x80;
}

class Tokenizer {
 public:
  explicit Tokenizer(const QueryText& query) : query_(query), rest_(query.text) {}

  QueryToken next() {
    while (skip(" ") || skip("\t") || skip("\n") || skip("\r") || skip(no_break_space)) {
    }
    start_ = std::ssize(query_.text) - std::ssize(rest_);
    if (rest_.empty()) return {.place = start_};
    for (const auto& [open, close] : quote_pairs) {
      if (skip(open)) return {TokenKind::literal, "", text_until(close), start_};
    }
    if (skip("`")) return {TokenKind::quoted_name, text_until("`"), {}, start_};
    if (is_digit(rest_[0]) || (rest_.size() > 1 && rest_[0] == '.' && is_digit(rest_[1]))) return number();
    if (is_in_word(rest_[0])) return {TokenKind::word, word(), {}, start_};
    for (const char* symbol : {"==", "!=", "<=", ">=", "**", "//", "&&", "||"}) {
      if (skip(symbol)) return {TokenKind::symbol, symbol, {}, start_};
    }
    std::string symbol(1, rest_[0]);
    rest_.remove_prefix(1);
    return {TokenKind::symbol, std::move(symbol), {}, start_};
  }

 private:
  bool skip(std::string_view start) {
    if (!rest_.starts_with(start)) return false;
    rest_.remove_prefix(start.size());
    return true;
  }

  std::string word() {
    std::string text;
    for (; !rest_.empty() && is_in_word(rest_[0]) && !rest_.starts_with(no_break_space);
         rest_.remove_prefix(1))
      text += rest_[0];
    return text;
  }

  std::string text_until(std::string_view close) {
    constexpr std::string_view escapes = "\\'\"nt";
    constexpr std::string_view meanings = "\\'\"\n\t";
    std::string text;
    while (!skip(close)) {
      if (rest_.empty()) query_.refuse_at(start_, "This quote is never closed.");
      const bool may_escape = close != "`" && rest_.size() > 1 && rest_[0] == '\\';
      const std::size_t escape = may_escape ? escapes.find(rest_[1]) : std::string_view::npos;
      text += escape == std::string_view::npos ? rest_[0] : meanings[escape];
      rest_.remove_prefix(escape == std::string_view::npos ? 1 : 2);
    }
    return text;
  }

  QueryToken number() {
    std::string text = word();
    if ((text.ends_with('e') || text.ends_with('E')) && (rest_.starts_with('-') || rest_.starts_with('+'))) {
      text += rest_[0];
      rest_.remove_prefix(1);
      text += word();
    }
    std::erase(text, '_');
    Index whole = 0;
    const auto [stop, error] = std::from_chars(text.data(), text.data() + text.size(), whole);
    if (error == std::errc{} && stop == text.data() + text.size())
      return {TokenKind::literal, "", whole, start_};
    const auto real = parse_number(text);
    if (!real)
      query_.refuse_at(start_, "This is not a number. Put text in quotes, and a column in `backticks`.");
    return {TokenKind::literal, "", *real, start_};
  }

  const QueryText& query_;
  std::string_view rest_;
  Index start_ = 0;
};

}  // namespace

void QueryText::refuse_at(Index place, std::string_view fault) const {
  std::size_t end = std::min<std::size_t>(text.size(), place + 40);
  while (end < text.size() && (static_cast<unsigned char>(text[end]) & 0xC0U) == 0x80) ++end;
  const std::string_view shown = text.substr(place, end - place);
  refuse("{}, at {}: {}", option, shown.empty() ? "its end" : in_quotes(shown), fault);
}

std::vector<QueryToken> split_query(const QueryText& query) {
  if (std::ssize(query.text) > max_query_bytes) {
    refuse("{} is longer than the limit of {}. Mark the cells in a table, and give that to --obs.",
           query.option, format_bytes(max_query_bytes));
  }
  Tokenizer tokenizer(query);
  std::vector<QueryToken> tokens{tokenizer.next()};
  while (tokens.back().kind != TokenKind::end) tokens.push_back(tokenizer.next());
  return tokens;
}

std::string query_name(const std::string& column) {
  const bool is_plain = !column.empty() && !is_digit(column[0]) && std::ranges::all_of(column, is_in_word) &&
                        column.find('.') == std::string::npos;
  return is_plain ? column : '`' + column + '`';
}

}  // namespace syncyte
