#include "io/remote/server.hpp"

#include <curl/curl.h>

#include <array>
#include <atomic>
#include <charconv>
#include <condition_variable>
#include <map>
#include <random>

#include "core/text.hpp"
#include "io/bytes/input_watch.hpp"
#include "io/remote/aws_account.hpp"
#include "io/remote/aws_files.hpp"

namespace syncyte {
namespace {

using ServerClock = std::chrono::steady_clock;

constexpr std::size_t most_page_bytes = 8 << 20;
constexpr std::chrono::seconds longest_retry_after{300};

// The texts of an XML element, wherever it is in a page.
std::vector<std::string> elements_of(const std::string& page, const std::string& element) {
  std::vector<std::string> texts;
  const std::string tag = '<' + element + '>';
  for (auto start = page.find(tag); start != std::string::npos; start = page.find(tag, start + 1))
    texts.push_back(page.substr(start + tag.size(), page.find('<', start + tag.size()) - start - tag.size()));
  return texts;
}

// One request and its answer.
struct Exchange {
  Range wanted;  // empty for a page of text
  std::stop_token stop;
  long status = 0;
  CURLcode code = CURLE_OK;
  curl_off_t retry_after = 0;
  std::map<std::string, std::string> headers;
  Bytes bytes;
  std::string page;  // also that of an error

  // From "bytes 0-99/1234". Negative if there is none.
  Index range_number(char before) {
    const std::string& text = headers["content-range"];
    Index number = -1;
    if (const auto at = text.find(before); at != std::string::npos)
      std::from_chars(&text[at + 1], std::to_address(text.end()), number);
    return number;
  }

  // What S3 says in an element of its page.
  std::string stated(const std::string& element) const {
    const std::vector<std::string> texts = elements_of(page, element);
    return texts.empty() ? "" : texts[0];
  }

  std::string answer() const {
    const std::string reason = printable(stated("Code").substr(0, 64));
    return fmt::format("the server answers {}{}", status, reason.empty() ? "" : ", " + reason);
  }

  bool may_pass() const {
    constexpr std::array passing{CURLE_COULDNT_RESOLVE_HOST, CURLE_COULDNT_CONNECT,    CURLE_PARTIAL_FILE,
                                 CURLE_OPERATION_TIMEDOUT,   CURLE_SSL_CONNECT_ERROR,  CURLE_GOT_NOTHING,
                                 CURLE_SEND_ERROR,           CURLE_RECV_ERROR,         CURLE_HTTP2,
                                 CURLE_HTTP2_STREAM,         CURLE_WEIRD_SERVER_REPLY, CURLE_OK};
    return std::ranges::count(passing, code) > 0;
  }

