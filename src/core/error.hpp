#pragma once

#include <fmt/format.h>

#include <stdexcept>
#include <string_view>
#include <type_traits>
#include <utility>

namespace syncyte {

// A fault that the user can mend. The text names the input, the cause and the cure.
class InputError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

template <class... Args>
[[noreturn]] void refuse(fmt::format_string<Args...> text, Args&&... args) {
  throw InputError(fmt::format(text, std::forward<Args>(args)...));
}

// A failure that is not the input's fault.
template <class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> text, Args&&... args) {
  throw std::runtime_error(fmt::format(text, std::forward<Args>(args)...));
}

template <class T>
void require_between(std::string_view option, T value, std::type_identity_t<T> least,
                     std::type_identity_t<T> most) {
  if (value >= least && value <= most) return;
  refuse("{} is {}. Give a value from {} to {}.", option, value, least, most);
}

template <class To, class From>
To narrow(From value, std::string_view what) {
  if (!std::in_range<To>(value)) refuse("{} is {}, which is more than syncyte can handle.", what, value);
  return static_cast<To>(value);
}

}  // namespace syncyte
