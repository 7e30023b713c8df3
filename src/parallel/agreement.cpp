#include "parallel/agreement.hpp"

#include "core/machine.hpp"

namespace syncyte {

void agree(const Communicator& ranks, const std::function<void()>& work) {
  std::string text;
  bool is_input_error = false;
  bool failed = true;
  try {
    work();
    failed = false;
  } catch (const InputError& error) {
    text = error.what();
    is_input_error = true;
  } catch (const AgreedError& error) {
    text = error.what();
    is_input_error = error.is_input_error();
  } catch (const std::bad_alloc&) {
    text = "Out of memory. Give the job more, or a lower --max-memory so that it plans for less.";
  } catch (const std::exception& error) {
    text = error.what();
  }
  const auto speaker =
      static_cast<int>(ranks.combine<Index>(failed ? ranks.rank() : ranks.size(), Combine::min));
  if (speaker == ranks.size()) return;
  // A fault that the first node does not have is one of a node, so the message names it.
  const std::string host = host_name();
  if (ranks.broadcast(host) != host && text.find(host) == std::string::npos)
    text = fmt::format("On {}: {}", host, text);
  text = ranks.broadcast(text, speaker);
  throw AgreedError(text, ranks.all(ranks.rank() != speaker || is_input_error));
}

void on_first_rank(const Communicator& ranks, const std::function<void()>& work) {
  agree(ranks, [&] {
    if (ranks.is_first()) work();
  });
}

}  // namespace syncyte