  // Whether it is an answer to act on. A server that knows no ranges sends a small object whole.
  bool is_settled() const {
    if (status == 206) return !bytes.empty() && may_pass();
    if (status == 200)
      return code == CURLE_OK && (!headers.contains("content-range") || headers.at("content-range").empty());
    return status == 401 || status == 403 || status == 404 || status == 416;
  }
};

std::size_t take_header(char* data, std::size_t /*one*/, std::size_t size, void* context) {
  auto& exchange = *static_cast<Exchange*>(context);
  const std::string_view line(data, size);
  if (line.starts_with("HTTP/")) {  // after a redirection another answer starts
    exchange.headers.clear();
    std::from_chars(&line[line.find(' ') + 1], std::to_address(line.end()), exchange.status);
  } else if (const auto colon = line.find(':'); colon != std::string_view::npos) {
    exchange.headers[lower_case(line.substr(0, colon))] = trim(line.substr(colon + 1));
  }
  return size;
}

// Returning less than was offered stops the transfer.
std::size_t take_body(char* data, std::size_t /*one*/, std::size_t size, void* context) {
  auto& exchange = *static_cast<Exchange*>(context);
  if (exchange.status >= 300 || exchange.wanted.empty()) {
    exchange.page.append(data, size);
    return exchange.page.size() < most_page_bytes ? size : 0;
  }
  if (exchange.bytes.empty()) {
    if ((exchange.status == 206 ? exchange.range_number(' ') : 0) != exchange.wanted.begin) return 0;
    // With some to spare, for what the log adds.
    exchange.bytes.reserve(std::clamp<Index>(exchange.range_number('/'), 0, exchange.wanted.size()) + 256);
  }
  append(exchange.bytes, bytes_of(std::span(data, size)));
  return std::ssize(exchange.bytes) <= exchange.wanted.size() ? size : 0;
}

int must_stop(void* context, curl_off_t /*a*/, curl_off_t /*b*/, curl_off_t /*c*/, curl_off_t /*d*/) {
  return static_cast<Exchange*>(context)->stop.stop_requested() ? 1 : 0;
}

int allowed_attempts() {
  const std::string given = variable({"AWS_MAX_ATTEMPTS"});
  const double number = given.empty() ? 8 : parse_number(given).value_or(0);
  if (!(number >= 1 && number <= 100))
    refuse("AWS_MAX_ATTEMPTS is {}. Give a number from 1 to 100.", in_quotes(given));
  return static_cast<int>(number);
}

// One request, through its attempts.
class Request {
 public:
  Request(const RemoteAddress& address, std::stop_token stop)
      : address_(address),
        account_(address.is_s3() ? &AwsAccount::of_process() : nullptr),
        stop_(std::move(stop)) {}

  // Until an answer is settled. With no bytes `wanted` it asks for a listing.
  Exchange send(Range wanted, const std::string& listing_token = "") {
    const int attempts = allowed_attempts();
    for (int failures = 0, changes = 0;;) {
      pause_until(quiet_until());
      if (account_ != nullptr)
        std::tie(site_, keys_) = std::pair(account_->site_of(address_.bucket()), account_->keys());
      Exchange exchange{wanted, stop_};
      perform(wanted.empty() ? address_.listing_url(site_, listing_token) : address_.url(site_), exchange);
      if (changes < 3 && (moves_to_region(exchange) || finds_other_keys(exchange))) {
        ++changes;
        continue;
      }
      if (exchange.is_settled()) return exchange;
      refuse_if_lasting(exchange);
      if (++failures == attempts) {
        refuse(
            "{} could not be read in {}: {}. Check the address and the network, or raise AWS_MAX_ATTEMPTS.",
            address_.name(), counted(failures, "attempt"),
            exchange.status >= 400 ? fmt::format("the server answers {}", exchange.status)
                                   : lower_case(curl_easy_strerror(exchange.code)));
      }
      back_off(failures, std::chrono::seconds(exchange.retry_after));
    }
  }

  RemoteState state_from(Exchange& exchange) const {
    if (exchange.status == 404) {
      return {.presence = RemoteState::Presence::absent,
              .refusal = fmt::format("{}: no such file; {}. Check the address.", address_.name(),
                                     exchange.answer())};
    }
    if (exchange.status == 401 || exchange.status == 403) {
      const char* const s3_cure =
          keys_.id.empty() ? "Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE"
                           : "Check the AWS keys, or for a public bucket set AWS_NO_SIGN_REQUEST=1";
      return {.presence = RemoteState::Presence::denied,
              .refusal = fmt::format("{}: access is denied; {}. {}.", address_.name(), exchange.answer(),
                                     address_.is_s3() ? s3_cure : "Check that the link has not expired")};
    }
    if (exchange.status == 416) return {.size = 0};
    const Index size = exchange.status == 200 ? std::ssize(exchange.bytes) : exchange.range_number('/');
    if (size < 0) refuse("{}: its server does not say how long it is. Download it first.", address_.name());
    const bool has_tag = !exchange.headers["etag"].empty();
    return {
        .size = size, .has_tag = has_tag, .version = exchange.headers[has_tag ? "etag" : "last-modified"]};
  }

 private:
  // A server that asks for a pause gets it from every thread.
  static std::atomic<ServerClock::time_point>& quiet_until() {
    static std::atomic<ServerClock::time_point> time;
    return time;
  }

