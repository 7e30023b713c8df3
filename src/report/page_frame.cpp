#include "report/page_frame.hpp"

#include <boost/algorithm/string/replace.hpp>

namespace syncyte {
namespace {

constexpr std::string_view page_source =
#include "report_page.inc"
    ;
constexpr std::string_view page_data_mark = "\"the run's data\"";

}  // namespace

std::string shortened_name(const std::string& name, std::size_t most_bytes) {
  if (name.size() <= most_bytes) return name;
  std::size_t end = most_bytes;
  while (end > most_bytes - 3 && (static_cast<unsigned char>(name[end]) & 0xC0U) == 0x80U) --end;
  return name.substr(0, end) + "…";
}

std::string page_around(const Json& data) {
  const std::size_t place = page_source.find(page_data_mark);
  std::string text = json_text(data, -1);
  // With no "<" in the data, no name can end the element that holds it.
  boost::replace_all(text, "<", "\\u003c");
  return fmt::format("{}{}{}", page_source.substr(0, place), text,
                     page_source.substr(place + page_data_mark.size()));
}

}  // namespace syncyte
