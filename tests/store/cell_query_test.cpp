#include "atlas/query/cell_query.hpp"

#include "core/random.hpp"
#include "support/checks.hpp"
#include "support/query_table.hpp"

namespace syncyte::test {
namespace {

using Cells = std::vector<std::uint8_t>;

// A random condition on x, which is 0 to 7, as text and as the cells that meet it.
std::pair<std::string, Cells> random_condition(RandomStream& stream, int depth) {
  Cells cells(query_table_rows);
  const Index bound = stream.bits() % 8;
  if (depth == 0) {
    const Index form = stream.bits() % 4;
    for (Index x = 0; x < query_table_rows; ++x)
      cells[x] = std::array{x < bound, 2 * x - 1 >= bound, x == bound || x == 1, bound < x && x <= 6}.at(form)
                     ? 1
                     : 0;
    const std::array forms{"x < {}", "2*`x`-1 >= {}", "x in [{}, 1.0]", "{} < x <= 6"};
    return {fmt::format(fmt::runtime(forms.at(form)), bound), cells};
  }
  const auto [a, in_a] = random_condition(stream, depth - 1);
  const auto [b, in_b] = random_condition(stream, depth - 1);
  const auto [c, in_c] = random_condition(stream, 0);
  for (Index x = 0; x < query_table_rows; ++x)
    cells[x] = in_a[x] != 0 || (in_b[x] == 0 && in_c[x] != 0) ? 1 : 0;
  return {fmt::format(fmt::runtime(bound % 2 == 0 ? "({}) or not ({}) and {}" : "({})|~({})&{}"), a, b, c),
          cells};
}

TEST(CellQuery, RandomConditionsFollowLogic) {
  for (Index trial = 0; trial < 300; ++trial) {
    RandomStream stream(1, trial);
    const auto [text, cells] = random_condition(stream, static_cast<int>(trial % 5));
    ASSERT_EQ(run_query(text), cells) << text;
  }
}

// With NA, a cell may meet neither a condition nor its opposite, but never both.
TEST(CellQuery, AnyStringOfTokensIsRefusedOrExcludesItsOpposite) {
  constexpr std::array tokens{"x",
                              "name",
                              "stage",
                              "maybe",
                              "1",
                              "2.5",
                              "'a'",
                              "'late'",
                              "True",
                              "None",
                              "==",
                              "!=",
                              "<",
                              ">=",
                              "in",
                              "not",
                              "and",
                              "|",
                              "~",
                              "-",
                              "/",
                              "**",
                              "(",
                              ")",
                              "[1]",
                              "['a'",
                              "]",
                              ",",
                              "`",
                              "x.isna()",
                              "name.str.contains('a')"};
  Index accepted = 0;
  for (Index trial = 0; trial < 8000; ++trial) {
    RandomStream stream(2, trial);
    std::string text;
    for (Index i = 0; i <= trial % 5; ++i)
      text += std::string(tokens.at(stream.bits() % tokens.size())) + ' ';
    Cells cells;
    try {
      cells = run_query(text);
    } catch (const InputError&) {
      continue;
    }
    ++accepted;
    const Cells others = run_query("not (" + text + ")");
    for (Index i = 0; i < query_table_rows; ++i) ASSERT_LE(cells[i] + others[i], 1) << text;
  }
  EXPECT_GT(accepted, 100);
}

TEST(CellQuery, ReadsQuotesAndNamesAsPeopleTypeThem) {
  const Cells expected = run_query("name == 'a'");
  for (const char* text : {"name == \u2018a\u2019", "name\u00A0==\u201Ca\u201D", "orig.ident == 'a'",
                           "orig.ident.isin({'a'})", "`orig.ident`.str.contains('A', case=False) == TRUE"}) {
    EXPECT_EQ(run_query(text), expected) << text;
  }
}

TEST(CellQuery, MistakesNameTheCure) {
  using Mistake = std::pair<std::string, std::string>;
  for (const auto& [text, words] :
       {Mistake{"x > 1 && x < 3", "Write and."}, Mistake{"name == 'a", "never closed"},
        Mistake{"x == None", "isna()"}, Mistake{"x in @wanted", "no variables"},
        Mistake{"x", "not True or False"}, Mistake{"name == 3", "Quote the value"},
        Mistake{"stage > 'old'", "early, late"}, Mistake{"name.str.contains('a.*')", "regex=False"},
        Mistake{"x.mean() > 1", "no such function"}, Mistake{"x > 10x", "not a number"}}) {
    EXPECT_THAT([&] { run_query(text); }, refuses(words)) << text;
  }
}

TEST(CellQuery, LongChainsPassAndDeepOnesAreRefused) {
  const auto repeated = [](const std::string& text, Index n) {
    std::string all;
    for (Index i = 0; i < n; ++i) all += text;
    return all;
  };
  EXPECT_EQ(run_query(repeated("x == 9 or ", 5000) + "x == 1"),
            run_query(repeated("(", 150) + "x == 1" + repeated(")", 150)));
  for (const std::string& text :
       {repeated("(", 100'000), repeated("not ", 1000) + "maybe", repeated("x + ", 1000) + "1 > 0",
        repeated("-", 1000), repeated("(1 < ", 60) + "x" + repeated(" < 2)", 60)}) {
    EXPECT_THAT([&] { run_query(text); }, refuses("limit of 200"));
  }
  EXPECT_THAT([&] { run_query(std::string(max_query_bytes + 1, ' ')); }, refuses("longer than the limit"));
}

}  // namespace
}  // namespace syncyte::test
