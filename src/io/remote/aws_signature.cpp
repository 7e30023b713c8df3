#include <aws/auth/credentials.h>
#include <aws/auth/signable.h>
#include <aws/auth/signing.h>
#include <aws/auth/signing_result.h>
#include <aws/http/request_response.h>

#include <memory>

#include "core/error.hpp"
#include "io/remote/aws_account.hpp"

namespace syncyte {

std::vector<std::string> sign_request(const std::string& url, const std::string& region,
                                      const AwsKeys& keys) {
  aws_allocator* const memory = aws_default_allocator();
  const auto cursor = [](std::string_view text) {
    return aws_byte_cursor_from_array(text.data(), text.size());
  };
  const std::string_view rest = std::string_view(url).substr(url.find("://") + 3);
  const std::unique_ptr<aws_http_message, decltype(&aws_http_message_release)> request(
      aws_http_message_new_request(memory), aws_http_message_release);
  aws_http_message_set_request_method(request.get(), cursor("GET"));
  aws_http_message_set_request_path(request.get(), cursor(rest.substr(rest.find('/'))));
  aws_http_message_add_header(request.get(), {cursor("Host"), cursor(rest.substr(0, rest.find('/')))});

  const std::unique_ptr<aws_credentials, decltype(&aws_credentials_release)> credentials(
      aws_credentials_new(memory, cursor(keys.id), cursor(keys.secret), cursor(keys.token), UINT64_MAX),
      aws_credentials_release);
  aws_signing_config_aws config{.config_type = AWS_SIGNING_CONFIG_AWS,
                                .algorithm = AWS_SIGNING_ALGORITHM_V4,
                                .signature_type = AWS_ST_HTTP_REQUEST_HEADERS,
                                .region = cursor(region),
                                .service = cursor("s3"),
                                .signed_body_header = AWS_SBHT_X_AMZ_CONTENT_SHA256,
                                .credentials = credentials.get()};
  aws_date_time_init_now(&config.date);
  const std::unique_ptr<aws_signable, decltype(&aws_signable_destroy)> signable(
      aws_signable_new_http_request(memory, request.get()), aws_signable_destroy);
  // Given the keys themselves, the library calls back before it returns.
  const auto apply = [](aws_signing_result* result, int /*error*/, void* message) {
    if (result != nullptr)
      aws_apply_signing_result_to_http_request(static_cast<aws_http_message*>(message),
                                               aws_default_allocator(), result);
  };
  aws_sign_request_aws(memory, signable.get(), reinterpret_cast<aws_signing_config_base*>(&config), apply,
                       request.get());

  std::vector<std::string> headers;
  const auto text = [](aws_byte_cursor bytes) {
    return std::string_view(reinterpret_cast<const char*>(bytes.ptr), bytes.len);
  };
  for (aws_http_header header{}; aws_http_message_get_header(request.get(), &header, headers.size()) == 0;)
    headers.push_back(fmt::format("{}: {}", text(header.name), text(header.value)));
  if (headers.size() == 1) refuse("No request can be signed with these AWS keys. Check that they are whole.");
  return headers;
}

}  // namespace syncyte
