#include "atlas/query/query_syntax.hpp"

#include <array>
#include <ranges>

#include "atlas/labels/categories.hpp"
#include "atlas/query/cell_query.hpp"
#include "core/error.hpp"
#include "core/text.hpp"

namespace syncyte {
namespace {

using Does = QueryNode::Does;
using Operators = std::initializer_list<std::pair<std::string_view, Does>>;

// By recursive descent, from the operators that bind least. As in pandas, & and | bind as `and` and `or` do.
class QueryParser {
 public:
  explicit QueryParser(const QueryText& query) : query_(query), tokens_(split_query(query)) {}

  QueryNode whole() {
    QueryNode node = either();
    if (peek().kind != QueryToken::Kind::end) refuse_unexpected("an operator such as ==, in, and or or");
    return node;
  }

 private:
  const QueryToken& peek(std::size_t ahead = 0) const {
    return tokens_[std::min(next_ + ahead, tokens_.size() - 1)];
  }

  bool sees(std::string_view text, std::size_t ahead = 0) const {
    return peek(ahead).kind != QueryToken::Kind::quoted_name && peek(ahead).text == text;
  }

  bool accept(std::string_view text) {
    if (!sees(text)) return false;
    ++next_;
    return true;
  }

  void expect(std::string_view text) {
    if (!accept(text)) refuse_unexpected(in_quotes(text));
  }

  [[noreturn]] void refuse_unexpected(std::string_view wanted) const {
    constexpr std::array<std::pair<std::string_view, std::string_view>, 8> cures{
        {{"=", "Write == to compare."},
         {"&&", "Write and."},
         {"AND", "Write and."},
         {"||", "Write or."},
         {"OR", "Write or."},
         {"!", "Write not."},
         {"is", "Write == to compare, or COLUMN.isna() for missing values."},
         {"@", "There are no variables here: write out the value."}}};
    for (const auto& [text, cure] : cures) {
      if (sees(text)) query_.refuse_at(peek().place, cure);
    }
    query_.refuse_at(
        peek().place,
        fmt::format("Expected {}. Text goes in quotes, and a column with spaces in `backticks`.", wanted));
  }

  [[noreturn]] void refuse_depth() const {
    query_.refuse_at(peek().place,
                     fmt::format("It nests deeper than the limit of {}, or is too large. For many "
                                 "values, write COLUMN in [...].",
                                 max_query_depth));
  }

  void adopt(QueryNode& parent, QueryNode child) const {
    parent.depth = std::max(parent.depth, child.depth + 1);
    parent.size += child.size + std::ssize(child.values);
    // A chain such as a < b < c has b twice, so size could otherwise double with each level.
    if (parent.depth > max_query_depth || parent.size > max_query_bytes) refuse_depth();
    parent.operands.push_back(std::move(child));
  }

  QueryNode apply(Does does, QueryNode operand) const {
    QueryNode node{.does = does, .place = operand.place};
    adopt(node, std::move(operand));
    return node;
  }

  QueryNode apply(Does does, QueryNode left, QueryNode right) const {
    QueryNode node = apply(does, std::move(left));
    adopt(node, std::move(right));
    return node;
  }

  QueryNode nested(QueryNode (QueryParser::*part)()) {
    if (++nesting_ > max_query_depth) refuse_depth();
    QueryNode node = (this->*part)();
    --nesting_;
    return node;
  }

  QueryNode joined(Does does, std::string_view word, std::string_view symbol,
                   QueryNode (QueryParser::*part)()) {
    QueryNode first = (this->*part)();
    if (!sees(word) && !sees(symbol)) return first;
    QueryNode node = apply(does, std::move(first));
    while (accept(word) || accept(symbol)) adopt(node, (this->*part)());
    return node;
  }

  QueryNode either() { return joined(Does::any, "or", "|", &QueryParser::both); }
  QueryNode both() { return joined(Does::all, "and", "&", &QueryParser::denial); }
  QueryNode denial() {
    return accept("not") ? apply(Does::invert, nested(&QueryParser::denial)) : comparisons();
  }

