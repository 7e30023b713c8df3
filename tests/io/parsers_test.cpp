// Seeded properties of the io stage's parsers. tests/fuzz runs the same readers for longer.
#include <random>

#include "io/matrices/cell_sorter.hpp"
#include "support/checks.hpp"
#include "support/reading.hpp"

namespace syncyte::test {
namespace {

using Grid = std::vector<std::vector<std::string>>;

class Dice {
 public:
  explicit Dice(unsigned seed) : engine_(seed) {}

  Index below(Index n) { return static_cast<Index>(engine_() % n); }
  bool chance() { return below(2) == 0; }
  std::string one_of(const std::vector<std::string>& choices) { return choices[below(std::ssize(choices))]; }

 private:
  std::mt19937 engine_;
};

// With a delimiter, line ends, quotes, titles, blank rows and stray spaces chosen at random.
std::string save_somehow(const Grid& grid, Dice& dice) {
  const std::string delimiter = dice.one_of({",", ";", "\t"});
  const std::string end = dice.one_of({"\n", "\r\n", "\r"});
  const std::string space = dice.one_of({"", "", " "});
  const std::string margin = dice.one_of({"", "", delimiter});
  const bool quote_all = dice.chance();
  std::string empty_row = margin;
  for (std::size_t i = 1; i < grid[0].size(); ++i) empty_row += delimiter;
  std::string text = dice.one_of({"", "\xEF\xBB\xBF"}) +
                     dice.one_of({"", "", margin + "Cells of March" + end, "# by hand, \"mostly" + end,
                                  margin + "Cells" + empty_row + end + end});
  for (const auto& row : grid) {
    text += margin;
    for (std::size_t i = 0; i < row.size(); ++i) {
      std::string field = row[i];
      if (quote_all || field.find_first_of(",;\t\"\n") != std::string::npos) {
        for (auto at = field.find('"'); at != std::string::npos; at = field.find('"', at + 2))
          field.insert(at, "\"");
        field = fmt::format("\"{}\"", field);
      }
      text += fmt::format("{}{}{}{}", i > 0 ? delimiter : "", space, field, space);
    }
    text.append(end).append(dice.one_of({"", "", "", end, empty_row + end}));
  }
  return text;
}

TEST(TextTable, AnnotationsComeBackHoweverTheyWereSaved) {
  const TemporaryFolder folder;
  for (unsigned seed = 0; seed < 400; ++seed) {
    Dice dice(seed);
    const Index width = 2 + dice.below(4);
    Grid grid(8 + dice.below(80));
    for (std::size_t row = 0; row < grid.size(); ++row) {
      grid[row].push_back(row == 0 ? dice.one_of({"", "barcode"}) : fmt::format("c{}", row));
      for (Index i = 1; i < width; ++i)
        grid[row].push_back(row == 0
                                ? fmt::format("column {}", i)
                                : dice.one_of({"T cell", "a, b; c", "5\" dish", "two\nlines", "Müller"}));
    }
    const std::string text = save_somehow(grid, dice);
    SCOPED_TRACE(text);
    const Table table = FileOpener({}).open_table(folder.write("table", text));
    ASSERT_EQ(table.rows(), std::ssize(grid) - 1);
    ASSERT_EQ(table.columns(), std::vector(grid[0].begin() + 1, grid[0].end()));
    for (Index i = 0; i < width; ++i) {
      const auto values = (i == 0 ? table.index() : table.column(grid[0][i], "")).read({0, table.rows()});
      for (Index row = 0; row < table.rows(); ++row) ASSERT_EQ(values[row], Category(grid[row + 1][i]));
    }
  }
}

TEST(TextTable, CountsComeBackHoweverTheyWereSaved) {
  const TemporaryFolder folder;
  for (unsigned seed = 0; seed < 400; ++seed) {
    Dice dice(seed);
    const bool genes_in_rows = dice.chance();
    const Index width = 2 + dice.below(9);
    Grid grid(3 + dice.below(70), {""});
    for (Index i = 0; i < width; ++i)
      grid[0].push_back(fmt::format("{}{}", genes_in_rows ? "AACCGGTT-" : "ENSG0", i));
    Nonzeros expected;
    for (Index row = 0; row + 1 < std::ssize(grid); ++row) {
      grid[row + 1][0] = fmt::format("name {}", row);
      for (Index i = 0; i < width; ++i) {
        const float value = dice.chance() ? 0 : static_cast<float>(1 + dice.below(4000)) / 2;
        grid[row + 1].push_back(dice.one_of(
            {fmt::format("{}", value), fmt::format("{:.1f}", value), fmt::format("{:e}", value)}));
        if (value != 0) expected[genes_in_rows ? std::pair(i, row) : std::pair(row, i)] = value;
      }
    }
    const std::string text = save_somehow(grid, dice);
    SCOPED_TRACE(text);
    ASSERT_EQ(read_whole(*FileOpener({}).open(folder.write("table", text))), expected);
  }
}

TEST(TextTable, ColumnsGetTheirTypes) {
  const TemporaryFolder folder;
  const Table table = FileOpener({}).open_table(folder.write("table",
                                                             "cell;n;dose;ill;lane;site;reads;umis\n"
                                                             "a;1;0,5;TRUE;01;Z\xFCrich;1,234;700\n"
                                                             "b;NA;1,250;FALSE;02;Z\xFCrich;12;1.400\n"));
  const auto values = [&](const char* name) { return table.column(name, "").read({0, 2}); };
  using testing::ElementsAre;
  EXPECT_THAT(values("n"), ElementsAre(Category(Index{1}), std::nullopt));
  EXPECT_THAT(values("dose"), ElementsAre(Category(0.5), Category(1.25)));
  EXPECT_THAT(values("ill"), ElementsAre(Category(true), Category(false)));
  EXPECT_THAT(values("lane"), ElementsAre(Category("01"), Category("02")));
  EXPECT_THAT(values("reads"), ElementsAre(Category("1,234"), Category("12")));
  EXPECT_THAT(values("umis"), ElementsAre(Category("700"), Category("1.400")));
  EXPECT_THAT(table.column("site", "").categories(), ElementsAre(Category("Zürich")));
}

TEST(TextTable, FaultsNameTheirLine) {
  const TemporaryFolder folder;
  for (const auto& [row, words] : {std::pair{"c3,1,NA", R"(line 4 has "NA" under "gene2")"},
                                   {"c3,1", "line 4 has nothing"},
                                   {"c3,1,2,3", "line 4 has 4 fields"},
                                   {"\"c3,1,2", "line 4 is never closed"},
                                   {"c3,\"1,234\",2", "comma may mark decimals or thousands"},
                                   {"c3,1.234,2", "point may mark decimals or thousands"},
                                   {",2,1", "missing on line 4"}}) {
    const auto path = folder.write("table", fmt::format(",gene1,gene2\nc1,0,1\nc2,2,0\n{}\nc4,1,1\n", row));
    EXPECT_THAT([&] { FileOpener({}).open(path); }, refuses(words));
  }
}

TEST(TextLines, EndsAndLettersSurviveTheSeamsBetweenBlocks) {
  const TemporaryFolder folder;
  // Each line is five units of UTF-16, so over five blocks a seam falls at every place in one.
  std::u16string units = u"\uFEFF";
  for (int i = 0; i < 40'000; ++i) units += u"é\U0001F9EC\r\n";
  const auto lines =
      read_text_lines(folder.write("lines", {reinterpret_cast<const char*>(units.data()), 2 * units.size()}));
  ASSERT_EQ(lines.size(), 40'000);
  EXPECT_EQ(lines.back().number, 40'000);
  EXPECT_TRUE(std::ranges::all_of(lines, [](const TextLine& line) { return line.text == "é\U0001F9EC"; }));
}

TEST(Lists, PunctuationInNamesIsKept) {
  const TemporaryFolder folder;
  EXPECT_THAT(read_text_rows(folder.write("list", "TP53|7157\nCD4|920\n"))[0].fields,
              testing::ElementsAre("TP53|7157"));
  folder.write("matrix.mtx", "%%MatrixMarket matrix coordinate pattern general\n1 2 1\n1 2\n");
  folder.write("genes.tsv", "G1\tA,B,C\n");
  folder.write("barcodes.tsv", "plate 1,A1\nplate 1,A2\n");
  const auto file = FileOpener({}).open(folder.path());
  EXPECT_THAT(file->obs().read_index(), testing::ElementsAre("plate 1,A1", "plate 1,A2"));
  EXPECT_THAT(file->var(false).read_index(), testing::ElementsAre("A,B,C"));
  EXPECT_EQ(read_whole(*file), (Nonzeros{{{1, 0}, 1}}));
}

TEST(CellSorter, EqualsAStableSortAtAnyBufferSize) {
  const TemporaryFolder folder;
  Scratch scratch(folder.path());
  for (unsigned seed = 0; seed < 40; ++seed) {
    Dice dice(seed);
    const Index n_cells = 1 + dice.below(dice.chance() ? 9 : 9000);
    CellSorter sorter(n_cells, folder.path(), 20 + dice.below(dice.chance() ? 300 : 4000));
    std::multimap<Index, std::int32_t> expected;
    for (std::int32_t gene = 0; gene < 2000; ++gene)
      sorter.add(expected.emplace(dice.below(n_cells), gene)->first, gene, static_cast<float>(-gene));
    CsrRows rows;
    const Index first = dice.below(n_cells);
    sorter.finish(scratch.file()).read({first, n_cells}, rows);
    Index entry = 0;
    for (auto next = expected.lower_bound(first); next != expected.end(); ++next, ++entry) {
      ASSERT_TRUE(rows.entries(next->first - first).contains(entry));
      ASSERT_EQ(std::pair(rows.genes[entry], rows.values[entry]),
                std::pair(next->second, static_cast<float>(-next->second)));
    }
    ASSERT_EQ(entry, rows.offsets.back());
  }
}

TEST(ValueTypes, PromoteAsInNumpy) {
  using enum ValueType;
  for (const auto& [a, b, both] : {std::tuple{int8, uint8, int16},
                                   {int64, uint32, int64},
                                   {int8, uint64, float64},
                                   {int16, float16, float32},
                                   {int32, float32, float64},
                                   {uint8, float16, float16},
                                   {boolean, uint16, uint16},
                                   {uint8, uint32, uint32},
                                   {float64, text, text}}) {
    EXPECT_EQ(common_type(a, b), both);
    EXPECT_EQ(common_type(b, a), both);
  }
}

std::string mutated(std::string bytes, Dice& dice) {
  for (Index n = 1 + dice.below(3); n > 0; --n) {
    const Index at = dice.below(std::ssize(bytes));
    const std::string piece = dice.one_of({"", "0", "1", "7", "-", "99999999999", "\"", ",", "\n", "[",
                                           "\xFF", std::string(1, '\0'), bytes.substr(at / 2, 9)});
    bytes.replace(at, dice.below(3), piece);
  }
  return bytes;
}

// Any exception but an InputError fails the test.
TEST(Parsers, ReadOrRefuseEveryMutationOfTheFuzzersSeeds) {
  const auto seeds = std::filesystem::path(SYNCYTE_TEST_DATA).parent_path() / "fuzz/seeds";
  for (const auto& [kind, read] : {std::pair{"text", &read_as_text},
                                   {"matrix_market", &read_as_matrix_market},
                                   {"zarr", &read_as_zarr}}) {
    for (const auto& entry : std::filesystem::directory_iterator(seeds / kind)) {
      SCOPED_TRACE(entry.path());
      const TemporaryFolder folder;
      std::ifstream file(entry.path(), std::ios::binary);
      const std::string bytes(std::istreambuf_iterator<char>(file), {});
      ASSERT_TRUE(read(bytes, folder.path()));
      Dice dice(0);
      int accepted = 0;
      for (int i = 0; i < 300; ++i) accepted += static_cast<int>(read(mutated(bytes, dice), folder.path()));
      EXPECT_THAT(accepted, testing::AllOf(testing::Gt(0), testing::Lt(300)));
    }
  }
}

}  // namespace
}  // namespace syncyte::test
