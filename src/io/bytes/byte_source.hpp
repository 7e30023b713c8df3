#pragma once

#include <memory>
#include <string>

#include "core/bytes.hpp"

namespace syncyte {

// A file that is not on a disk, read by position.
class ByteSource {
 public:
  virtual ~ByteSource() = default;

  virtual const std::string& name() const = 0;  // for messages
  virtual Index size() const = 0;
  // The bytes must lie within it.
  virtual void read(Index offset, std::span<std::uint8_t> out) = 0;
};

}  // namespace syncyte