  QueryNode comparisons() {
    QueryNode left = sum();
    QueryNode chain{.does = Does::all, .place = left.place};
    while (true) {
      const bool has_list = sees("[", 1) && (sees("==") || sees("!="));
      if (has_list || sees("in") || (sees("not") && sees("in", 1))) {
        const bool denied = accept("not") || sees("!=");
        ++next_;
        QueryNode test = membership(left);
        adopt(chain, denied ? apply(Does::invert, std::move(test)) : std::move(test));
        return chain;
      }
      if (!std::ranges::any_of(std::array{"==", "!=", "<", "<=", ">", ">="},
                               [&](auto text) { return sees(text); }))
        return chain.operands.empty() ? left : chain;
      const std::string symbol = tokens_[next_++].text;
      QueryNode right = sum();
      adopt(chain, compare(symbol, std::move(left), right));
      left = std::move(right);
    }
  }

  QueryNode compare(const std::string& symbol, QueryNode left, QueryNode right) const {
    if (symbol == "==" || symbol == "!=")
      return apply(symbol == "==" ? Does::equal : Does::unequal, std::move(left), std::move(right));
    if (symbol[0] == '>') std::swap(left, right);
    return apply(symbol.size() == 1 ? Does::less : Does::at_most, std::move(left), std::move(right));
  }

  QueryNode membership(QueryNode subject) {
    QueryNode node = apply(Does::is_in, std::move(subject));
    add_values(node);
    return node;
  }

  // A list, tuple or set of constants, or a single one.
  void add_values(QueryNode& node) {
    const auto add_one = [&] {
      const QueryNode item = nested(&QueryParser::signed_value);
      if (item.does == Does::none) {
        node.wants_missing = true;
      } else if (item.does == Does::constant) {
        node.values.push_back(item.values[0]);
      } else {
        query_.refuse_at(item.place, "Expected values, as in ['brain', 'eye']. Text goes in quotes.");
      }
    };
    for (const std::string_view brackets : {"[]", "()", "{}"}) {
      if (!accept(brackets.substr(0, 1))) continue;
      while (!sees(brackets.substr(1))) {
        add_one();
        if (!accept(",")) break;
      }
      return expect(brackets.substr(1));
    }
    add_one();
  }

  QueryNode from_the_left(Operators operators, QueryNode (QueryParser::*part)()) {
    QueryNode node = (this->*part)();
    while (true) {
      const auto* const found =
          std::ranges::find_if(operators, [&](const auto& each) { return accept(each.first); });
      if (found == operators.end()) return node;
      node = apply(found->second, std::move(node), (this->*part)());
    }
  }

  QueryNode sum() { return from_the_left({{"+", Does::add}, {"-", Does::subtract}}, &QueryParser::product); }

  QueryNode product() {
    return from_the_left(
        {{"*", Does::multiply}, {"/", Does::divide}, {"//", Does::floor_divide}, {"%", Does::remainder}},
        &QueryParser::signed_value);
  }

  QueryNode signed_value() {
    const Index place = peek().place;
    if (accept("~")) return apply(Does::invert, nested(&QueryParser::signed_value));
    if (accept("+")) return nested(&QueryParser::signed_value);
    if (!accept("-")) {
      QueryNode base = value();
      return accept("**") ? apply(Does::power, std::move(base), nested(&QueryParser::signed_value)) : base;
    }
    QueryNode node = nested(&QueryParser::signed_value);
    if (node.does == Does::constant && std::holds_alternative<Index>(node.values[0]))
      return constant(-std::get<Index>(node.values[0]), place);
    if (node.does == Does::constant && std::holds_alternative<double>(node.values[0]))
      return constant(-std::get<double>(node.values[0]), place);
    return apply(Does::subtract, constant(Index{0}, place), std::move(node));
  }

  static QueryNode constant(Category value, Index place) {
    return {.does = Does::constant, .place = place, .values = {std::move(value)}};
  }

