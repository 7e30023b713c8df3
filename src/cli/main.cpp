#include "commands.hpp"
#include "syncyte/parallel/agreement.hpp"
#include "syncyte/parallel/session.hpp"

namespace {

constexpr int failure = 1;
constexpr int bad_input = 2;

}  // namespace

int main(int argc, char** argv) {
  using namespace syncyte;
  const MpiSession session;
  const Communicator world = Communicator::world();
  cli::Console console(world.is_first());
  try {
    cli::run_command(std::vector<std::string>(argv + 1, argv + argc), Cluster(world), console);
    return 0;
  } catch (const AgreedError& error) {
    if (world.is_first()) console.error(error.what());
    return error.is_input_error() ? bad_input : failure;
  } catch (const std::exception& error) {
    // The other ranks know nothing of this one, and would wait for it for ever.
    console.error(error.what());
    MpiSession::abort(dynamic_cast<const InputError*>(&error) != nullptr ? bad_input : failure);
  }
}
