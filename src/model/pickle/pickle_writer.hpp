#pragma once

#include <string_view>
#include <utility>

#include "core/bytes.hpp"

// Python values as pickle protocol 2. Each is the opcodes that leave it on the unpickler's stack, so values
// compose by joining.
namespace syncyte::pickle {

struct Value {
  Bytes opcodes;
};
using Items = std::vector<std::pair<std::string, Value>>;

Value none();
Value boolean(bool value);
Value integer(Index value);
Value real(double value);
Value text(std::string_view value);
Value list(const std::vector<Value>& items);
Value tuple(const std::vector<Value>& items);
Value dictionary(const Items& items);
Value global(std::string_view module, std::string_view name);
Value call(const Value& function, const std::vector<Value>& arguments);
// What the unpickler's persistent_load makes of `id`.
Value persistent(const Value& id);

// A whole pickle.
Bytes dump(const Value& value);

}  // namespace syncyte::pickle
