#pragma once

#include <span>
#include <string>

#include "parallel/communicator.hpp"

namespace syncyte {

// Which of a launcher's tasks this process is, by the launcher's own word; 0 if it has none.
int launcher_task();

// Collective. Refuses a launcher that started several tasks and could not join them, and ranks that differ in
// their version, their arguments or the files that those name.
void check_launch(std::string_view version, std::span<const std::string> arguments,
                  const Communicator& ranks);

}  // namespace syncyte
