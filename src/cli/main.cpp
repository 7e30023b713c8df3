#include <fcntl.h>
#include <unistd.h>

#include <thread>

#include "cli/commands.hpp"
#include "core/machine.hpp"
#include "core/text.hpp"
#include "core/version.hpp"
#include "parallel/agreement.hpp"
#include "parallel/launch_checks.hpp"
#include "parallel/session.hpp"
#include "parallel/signals.hpp"
#include "parallel/watchdog.hpp"

namespace {

using namespace syncyte;

constexpr int failure = 1;
constexpr int bad_input = 2;

void pause_for(double seconds) {
  std::this_thread::sleep_for(std::chrono::duration<double>(seconds));
}

int run(const std::vector<std::string>& arguments, const Communicator& world) {
  const bool speaks = world.is_first() && (world.size() > 1 || launcher_task() == 0);
  cli::Console console(speaks);
  const Watchdog watchdog(world, [](const std::string& line) { cli::Console::error_now(line); });
  try {
    check_launch(version, arguments, world);
    const Cluster cluster(world);
    cluster.surroundings->warn = [&](const std::string& line) { console.warn(line); };
    cli::run_command(arguments, cluster, console);
    // A reader such as head has had what it wants.
    if (!world.all(console.result_error() != EPIPE)) return 128 + SIGPIPE;
    agree(world, [&] {
      if (console.result_error() == 0) return;
      fail("The standard output could not be written: {}. Check the room where it goes.",
           std::generic_category().message(console.result_error()));
    });
    return 0;
  } catch (const Stopped& stop) {
    console.say(stop.what());
    return stop.exit_status();
  } catch (const AgreedError& error) {
    if (speaks) console.error(error.what());
    // A separate job's exit must not make the launcher end the one that speaks.
    if (!speaks && world.size() == 1) pause_for(2);
    return error.is_input_error() ? bad_input : failure;
  } catch (const std::exception& error) {
    // The other ranks know nothing of this one, and would wait for it for ever. If several have failed, the
    // lowest ends the job before the others speak.
    if (!world.is_first()) pause_for(std::min(2.0 * world.rank(), 10.0));
    console.error(world.size() == 1
                      ? error.what()
                      : fmt::format("Rank {} on {}: {}", world.rank(), host_name(), error.what()));
    MpiSession::abort(dynamic_cast<const InputError*>(&error) != nullptr ? bad_input : failure);
  }
}

}  // namespace

int main(int argc, char** argv) {
  // A standard stream that is closed would lend its number to the next file, and the log would go there.
  for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; ++stream) {
    if (fcntl(stream, F_GETFD) < 0) open("/dev/null", O_RDONLY);
  }
  listen_for_stop_signal();
  // A write past the limit on a file's size is then an error like a full disk, with a message.
  std::ignore = std::signal(SIGXFSZ, SIG_IGN);
  // And a run outlives the reader of its log.
  std::ignore = std::signal(SIGPIPE, SIG_IGN);
  // MPI and the first threads need this much, and without it would end the program in their own words.
  if (const auto room = mappable_bytes(false); room && *room < 64 << 20) {
    if (launcher_task() == 0) {
      cli::Console::error_now(fmt::format(
          "ulimit leaves {}, too little to start in. Raise ulimit -v and ulimit -d.", format_bytes(*room)));
    } else {
      pause_for(2);
    }
    return bad_input;
  }
  int status = 0;
  int ranks = 1;
  {
    const MpiSession session;
    ranks = Communicator::world().size();
    status = run({argv + 1, argv + argc}, Communicator::world());
  }
  // A launcher kills the other ranks when one fails, and complains if they are still taking leave of it.
  if (status != 0 && ranks > 1) pause_for(0.1);
  return status;
}