  QueryNode value() {
    const QueryToken& token = peek();
    if (accept("(")) {
      QueryNode node = nested(&QueryParser::either);
      expect(")");
      return with_method(std::move(node));
    }
    if (accept("True") || accept("TRUE") || accept("true")) return constant(true, token.place);
    if (accept("False") || accept("FALSE") || accept("false")) return constant(false, token.place);
    if (accept("None")) return {.place = token.place};
    if (token.kind == QueryToken::Kind::symbol || token.kind == QueryToken::Kind::end || sees("and") ||
        sees("or") || sees("in") || sees("not"))
      refuse_unexpected("a column or a value");
    ++next_;
    if (token.kind == QueryToken::Kind::literal) return constant(token.value, token.place);

    QueryNode column{.does = Does::column, .place = token.place, .name = token.text};
    if (token.kind == QueryToken::Kind::quoted_name || !sees("(")) return with_method(std::move(column));
    std::size_t dot = token.text.rfind('.');
    if (dot == std::string::npos) refuse_method(token.place);
    if (token.text.substr(0, dot).ends_with(".str")) dot -= 4;
    column.name.resize(dot);
    return call(std::move(column), token.text.substr(dot));
  }

  QueryNode with_method(QueryNode subject) {
    if (peek().kind != QueryToken::Kind::word || !peek().text.starts_with('.')) return subject;
    return call(std::move(subject), tokens_[next_++].text);
  }

  [[noreturn]] void refuse_method(Index place) const {
    query_.refuse_at(place,
                     "There is no such function. A column has .isna(), .notna(), .isin(), .between(), "
                     ".str.startswith(), .str.endswith() and .str.contains().");
  }

  QueryNode call(QueryNode subject, const std::string& method) {
    expect("(");
    QueryNode node;
    if (method == ".isna" || method == ".isnull") {
      node = apply(Does::is_missing, std::move(subject));
    } else if (method == ".notna" || method == ".notnull") {
      node = apply(Does::invert, apply(Does::is_missing, std::move(subject)));
    } else if (method == ".isin") {
      node = membership(std::move(subject));
    } else if (method == ".between") {
      QueryNode above = compare(">=", subject, nested(&QueryParser::sum));
      expect(",");
      node = apply(Does::all, std::move(above), compare("<=", std::move(subject), nested(&QueryParser::sum)));
    } else if (method == ".str.startswith" || method == ".str.endswith") {
      node = apply(method == ".str.endswith" ? Does::ends_with : Does::starts_with, std::move(subject));
      add_values(node);
    } else if (method == ".str.contains") {
      node = search(std::move(subject));
    } else {
      refuse_method(subject.place);
    }
    expect(")");
    return node;
  }

  QueryNode search(QueryNode subject) {
    const QueryToken& pattern = peek();
    const auto* const text = std::get_if<std::string>(&pattern.value);
    if (text == nullptr) refuse_unexpected("the text to look for");
    ++next_;
    QueryNode node = apply(Does::contains, std::move(subject));
    bool is_pattern = true;
    while (accept(",")) {
      const std::string keyword = peek().text;
      if (!accept("case") && !accept("regex") && !accept("na")) refuse_unexpected("case=, regex= or na=");
      expect("=");
      const bool flag = accept("True");
      if (!flag) expect("False");
      if (keyword == "case") node.ignores_case = !flag;
      if (keyword == "regex") is_pattern = flag;
      if (keyword == "na") node.wants_missing = flag;
    }
    const std::string wanted = node.ignores_case ? lower_case(*text) : *text;
    if (!is_pattern || wanted.empty()) {
      node.values.emplace_back(wanted);
      return node;
    }
    if (wanted.find_first_of(".^$*+?{}[]()\\") != std::string::npos)
      query_.refuse_at(pattern.place,
                       "Of regular expressions only | is known. Add regex=False to look for this very text.");
    for (const auto part : std::views::split(wanted, '|'))
      node.values.emplace_back(std::string(part.begin(), part.end()));
    return node;
  }

  const QueryText& query_;
  std::vector<QueryToken> tokens_;
  std::size_t next_ = 0;
  Index nesting_ = 0;
};

}  // namespace

bool ByValue::operator()(const Category& a, const Category& b) const {
  if (a.index() == b.index() || std::holds_alternative<std::string>(a) ||
      std::holds_alternative<std::string>(b))
    return a < b;
  return as_number(a) < as_number(b);
}

QueryNode parse_query(const QueryText& query) {
  return QueryParser(query).whole();
}

}  // namespace syncyte
