#include "remote_address.hpp"

#include <cctype>
#include <cstdlib>
#include <map>

#include "syncyte/core/error.hpp"
#include "syncyte/core/text.hpp"
#include "syncyte/io/data_file.hpp"
#include "syncyte/io/text_rows.hpp"

namespace syncyte {
namespace {

using Settings = std::map<std::string, std::string>;

// The first that is set.
std::string variable(std::initializer_list<const char*> names) {
  for (const char* const name : names) {
    if (const char* const value = std::getenv(name); value != nullptr && *value != '\0') return value;
  }
  return "";
}

// Adds the settings of one section of an AWS file. False if there is no such section.
bool read_section(const char* path_variable, const char* usual_name, const std::string& section,
                  Settings& settings) {
  std::filesystem::path path = variable({path_variable});
  if (path.empty()) path = variable({"HOME"}) + "/.aws/" + usual_name;
  if (std::error_code ignored; !std::filesystem::is_regular_file(path, ignored)) return false;
  bool found = false;
  bool inside = false;
  for (const TextLine& line : read_text_lines(path)) {
    const std::string_view text = line.text;
    if (text.starts_with('[')) {
      inside = trim(text.substr(1, text.find(']') - 1)) == section;
      found = found || inside;
    } else if (const auto equals = text.find('='); inside && equals != std::string_view::npos) {
      settings[lower_case(trim(text.substr(0, equals)))] = trim(text.substr(equals + 1));
    }
  }
  return found;
}

std::string escape(std::string_view text, std::string_view kept) {
  std::string escaped;
  for (const unsigned char letter : text) {
    const bool is_plain = (letter < 0x80 && std::isalnum(letter) != 0) ||
                          kept.find(static_cast<char>(letter)) != std::string_view::npos;
    escaped += is_plain ? std::string(1, static_cast<char>(letter)) : fmt::format("%{:02X}", letter);
  }
  return escaped;
}

}  // namespace

RemoteAddress::RemoteAddress(const std::string& address)
    : is_s3(address.starts_with("s3://")),
      ca_bundle(variable({"AWS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE"})) {
  if (const std::string given = variable({"AWS_MAX_ATTEMPTS"}); !given.empty()) {
    const double number = parse_number(given).value_or(0);
    if (!(number >= 1 && number <= 100))
      refuse("AWS_MAX_ATTEMPTS is {}. Give a number from 1 to 100.", in_quotes(given));
    attempts = static_cast<int>(number);
  }
  const std::size_t host = address.find("://") + 3;
  const std::size_t slash = address.find('/', host);
  name = printable(without_secrets(address));
  if (!is_s3) {
    target_ = escape(address, "-._~:/?#[]@!$&'()*+,;=%");
    return;
  }

  bucket_ = address.substr(host, slash - host);
  if (bucket_.empty() || escape(bucket_, "-._") != bucket_ || slash == std::string::npos ||
      address.ends_with('/'))
    refuse("{} does not name an object. Give s3://BUCKET/KEY of a file.", name);
  target_ = escape(address.substr(slash + 1), "-._~/");
  read_profile();
}

void RemoteAddress::read_profile() {
  const std::string named = variable({"AWS_PROFILE", "AWS_DEFAULT_PROFILE"});
  const std::string profile = named.empty() ? "default" : named;
  Settings settings{{"region", "us-east-1"}};
  const bool configured = read_section("AWS_CONFIG_FILE", "config",
                                       profile == "default" ? profile : "profile " + profile, settings);
  if (!read_section("AWS_SHARED_CREDENTIALS_FILE", "credentials", profile, settings) && !configured &&
      profile != "default")
    refuse(
        "AWS_PROFILE is {}, which is in neither of AWS's files, config and credentials. Give another, or "
        "unset it.",
        in_quotes(named));

  const auto setting = [&](std::initializer_list<const char*> names, const char* key) {
    const std::string value = variable(names);
    return value.empty() ? settings[key] : value;
  };
  region = escape(setting({"AWS_REGION", "AWS_DEFAULT_REGION"}, "region"), "-");
  endpoint_ = setting({"AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"}, "endpoint_url");
  while (endpoint_.ends_with('/')) endpoint_.pop_back();
  if (!endpoint_.empty() && endpoint_.find("://") == std::string::npos) endpoint_.insert(0, "https://");
  if (ca_bundle.empty()) ca_bundle = settings["ca_bundle"];

  const std::string anonymous = lower_case(variable({"AWS_NO_SIGN_REQUEST"}));
  if (!anonymous.empty() && anonymous != "0" && anonymous != "no" && anonymous != "false") return;
  // The three belong together, so all come from the variables or all from the files.
  if (!variable({"AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"}).empty()) settings.clear();
  key_id = trim(setting({"AWS_ACCESS_KEY_ID"}, "aws_access_key_id"));
  secret = trim(setting({"AWS_SECRET_ACCESS_KEY"}, "aws_secret_access_key"));
  token = printable(trim(setting({"AWS_SESSION_TOKEN"}, "aws_session_token")));
  if (key_id.empty() != secret.empty())
    refuse(
        "Only one of AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY is set. Set both, or neither for a public "
        "bucket.");
}

std::string RemoteAddress::url() const {
  if (!is_s3) return target_;
  if (!endpoint_.empty()) return fmt::format("{}/{}/{}", endpoint_, bucket_, target_);
  const std::string host =
      fmt::format("s3.{}.amazonaws.com{}", region, region.starts_with("cn-") ? ".cn" : "");
  // AWS's certificate does not cover a bucket with a dot in its name.
  return bucket_.find('.') == std::string::npos ? fmt::format("https://{}.{}/{}", bucket_, host, target_)
                                                : fmt::format("https://{}/{}/{}", host, bucket_, target_);
}

}  // namespace syncyte
