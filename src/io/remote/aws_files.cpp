#include "io/remote/aws_files.hpp"

#include <aws/auth/auth.h>
#include <aws/common/string.h>

#include <cstdlib>
#include <mutex>

#include "core/error.hpp"
#include "core/text.hpp"
#include "io/bytes/line_reader.hpp"

namespace syncyte {
namespace {

using AwsText = std::unique_ptr<aws_string, decltype(&aws_string_destroy)>;
using AwsSections = std::shared_ptr<aws_profile_collection>;

AwsText aws_text(const std::string& text) {
  return {aws_string_new_from_c_str(aws_default_allocator(), text.c_str()), aws_string_destroy};
}

// Of a setting, or with `part` of one that is indented below it.
std::string value_in(const aws_profile* section, const std::string& name, const char* part = nullptr) {
  const auto* const property =
      section == nullptr ? nullptr : aws_profile_get_property(section, aws_text(name).get());
  if (property == nullptr) return "";
  const aws_string* const value = part == nullptr
                                      ? aws_profile_property_get_value(property)
                                      : aws_profile_property_get_sub_property(property, aws_text(part).get());
  return value == nullptr ? "" : aws_string_c_str(value);
}

// The AWS command takes names in capitals, and settings that are all indented. The library would not.
std::string in_plain_form(const std::filesystem::path& path) {
  std::string text;
  LineReader lines(path);
  std::size_t opening_depth = std::string::npos;  // of a setting with others below it
  for (std::string_view line; lines.next(line);) {
    const std::size_t depth = line.find_first_not_of(" \t");
    line = trim(line);
    if (line.empty() || line.starts_with('#') || line.starts_with(';')) continue;
    const bool is_below = depth > opening_depth && !line.starts_with('[');
    if (!is_below)
      opening_depth = line.ends_with('=') && line.find('=') + 1 == line.size() ? depth : std::string::npos;
    const std::size_t name_end = line.starts_with('[') ? 0 : std::min(line.find('='), line.size());
    text += fmt::format("{}{}{}\n", is_below ? " " : "", lower_case(line.substr(0, name_end)),
                        line.substr(name_end));
  }
  return text;
}

AwsSections read_sections(decltype(&aws_get_config_file_path) locate, aws_profile_source_type kind) {
  const AwsText name(locate(aws_default_allocator(), nullptr), aws_string_destroy);
  const std::filesystem::path path = name ? aws_string_c_str(name.get()) : "";
  if (std::error_code ignored; !std::filesystem::is_regular_file(path, ignored)) return nullptr;
  const std::string text = in_plain_form(path);
  const aws_byte_buf buffer = aws_byte_buf_from_array(text.data(), text.size());
  AwsSections sections(aws_profile_collection_new_from_buffer(aws_default_allocator(), &buffer, kind),
                       aws_profile_collection_release);
  if (!sections)
    refuse("{} has a line that is neither a [section] nor a setting with = in one. Mend it.",
           printable(path.string()));
  return sections;
}

}  // namespace

std::string variable(std::initializer_list<const char*> names) {
  for (const char* const name : names) {
    if (const char* const value = std::getenv(name); value != nullptr && *value != '\0') return value;
  }
  return "";
}

AwsFiles::AwsFiles() : profile_(variable({"AWS_PROFILE", "AWS_DEFAULT_PROFILE"})) {
  static std::once_flag started;
  std::call_once(started, aws_auth_library_init, aws_default_allocator());
  const AwsSections config = read_sections(aws_get_config_file_path, AWS_PST_CONFIG);
  const AwsSections credentials = read_sections(aws_get_credentials_file_path, AWS_PST_CREDENTIALS);
  sections_ = {
      aws_profile_collection_new_from_merge(aws_default_allocator(), config.get(), credentials.get()),
      aws_profile_collection_release};
  if (profile_.empty()) profile_ = "default";
  if (profile_ != "default" && section(AWS_PROFILE_SECTION_TYPE_PROFILE, profile_) == nullptr)
    refuse(
        "AWS_PROFILE is {}, which is in neither of AWS's files, config and credentials. Give another, or "
        "unset it.",
        in_quotes(profile_));
}

const aws_profile* AwsFiles::section(aws_profile_section_type type, const std::string& name) const {
  return aws_profile_collection_get_section(sections(), type, aws_text(name).get());
}

std::string AwsFiles::setting(std::initializer_list<const char*> variables, const char* name) const {
  const std::string value = variable(variables);
  return value.empty() ? value_in(section(AWS_PROFILE_SECTION_TYPE_PROFILE, profile_), name) : value;
}

bool AwsFiles::is_on(const char* variable_name, const char* name) const {
  return lower_case(setting({variable_name}, name)) == "true";
}

std::string AwsFiles::endpoint(const std::string& service) const {
  if (is_on("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS", "ignore_configured_endpoint_urls")) return "";
  std::string url =
      variable({service == "s3" ? "AWS_ENDPOINT_URL_S3" : "AWS_ENDPOINT_URL_STS", "AWS_ENDPOINT_URL"});
  if (const std::string services = setting({}, "services"); url.empty() && !services.empty()) {
    const aws_profile* const listed = section(AWS_PROFILE_SECTION_TYPE_SERVICES, services);
    if (listed == nullptr)
      refuse(
          "The AWS profile {} has services = {}, and the file config has no such section. Add it, or remove "
          "that line.",
          in_quotes(profile_), printable(services));
    url = value_in(listed, service, "endpoint_url");
  }
  if (url.empty()) url = setting({}, "endpoint_url");
  while (url.ends_with('/')) url.pop_back();
  return url.empty() || url.find("://") != std::string::npos ? url : "https://" + url;
}

std::string AwsFiles::ca_bundle() const {
  return setting({"AWS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE"}, "ca_bundle");
}

S3Site AwsFiles::site() const {
  const std::string region = setting({"AWS_REGION", "AWS_DEFAULT_REGION"}, "region");
  return {
      region.empty() ? "us-east-1" : region, endpoint("s3"),
      value_in(section(AWS_PROFILE_SECTION_TYPE_PROFILE, profile_), "s3", "addressing_style") == "virtual",
      is_on("AWS_USE_FIPS_ENDPOINT", "use_fips_endpoint"),
      is_on("AWS_USE_DUALSTACK_ENDPOINT", "use_dualstack_endpoint")};
}

}  // namespace syncyte
