#include "cli/command.hpp"

#include "parallel/agreement.hpp"

namespace syncyte::cli {

bool asks_for_help(const std::string& word) {
  return word == "--help" || word == "-h";
}

void add_common_options(OptionSet& set, CommonOptions& common) {
  set.add("quiet", common.quiet, "", "print only warnings and errors");
  set.add("progress", common.progress, "KIND", "how progress is shown; json is for programs to read");
  set.add("config", common.config, "FILE", "read options from a file of lines such as: n-latent = 30");
}

bool parse_command(const Invocation& call, OptionSet& set, std::vector<std::string>* inputs,
                   const std::string* out) {
  const Command& command = call.command;
  CommonOptions common;
  add_common_options(set, common);
  if (call.options != nullptr) {
    *call.options = set.describe();
    return false;
  }
  if (std::ranges::any_of(call.arguments, asks_for_help)) {
    call.console.result(fmt::format(
        "Usage: syncyte {} {}\n\n{}.\n\nExamples:\n{}\n{}\nNames take dashes or underscores. A flag may be "
        "followed by true or false.\n",
        command.name, command.usage, command.summary, command.examples, set.help()));
    return false;
  }
  agree(call.cluster.world, [&] {
    const std::vector<std::string> words = set.parse(call.arguments);
    const std::string usage = fmt::format("Usage: syncyte {} {}", command.name, command.usage);
    if (inputs == nullptr && !words.empty()) refuse("{} is not an option. {}", in_quotes(words[0]), usage);
    if (inputs != nullptr && words.empty() && !command.usage.starts_with("[DATA"))
      refuse("No input file is given. {}", usage);
    if (out != nullptr && out->empty()) refuse("--out is missing. {}", usage);
    if (inputs != nullptr) *inputs = words;
  });
  if (common.quiet) call.console.be_quiet();
  call.console.show_progress_as(common.progress);
  return true;
}

void add_output_options(OptionSet& set, std::string& out, RunOptions& running, const char* kind,
                        const char* help) {
  set.heading("Output");
  set.add("out", out, kind, help);
  set.add("overwrite", running.overwrite, "", "replace what is already there");
  set.note_config_in(running.config);
}

}  // namespace syncyte::cli
