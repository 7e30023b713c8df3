#include <array>

#include "io/containers/value_type.hpp"

namespace syncyte {

ValueKind kind_of(ValueType type) {
  if (type == ValueType::boolean) return ValueKind::boolean;
  if (type == ValueType::text) return ValueKind::text;
  return type < ValueType::float16 ? ValueKind::integer : ValueKind::real;
}

Index value_bytes(ValueType type) {
  constexpr std::array sizes{1, 1, 2, 4, 8, 1, 2, 4, 8, 2, 4, 8, 0};
  return sizes.at(static_cast<std::size_t>(type));
}

ValueType integer_type(Index bytes, bool is_signed) {
  const auto narrowest = static_cast<int>(is_signed ? ValueType::int8 : ValueType::uint8);
  return static_cast<ValueType>(narrowest +
                                std::bit_width(static_cast<unsigned>(std::clamp<Index>(bytes, 1, 8) - 1)));
}

ValueType common_type(ValueType a, ValueType b) {
  if (a > b) std::swap(a, b);
  if (a == ValueType::boolean || b == ValueType::text || kind_of(a) == ValueKind::real) return b;
  if (kind_of(b) == ValueKind::real) {
    // A real holds the integers of half its width.
    const Index bytes = value_bytes(a);
    return std::max(b, bytes > 2 ? ValueType::float64 : bytes == 2 ? ValueType::float32 : ValueType::float16);
  }
  if ((a < ValueType::uint8) == (b < ValueType::uint8)) return b;
  return b == ValueType::uint64 ? ValueType::float64 : std::max(a, integer_type(2 * value_bytes(b), true));
}

}  // namespace syncyte
