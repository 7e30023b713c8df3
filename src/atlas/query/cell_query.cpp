#include "atlas/query/cell_query.hpp"

#include <cmath>

#include "atlas/labels/categories.hpp"
#include "atlas/query/query_syntax.hpp"
#include "core/error.hpp"
#include "core/text.hpp"

namespace syncyte {
namespace {

using Holds = QueryColumn::Holds;
using Operation = QueryNode::Does;

Holds holds_of(const Category& value) {
  if (std::holds_alternative<std::string>(value)) return Holds::text;
  return std::holds_alternative<bool>(value) ? Holds::flags : Holds::numbers;
}

// One cell's value of a part of the query.
struct Outcome {
  std::optional<Category> value;
  bool is_unknown = false;  // if there is no value: NA, not NaN

  bool is(bool flag) const { return value && (as_number(*value) != 0) == flag; }
};

class Evaluator {
 public:
  Evaluator(std::span<const QueryColumn> columns, std::span<const CellQuery::Values> values, std::size_t cell)
      : columns_(columns), values_(values), cell_(cell) {}

  Outcome of(const QueryNode& node) const {
    switch (node.does) {
      case Operation::constant:
        return {node.values[0]};
      case Operation::none:
        return {};
      case Operation::column:
        return {values_[node.column][cell_], columns_[node.column].missing_is_unknown};
      case Operation::any:
      case Operation::all:
        return junction(node, node.does == Operation::any);
      default:
        return node.operands.size() == 1 ? of_one(node, of(node.operands[0]))
                                         : of_two(node, of(node.operands[0]), of(node.operands[1]));
    }
  }

 private:
  // Kleene's logic: one operand that is `decisive` settles it, whatever is unknown.
  Outcome junction(const QueryNode& node, bool decisive) const {
    bool is_known = true;
    for (const QueryNode& operand : node.operands) {
      const Outcome outcome = of(operand);
      if (outcome.is(decisive)) return {decisive};
      is_known = is_known && outcome.value;
    }
    return is_known ? Outcome{!decisive} : Outcome{.is_unknown = true};
  }

  static Outcome of_one(const QueryNode& node, const Outcome& operand) {
    if (node.does == Operation::is_missing) return {!operand.value};
    if (node.does == Operation::invert) return operand.value ? Outcome{operand.is(false)} : operand;
    if (!operand.value) {
      const bool is_answered = node.does == Operation::is_in || node.wants_missing || !operand.is_unknown;
      return is_answered ? Outcome{node.wants_missing} : operand;
    }
    if (node.does == Operation::is_in)
      return {std::ranges::binary_search(node.values, *operand.value, ByValue())};
    const std::string text =
        node.ignores_case ? lower_case(to_text(*operand.value)) : to_text(*operand.value);
    return {std::ranges::any_of(node.values, [&](const Category& value) {
      const auto& part = std::get<std::string>(value);
      if (node.does == Operation::contains) return text.find(part) != std::string::npos;
      return node.does == Operation::starts_with ? text.starts_with(part) : text.ends_with(part);
    })};
  }

  static Outcome of_two(const QueryNode& node, const Outcome& left, const Outcome& right) {
    const bool compares = node.does <= Operation::at_most;
    if (!left.value || !right.value) {
      const bool is_unknown = (!left.value && left.is_unknown) || (!right.value && right.is_unknown);
      return compares && !is_unknown ? Outcome{node.does == Operation::unequal}
                                     : Outcome{.is_unknown = is_unknown};
    }
    if (!compares) {
      const double result =
          calculate(node.does, as_number(*left.value).value_or(NAN), as_number(*right.value).value_or(NAN));
      return std::isnan(result) ? Outcome{} : Outcome{result};
    }
    const auto before = [&](const Category& a, const Category& b) {
      return node.order.empty() ? ByValue()(a, b) : node.order.at(a) < node.order.at(b);
    };
    const bool is_less = before(*left.value, *right.value);
    const bool is_more = before(*right.value, *left.value);
    if (node.does == Operation::less) return {is_less};
    if (node.does == Operation::at_most) return {!is_more};
    return {(is_less || is_more) == (node.does == Operation::unequal)};
  }

  static double calculate(Operation operation, double a, double b) {
    switch (operation) {
      case Operation::add:
        return a + b;
      case Operation::subtract:
        return a - b;
      case Operation::multiply:
        return a * b;
      case Operation::divide:
        return a / b;
      case Operation::floor_divide:
        return std::floor(a / b);
      case Operation::remainder:
        return a - b * std::floor(a / b);
      default:
        return std::pow(a, b);
    }
  }

  std::span<const QueryColumn> columns_;
  std::span<const CellQuery::Values> values_;
  std::size_t cell_;
};

}  // namespace

// Ties names to columns, and works out what each part of the query holds.
class CellQuery::Checker {
 public:
  Checker(CellQuery& query, const QueryText& text, const FindColumn& find_column)
      : query_(query), text_(text), find_column_(find_column) {}

  void require_condition(QueryNode& node) {
    if (check(node) != Holds::flags)
      text_.refuse_at(node.place,
                      "This is not True or False. Compare it with something, as in: tissue == 'brain'");
  }

