#pragma once

#include <string>

namespace syncyte {

// Where the S3 service is.
struct S3Site {
  std::string region;
  std::string endpoint;            // empty for AWS's own
  bool buckets_are_hosts = false;  // at that endpoint, and not folders
  bool is_fips = false;
  bool is_dual_stack = false;
};

// An address of s3://, https:// or http://, taken apart.
class RemoteAddress {
 public:
  explicit RemoteAddress(const std::string& address);

  // For messages: without a password or a query, which may be secrets.
  const std::string& name() const { return name_; }
  bool is_s3() const { return !bucket_.empty(); }
  const std::string& bucket() const { return bucket_; }
  // Whether it ends in a slash, or is a whole bucket.
  bool is_folder() const { return path_.empty() || path_.ends_with('/'); }
  // Of what lies under it, as a user would write that. A query stays at the end.
  std::string below(const std::string& key) const;

  std::string url(const S3Site& site) const;
  // In S3, that of a page of the folders under it. `token` is what the page before gave.
  std::string listing_url(const S3Site& site, const std::string& token) const;

 private:
  std::string bucket_url(const S3Site& site) const;

  std::string name_;
  std::string bucket_;
  std::string path_;   // an object's key, or else the URL up to its query
  std::string query_;  // with its question mark
};

}  // namespace syncyte
