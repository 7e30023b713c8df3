#pragma once

#include <aws/sdkutils/aws_profile.h>

#include <memory>

#include "io/remote/address.hpp"

namespace syncyte {

// The first of these variables that is set, or nothing.
std::string variable(std::initializer_list<const char*> names);

// AWS's files config and credentials as they are now, read by AWS's library, and the profile in use.
class AwsFiles {
 public:
  // Refuses a profile that is named and absent.
  AwsFiles();

  const std::string& profile() const { return profile_; }
  aws_profile_collection* sections() const { return sections_.get(); }

  // Each is empty if it is not set. A variable comes before the profile's setting.
  std::string setting(std::initializer_list<const char*> variables, const char* name) const;
  // `service` is "s3" or "sts".
  std::string endpoint(const std::string& service) const;
  std::string ca_bundle() const;

  S3Site site() const;

 private:
  const aws_profile* section(aws_profile_section_type type, const std::string& name) const;
  bool is_on(const char* variable_name, const char* name) const;

  std::string profile_;
  std::shared_ptr<aws_profile_collection> sections_;
};

}  // namespace syncyte
