#pragma once

#include <functional>

#include "core/error.hpp"
#include "parallel/communicator.hpp"

namespace syncyte {

// An error that every rank throws at the same point, so that one can print it and all can end in order.
class AgreedError : public std::runtime_error {
 public:
  AgreedError(const std::string& text, bool is_input_error)
      : std::runtime_error(text), is_input_error_(is_input_error) {}
  bool is_input_error() const { return is_input_error_; }

 private:
  bool is_input_error_;
};

// Collective. Runs `work`, which makes no collective call, or only such as agree on their own errors. If it
// throws on any rank, every rank throws the lowest such rank's error as an AgreedError.
void agree(const Communicator& ranks, const std::function<void()>& work);

// The same, with only the first rank doing the work.
void on_first_rank(const Communicator& ranks, const std::function<void()>& work);

}  // namespace syncyte
