#include "io/remote/aws_account.hpp"

#include <aws/auth/credentials.h>
#include <aws/io/channel_bootstrap.h>
#include <aws/io/event_loop.h>
#include <aws/io/host_resolver.h>
#include <aws/io/tls_channel_handler.h>

#include <future>

#include "core/error.hpp"
#include "core/text.hpp"
#include "io/remote/aws_files.hpp"

namespace syncyte {
namespace {

constexpr std::time_t never = std::time_t{1} << 40;
constexpr std::time_t renewal_margin_seconds = 300;

// What a provider needs to ask a server. It lasts as long as the process.
struct AwsNetwork {
  aws_client_bootstrap* bootstrap;
  aws_tls_ctx* tls;
};

AwsNetwork start_network(const std::string& ca_bundle) {
  aws_allocator* const memory = aws_default_allocator();
  aws_event_loop_group* const loops = aws_event_loop_group_new_default(memory, 1, nullptr);
  const aws_host_resolver_default_options names{.max_entries = 8, .el_group = loops};
  const aws_client_bootstrap_options sockets{.event_loop_group = loops,
                                             .host_resolver = aws_host_resolver_new_default(memory, &names)};
  aws_tls_ctx_options trust{};
  aws_tls_ctx_options_init_default_client(&trust, memory);
  if (!ca_bundle.empty())
    aws_tls_ctx_options_override_default_trust_store_from_path(&trust, nullptr, ca_bundle.c_str());
  const AwsNetwork network{aws_client_bootstrap_new(memory, &sockets),
                           aws_tls_client_ctx_new(memory, &trust)};
  aws_tls_ctx_options_clean_up(&trust);
  return network;
}

const AwsNetwork& aws_network(const AwsFiles& files) {
  static const AwsNetwork network = start_network(files.ca_bundle());
  return network;
}

// The library takes the endpoint of STS for the name of a host, and speaks https to it on the usual port.
void name_host_of_sts(const AwsFiles& files) {
  const std::string endpoint = files.endpoint("sts");
  if (endpoint.empty()) return;
  const std::string host = endpoint.substr(endpoint.find("://") + 3);
  if (!endpoint.starts_with("https://") || host.find_first_of(":/") != std::string::npos) {
    refuse(
        "A role can be assumed only at an https:// endpoint with no port or path, and that of STS is {}. Set "
        "AWS_ENDPOINT_URL_STS to one, or run aws configure export-credentials --format env.",
        printable(endpoint));
  }
  if (variable({"AWS_ENDPOINT_URL_STS"}) != host) setenv("AWS_ENDPOINT_URL_STS", host.c_str(), 1);
}

struct KeySource {
  aws_credentials_provider* provider = nullptr;  // null if it could not be set up
  std::string name;                              // empty if the user named none
  std::string_view cure;
};

// In the order of the AWS command. The library's own chain would pass over a source that fails, and so act
// as somebody else.
KeySource choose_source(const AwsFiles& files, bool asks_machine) {
  aws_allocator* const memory = aws_default_allocator();
  if (!variable({"AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"}).empty()) {
    const aws_credentials_provider_environment_options options{};
    return {aws_credentials_provider_new_environment(memory, &options),
            "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY", "Set both, or neither for a public bucket"};
  }
  const auto has = [&](const char* setting) { return !files.setting({}, setting).empty(); };
  const aws_byte_cursor profile = aws_byte_cursor_from_c_str(files.profile().c_str());
  const auto online = [&]<class Options>(auto* make, Options options) {
    options.profile_name_override = profile;
    options.bootstrap = aws_network(files).bootstrap;
    options.tls_ctx = aws_network(files).tls;
    return make(memory, &options);
  };
  const auto of_profile = [&](const char* setting) {
    return fmt::format("the {} of the AWS profile {}", setting, in_quotes(files.profile()));
  };
  const aws_credentials_provider_profile_options in_profile{.profile_name_override = profile,
                                                            .profile_collection_cached = files.sections()};
  const auto of_machine = [&] {
    return online(
        aws_credentials_provider_new_chain_default,
        aws_credentials_provider_chain_default_options{.profile_collection_cached = files.sections()});
  };
  constexpr std::string_view ask_aws = "Run aws sts get-caller-identity to see why";
  if (has("role_arn")) {
    name_host_of_sts(files);
    return {online(aws_credentials_provider_new_profile, in_profile), of_profile("role_arn"), ask_aws};
  }
  if (!variable({"AWS_WEB_IDENTITY_TOKEN_FILE"}).empty()) {
    name_host_of_sts(files);
    return {online(aws_credentials_provider_new_sts_web_identity,
                   aws_credentials_provider_sts_web_identity_options{.config_profile_collection_cached =
                                                                         files.sections()}),
            "AWS_WEB_IDENTITY_TOKEN_FILE", ask_aws};
  }
  const bool has_keys = has("aws_access_key_id") || has("aws_secret_access_key");
  if (!has_keys && (has("sso_session") || has("sso_start_url"))) {
    return {online(aws_credentials_provider_new_sso,
                   aws_credentials_provider_sso_options{.config_file_cached = files.sections()}),
            of_profile("single sign-on"), "Run aws sso login"};
  }
  if (has_keys || has("credential_process")) {
    return {aws_credentials_provider_new_profile(memory, &in_profile),
            of_profile(has_keys ? "aws_access_key_id and aws_secret_access_key" : "credential_process"),
            ask_aws};
  }
  if (!variable({"AWS_CONTAINER_CREDENTIALS_FULL_URI", "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI"}).empty())
    return {of_machine(), "the container's role", ask_aws};
  return {asks_machine ? of_machine() : nullptr};
}

struct IssuedKeys {
  AwsKeys keys;
  std::time_t expiry = never;
  int error = 0;
};

// It releases the provider.
IssuedKeys ask(aws_credentials_provider* provider) {
  if (provider == nullptr) return {.error = aws_last_error()};
  const std::unique_ptr<aws_credentials_provider, decltype(&aws_credentials_provider_release)> owner(
      provider, aws_credentials_provider_release);
  const auto take = [](aws_credentials* given, int error, void* context) {
    // The caller may be gone as soon as the value is set.
    std::promise<IssuedKeys> answer = std::move(*static_cast<std::promise<IssuedKeys>*>(context));
    if (given == nullptr) return answer.set_value({.error = error});
    const auto text = [](aws_byte_cursor bytes) {
      return printable(trim({reinterpret_cast<const char*>(bytes.ptr), bytes.len}));
    };
    answer.set_value(
        {{text(aws_credentials_get_access_key_id(given)), text(aws_credentials_get_secret_access_key(given)),
          text(aws_credentials_get_session_token(given))},
         static_cast<std::time_t>(
             std::min<std::uint64_t>(never, aws_credentials_get_expiration_timepoint_seconds(given)))});
  };
  std::promise<IssuedKeys> answer;
  std::future<IssuedKeys> issued = answer.get_future();
  if (aws_credentials_provider_get_credentials(provider, take, &answer) != 0)
    return {.error = aws_last_error()};
  return issued.get();
}

}  // namespace

AwsAccount& AwsAccount::of_process() {
  static AwsAccount account;
  return account;
}

AwsAccount::AwsAccount() {
  const AwsFiles files;
  site_ = files.site();
  ca_bundle_ = files.ca_bundle();
  const std::string word = lower_case(variable({"AWS_NO_SIGN_REQUEST"}));
  is_anonymous_ = !word.empty() && word != "0" && word != "no" && word != "false";
  if (!is_anonymous_) renew();
}

S3Site AwsAccount::site_of(const std::string& bucket) {
  const std::scoped_lock lock(mutex_);
  S3Site site = site_;
  if (regions_.contains(bucket)) site.region = regions_[bucket];
  return site;
}

void AwsAccount::move(const std::string& bucket, const std::string& region) {
  const std::scoped_lock lock(mutex_);
  regions_[bucket] = region;
}

// The files are read again, since some sites' tools put new keys there.
void AwsAccount::renew() {
  const AwsFiles files;
  const KeySource source = choose_source(files, asks_machine_);
  const IssuedKeys issued = ask(source.provider);
  const std::time_t now = std::time(nullptr);
  if (!issued.keys.id.empty()) {
    keys_ = issued.keys;
    expiry_ = issued.expiry;
  } else if (keys_.id.empty() && source.name.empty()) {
    expiry_ = never;
  } else if (now >= expiry_) {
    refuse("No keys could be had from {}{}. {}.", source.name.empty() ? "the machine's role" : source.name,
           issued.error == 0 ? "" : fmt::format(" ({})", aws_error_name(issued.error)),
           source.cure.empty() ? "Check that it still has one" : source.cure);
  }
  renewal_ = std::max(now + 1, expiry_ - std::min(renewal_margin_seconds, (expiry_ - now) / 2));
}

AwsKeys AwsAccount::keys() {
  const std::scoped_lock lock(mutex_);
  if (!is_anonymous_ && std::time(nullptr) >= renewal_) renew();
  return keys_;
}

bool AwsAccount::has_other_than(const AwsKeys& used, bool have_expired) {
  const std::scoped_lock lock(mutex_);
  if (!is_anonymous_ && keys_ == used &&
      (used.id.empty() ? !std::exchange(asks_machine_, true) : have_expired))
    renew();
  return keys_ != used;
}

}  // namespace syncyte
