#include "core/text.hpp"

#include <gmock/gmock.h>

namespace syncyte {
namespace {

TEST(Text, NumbersReadAsPeopleWriteThem) {
  EXPECT_EQ(counted(1, "cell"), "1 cell");
  EXPECT_EQ(counted(1'234'567, "cell"), "1,234,567 cells");
  EXPECT_EQ(format_bytes(999'600), "1.0 MB");
  EXPECT_EQ(format_bytes(3'100'000'000), "3.1 GB");
  EXPECT_EQ(format_duration(59.99), "1 min 00 s");
  EXPECT_EQ(format_duration(7800), "2 h 10 min");
}

TEST(Text, NamesFromFilesCannotActOnATerminalOrAShell) {
  EXPECT_EQ(printable("a\x1B[2J\n"), "a\\x1b[2J\\x0a");
  EXPECT_EQ(shell_word("counts"), "counts");
  EXPECT_EQ(shell_word("it's $(raw)"), "'it'\\''s $(raw)'");
}

TEST(Text, NamesInCsvCannotStartAFormulaOrAField) {
  EXPECT_EQ(csv_field("HLA-A"), "HLA-A");
  EXPECT_EQ(csv_field("a,\"b\""), "\"a,\"\"b\"\"\"");
  EXPECT_EQ(csv_field("x;=1"), "\"x;=1\"");
  for (const std::string name : {"=1+1", "+1", "-1", "@SUM(A1)", " =1", "'=1"}) {
    EXPECT_EQ(csv_field(name), "'" + name);
    EXPECT_EQ(without_formula_guard(csv_field(name)), name);
  }
  EXPECT_EQ(without_formula_guard("'a"), "'a");
}

TEST(Text, SuggestsOnlyANearName) {
  const std::vector<std::string> names{"donor_id", "region", "Batch"};
  EXPECT_THAT(suggestion("donor", names), testing::HasSubstr("donor_id"));
  EXPECT_THAT(suggestion("bacth", names), testing::HasSubstr("Batch"));
  EXPECT_EQ(suggestion("tissue", names), "");
}

TEST(Text, AMessageNeverHasTheSecretsOfAnAddress) {
  EXPECT_EQ(printable("https://me:p@ss word@host/a@b.h5ad?key=1"), "https://host/a@b.h5ad");
  EXPECT_EQ(printable("see http://me:x@a/b?c and http://d/e?f now"), "see http://a/b and http://d/e now");
  EXPECT_EQ(printable("s3://bucket/what?.h5ad"), "s3://bucket/what?.h5ad");
  EXPECT_EQ(printable("me:x@folder/what?"), "me:x@folder/what?");
}

}  // namespace
}  // namespace syncyte
