#include "training/run/record_parts.hpp"

#include <fstream>

#include "core/version.hpp"
#include "parallel/agreement.hpp"
#include "parallel/session.hpp"
#include "store/records.hpp"

namespace syncyte {

Json input_options_json(std::span<const std::string> inputs, const std::string& out,
                        const DataOptions& data) {
  Json options{{"data", option_json(std::vector(inputs.begin(), inputs.end()))}, {"out", out}};
  DataOptions::fields(data, [&](const char* name, const auto& value) { options[name] = option_json(value); });
  return options;
}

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

Json job_json(const Cluster& cluster, int threads) {
  return {
      {"ranks", cluster.world.size()},
      {"nodes", cluster.n_nodes()},
      {"threads", threads},
      {"processor", processor_name()},
      {"versions",
       {{"syncyte", version}, {"mpi", MpiSession::library_version()}, {"hdf5", Hdf5Node::library_version()}}},
      {"layout", gather_json({{"rank", cluster.world.rank()},
                              {"node", cluster.node_index},
                              {"host", host_name()},
                              {"cpus", allowed_cpus().size()},
                              {"threads", threads},
                              {"peak_resident_bytes", memory_use().peak_resident_bytes}},
                             cluster.world)}};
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
