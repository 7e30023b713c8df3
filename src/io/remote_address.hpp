#pragma once

#include <string>

namespace syncyte {

// Where an address leads and how to sign for it, from the address itself and AWS's variables and files.
struct RemoteAddress {
  explicit RemoteAddress(const std::string& address);

  std::string url() const;

  std::string name;  // for messages: without a password or a query, which may be secrets
  bool is_s3 = false;
  std::string region;
  std::string key_id;  // empty for anonymous requests
  std::string secret;
  std::string token;
  std::string ca_bundle;
  int attempts = 8;

 private:
  void read_profile();

  std::string endpoint_;  // empty for AWS's own
  std::string bucket_;
  std::string target_;  // an object's escaped key, or else the whole URL
};

}  // namespace syncyte
