#include "io/write/table_writer.hpp"

#include <set>

#include "core/random.hpp"
#include "io/formats/data_file.hpp"
#include "io/write/h5ad_writer.hpp"
#include "support/checks.hpp"

namespace syncyte::test {
namespace {

// From pieces that mean something to HDF5 or to anndata.
std::string awkward_name(RandomStream& stream) {
  constexpr std::array pieces{"a",      "b",      "/",     "/",     ".",           "_",
                              "_index", "_input", "codes", "split", "__categories"};
  std::string name;
  for (std::uint32_t n = 1 + stream.bits() % 4; n > 0; --n) name += pieces.at(stream.bits() % pieces.size());
  return name;
}

TEST(TableWriter, KeepsEveryColumnWhateverTheNames) {
  const TemporaryFolder folder;
  const auto path = folder.path() / "table.h5ad";
  for (Index trial = 0; trial < 300; ++trial) {
    RandomStream stream(7, trial);
    const std::string index_name = awkward_name(stream);
    std::set<std::string> distinct;
    for (Index i = 0; i < 8; ++i) distinct.insert(awkward_name(stream));
    distinct.erase(index_name);
    const std::vector<std::string> names(distinct.begin(), distinct.end());

    Hdf5Node root = create_h5ad(path);
    {
      const TableWriter table(root, "obs", index_name, names, 1);
      table.index({}).write(0, std::vector<std::optional<Category>>{std::string("cell")});
      for (const std::string& name : names)
        table.column(name, {.categorical = true, .categories = {name}}).write_codes(0, std::array{0});
      make_room_for(table.node(), "split");
      ColumnWriter(table.node(), "split", {}, 1)
          .write(0, std::vector<std::optional<Category>>{std::string("own")});
    }
    root.close();

    const Table obs = FileOpener({}).open_table(path);
    std::vector<std::string> values;
    values.reserve(obs.columns().size());
    for (const std::string& name : obs.columns())
      values.push_back(to_text(obs.column(name, "").read({0, 1})[0].value()));
    ASSERT_EQ(values.back(), "own");
    values.pop_back();
    ASSERT_EQ(values, names);
    ASSERT_EQ(obs.read_index(), std::vector<std::string>{"cell"}) << index_name;
  }
}

}  // namespace
}  // namespace syncyte::test
