#include "cli/commands.hpp"

#include <fmt/ranges.h>

#include "cli/cluster_command.hpp"
#include "cli/compare_command.hpp"
#include "cli/data_options.hpp"
#include "cli/doctor_command.hpp"
#include "cli/model_commands.hpp"
#include "cli/module_command.hpp"
#include "cli/parsing/completion.hpp"
#include "cli/shared_options.hpp"
#include "cli/study_commands.hpp"
#include "cli/train_command.hpp"
#include "cli/version_text.hpp"
#include "commands/genes.hpp"
#include "commands/inspect/inspect.hpp"
#include "commands/pack.hpp"
#include "commands/simulate/simulate.hpp"
#include "parallel/agreement.hpp"

namespace syncyte::cli {
namespace {

void run_inspect(const Invocation& call) {
  InspectRequest request;
  OptionSet set("inspect");
  set.heading("Report");
  set.add("nodes", request.nodes, "N,M", "the numbers of nodes to estimate the memory for (default 1,2,4,8)");
  set.add("ranks-per-node", request.ranks_per_node, "N", "the MPI ranks on each node");
  set.add("json", request.json, "", "print JSON, and nothing else");
  add_run_options(set, request.run);
  if (!parse_command(call, set, &request.run.inputs, nullptr)) return;
  if (request.json) call.console.be_quiet();
  call.console.result(inspect(request, call.cluster, call.console));
}

void run_pack(const Invocation& call) {
  PackRequest request;
  OptionSet set("pack");
  add_output_options(set, request.out, request.running, "FILE", "the packed file");
  set.add("seed", request.seed, "N",
          "the random seed for the cells' order, which also sets the validation split of runs that stream "
          "the file");
  add_data_options(set, request.data);
  add_streaming_options(set, request.running);
  if (parse_command(call, set, &request.inputs, &request.out)) pack(request, call.cluster, call.console);
}

void run_genes(const Invocation& call) {
  GenesRequest request;
  OptionSet set("genes");
  add_output_options(set, request.out, request.running, "FILE", "the CSV file");
  add_data_options(set, request.data);
  add_streaming_options(set, request.running);
  if (parse_command(call, set, &request.inputs, &request.out))
    write_variable_genes(request, call.cluster, call.console);
}

void run_simulate(const Invocation& call) {
  SimulateRequest request;
  AtlasOptions& atlas = request.atlas;
  OptionSet set("simulate");
  add_output_options(set, request.out, request.running, "FILE", "the h5ad file");
  set.add("gzip", request.gzip, "", "compress the counts");
  set.heading("Atlas");
  set.add("cells", atlas.cells, "N", "the number of cells");
  set.add("genes", atlas.genes, "N", "the number of genes");
  set.add("nonzeros-per-cell", atlas.nonzeros_per_cell, "X",
          "genes detected in a cell, on average (default 14.5% of them)");
  set.add("batches", atlas.batches, "N", "the number of batches");
  set.add("libraries", atlas.libraries, "N",
          "the number of libraries, each in one batch (default 40, or the batches if more)");
  set.add("cell-types", atlas.cell_types, "N", "the number of cell types, in families of four related ones");
  set.add("lineages", atlas.lineages, "N", "group the families into this many lineages");
  set.add("rarest-share", atlas.rarest_share, "X",
          "the fraction of cells in the rarest type; each further type is commoner by a constant ratio");
  set.add("seed", atlas.seed, "N", "the random seed");
  set.heading("Running");
  add_threads_option(set, request.running);
  if (parse_command(call, set, nullptr, &request.out)) simulate(request, call.cluster, call.console);
}

std::vector<Command> all_commands();

void run_completion(const Invocation& call) {
  OptionSet set("completion");
  std::vector<std::string> words;
  Shell shell{};
  agree(call.cluster.world, [&] {
    if (call.arguments.empty() && call.options == nullptr)
      refuse("No shell is given. Usage: syncyte completion {}", call.command.usage);
  });
  if (!parse_command(call, set, &words, nullptr)) return;
  agree(call.cluster.world, [&] { parse("The shell", fmt::format("{}", fmt::join(words, " ")), shell); });

  std::vector<CommandDescription> descriptions;
  for (const Command& command : all_commands()) {
    descriptions.push_back({std::string(command.name), std::string(command.summary)});
    command.run({command, {}, call.cluster, call.console, &descriptions.back().options});
    if (command.run == run_completion) descriptions.back().words = choices_of<Shell>();
  }
  call.console.result(completion_script(shell, descriptions));
}

constexpr std::array data_commands{
    Command{"train", "DATA... --out DIR [options]",
            "Train scVI on raw counts, and compute every cell's latent representation",
            "  syncyte train atlas.h5ad --batch-key donor --out run\n"
            "  syncyte train atlas.h5ad --layer counts --gene-mask highly_variable --batch-key donor \\\n"
            "      --n-layers 2 --n-latent 30 --gene-likelihood nb --early-stopping --out run\n"
            "  syncyte train @files.txt --use-raw --cells \"is_primary_data == True\" --min-genes 300 \\\n"
            "      --batch-key dataset_id,assay,donor_id --n-top-genes 4000 --hvg-batch-key assay --out run\n"
            "  syncyte train cite.h5mu --model totalvi --protein-modality prot --batch-key donor --out run\n"
            "  mpirun -np 4 syncyte train atlas.h5ad --sweep n-latent=10,30 --sweep n-layers=1,2 --out runs\n"
            "  mpirun -np 8 syncyte train atlas.h5ad --config model.cfg --out run",
            run_train},
    Command{"inspect", "DATA... [options]",
            "Show the inputs' shape, matrices and columns, and how to train on them",
            "  syncyte inspect atlas.h5ad\n"
            "  syncyte inspect atlas.h5ad --gene-mask highly_variable --nodes 1,4 --ranks-per-node 8",
            run_inspect},
    Command{"genes", "DATA... --n-top-genes N --out FILE [options]",
            "Find the highly variable genes by Seurat v3, and write scanpy's table as CSV",
            "  syncyte genes atlas.h5ad --n-top-genes 4000 --hvg-batch-key assay --out genes.csv\n"
            "  syncyte train atlas.h5ad --gene-list genes.csv --batch-key donor --out run",
            run_genes},
    Command{"pack", "DATA... --out FILE [options]",
            "Save the counts in a compact file, which loads quickly and can be trained on from disk",
            "  syncyte pack atlas.h5ad --layer counts --gene-mask highly_variable --out atlas.pack\n"
            "  syncyte train atlas.pack --batch-key donor --max-memory 4G --out run",
            run_pack},
    Command{"simulate", "--cells N --genes G --out FILE [options]",
            "Write a simulated atlas, with obs columns batch, library and cell_type",
            "  syncyte simulate --cells 20000 --genes 2000 --out demo.h5ad\n"
            "  syncyte simulate --cells 1e6 --genes 36601 --nonzeros-per-cell 5000 --gzip --out whole.h5ad",
            run_simulate},
    Command{"completion", "bash|zsh|fish", "Print a script that completes commands and options in a shell",
            "  syncyte completion bash > ~/.local/share/bash-completion/completions/syncyte\n"
            "  syncyte completion fish > ~/.config/fish/completions/syncyte.fish",
            run_completion},
};

std::vector<Command> all_commands() {
  std::vector<Command> all(data_commands.begin(), data_commands.end());
  all.insert(all.begin() + 1, compare_command());
  all.insert(all.begin() + 1, study_commands().begin(), study_commands().end());
  all.insert(all.begin() + 1, model_commands().begin(), model_commands().end());
  all.insert(all.begin() + 1, cluster_command());
  all.insert(all.begin(), atlas_command());
  all.push_back(doctor_command());
  return all;
}

std::string overview() {
  std::string text =
      "syncyte trains scVI on single-cell atlases, alone or under mpirun.\n\nUsage: syncyte COMMAND "
      "[options]\n\nCommands:\n";
  for (const Command& command : all_commands())
    text += fmt::format("  {:<12}{}\n", command.name, command.summary);
  return text + fmt::format(
                    "\nExamples:\n{}\n{}\n\nsyncyte COMMAND --help lists a command's options, and syncyte "
                    "--version gives the version.\n",
                    atlas_command().examples, data_commands[0].examples);
}

}  // namespace

void run_command(std::span<const std::string> arguments, const Cluster& cluster, Console& console) {
  const std::string first = arguments.empty() ? "" : arguments[0];
  if (first == "--version") return console.result(version_text());
  if (first == "help" && arguments.size() > 1)
    return run_command(std::array{arguments[1], std::string("--help")}, cluster, console);
  if (first == "help" || asks_for_help(first)) return console.result(overview());

  if (const Command hidden = module_command(); hidden.name == first)
    return hidden.run({hidden, arguments.subspan(1), cluster, console});

  std::vector<std::string> names;
  for (const Command& command : all_commands()) {
    if (command.name == first) return command.run({command, arguments.subspan(1), cluster, console});
    names.emplace_back(command.name);
  }
  const std::string fault = arguments.empty() ? "No command is given."
                                              : fmt::format("There is no command {}.{}", in_quotes(first),
                                                            suggestion(first, names));
  throw AgreedError(fmt::format("{} The commands are {}. See syncyte --help.", fault, list_names(names)),
                    true);
}

}  // namespace syncyte::cli