 private:
  Holds check(QueryNode& node) {
    switch (node.does) {
      case Operation::constant:
        return holds_of(node.values[0]);
      case Operation::none:
        text_.refuse_at(node.place, "Nothing equals None. Write COLUMN.isna() or COLUMN.notna().");
      case Operation::column:
        return bind(node);
      case Operation::any:
      case Operation::all:
      case Operation::invert:
        for (QueryNode& operand : node.operands) require_condition(operand);
        return Holds::flags;
      default:
        return node.operands.size() == 1 ? check_test(node) : check_pair(node);
    }
  }

  Holds bind(QueryNode& node) {
    node.column = std::ranges::find(query_.names_, node.name) - query_.names_.begin();
    if (node.column == std::ssize(query_.names_)) {
      query_.columns_.push_back(find_column_(node.name));
      query_.names_.push_back(node.name);
    }
    return query_.columns_[node.column].holds;
  }

  Holds check_test(QueryNode& node) {
    const Holds subject = check(node.operands[0]);
    if (node.does != Operation::is_in && node.does != Operation::is_missing && subject != Holds::text)
      text_.refuse_at(node.place, "This is not text, so it has no .str. Compare it with a number.");
    for (Category& value : node.values) {
      match_precision(node.operands[0], value);
      require_alike(node.place, subject, holds_of(value));
      if (node.does == Operation::is_in) look_for(node.operands[0], value);
    }
    std::ranges::sort(node.values, ByValue());
    return Holds::flags;
  }

  Holds check_pair(QueryNode& node) {
    const Holds left = check(node.operands[0]);
    const Holds right = check(node.operands[1]);
    if (node.does > Operation::at_most) {
      if (left == Holds::text || right == Holds::text)
        text_.refuse_at(node.place, "Arithmetic needs numbers, and this is text.");
      return Holds::numbers;
    }
    require_alike(node.place, left, right);
    for (const std::size_t side : {0, 1}) {
      const QueryNode& subject = node.operands[side];
      QueryNode& other = node.operands[1 - side];
      if (subject.does != Operation::column || other.does != Operation::constant) continue;
      match_precision(subject, other.values[0]);
      if (node.does <= Operation::unequal) {
        look_for(subject, other.values[0]);
      } else {
        order_by_categories(node, subject, other);
      }
    }
    return Holds::flags;
  }

  // As in numpy, 0.1 beside a column of float32 is the float32 nearest to 0.1.
  void match_precision(const QueryNode& subject, Category& value) const {
    auto* const real = std::get_if<double>(&value);
    if (real != nullptr && subject.does == Operation::column &&
        query_.columns_[subject.column].is_single_precision)
      *real = static_cast<float>(*real);
  }

  void require_alike(Index place, Holds a, Holds b) const {
    if ((a == Holds::text) == (b == Holds::text)) return;
    text_.refuse_at(
        place,
        "This compares text with a number or with True or False, which it never equals. Quote the "
        "value if the column holds text, and only then; syncyte inspect shows which it holds.");
  }

  void order_by_categories(QueryNode& node, const QueryNode& subject, const QueryNode& bound) const {
    const QueryColumn& column = query_.columns_[subject.column];
    if (column.categories.empty() || (!column.is_ordered && column.holds != Holds::text)) return;
    if (!column.is_ordered) text_.refuse_at(subject.place, "Its categories have no order. Use == or in.");
    for (const Category& category : column.categories) node.order.emplace(category, std::ssize(node.order));
    if (!node.order.contains(bound.values[0]))
      text_.refuse_at(bound.place, fmt::format("This is not one of the ordered categories, {}.",
                                               list_names(to_texts(column.categories))));
  }

  void look_for(const QueryNode& subject, const Category& value) {
    constexpr std::size_t most_doubts = 5;
    if (subject.does != Operation::column || query_.doubts_.size() == most_doubts) return;
    const std::vector<Category>& categories = query_.columns_[subject.column].categories;
    const auto is_it = [&](const Category& other) {
      return !ByValue()(value, other) && !ByValue()(other, value);
    };
    if (categories.empty() || std::ranges::any_of(categories, is_it)) return;
    query_.doubts_.push_back(fmt::format("Column {} has no category {}.{}", in_quotes(subject.name),
                                         in_quotes(to_text(value)),
                                         suggestion(to_text(value), to_texts(categories))));
  }

  CellQuery& query_;
  const QueryText& text_;
  const FindColumn& find_column_;
};

CellQuery::CellQuery(std::string_view text, std::string_view option, const FindColumn& find_column) {
  const QueryText query{text, option};
  root_ = std::make_shared<QueryNode>(parse_query(query));
  Checker(*this, query, find_column).require_condition(*root_);
}

void CellQuery::evaluate(std::span<const Values> values, std::span<std::uint8_t> out) const {
  for (std::size_t cell = 0; cell < out.size(); ++cell)
    out[cell] = Evaluator(columns_, values, cell).of(*root_).is(true) ? 1 : 0;
}

}  // namespace syncyte
