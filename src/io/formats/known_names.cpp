#include "io/formats/known_names.hpp"

#include <algorithm>
#include <array>
#include <set>

#include "core/text.hpp"

namespace syncyte {

std::string bare_name(std::string_view name) {
  std::string bare = lower_case(name);
  std::erase_if(bare,
                [](char letter) { return letter == '_' || letter == '.' || letter == '-' || letter == ' '; });
  return bare;
}

int gene_likeness(std::string_view name) {
  // Barcodes, alone or within a longer name.
  for (std::size_t run = 0; const char letter : name) {
    run = letter == 'A' || letter == 'C' || letter == 'G' || letter == 'T' ? run + 1 : 0;
    if (run == 8) return -1;
  }
  const std::string lower = lower_case(name);
  const auto is_numbered = [&](std::string_view stem) {
    if (!lower.starts_with(stem)) return false;
    const std::size_t digit = lower.find_first_not_of("_-. ", stem.size());
    return digit != std::string::npos && lower[digit] >= '0' && lower[digit] <= '9';
  };
  if (is_numbered("cell")) return -1;
  // Identifiers of Ensembl, FlyBase and WormBase, and large families of symbols.
  constexpr std::array<std::string_view, 21> stems{
      "gene", "ensg", "ensmusg", "ensrnog", "ensdarg", "fbgn", "wbgene", "ercc", "rpl",   "rps",  "mrpl",
      "slc",  "znf",  "zfp",     "tmem",    "linc",    "ccdc", "eif",    "atp",  "mt-nd", "mt-co"};
  constexpr std::array<std::string_view, 10> symbols{"actb", "b2m",  "gapdh", "malat1", "cd3e",
                                                     "cd4",  "cd14", "cd74",  "ms4a1",  "lyz"};
  return std::ranges::any_of(stems, is_numbered) || std::ranges::count(symbols, lower) > 0 ? 1 : 0;
}

int heading_likeness(std::string_view heading) {
  const std::string lower = lower_case(heading);
  const auto has = [&](std::string_view word) { return lower.find(word) != std::string::npos; };
  return static_cast<int>(has("gene") || has("symbol") || has("feature") || has("ensembl")) -
         static_cast<int>(has("cell") || has("barcode"));
}

// None of these is the symbol of a gene, as "GC" would be.
LineRole role_of_line(std::string_view name) {
  static const std::set<std::string_view> descriptions{
      // Of genes, from featureCounts, HOMER, RSEM, BioMart and Bioconductor.
      "biotype", "chr", "chrom", "chromosome", "chromosomename", "copies", "description", "effectivelength",
      "efflength", "end", "endposition", "ensemblgeneid", "ensemblid", "entrez", "entrezgene", "entrezgeneid",
      "entrezid", "exonlength", "featurelength", "gccontent", "genebiotype", "geneend", "geneend(bp)",
      "geneid", "genelength", "genename", "genestart", "genestart(bp)", "genesymbol", "genetype", "length",
      "ncells", "seqname", "seqnames", "start", "startposition", "strand", "symbol", "transcriptlength",
      "width",
      // Of cells, from Seurat, scanpy and scater.
      "age", "assignedcluster", "barcode", "batch", "cellid", "celltype", "cluster", "clusterid", "clusters",
      "condition", "day", "detected", "donor", "group", "label", "lane", "leiden", "louvain", "ncountrna",
      "ncounts", "nfeaturerna", "ngene", "ngenes", "ngenesbycounts", "numi", "origident", "patient",
      "pctcountsmt", "percentmito", "percentmt", "plate", "replicate", "sample", "sampleid", "seuratclusters",
      "sex", "sizefactor", "timepoint", "tissue", "tsne1", "tsne2", "umap1", "umap2", "well"};
  static const std::set<std::string_view> tallies{// HTSeq's, old and new; STAR's; CITE-seq-Count's; and sums.
                                                  "alignmentnotunique",
                                                  "ambiguous",
                                                  "nofeature",
                                                  "notaligned",
                                                  "toolowaqual",
                                                  "nambiguous",
                                                  "nmultimapping",
                                                  "nnofeature",
                                                  "nunmapped",
                                                  "badstruct",
                                                  "nomatch",
                                                  "unmapped",
                                                  "average",
                                                  "grandtotal",
                                                  "librarysize",
                                                  "libsize",
                                                  "mean",
                                                  "sum",
                                                  "summe",
                                                  "total",
                                                  "totalcounts",
                                                  "totalreads",
                                                  "totals"};
  if (name.starts_with("X__")) name.remove_prefix(1);  // R's way with a name that starts with an underscore
  const std::string bare = bare_name(name);
  if (tallies.contains(bare) || name.starts_with("Unassigned_")) return LineRole::tally;
  return descriptions.contains(bare) ? LineRole::description : LineRole::counts;
}

bool means_missing(std::string_view text) {
  constexpr std::array<std::string_view, 10> spellings{"",     "NA",  "N/A", "n/a",  "#N/A",
                                                       "<NA>", "NaN", "nan", "NULL", "null"};
  return std::ranges::find(spellings, text) != spellings.end();
}

}  // namespace syncyte
