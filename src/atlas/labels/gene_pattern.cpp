#include "atlas/labels/gene_pattern.hpp"

#include <fnmatch.h>

#include <algorithm>
#include <filesystem>
#include <ranges>
#include <regex>

#include "atlas/labels/ensembl_sets.hpp"
#include "core/error.hpp"
#include "core/text.hpp"

namespace syncyte {
namespace {

// The library's matcher recurses for each letter.
constexpr std::size_t longest_matched_name = 200;

NameTest searcher(const std::string& text) {
  return [expression = std::regex(text)](const std::string& name) {
    return name.size() <= longest_matched_name && std::regex_search(name, expression);
  };
}

// With several genomes, Cell Ranger puts the genome and underscores before each name. R turns a dash into a
// point.
std::string bare_symbol(const std::string& name) {
  const std::size_t mark = name.rfind('_');
  std::string symbol = lower_case(mark == std::string::npos ? name : name.substr(mark + 1));
  std::ranges::replace(symbol, '.', '-');
  return symbol;
}

bool has_identifier(const std::string& symbol, std::string_view start, std::span<const int> numbers) {
  constexpr std::size_t digits = 11;
  return symbol.starts_with(start) &&
         std::ranges::binary_search(numbers, parse_number(symbol.substr(start.size(), digits)).value_or(0),
                                    {}, [](int number) { return static_cast<double>(number); });
}

}  // namespace

bool is_gene_pattern(const std::string& text) {
  std::error_code unseen;
  return text.find_first_of("^$*?[") != std::string::npos && !std::filesystem::exists(text, unseen);
}

NameTest gene_pattern(const std::string& text, std::string_view option) {
  if (text.find_first_of("^$") != std::string::npos) {
    constexpr std::size_t longest = 5000;
    if (text.size() > longest)
      refuse("{} has a pattern of over {} characters. Put the names in a file.", option,
             with_commas(longest));
    try {
      return searcher(text);
    } catch (const std::regex_error&) {
      refuse("{} has {}, which is not a regular expression. Check its brackets.", option, in_quotes(text));
    }
  }
  std::vector<std::string> patterns;
  for (const auto part : std::views::split(text, ','))
    patterns.emplace_back(trim({part.begin(), part.end()}));
  return [patterns](const std::string& name) {
    return std::ranges::any_of(
        patterns, [&](const std::string& each) { return fnmatch(each.c_str(), name.c_str(), 0) == 0; });
  };
}

NameTest known_genes(std::string_view set) {
  const KnownSet& known = *std::ranges::find(known_sets, set, &KnownSet::name);
  return [&known, is_symbol = searcher(std::string(known.symbols))](const std::string& name) {
    const std::string symbol = bare_symbol(name);
    return (symbol.starts_with(known.start) && is_symbol(symbol)) ||
           has_identifier(symbol, "ensg", known.human) || has_identifier(symbol, "ensmusg", known.mouse);
  };
}

}  // namespace syncyte
