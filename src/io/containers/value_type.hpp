#pragma once

#include "io/containers/hdf5/hdf5.hpp"

namespace syncyte {

// As numpy names them.
enum class ValueType : std::uint8_t {
  boolean,
  int8,
  int16,
  int32,
  int64,
  uint8,
  uint16,
  uint32,
  uint64,
  float16,
  float32,
  float64,
  text
};

ValueKind kind_of(ValueType type);
// The narrowest type that holds the values of both, as numpy promotes them. With text it is text.
ValueType common_type(ValueType a, ValueType b);

Index value_bytes(ValueType type);
ValueType integer_type(Index bytes, bool is_signed);

}  // namespace syncyte
