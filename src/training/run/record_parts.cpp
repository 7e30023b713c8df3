#include "training/run/record_parts.hpp"

#include <fstream>

#include "parallel/agreement.hpp"
#include "store/records.hpp"

namespace syncyte {

Json gather_json(const Json& own, const Communicator& ranks) {
  Bytes bytes;
  const std::string text = json_text(own, -1);
  append_record(bytes, {ranks.rank(), bytes_of(std::span(text))});
  std::vector<ByteView> outgoing(ranks.size());
  outgoing[0] = bytes;
  Bytes all;
  ranks.exchange(outgoing, all);
  Json list = Json::array();
  for_each_record(all, [&](const Record& rank) { list.push_back(Json::parse(rank.payload)); });
  return list;
}

void read_record(const std::filesystem::path& folder, const Communicator& ranks,
                 const std::function<void(const Json&)>& take) {
  const std::filesystem::path path = folder / "run.json";
  std::string text;
  on_first_rank(ranks, [&] { std::getline(std::ifstream(path), text, '\0'); });
  text = ranks.broadcast(text);
  agree(ranks, [&] {
    try {
      take(Json::parse(text));
    } catch (const Json::exception&) {
      refuse("{} is not the record of a run. Give another --out, or --overwrite in place of --resume.",
             printable(path.string()));
    }
  });
}

}  // namespace syncyte
