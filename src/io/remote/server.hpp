#pragma once

#include <stop_token>
#include <vector>

#include "core/bytes.hpp"
#include "io/remote/address.hpp"

// Requests to web servers and to S3, each repeated until it succeeds or cannot. Any thread may make them, and
// keeps its own connections open.
namespace syncyte {

// What a server says of an object.
struct RemoteState {
  // S3 denies an absent key to those who may not list the bucket.
  enum class Presence : std::uint8_t { present, absent, denied };

  Presence presence = Presence::present;
  Index size = -1;
  bool has_tag = false;
  std::string version;  // its ETag, or else its date
  std::string refusal;  // the message for a user who needs it, if it is not present

  bool is_present() const { return presence == Presence::present; }
  bool is_as(const RemoteState& other) const {
    return is_present() == other.is_present() && size == other.size && version == other.version;
  }
};

struct Download {
  RemoteState state;
  Bytes bytes;  // fewer than were asked for only where the object ends
};

// Once `stop` is asked for, it throws.
Download download(const RemoteAddress& address, Range bytes, const std::stop_token& stop);

// The names of the folders under an address. None where the server does not list them.
std::vector<std::string> list_folders(const RemoteAddress& address);

}  // namespace syncyte
