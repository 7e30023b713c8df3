#pragma once

#include <span>
#include <string>
#include <vector>

#include "core/reporter.hpp"

namespace syncyte {

// The addresses that DATA stands for, with every @manifest and collection opened up. Refuses one given twice.
std::vector<std::string> list_inputs(std::span<const std::string> data, Reporter& reporter,
                                     const std::string& encoding = "");

// What the manifests that have a header say of the inputs, besides their paths.
struct SampleSheet {
  struct Entries {
    std::string heading;
    std::string delimiter;           // of its file
    std::vector<std::string> texts;  // by input, and empty where none is given
  };
  std::vector<Entries> columns;
};

std::vector<std::string> list_inputs(std::span<const std::string> data, Reporter& reporter,
                                     const std::string& encoding, SampleSheet& sheet);

// The name of an input's sample, from its own path alone: the last part that is not a name which a pipeline
// gives to all its outputs, without the extension.
std::string sample_name(const std::string& address);
// A different short name for each: as much of its path as tells it from the others, without the extension.
std::vector<std::string> label_inputs(std::span<const std::string> addresses);
// Each one's sample_name. Those that would share one are told apart by label_inputs.
std::vector<std::string> name_samples(std::span<const std::string> addresses);

}  // namespace syncyte
