#pragma once

#include "cli/console.hpp"
#include "cli/parsing/option_set.hpp"
#include "job/run_options.hpp"

// What a command is, and the steps that all of them take.
namespace syncyte::cli {

struct Command;

struct Invocation {
  const Command& command;
  std::span<const std::string> arguments;
  const Cluster& cluster;
  Console& console;
  // If it is given, the command only lists its options there.
  std::vector<OptionDescription>* options = nullptr;
};

struct Command {
  std::string_view name;
  std::string_view usage;
  std::string_view summary;
  std::string_view examples;
  void (*run)(const Invocation&);
};

bool asks_for_help(const std::string& word);

struct CommonOptions {
  bool quiet = false;
  ProgressStyle progress = ProgressStyle::automatic;
  std::string config;
};
void add_common_options(OptionSet& set, CommonOptions& common);

// Adds the options that every command has, and parses. False if help or the list was wanted, and given.
// `inputs` and `out` are null for a command that has none.
bool parse_command(const Invocation& call, OptionSet& set, std::vector<std::string>* inputs,
                   const std::string* out);

void add_output_options(OptionSet& set, std::string& out, RunOptions& running, const char* kind,
                        const char* help);

}  // namespace syncyte::cli
