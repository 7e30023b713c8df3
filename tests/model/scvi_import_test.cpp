#include "model/scvi/scvi_import.hpp"

#include "core/random.hpp"
#include "io/bytes/zip_reader.hpp"
#include "model/derivation.hpp"
#include "model/pickle/pickle_writer.hpp"
#include "model/pickle/torch_file.hpp"
#include "support/checks.hpp"

namespace syncyte::test {
namespace {

Model small_scanvi() {
  Model model = load_model(SYNCYTE_TEST_DATA "/model_v1.h5");
  model.options.var_activation = VarActivation::softplus;
  return with_classes(model, {"type", {"B", "\u03B2", "none"}}, false, 1);
}

TEST(ScviImport, ReadsBackWhatWasExported) {
  const TemporaryFolder folder;
  const Model model = small_scanvi();
  export_to_scvi(model, folder.path() / "model.pt");
  const Model read = open_model(folder.path());
  EXPECT_EQ(read.options, model.options);
  EXPECT_EQ(read.registry, model.registry);
  EXPECT_EQ(read.unlabeled_code, 2);
  EXPECT_EQ(read.tensors, model.tensors);
}

TEST(ScviImport, ADamagedPickleIsRefusedOrGivesAWholeModel) {
  const TemporaryFolder folder;
  export_to_scvi(small_scanvi(), folder.path() / "model.pt");
  const ZipReader archive = ZipReader::open(folder.path() / "model.pt").value();
  const Bytes whole = archive.read("model/data.pkl", 1 << 20).value();
  const auto storage = [&](std::string_view key) {
    return archive.read(fmt::format("model/data/{}", key), 1 << 20).value_or(Bytes());
  };
  RandomStream stream(1, 0);
  Index refused = 0;
  for (int trial = 0; trial < 500; ++trial) {
    Bytes damaged = whole;
    damaged[stream.bits() % damaged.size()] = static_cast<std::uint8_t>(stream.bits());
    if (trial % 10 == 0) damaged.resize(stream.bits() % damaged.size());
    try {
      EXPECT_FALSE(FlatModel(model_from_pickle(damaged, storage, 1 << 16)).weights.empty());
    } catch (const InputError&) {
      ++refused;
    }
  }
  EXPECT_GT(refused, 100);
}

std::optional<Tensor> view_of_six(Index offset, std::array<Index, 2> shape, std::array<Index, 2> strides) {
  using namespace pickle;
  const Value storage = persistent(
      tuple({text("storage"), global("torch", "FloatStorage"), text("0"), text("cuda:0"), integer(6)}));
  const Bytes pickled = dump(call(global("torch._utils", "_rebuild_tensor_v2"),
                                  {storage, integer(offset), tuple({integer(shape[0]), integer(shape[1])}),
                                   tuple({integer(strides[0]), integer(strides[1])})}));
  ValueReader reader(1000, [](std::string_view /*key*/) {
    Bytes bytes;
    append_value(bytes, std::array<float, 6>{0, 1, 2, 3, 4, 5});
    return bytes;
  });
  return reader.tensor(Document(pickled).root());
}

TEST(ScviImport, HonoursOffsetsAndStridesWithinTheStorageAndTheBudget) {
  EXPECT_THAT(view_of_six(1, {2, 2}, {1, 3}).value().values, testing::ElementsAre(1, 4, 2, 5));
  EXPECT_THAT([] { view_of_six(2, {2, 2}, {1, 3}); }, refuses("cut short"));
  EXPECT_THAT([] { view_of_six(0, {1 << 29, 1 << 29}, {0, 0}); }, refuses("far more data than it holds"));
}

// A plain stream of one tensor, whose storage claims `elements`.
Bytes stream_of_two_floats(Index elements) {
  using namespace pickle;
  const Value magic{{0x8A, 10, 0x6C, 0xFC, 0x9C, 0x46, 0xF9, 0x20, 0x6A, 0xA8, 0x50, 0x19}};
  const Value storage = persistent(tuple({text("storage"), global("torch", "FloatStorage"), text("key")}));
  Bytes stream;
  for (const Value& part :
       {magic, integer(1001), dictionary({{"little_endian", boolean(true)}}), storage, list({text("key")})})
    append(stream, dump(part));
  append_value(stream, elements);
  append_value(stream, std::array<float, 2>{});
  return stream;
}

TEST(ScviImport, AStreamsStoragesMustLieWithinIt) {
  EXPECT_THAT(TorchFile::from_stream(stream_of_two_floats(2)).value().storage("key"), testing::SizeIs(8));
  for (const Index elements : {Index{3}, Index{-1}, Index{1} << 62})
    EXPECT_THAT([=] { TorchFile::from_stream(stream_of_two_floats(elements)); }, refuses("cut short"));
}

TEST(ScviImport, RefusesAnEndlessPickle) {
  EXPECT_THAT([] { const pickle::Document marks(Bytes(pickle::max_opcodes + 1, '(')); }, refuses("opcodes"));
}

}  // namespace
}  // namespace syncyte::test
