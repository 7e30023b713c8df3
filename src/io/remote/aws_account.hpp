#pragma once

#include <ctime>
#include <map>
#include <mutex>
#include <vector>

#include "io/remote/address.hpp"

namespace syncyte {

struct AwsKeys {
  std::string id;  // empty for anonymous requests
  std::string secret;
  std::string token;

  friend bool operator==(const AwsKeys&, const AwsKeys&) = default;
};

// How this process reaches S3, and as whom. Any thread may call it.
class AwsAccount {
 public:
  static AwsAccount& of_process();

  const std::string& ca_bundle() const { return ca_bundle_; }
  S3Site site_of(const std::string& bucket);
  void move(const std::string& bucket, const std::string& region);

  // They are renewed before they expire. Refuses if the variables or the profile name a source that fails.
  AwsKeys keys();
  // After the server has turned down `used`: whether there are now others to try. Only then is the machine
  // asked for its role, which would keep a laptop waiting for a public bucket.
  bool has_other_than(const AwsKeys& used, bool have_expired);

 private:
  AwsAccount();
  void renew();

  std::mutex mutex_;
  S3Site site_;
  std::string ca_bundle_;
  std::map<std::string, std::string> regions_;  // of the buckets that are elsewhere
  bool is_anonymous_;
  bool asks_machine_ = false;
  AwsKeys keys_;
  std::time_t expiry_ = 0;
  std::time_t renewal_ = 0;
};

// The headers that sign a GET of `url` in S3, each as "Name: value". libcurl's own signing cannot leave /./
// and
// /../ in a key.
std::vector<std::string> sign_request(const std::string& url, const std::string& region, const AwsKeys& keys);

}  // namespace syncyte
