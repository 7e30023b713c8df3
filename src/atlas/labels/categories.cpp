#include "atlas/labels/categories.hpp"

#include <map>

#include "core/text.hpp"
#include "parallel/agreement.hpp"
#include "store/records.hpp"

namespace syncyte {
namespace {

using Lists = std::vector<std::vector<Category>>;
using Before = bool (*)(const Category&, const Category&);

// Takes a run of digits, or of anything else, off the front.
std::string_view take_run(std::string_view& text, bool of_digits) {
  constexpr std::string_view digits = "0123456789";
  const std::string_view run =
      text.substr(0, of_digits ? text.find_first_not_of(digits) : text.find_first_of(digits));
  text.remove_prefix(run.size());
  return run;
}

// pandas sorts by letter. That shows only where some list is in that order and not in the natural one.
Before usual_order(const Lists& lists) {
  const auto all_follow = [&](auto before) {
    return std::ranges::all_of(lists, [&](const auto& list) { return std::ranges::is_sorted(list, before); });
  };
  if (all_follow(naturally_before) || !all_follow(std::less())) return naturally_before;
  return [](const Category& a, const Category& b) { return a < b; };
}

// A topological sort. Returns whether the lists agree on an order; if not, the usual one is taken.
bool merge_lists(const Lists& lists, std::vector<Category>& merged) {
  struct Node {
    Index waits_for = 0;
    std::vector<const Category*> followers;
  };
  const Before before = usual_order(lists);
  std::map<Category, Node, Before> nodes(before);
  for (const auto& list : lists) {
    for (std::size_t i = 0; i < list.size(); ++i) {
      nodes[list[i]].waits_for += i > 0 ? 1 : 0;
      if (i > 0) nodes[list[i - 1]].followers.push_back(&list[i]);
    }
  }
  std::set<Category, Before> ready(before);
  for (const auto& [category, node] : nodes) {
    if (node.waits_for == 0) ready.insert(category);
  }
  while (!ready.empty()) {
    merged.push_back(std::move(ready.extract(ready.begin()).value()));
    for (const Category* follower : nodes[merged.back()].followers) {
      if (--nodes[*follower].waits_for == 0) ready.insert(*follower);
    }
  }
  if (merged.size() == nodes.size()) return true;
  merged.clear();
  for (const auto& [category, node] : nodes) merged.push_back(category);
  return false;
}

}  // namespace

std::optional<double> as_number(const Category& value) {
  if (const auto* const text = std::get_if<std::string>(&value)) return parse_number(*text);
  if (const auto* const real = std::get_if<double>(&value)) return *real;
  if (const auto* const flag = std::get_if<bool>(&value)) return *flag ? 1 : 0;
  return static_cast<double>(std::get<Index>(value));
}

std::vector<std::string> to_texts(std::span<const Category> values) {
  std::vector<std::string> texts;
  for (const Category& value : values) texts.push_back(to_text(value));
  return texts;
}

Category converted(Category value, ValueType type) {
  if (std::holds_alternative<std::string>(value)) return value;
  const ValueKind kind = kind_of(type);
  if (kind == ValueKind::text) return to_text(value);
  if (kind == ValueKind::real) return as_number(value).value_or(0);
  if (kind == ValueKind::integer && std::holds_alternative<bool>(value))
    return static_cast<Index>(std::get<bool>(value));
  return value;
}

void append_text(Bytes& out, std::string_view text) {
  append_sized(out, bytes_of(std::span(text)));
}

void append_texts(Bytes& out, std::span<const std::string> texts) {
  append_varint(out, std::ssize(texts));
  for (const std::string& text : texts) append_text(out, text);
}

std::vector<std::string> take_texts(ByteReader& in) {
  std::vector<std::string> texts(in.varint());
  for (std::string& text : texts) text = take_text(in);
  return texts;
}

std::string take_text(ByteReader& in) {
  const ByteView text = take_sized(in);
  return {text.begin(), text.end()};
}

void append_category(Bytes& out, const Category& value) {
  out.push_back(value.index());
  std::visit(
      [&]<class T>(const T& held) {
        if constexpr (std::is_same_v<T, std::string>) {
          append_text(out, held);
        } else {
          append_value(out, held);
        }
      },
      value);
}

Category take_category(ByteReader& in) {
  switch (in.byte()) {
    case 0:
      return in.value<bool>();
    case 1:
      return in.value<Index>();
    case 2:
      return in.value<double>();
    default:
      return take_text(in);
  }
}

void append_type(Bytes& out, const ColumnType& type) {
  append_value(out, type.values);
  for (const bool flag :
       {type.nullable, type.missing_is_nan, type.categorical, type.ordered, type.is_made_nullable})
    append_value(out, flag);
  append_varint(out, std::ssize(type.categories));
  for (const Category& category : type.categories) append_category(out, category);
}

ColumnType take_type(ByteReader& in) {
  ColumnType type{.values = in.value<ValueType>()};
  for (bool* flag :
       {&type.nullable, &type.missing_is_nan, &type.categorical, &type.ordered, &type.is_made_nullable})
    *flag = in.value<bool>();
  type.categories.resize(in.varint());
  for (Category& category : type.categories) category = take_category(in);
  return type;
}

bool naturally_before(const Category& a, const Category& b) {
  if (!std::holds_alternative<std::string>(a) || !std::holds_alternative<std::string>(b)) return a < b;
  std::string_view left = std::get<std::string>(a);
  std::string_view right = std::get<std::string>(b);
  for (bool of_digits = false; !left.empty() || !right.empty(); of_digits = !of_digits) {
    const auto next_key = [of_digits](std::string_view& text) {
      std::string_view run = take_run(text, of_digits);
      while (of_digits && run.size() > 1 && run[0] == '0') run.remove_prefix(1);
      return std::pair(of_digits ? run.size() : 0, run);
    };
    if (const auto order = next_key(left) <=> next_key(right); order != 0) return order < 0;
  }
  return a < b;
}

std::optional<std::vector<Category>> gather_distinct(const Communicator& ranks, Range rows,
                                                     const std::function<ColumnValues(Range)>& read) {
  std::set<Category> distinct;
  const auto has_room = [&] { return std::ssize(distinct) <= max_categories; };
  agree(ranks, [&] {
    const Range own = rows.part(ranks.rank(), ranks.size());
    for (Index i = 0; i < own.pieces(piece_rows) && has_room(); ++i) {
      for (auto& value : read(own.piece(i, piece_rows))) {
        if (value) distinct.insert(std::move(*value));
      }
    }
  });
  Bytes own;
  for (const Category& value : distinct) append_category(own, value);
  // One rank's at a time, since every rank may have found them all.
  for (int rank = 0; rank < ranks.size() && ranks.all(has_room()); ++rank) {
    Bytes theirs = rank == ranks.rank() ? own : Bytes();
    ranks.broadcast(theirs, rank);
    for (ByteReader in(theirs); !in.done();) distinct.insert(take_category(in));
  }
  if (!ranks.all(has_room())) return std::nullopt;
  return std::vector(distinct.begin(), distinct.end());
}

void ColumnMerger::add(const ColumnType& type) {
  // A categorical column with no categories says nothing of the type of their labels.
  const bool has_values = !type.categorical || !type.categories.empty();
  if (!has_values_ || has_values)
    type_.values = has_values_ ? common_type(type_.values, type.values) : type.values;
  has_values_ = has_values_ || has_values;
  if (type.nullable)
    type_.is_made_nullable = type.is_made_nullable && (type_.is_made_nullable || !type_.nullable);
  type_.nullable = type_.nullable || type.nullable;
  type_.missing_is_nan = type_.missing_is_nan || type.missing_is_nan;
  has_plain_ = has_plain_ || !type.categorical;
  has_real_ = has_real_ || kind_of(type.values) == ValueKind::real;
  ++n_added_;
  if (!type.categorical) return;
  type_.ordered = type.ordered && (lists_.empty() || type_.ordered);
  if (n_listed_ <= 4 * max_categories && lists_.insert(type.categories).second)
    n_listed_ += std::ssize(type.categories);
}

ColumnType ColumnMerger::without_categories() const {
  ColumnType type = type_;
  type.ordered = false;
  const bool has_gaps = allows_missing_ || !lists_.empty() || has_real_;
  if (!has_gaps || type.nullable || kind_of(type.values) == ValueKind::real) return type;
  type.nullable = true;
  type.missing_is_nan = type.is_made_nullable = type.values == ValueType::text;
  return type;
}

ColumnType ColumnMerger::merged(std::span<const Category> plain_values) const {
  if (lists_.empty() || n_listed_ > 4 * max_categories) return without_categories();
  ColumnType type = type_;
  type.categorical = true;
  Lists lists(lists_.begin(), lists_.end());
  for (const Category& value : plain_values) lists.push_back({value});
  for (auto& list : lists) {
    for (Category& category : list) category = converted(std::move(category), type.values);
  }
  if (lists.size() == 1) {
    type.categories = std::move(lists[0]);
  } else if (!merge_lists(lists, type.categories)) {
    type.ordered = false;
  }
  return std::ssize(type.categories) > max_categories ? without_categories() : type;
}

}  // namespace syncyte
