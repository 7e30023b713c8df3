#pragma once

#include "training/run/run_record.hpp"

namespace syncyte {

// The files of page/ as one, around a run's data.
std::string page_around(const Json& data);

// Cut, if need be, between two characters.
std::string shortened_name(const std::string& name, std::size_t most_bytes = 400);

}  // namespace syncyte
