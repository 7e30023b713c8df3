#include "job/file_command.hpp"

#include <sys/xattr.h>

#include "job/watching.hpp"

namespace syncyte {
namespace {

// A table keeps the columns of scanpy or scvi-tools, so its identities go in attributes of the file, where
// the file system has those, and in the log.
void record_beside_table(const std::filesystem::path& path, const Identities& identities,
                         Reporter& reporter) {
  for (const auto& [name, value] : {std::pair{"user.syncyte.data_identity", &identities.data},
                                    {"user.syncyte.model_identity", &identities.model}}) {
    if (!value->empty()) setxattr(path.c_str(), name, value->data(), value->size(), 0);
  }
  reporter.say(fmt::format("The table comes from the data {}{}.", identities.data,
                           identities.model.empty() ? "" : " and the model " + identities.model));
}

}  // namespace

void run_file_command(const FileCommand& command, const Cluster& cluster, Reporter& reporter,
                      const std::function<Identities(const FileJob&)>& write) {
  const Communicator& world = cluster.world;
  ThreadTeam team(choose_threads(command.running, cluster));
  const auto watch = std::make_shared<InputWatch>();
  const auto require_not_read = [&] { agree(world, [&] { watch->require_not_read(command.out); }); };
  for (const auto* files : {&command.inputs, &command.other_inputs}) {
    for (const std::string& file : *files) watch->protect(file);
  }
  watch->protect(command.running.config);
  require_not_read();
  OutputFile out(command.out, command.kind, command.running.overwrite, world, reporter);
  const DataContext context{cluster,
                            team,
                            reporter,
                            choose_scratch(command.running, out.folder(), cluster),
                            command.running.max_memory,
                            watch};

  Identities identities;
  while_reading(*watch, world, [&] {
    const Dataset dataset(command.inputs, command.data, context);
    require_not_read();
    identities = write({dataset, context, out});
    dataset.warn_of_empty_cells(reporter);
    dataset.warn_of_mixed_values(reporter);
  });
  finish_reading(*watch, world);
  require_not_read();
  on_first_rank(world, [&] {
    if (command.kind == OutputKind::h5ad) record_identities(out.pending(), identities);
    if (command.kind == OutputKind::csv) record_beside_table(out.pending(), identities, reporter);
  });
  out.commit(world);
}

}  // namespace syncyte
