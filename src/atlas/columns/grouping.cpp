#include "atlas/columns/grouping.hpp"

#include <numeric>

#include "core/text.hpp"
#include "parallel/agreement.hpp"

namespace syncyte {
namespace {

// Between the parts of a combination. No label has one, since HDF5 ends text there.
constexpr char between_parts = '\0';

std::string label_of(const Category& combination, bool escapes) {
  std::string label;
  for (const char letter : std::get<std::string>(combination)) {
    if (escapes && (letter == '_' || letter == '\\')) label += '\\';
    label += letter == between_parts ? '_' : letter;
  }
  return label;
}

}  // namespace

std::vector<std::string> columns_of_key(const Obs& obs, const std::string& key) {
  std::vector<std::string> parts = split_key(key);
  const bool has_parts =
      parts.size() > 1 && std::ranges::all_of(parts, [&](const auto& part) { return obs.has(part); });
  return parts.empty() || (obs.has(key) && !has_parts) ? std::vector{key} : parts;
}

bool has_key(const Obs& obs, const std::string& key) {
  return std::ranges::all_of(columns_of_key(obs, key),
                             [&](const std::string& column) { return obs.has(column); });
}

std::vector<std::int32_t> drop_unused(std::vector<Category>& categories,
                                      std::span<const std::uint8_t> is_used) {
  std::vector<std::int32_t> codes;
  for (Category& category : std::exchange(categories, {})) {
    codes.push_back(is_used[codes.size()] != 0 ? static_cast<std::int32_t>(categories.size()) : -1);
    if (codes.back() >= 0) categories.push_back(std::move(category));
  }
  return codes;
}

void mark_used(const Obs& obs, const std::string& column, Range cells, std::span<std::uint8_t> is_used) {
  std::vector<std::int32_t> codes(cells.size());
  obs.read_codes(column, cells, codes);
  for (const std::int32_t code : codes) {
    if (code >= 0) is_used[code] = 1;
  }
}

Grouping::Grouping(const Obs& obs, const std::string& key, std::string_view option, const Communicator& ranks)
    : obs_(obs), columns_(columns_of_key(obs, key)) {
  agree(ranks, [&] {
    for (const std::string& column : columns_)
      has_own_codes_ = obs.type(column, option).categorical && columns_.size() == 1;
  });
  if (has_own_codes_) {
    categories_ = obs.type(columns_[0], option).categories;
    std::vector<std::uint8_t> is_used(categories_.size(), obs.selection().is_all() ? 1 : 0);
    if (!obs.selection().is_all()) {
      share_pieces(obs.rows(), ranks, ranks,
                   [&](Range cells) { mark_used(obs, columns_[0], cells, is_used); });
      ranks.combine_each(std::span(is_used), Combine::bit_or);
    }
    codes_ = drop_unused(categories_, is_used);
    return;
  }

  auto distinct = gather_distinct(ranks, {0, obs.rows()}, [this](Range cells) { return read_values(cells); });
  agree(ranks, [&] {
    if (!distinct) {
      refuse(
          "{}: column {} of obs has over {} distinct values, which is the limit. Give {} a column that "
          "groups cells.",
          obs.inputs().name(), in_quotes(key), with_commas(max_categories), option);
    }
    values_ = std::move(*distinct);
  });
  categories_ = values_;
  codes_.resize(values_.size());
  std::iota(codes_.begin(), codes_.end(), 0);
  if (columns_.size() > 1) label_combinations();
}

// "a_b" with "c" is not "a" with "b_c". Where two would share a label, their own underscores are escaped.
void Grouping::label_combinations() {
  std::map<std::string, int> uses;
  for (const Category& value : values_) ++uses[label_of(value, false)];
  std::vector<std::pair<std::string, std::size_t>> labels;
  labels.reserve(values_.size());
  for (const Category& value : values_)
    labels.emplace_back(label_of(value, uses[label_of(value, false)] > 1), labels.size());
  std::ranges::sort(labels);
  for (std::size_t code = 0; code < labels.size(); ++code) {
    categories_[code] = labels[code].first;
    codes_[labels[code].second] = static_cast<std::int32_t>(code);
  }
}

ColumnValues Grouping::read_values(Range cells) const {
  ColumnValues values = obs_.read(columns_[0], cells);
  for (const std::string& column : std::span(columns_).subspan(1)) {
    const ColumnValues next = obs_.read(column, cells);
    std::ranges::transform(values, next, values.begin(), [](const auto& so_far, const auto& part) {
      return so_far && part ? std::optional<Category>(to_text(*so_far) + between_parts + to_text(*part))
                            : std::nullopt;
    });
  }
  return values;
}

void Grouping::read_codes(Range cells, std::span<std::int32_t> codes) const {
  if (has_own_codes_) {
    obs_.read_codes(columns_[0], cells, codes);
    for (std::int32_t& code : codes) code = code < 0 ? -1 : codes_[code];
    return;
  }
  std::ranges::transform(read_values(cells), codes.begin(), [&](const std::optional<Category>& value) {
    return value ? codes_.at(std::ranges::lower_bound(values_, *value) - values_.begin()) : -1;
  });
}

}  // namespace syncyte
