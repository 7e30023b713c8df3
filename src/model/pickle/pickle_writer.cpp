#include "model/pickle/pickle_writer.hpp"

#include "model/pickle/pickle_opcodes.hpp"

namespace syncyte::pickle {
namespace {

Bytes spell(std::initializer_list<Opcode> opcodes) {
  Bytes bytes;
  for (const Opcode opcode : opcodes) append_value(bytes, opcode);
  return bytes;
}

Value enclose(Bytes opening, const std::vector<Value>& items, Opcode closing) {
  for (const Value& item : items) append(opening, item.opcodes);
  append_value(opening, closing);
  return {std::move(opening)};
}

}  // namespace

Value none() {
  return {spell({Opcode::none})};
}
Value boolean(bool value) {
  return {spell({value ? Opcode::newtrue : Opcode::newfalse})};
}

Value integer(Index value) {
  Value result{{static_cast<std::uint8_t>(Opcode::long1), sizeof(value)}};
  append_value(result.opcodes, value);
  return result;
}

Value real(double value) {
  Value result{spell({Opcode::binfloat})};
  append_value(result.opcodes, __builtin_bswap64(std::bit_cast<std::uint64_t>(value)));
  return result;
}

Value text(std::string_view value) {
  Value result{spell({Opcode::binunicode})};
  append_value(result.opcodes, narrow<std::uint32_t>(value.size(), "A name's length"));
  append(result.opcodes, bytes_of(std::span(value)));
  return result;
}

Value list(const std::vector<Value>& items) {
  return enclose(spell({Opcode::empty_list, Opcode::mark}), items, Opcode::appends);
}
Value tuple(const std::vector<Value>& items) {
  return enclose(spell({Opcode::mark}), items, Opcode::tuple);
}

Value dictionary(const Items& items) {
  std::vector<Value> flat;
  for (const auto& [key, value] : items) flat.insert(flat.end(), {text(key), value});
  return enclose(spell({Opcode::empty_dict, Opcode::mark}), flat, Opcode::setitems);
}

Value global(std::string_view module, std::string_view name) {
  const std::string line = fmt::format("{}{}\n{}\n", static_cast<char>(Opcode::global), module, name);
  return {{line.begin(), line.end()}};
}

Value call(const Value& function, const std::vector<Value>& arguments) {
  return enclose({}, {function, tuple(arguments)}, Opcode::reduce);
}
Value persistent(const Value& id) {
  return enclose({}, {id}, Opcode::binpersid);
}
Bytes dump(const Value& value) {
  return enclose({static_cast<std::uint8_t>(Opcode::proto), 2}, {value}, Opcode::stop).opcodes;
}

}  // namespace syncyte::pickle
