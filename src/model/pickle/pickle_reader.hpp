#pragma once

#include <deque>
#include <string_view>
#include <vector>

#include "core/bytes.hpp"

// A pickle as data. Where Python would import or call something, this notes what was asked for and goes on.
namespace syncyte::pickle {

// A pickle that cannot be followed. The text is a clause, such as "it ends early".
class Unreadable : public InputError {
 public:
  using InputError::InputError;
};

struct Object {
  enum class Kind : std::uint8_t {
    none,
    boolean,
    integer,
    real,
    text,
    bytes,
    sequence,    // a list, tuple or set
    dictionary,  // its entries are in `items`
    global,      // `text` is its name, without the module
    call,        // of `callee` on `arguments`; what was then put into the result is in `items` and `state`
    persistent,  // `arguments` is its id
  };

  Kind kind = Kind::none;
  Index integer = 0;
  double real = 0;
  std::string_view text;
  std::vector<const Object*> items;  // keys and values in turn, if they were set by key
  const Object* callee = nullptr;
  const Object* arguments = nullptr;
  const Object* state = nullptr;

  // These give None where there is no such thing, so that a path can be followed without checks.
  const Object& operator[](std::string_view key) const;
  const Object& item(std::size_t i) const;
  const Object& argument(std::size_t i) const;
  const Object& state_item(std::size_t i) const;

  // Calls visit(key, value) for each entry of a dictionary.
  template <class Visit>
  void for_each_entry(const Visit& visit) const {
    for (std::size_t i = 0; i + 1 < items.size(); i += 2) visit(*items[i], *items[i + 1]);
  }

  bool is_none() const { return kind == Kind::none; }
  bool is_call_of(std::string_view name) const { return callee != nullptr && callee->text == name; }
};

// The most opcodes in a pickle. Each makes at most one object, which bounds the memory. A model takes about
// four for each gene.
inline constexpr Index max_opcodes = 5'000'000;

// Borrows the bytes. Objects may refer to one another in cycles.
class Document {
 public:
  explicit Document(ByteView pickled);
  Document(const Document&) = delete;
  Document& operator=(const Document&) = delete;

  const Object& root() const { return *root_; }
  const std::deque<Object>& objects() const { return objects_; }
  // Other things may follow the pickle.
  Index bytes_read() const { return bytes_read_; }

 private:
  std::deque<Object> objects_;
  const Object* root_ = nullptr;
  Index bytes_read_ = 0;
};

}  // namespace syncyte::pickle
