#include "model/pickle/pickle_reader.hpp"

#include <charconv>
#include <map>

#include "model/pickle/pickle_opcodes.hpp"

namespace syncyte::pickle {
namespace {

using Kind = Object::Kind;

const Object& or_none(const Object* object) {
  static const Object nothing;
  return object == nullptr ? nothing : *object;
}

// Python's stack machine, without the parts that run code.
class Machine {
 public:
  Machine(ByteView pickled, std::deque<Object>& objects) : in_(pickled), objects_(objects) {}

  const Object* run() {
    for (Index n = 0; n < max_opcodes; ++n) {
      const auto opcode = static_cast<Opcode>(in_.byte());
      if (opcode == Opcode::stop) return pop();
      if (!push_constant(opcode) && !build_container(opcode) && !note_call(opcode)) keep_books(opcode);
    }
    throw Unreadable(fmt::format("its pickle has over {} opcodes", max_opcodes));
  }

  const std::uint8_t* position() const { return in_.position(); }

 private:
  bool push(Object object) {
    stack_.push_back(&objects_.emplace_back(std::move(object)));
    return true;
  }

  Object* top() const {
    if (stack_.size() <= (marks_.empty() ? 0 : marks_.back())) throw MalformedBytes();
    return stack_.back();
  }

  Object* pop() {
    Object* const object = top();
    stack_.pop_back();
    return object;
  }

  std::vector<const Object*> pop_several(std::size_t n) {
    std::vector<const Object*> items(n);
    while (n-- > 0) items[n] = pop();
    return items;
  }

  std::vector<const Object*> pop_to_mark() {
    if (marks_.empty()) throw MalformedBytes();
    auto items = pop_several(stack_.size() - marks_.back());
    marks_.pop_back();
    return items;
  }

  bool extend_top(const std::vector<const Object*>& items) const {
    top()->items.insert(top()->items.end(), items.begin(), items.end());
    return true;
  }

  template <class Length>
  bool push_string(Kind kind) {
    const ByteView bytes = in_.take(static_cast<Index>(in_.value<Length>()));
    return push({.kind = kind, .text = {reinterpret_cast<const char*>(bytes.data()), bytes.size()}});
  }

  std::string_view line() {
    const auto* const start = reinterpret_cast<const char*>(in_.position());
    std::size_t length = 0;
    while (in_.byte() != '\n') ++length;
    return {start, length};
  }

  // One too long for 64 bits, such as a random generator's state, becomes None.
  bool push_long(Index length) {
    const ByteView bytes = in_.take(length);
    if (bytes.size() > sizeof(Index)) return push({});
    Index value = !bytes.empty() && bytes.back() >= 0x80 ? -1 : 0;
    std::ranges::copy(bytes, writable_bytes_of(std::span(&value, 1)).begin());
    return push({Kind::integer, value});
  }

  // Protocol 1 spells out large numbers, and writes False and True as 00 and 01.
  bool push_digits(std::string_view digits) {
    Index value = 0;
    if (std::from_chars(std::to_address(digits.begin()), std::to_address(digits.end()), value).ec !=
        std::errc())
      return push({});
    return push({digits == "00" || digits == "01" ? Kind::boolean : Kind::integer, value});
  }

  bool push_constant(Opcode opcode) {
    switch (opcode) {
      case Opcode::none:
        return push({});
      case Opcode::newtrue:
        return push({Kind::boolean, 1});
      case Opcode::newfalse:
        return push({Kind::boolean, 0});
      case Opcode::binint:
        return push({Kind::integer, in_.value<std::int32_t>()});
      case Opcode::binint1:
        return push({Kind::integer, in_.byte()});
      case Opcode::binint2:
        return push({Kind::integer, in_.value<std::uint16_t>()});
      case Opcode::long1:
        return push_long(in_.byte());
      case Opcode::long4:
        return push_long(in_.value<std::int32_t>());
      case Opcode::int_line:
      case Opcode::long_line:
        return push_digits(line());
      case Opcode::binfloat:
        return push({.kind = Kind::real,
                     .real = std::bit_cast<double>(__builtin_bswap64(in_.value<std::uint64_t>()))});
      case Opcode::short_binunicode:
        return push_string<std::uint8_t>(Kind::text);
      case Opcode::binunicode:
        return push_string<std::uint32_t>(Kind::text);
      case Opcode::binunicode8:
        return push_string<Index>(Kind::text);
      case Opcode::short_binbytes:
        return push_string<std::uint8_t>(Kind::bytes);
      case Opcode::binbytes:
        return push_string<std::uint32_t>(Kind::bytes);
      case Opcode::binbytes8:
      case Opcode::bytearray8:
        return push_string<Index>(Kind::bytes);
      default:
        return false;
    }
  }

