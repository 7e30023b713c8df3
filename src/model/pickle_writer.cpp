#include "pickle_writer.hpp"

namespace syncyte::pickle {
namespace {

// The opcodes' names are those of Python's pickletools.
enum Opcode : std::uint8_t {
  mark = '(',
  stop = '.',
  binfloat = 'G',
  none_opcode = 'N',
  binpersid = 'Q',
  reduce = 'R',
  binunicode = 'X',
  empty_list = ']',
  global_opcode = 'c',
  appends = 'e',
  tuple_opcode = 't',
  setitems = 'u',
  empty_dict = '}',
  proto = 0x80,
  newtrue = 0x88,
  newfalse = 0x89,
  long1 = 0x8A,
};

Value enclose(Bytes opening, const std::vector<Value>& items, Opcode closing) {
  for (const Value& item : items) append(opening, item.opcodes);
  opening.push_back(closing);
  return {std::move(opening)};
}

}  // namespace

Value none() {
  return {{none_opcode}};
}
Value boolean(bool value) {
  return {{value ? newtrue : newfalse}};
}

Value integer(Index value) {
  Value result{{long1, sizeof(value)}};
  append_value(result.opcodes, value);
  return result;
}

Value real(double value) {
  Value result{{binfloat}};
  append_value(result.opcodes, __builtin_bswap64(std::bit_cast<std::uint64_t>(value)));
  return result;
}

Value text(std::string_view value) {
  Value result{{binunicode}};
  append_value(result.opcodes, narrow<std::uint32_t>(value.size(), "A name's length"));
  append(result.opcodes, bytes_of(std::span(value)));
  return result;
}

Value list(const std::vector<Value>& items) {
  return enclose({empty_list, mark}, items, appends);
}
Value tuple(const std::vector<Value>& items) {
  return enclose({mark}, items, tuple_opcode);
}

Value dictionary(const Items& items) {
  std::vector<Value> flat;
  for (const auto& [key, value] : items) flat.insert(flat.end(), {text(key), value});
  return enclose({empty_dict, mark}, flat, setitems);
}

Value global(std::string_view module, std::string_view name) {
  const std::string line = fmt::format("{}{}\n{}\n", static_cast<char>(global_opcode), module, name);
  return {{line.begin(), line.end()}};
}

Value call(const Value& function, const std::vector<Value>& arguments) {
  return enclose({}, {function, tuple(arguments)}, reduce);
}
Value persistent(const Value& id) {
  return enclose({}, {id}, binpersid);
}
Bytes dump(const Value& value) {
  return enclose({proto, 2}, {value}, stop).opcodes;
}

}  // namespace syncyte::pickle