  void pause_until(ServerClock::time_point time) const {
    std::mutex mutex;
    std::unique_lock lock(mutex);
    if (time > ServerClock::now())
      std::condition_variable_any().wait_until(lock, stop_, time, [] { return false; });
    if (stop_.stop_requested()) fail("The reading of {} was stopped.", address_.name());
  }

  // The pause is drawn by lot, so that ranks and threads do not all come back at once.
  void back_off(int failures, std::chrono::seconds retry_after) const {
    const auto allowed = ServerClock::now() + std::min(retry_after, longest_retry_after);
    if (allowed > quiet_until().load()) quiet_until() = allowed;
    const int middle_ms = 50 << std::min(failures - 1, 8);
    std::random_device lot;
    pause_until(allowed + std::chrono::milliseconds(
                              std::uniform_int_distribution(middle_ms / 2, 3 * middle_ms / 2)(lot)));
  }

  void perform(const std::string& url, Exchange& exchange) const {
    thread_local const std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> handle(curl_easy_init(),
                                                                                  curl_easy_cleanup);
    curl_easy_reset(handle.get());
    const auto set = [](CURLoption option, auto value) { curl_easy_setopt(handle.get(), option, value); };
    set(CURLOPT_URL, url.c_str());
    // In S3, /./ and /../ are parts of a key like any other.
    set(CURLOPT_PATH_AS_IS, address_.is_s3() ? 1L : 0L);
    if (!exchange.wanted.empty())
      set(CURLOPT_RANGE, fmt::format("{}-{}", exchange.wanted.begin, exchange.wanted.end - 1).c_str());
    set(CURLOPT_HEADERFUNCTION, take_header);
    set(CURLOPT_HEADERDATA, &exchange);
    set(CURLOPT_WRITEFUNCTION, take_body);
    set(CURLOPT_WRITEDATA, &exchange);
    set(CURLOPT_XFERINFOFUNCTION, must_stop);
    set(CURLOPT_XFERINFODATA, &exchange);
    set(CURLOPT_NOPROGRESS, 0L);
    set(CURLOPT_NOSIGNAL, 1L);
    set(CURLOPT_BUFFERSIZE, 1L << 18);
    set(CURLOPT_USERAGENT, "syncyte");

    set(CURLOPT_CONNECTTIMEOUT, 15L);
    set(CURLOPT_LOW_SPEED_LIMIT, 1L);
    set(CURLOPT_LOW_SPEED_TIME, 30L);
    // A signed request is never sent on to another address, and an encrypted one never to a plain one.
    set(CURLOPT_FOLLOWLOCATION, address_.is_s3() ? 0L : 1L);
    set(CURLOPT_MAXREDIRS, 10L);
    set(CURLOPT_PROTOCOLS_STR, url.starts_with("https:") ? "https" : "http,https");
    const std::string ca_bundle = account_ != nullptr
                                      ? account_->ca_bundle()
                                      : variable({"AWS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE"});
    // The last is the wheel's own, whose libcurl is no longer beside the file that it was built with.
    const std::string trusted = ca_bundle.empty() ? variable({"SYNCYTE_CA_BUNDLE"}) : ca_bundle;
    if (!trusted.empty()) set(CURLOPT_CAINFO, trusted.c_str());

    std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)> headers(nullptr, curl_slist_free_all);
    for (const std::string& header :
         keys_.id.empty() ? std::vector<std::string>() : sign_request(url, site_.region, keys_))
      headers.reset(curl_slist_append(headers.release(), header.c_str()));
    set(CURLOPT_HTTPHEADER, headers.get());
    exchange.code = curl_easy_perform(handle.get());
    curl_easy_getinfo(handle.get(), CURLINFO_RETRY_AFTER, &exchange.retry_after);
  }

