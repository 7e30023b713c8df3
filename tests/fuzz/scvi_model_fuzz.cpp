// A model.pt that is a plain stream, or the pickle of one that is an archive. There every storage is as long
// as the input, so that tensors have something to point at.
#include <cstdlib>

#include "model/pickle/torch_file.hpp"
#include "model/scvi/scvi_import.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace syncyte;
  const ByteView input(data, size);
  Model model;
  try {
    const TorchFile file =
        TorchFile::from_stream({input.begin(), input.end()})
            .value_or(TorchFile{{input.begin(), input.end()},
                                [&](std::string_view /*key*/) { return Bytes(input.size(), 0x3C); },
                                64 * std::ssize(input)});
    model = model_from_pickle(file.pickled, file.storage, file.file_bytes);
  } catch (const InputError&) {
    return 0;
  }
  // What is accepted must be usable.
  if (FlatModel(model).weights.empty()) std::abort();
  return 0;
}
