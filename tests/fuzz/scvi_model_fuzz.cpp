// The pickle of a model.pt. Every storage is as long as the input, so that tensors have something to point
// at.
#include <cstdlib>

#include "model/scvi_import.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace syncyte;
  const ByteView input(data, size);
  Model model;
  try {
    model = model_from_pickle(
        input, [&](std::string_view /*key*/) { return Bytes(input.size(), 0x3C); }, 64 * std::ssize(input));
  } catch (const InputError&) {
    return 0;
  }
  // What is accepted must be usable.
  if (FlatModel(model).weights.empty()) std::abort();
  return 0;
}