  bool build_container(Opcode opcode) {
    switch (opcode) {
      case Opcode::empty_dict:
        return push({Kind::dictionary});
      case Opcode::empty_list:
      case Opcode::empty_set:
      case Opcode::empty_tuple:
        return push({Kind::sequence});
      case Opcode::tuple1:
        return push({.kind = Kind::sequence, .items = pop_several(1)});
      case Opcode::tuple2:
        return push({.kind = Kind::sequence, .items = pop_several(2)});
      case Opcode::tuple3:
        return push({.kind = Kind::sequence, .items = pop_several(3)});
      case Opcode::tuple:
      case Opcode::frozenset:
        return push({.kind = Kind::sequence, .items = pop_to_mark()});
      case Opcode::append:
        return extend_top(pop_several(1));
      case Opcode::setitem:
        return extend_top(pop_several(2));
      case Opcode::appends:
      case Opcode::additems:
      case Opcode::setitems:
        return extend_top(pop_to_mark());
      default:
        return false;
    }
  }

  bool note_call(Opcode opcode) {
    switch (opcode) {
      case Opcode::global:
        line();
        return push({.kind = Kind::global, .text = line()});
      case Opcode::stack_global:
        return push({.kind = Kind::global, .text = pop_several(2)[1]->text});
      case Opcode::binpersid:
        return push({.kind = Kind::persistent, .arguments = pop()});
      case Opcode::reduce:
      case Opcode::newobj:
      case Opcode::newobj_ex: {
        const auto parts = pop_several(opcode == Opcode::newobj_ex ? 3 : 2);
        return push({.kind = Kind::call, .callee = parts[0], .arguments = parts[1]});
      }
      case Opcode::build: {
        const Object* const state = pop();
        top()->state = state;
        return true;
      }
      default:
        return false;
    }
  }

  void recall(std::uint32_t key) {
    const auto found = memo_.find(key);
    if (found == memo_.end()) throw MalformedBytes();
    stack_.push_back(found->second);
  }

  void keep_books(Opcode opcode) {
    switch (opcode) {
      case Opcode::proto:
        in_.byte();
        break;
      case Opcode::frame:
        in_.value<Index>();
        break;
      case Opcode::mark:
        marks_.push_back(stack_.size());
        break;
      case Opcode::pop:
        pop();
        break;
      case Opcode::pop_mark:
        pop_to_mark();
        break;
      case Opcode::binput:
        memo_.insert_or_assign(in_.byte(), top());
        break;
      case Opcode::long_binput:
        memo_.insert_or_assign(in_.value<std::uint32_t>(), top());
        break;
      case Opcode::memoize:
        memo_.insert_or_assign(static_cast<std::uint32_t>(memo_.size()), top());
        break;
      case Opcode::binget:
        recall(in_.byte());
        break;
      case Opcode::long_binget:
        recall(in_.value<std::uint32_t>());
        break;
      default:
        throw MalformedBytes();
    }
  }

  ByteReader in_;
  std::deque<Object>& objects_;
  std::vector<Object*> stack_;
  std::vector<std::size_t> marks_;
  std::map<std::uint32_t, Object*> memo_;
};

}  // namespace

const Object& Object::operator[](std::string_view key) const {
  for (std::size_t i = 0; i + 1 < items.size(); i += 2) {
    if (items[i]->kind == Kind::text && items[i]->text == key) return *items[i + 1];
  }
  return or_none(nullptr);
}

const Object& Object::item(std::size_t i) const {
  return or_none(i < items.size() ? items[i] : nullptr);
}
const Object& Object::argument(std::size_t i) const {
  return or_none(arguments).item(i);
}
const Object& Object::state_item(std::size_t i) const {
  return or_none(state).item(i);
}

Document::Document(ByteView pickled) {
  try {
    Machine machine(pickled, objects_);
    root_ = machine.run();
    bytes_read_ = machine.position() - pickled.data();
  } catch (const MalformedBytes&) {
    throw Unreadable("its pickle is damaged");
  }
}

}  // namespace syncyte::pickle