  // S3 answers a request to the wrong region with the right one.
  bool moves_to_region(Exchange& exchange) const {
    std::string region = exchange.headers["x-amz-bucket-region"];
    if (region.empty()) region = exchange.stated("Region");
    if (account_ == nullptr || region.empty() || region == site_.region || exchange.status < 300 ||
        region.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-") != std::string::npos) {
      return false;
    }
    account_->move(address_.bucket(), region);
    return true;
  }

  bool finds_other_keys(const Exchange& exchange) const {
    const bool have_expired =
        exchange.stated("Code") == "ExpiredToken" || exchange.stated("Code") == "TokenRefreshRequired";
    return account_ != nullptr && (have_expired || exchange.status == 401 || exchange.status == 403) &&
           account_->has_other_than(keys_, have_expired);
  }

  void refuse_if_lasting(const Exchange& exchange) const {
    const long status = exchange.status;
    const std::string& name = address_.name();
    if (status == 200 && (exchange.code == CURLE_WRITE_ERROR || exchange.code == CURLE_OK))
      refuse("{}: its server does not send parts of a file (Range requests). Download it first.", name);
    if (exchange.code == CURLE_PEER_FAILED_VERIFICATION || exchange.code == CURLE_SSL_CACERT_BADFILE)
      refuse(
          "{}: its server's certificate cannot be verified. Set AWS_CA_BUNDLE or SSL_CERT_FILE to a file "
          "with its authority's.",
          name);
    if (status >= 500 || status == 408 || status == 429 || exchange.stated("Code") == "RequestTimeout")
      return;
    if (exchange.stated("Code") == "ExpiredToken")
      refuse(
          "{}: the AWS keys have expired. Get new ones. Those of a profile's role_arn or credential_process "
          "are renewed as the run goes.",
          name);
    if (!exchange.may_pass())
      refuse("{} could not be read: {}. Check the address, or download it first.", name,
             lower_case(curl_easy_strerror(exchange.code)));
    if (status >= 300 && exchange.code == CURLE_OK)
      refuse("{} could not be read: {}. Check the address{}.", name, exchange.answer(),
             address_.is_s3() ? " and AWS_REGION" : "");
  }

  const RemoteAddress& address_;
  AwsAccount* account_;  // null but for S3
  std::stop_token stop_;
  S3Site site_;  // these two are those of the last attempt
  AwsKeys keys_;
};

std::string unescape(std::string text) {
  std::ranges::replace(text, '+', ' ');
  const std::unique_ptr<char, decltype(&curl_free)> plain(
      curl_easy_unescape(nullptr, text.c_str(), 0, nullptr), curl_free);
  return plain.get();
}

}  // namespace

// A broken transfer goes on from where it stopped. Only attempts that bring nothing count as failures.
Download download(const RemoteAddress& address, Range bytes, const std::stop_token& stop) {
  Request request(address, stop);
  Exchange first = request.send(bytes);
  Download result{request.state_from(first), std::move(first.bytes)};
  bytes.end = std::min(bytes.end, result.state.size);
  while (std::ssize(result.bytes) < bytes.size()) {
    Exchange next = request.send({bytes.begin + std::ssize(result.bytes), bytes.end});
    const RemoteState state = request.state_from(next);
    if (state.presence == RemoteState::Presence::denied) throw InputError(state.refusal);
    if (!state.is_as(result.state)) refuse_changed(address.name());
    append(result.bytes, next.bytes);
  }
  return result;
}

std::vector<std::string> list_folders(const RemoteAddress& address) {
  std::vector<std::string> names;
  std::string token;
  for (bool has_more = address.is_s3(); has_more;) {
    const Exchange exchange = Request(address, {}).send({}, token);
    for (const std::string& prefix : elements_of(exchange.page, "CommonPrefixes><Prefix")) {
      std::string path = unescape(prefix);
      if (path.ends_with('/')) path.pop_back();
      names.push_back(path.substr(path.rfind('/') + 1));
    }
    const std::string next = exchange.stated("NextContinuationToken");
    has_more = !next.empty() && std::exchange(token, next) != next;
  }
  std::ranges::sort(names);
  return names;
}

}  // namespace syncyte
