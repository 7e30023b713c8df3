#include "io/remote/address.hpp"

#include <cctype>

#include "core/error.hpp"
#include "core/text.hpp"

namespace syncyte {
namespace {

constexpr std::string_view kept_in_keys = "-._~/";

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

RemoteAddress::RemoteAddress(const std::string& address) : name_(printable(without_secrets(address))) {
  if (!address.starts_with("s3://")) {
    path_ = address.substr(0, address.find('?'));
    query_ = address.substr(path_.size());
    return;
  }
  const std::size_t host = address.find("://") + 3;
  const std::size_t slash = address.find('/', host);
  bucket_ = address.substr(host, slash - host);
  if (bucket_.empty() || escape(bucket_, "-._") != bucket_)
    refuse("{} does not name an object. Give s3://BUCKET/KEY.", name_);
  if (slash != std::string::npos) path_ = address.substr(slash + 1);
}

std::string RemoteAddress::below(const std::string& key) const {
  const std::string folder = is_folder() ? path_ : path_ + '/';
  return is_s3() ? fmt::format("s3://{}/{}{}", bucket_, folder, key)
                 : folder + escape(key, kept_in_keys) + query_;
}

std::string RemoteAddress::bucket_url(const S3Site& site) const {
  if (!site.endpoint.empty()) {
    return site.buckets_are_hosts
               ? std::string(site.endpoint).insert(site.endpoint.find("://") + 3, bucket_ + '.')
               : site.endpoint + '/' + bucket_;
  }
  const std::string host = fmt::format("s3{}{}.{}.amazonaws.com{}", site.is_fips ? "-fips" : "",
                                       site.is_dual_stack ? ".dualstack" : "", escape(site.region, "-"),
                                       site.region.starts_with("cn-") ? ".cn" : "");
  // AWS's certificate does not cover a bucket with a dot in its name, and a host has no capitals.
  return bucket_.find_first_of("._") == std::string::npos && bucket_ == lower_case(bucket_)
             ? fmt::format("https://{}.{}", bucket_, host)
             : fmt::format("https://{}/{}", host, bucket_);
}

std::string RemoteAddress::url(const S3Site& site) const {
  if (is_s3()) return bucket_url(site) + '/' + escape(path_, kept_in_keys);
  return escape(path_ + query_, "-._~:/?#[]@!$&'()*+,;=%");
}

std::string RemoteAddress::listing_url(const S3Site& site, const std::string& token) const {
  return fmt::format("{}/?{}delimiter=%2F&encoding-type=url&list-type=2&prefix={}", bucket_url(site),
                     token.empty() ? "" : "continuation-token=" + escape(token, "-._~") + '&',
                     escape(is_folder() ? path_ : path_ + '/', "-._~"));
}

}  // namespace syncyte
