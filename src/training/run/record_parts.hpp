#pragma once

#include <nlohmann/json.hpp>

#include "core/text.hpp"
#include "training/run/run_record.hpp"

// What the run.json of every command is made with.
namespace syncyte {

template <class T>
Json option_json(const T& value) {
  if constexpr (NamedEnum<T>) {
    return name_of(value);
  } else if constexpr (std::is_same_v<T, std::string>) {
    return value.empty() ? Json() : Json(without_secrets(value));
  } else if constexpr (std::is_same_v<T, std::vector<std::string>>) {
    Json items = Json::array();
    for (const std::string& item : value) items.push_back(without_secrets(item));
    return items;
  } else if constexpr (requires { value.has_value(); }) {
    return value ? Json(*value) : Json();
  } else {
    return value;
  }
}

// The start of a command's options in run.json: its inputs, its output, and how it reads them.
Json input_options_json(std::span<const std::string> inputs, const std::string& out, const DataOptions& data);

// All are collective.
// For a command that trains no model: its ranks, each one's peak memory, and the versions.
Json job_json(const Cluster& cluster, int threads);
// On the first rank, the list of what each rank gives.
Json gather_json(const Json& own, const Communicator& ranks);
// Calls `take` on every rank with the folder's run.json, and refuses if that lacks something that it asks
// for.
void read_record(const std::filesystem::path& folder, const Communicator& ranks,
                 const std::function<void(const Json&)>& take);

}  // namespace syncyte
