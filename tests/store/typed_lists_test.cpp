// Lists of genes, config files and the labels of inputs, on seeded random cases.
#include <set>

#include "atlas/inputs/input_list.hpp"
#include "atlas/labels/gene_list.hpp"
#include "cli/parsing/config_file.hpp"
#include "core/random.hpp"
#include "core/text.hpp"
#include "support/checks.hpp"

namespace syncyte::test {
namespace {

std::string random_word(RandomStream& stream, std::string_view letters) {
  std::string word = "g";
  for (Index n = stream.bits() % 6; n > 0; --n) word += letters[stream.bits() % letters.size()];
  return word + "1";
}

TEST(GeneList, FindsTheGenesInAnyColumnUnderAnyHeading) {
  for (Index trial = 0; trial < 300; ++trial) {
    RandomStream stream(3, trial);
    std::vector<TextRow> rows;
    if (trial % 2 == 0) rows.push_back({1, {"Markers of my cells"}});
    const std::size_t column = stream.bits() % 3;
    if (trial % 3 == 0) rows.push_back({2, std::vector<std::string>(column + 1, "Gene symbol")});
    GeneList expected;
    for (Index i = 0; i < 10; ++i) {
      const std::string name = random_word(stream, "AB-.2") + (i % 4 == 1 ? "lost" : "");
      (i % 4 == 1 ? expected.absent : expected.found).push_back(name);
      rows.push_back({3 + i, std::vector<std::string>(3, std::to_string(i))});
      rows.back().fields[column] = trial % 5 == 0 ? "'" + name + "'" : name;
    }
    const GeneList list = read_gene_list(
        rows, [&](const std::string& name) { return std::ranges::count(expected.found, name) > 0; });
    ASSERT_EQ(list.found, expected.found) << trial;
    ASSERT_EQ(list.absent, expected.absent) << trial;
  }
}

TEST(GeneList, TellsDatesFromGenes) {
  for (const char* name :
       {"1-Mar", "Sep-02", "01. Mrz", "02-Sep-24", "2024-03-01 00:00:00", "3/1/2024", "01.03.2024"})
    EXPECT_TRUE(looks_like_date(name)) << name;
  for (const char* name :
       {"MARCH1", "SEPT2", "DEC1", "OCT4", "7SK", "RP11-34P13.3", "2310009E13Rik", "IGHV1-69-2", "12345"})
    EXPECT_FALSE(looks_like_date(name)) << name;
}

TEST(ConfigFile, AValueComesBackFromEveryWayOfWritingIt) {
  const std::array forms{"{} = '{}'",  "--{} '{}' \\",   "{}: \"{}\"  # why", "{},\"{}\",,",
                         ";{};\"{}\"", "\"{}\"\t\"{}\"", R"("{}": "{}",)"};
  for (Index trial = 0; trial < 700; ++trial) {
    RandomStream stream(4, trial);
    const std::string name = random_word(stream, "ab-_");
    const std::string value = random_word(stream, "a ,;=:#[]\t");
    const std::vector<TextLine> lines{
        {7, fmt::format(fmt::runtime(forms.at(trial % forms.size())), name, value)}};
    const std::vector<cli::Setting> settings = cli::parse_config(lines);
    ASSERT_EQ(settings.size(), 1) << lines[0].text;
    ASSERT_EQ(settings[0].name, name) << lines[0].text;
    ASSERT_EQ(settings[0].value, value) << lines[0].text;
  }
}

TEST(Manifest, GivesItsPathsInOrderAndEachItsOwnLabel) {
  const TemporaryFolder folder;
  Reporter silent;
  for (Index trial = 0; trial < 60; ++trial) {
    RandomStream stream(5, trial);
    std::vector<std::string> paths;
    std::string text = trial % 2 == 0 ? "My samples\r\n\r\n" : "";
    for (Index i = 0; i < 5; ++i) {
      const std::string name = fmt::format("{}/{}{}", random_word(stream, "a ,;"), random_word(stream, "a"),
                                           trial % 3 == 0 ? ".h5" : ".h5ad");
      const std::string path = folder.write(name, "").string();
      if (std::ranges::count(paths, path) > 0) continue;
      paths.push_back(path);
      text += (stream.bits() % 2 == 0 ? " " + name : in_quotes(path)) + "\r\n";
    }
    ASSERT_EQ(list_inputs(std::vector{"@" + folder.write("files.txt", text).string()}, silent), paths)
        << text;
    const std::vector<std::string> labels = label_inputs(paths);
    ASSERT_EQ(std::set(labels.begin(), labels.end()).size(), paths.size());
  }
}

TEST(InputLabels, AreThePartsOfThePathsThatDiffer) {
  using Names = std::vector<std::string>;
  EXPECT_EQ(label_inputs(Names{"a/x.h5ad", "b/y.zarr/", "s3://c/z.csv.gz?secret"}), (Names{"x", "y", "z"}));
  EXPECT_EQ(label_inputs(Names{"s1/outs/matrix.h5", "s2/outs/matrix.h5"}), (Names{"s1", "s2"}));
  EXPECT_EQ(label_inputs(Names{"x.h5ad", "x.loom"}), (Names{"x.h5ad", "x.loom"}));
  EXPECT_EQ(label_inputs(Names{"http://me:secret@a/x.h5ad", "http://me:secret@b/x.h5ad"}), (Names{"a", "b"}));
}

TEST(SampleNames, PassOverWhatPipelinesCallEveryOutput) {
  for (const char* path :
       {"s1.h5ad", "/atlas/s1.zarr/", "runs/s1/outs/filtered_feature_bc_matrix.h5",
        "s1/outs/raw_feature_bc_matrix/matrix.mtx.gz", "s1/outs/filtered_gene_bc_matrices/hg19",
        "pool/outs/per_sample_outs/s1/count/sample_filtered_feature_bc_matrix.h5",
        "s1/Solo.out/Gene/filtered", "s1/counts_unfiltered/adata.h5ad", "outs/s1.h5",
        "https://me:secret@host/s1/counts.h5ad?secret"})
    EXPECT_EQ(sample_name(path), "s1") << path;
}

TEST(SampleNames, DependOnOtherInputsOnlyWhereTwoWouldShareOne) {
  for (Index trial = 0; trial < 200; ++trial) {
    RandomStream stream(6, trial);
    const auto pick = [&](auto... choices) {
      return std::array{choices...}[stream.bits() % sizeof...(choices)];
    };
    std::set<std::string> distinct;
    for (Index i = 0; i < 5; ++i) {
      distinct.insert(fmt::format("/{}/{}{}", pick("x", "y"), pick("s1", "s2", "s3", "s4"),
                                  pick(".h5ad", "/outs/filtered_feature_bc_matrix.h5", "/counts.loom")));
    }
    const std::vector<std::string> paths(distinct.begin(), distinct.end());
    const std::vector<std::string> names = name_samples(paths);
    ASSERT_EQ(std::set(names.begin(), names.end()).size(), paths.size());
    for (std::size_t i = 0; i < paths.size(); ++i) {
      const std::string own = sample_name(paths[i]);
      ASSERT_TRUE(names[i] == own || std::ranges::count(paths, own, sample_name) > 1) << paths[i];
    }
  }
}

}  // namespace
}  // namespace syncyte::test
