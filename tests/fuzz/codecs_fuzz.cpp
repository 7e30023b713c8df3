#include "io/bytes/codecs.hpp"

// The first byte chooses the codec.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace syncyte;
  if (size == 0) return 0;
  constexpr int n_kinds = static_cast<int>(CodecKind::bitshuffle) + 1;  // the rest are a library's own work
  constexpr Index limit = 1 << 16;
  Bytes out;
  const unsigned choice = data[0] / n_kinds;
  if (decode({static_cast<CodecKind>(data[0] % n_kinds), choice, {0, 0, choice / 4, 0, choice % 4}},
             {data + 1, size - 1}, out, 7, limit) &&
      std::ssize(out) > limit)
    __builtin_trap();
  return 0;
}
