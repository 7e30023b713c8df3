#include "model_commands.hpp"

namespace syncyte::cli {

std::span<const Command> model_commands() {
  return {};
}

}  // namespace syncyte::cli
