// An object on a web server or in S3, read by ranges.
#include <curl/curl.h>

#include <array>
#include <charconv>
#include <list>
#include <map>
#include <thread>

#include "byte_source.hpp"
#include "remote_address.hpp"
#include "syncyte/core/text.hpp"
#include "syncyte/io/digest.hpp"
#include "syncyte/io/input_watch.hpp"

namespace syncyte {
namespace {

// HDF5 reads a few bytes at a time, and a request costs as much as a megabyte or so.
constexpr Index least_request_bytes = 128 << 10;
constexpr Index most_request_bytes = 4 << 20;
constexpr Index cached_bytes = 16 << 20;

// One request and its answer.
struct Exchange {
  Range wanted;
  Bytes* out;
  long status = 0;
  std::map<std::string, std::string> headers;
  std::string error_page;

  // From "bytes 0-99/1234". Negative if there is none.
  Index range_number(char before) {
    const std::string& text = headers["content-range"];
    Index number = -1;
    if (const auto at = text.find(before); at != std::string::npos)
      std::from_chars(&text[at + 1], std::to_address(text.end()), number);
    return number;
  }

  // What S3 says in an element of its error page.
  std::string stated(const std::string& element) const {
    const auto start = error_page.find('<' + element + '>');
    if (start == std::string::npos) return "";
    const std::string rest = error_page.substr(start + element.size() + 2, 64);
    return rest.substr(0, rest.find('<'));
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
  if (exchange.status >= 300) {
    exchange.error_page.append(data, size);
    return exchange.error_page.size() < 1U << 16U ? size : 0;
  }
  if (exchange.status != 206 || exchange.range_number(' ') != exchange.wanted.begin) return 0;
  append(*exchange.out, bytes_of(std::span(data, size)));
  return std::ssize(*exchange.out) <= exchange.wanted.size() ? size : 0;
}

bool may_pass(CURLcode code) {
  constexpr std::array passing{CURLE_COULDNT_RESOLVE_HOST, CURLE_COULDNT_CONNECT,    CURLE_PARTIAL_FILE,
                               CURLE_OPERATION_TIMEDOUT,   CURLE_SSL_CONNECT_ERROR,  CURLE_GOT_NOTHING,
                               CURLE_SEND_ERROR,           CURLE_RECV_ERROR,         CURLE_HTTP2,
                               CURLE_HTTP2_STREAM,         CURLE_WEIRD_SERVER_REPLY, CURLE_OK};
  return std::ranges::count(passing, code) > 0;
}

class RemoteFile final : public ByteSource {
 public:
  explicit RemoteFile(const std::string& address) : address_(address) {
    Bytes start = download({0, least_request_bytes});
    cache_.push_front({{0, std::ssize(start)}, std::move(start)});
  }

  const std::string& name() const override { return address_.name; }
  Index size() const override { return size_; }

  // Without an ETag there is at most a date, in whole seconds, so spots all over the file are compared too.
  std::string version() override {
    constexpr Index n_spots = 16;
    constexpr Index spot_bytes = 4096;
    Digest spots;
    for (Index i = 0; !has_tag_ && i < n_spots; ++i) {
      const Bytes spot = download(Range{0, size_}.part(i, n_spots).piece(0, spot_bytes));
      spots.add(std::span(spot));
    }
    return fmt::format("{} {} {}", size_, version_, spots.value());
  }

  void read(Index offset, std::span<std::uint8_t> out) override {
    while (!out.empty()) {
      const Piece& piece = piece_holding(offset, std::ssize(out));
      const Index n = std::min(std::ssize(out), piece.range.end - offset);
      std::memcpy(out.data(), &piece.bytes[offset - piece.range.begin], n);
      out = out.subspan(n);
      offset += n;
    }
  }

 private:
  struct Piece {
    Range range;
    Bytes bytes;
  };

  const Piece& piece_holding(Index offset, Index wanted) {
    const auto kept =
        std::ranges::find_if(cache_, [&](const Piece& piece) { return piece.range.contains(offset); });
    if (kept != cache_.end()) {
      cache_.splice(cache_.begin(), cache_, kept);
      return cache_.front();
    }
    // A read that goes on where a piece ended gets twice as much.
    Index length = std::max(least_request_bytes, wanted);
    Index end = size_;
    for (const Piece& piece : cache_) {
      if (piece.range.end == offset) length = std::max(length, 2 * piece.range.size());
      if (piece.range.begin > offset) end = std::min(end, piece.range.begin);
    }
    const Range range{offset, std::min(end, offset + std::min(length, most_request_bytes))};
    Index total = range.size();
    cache_.remove_if([&](const Piece& piece) { return (total += piece.range.size()) > cached_bytes; });
    return cache_.emplace_front(range, download(range));
  }

  // A broken transfer goes on from where it stopped. Only attempts that bring nothing count as failures.
  Bytes download(Range range) {
    Bytes bytes;
    Bytes part;
    for (int failures = 0; !range.empty();) {
      part.clear();
      Exchange exchange{range, &part};
      const CURLcode code = perform(exchange);
      if (exchange.status == 206 && !part.empty() && may_pass(code)) {
        require_same_object(exchange);
        append(bytes, part);
        range = {range.begin + std::ssize(part), std::min(range.end, size_)};
        failures = 0;
      } else if (!moves_to_region(exchange)) {
        refuse_if_lasting(exchange, code);
        if (++failures == address_.attempts) {
          refuse(
              "{} could not be read in {}: {}. Check the address and the network, or raise AWS_MAX_ATTEMPTS.",
              name(), counted(failures, "attempt"),
              exchange.status >= 400 ? fmt::format("the server answers {}", exchange.status)
                                     : lower_case(curl_easy_strerror(code)));
        }
        std::this_thread::sleep_for(std::chrono::milliseconds(50 << std::min(failures - 1, 8)));
      }
    }
    return bytes;
  }

  CURLcode perform(Exchange& exchange) const {
    // One handle for the process keeps its connections open from file to file.
    static CURL* const handle = curl_easy_init();
    curl_easy_reset(handle);
    const auto set = [](CURLoption option, auto value) { curl_easy_setopt(handle, option, value); };
    set(CURLOPT_URL, address_.url().c_str());
    set(CURLOPT_RANGE, fmt::format("{}-{}", exchange.wanted.begin, exchange.wanted.end - 1).c_str());
    set(CURLOPT_HEADERFUNCTION, take_header);
    set(CURLOPT_HEADERDATA, &exchange);
    set(CURLOPT_WRITEFUNCTION, take_body);
    set(CURLOPT_WRITEDATA, &exchange);
    set(CURLOPT_USERAGENT, "syncyte");

    set(CURLOPT_CONNECTTIMEOUT, 15L);
    set(CURLOPT_LOW_SPEED_LIMIT, 1L);
    set(CURLOPT_LOW_SPEED_TIME, 30L);
    // A signed request is never sent on to another address, and an encrypted one never to a plain one.
    set(CURLOPT_FOLLOWLOCATION, address_.is_s3 ? 0L : 1L);
    set(CURLOPT_MAXREDIRS, 10L);
    set(CURLOPT_PROTOCOLS_STR, address_.url().starts_with("https:") ? "https" : "http,https");
    if (!address_.ca_bundle.empty()) set(CURLOPT_CAINFO, address_.ca_bundle.c_str());

    std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)> headers(nullptr, curl_slist_free_all);
    if (!address_.key_id.empty()) {
      set(CURLOPT_AWS_SIGV4, fmt::format("aws:amz:{}:s3", address_.region).c_str());
      set(CURLOPT_USERNAME, address_.key_id.c_str());
      set(CURLOPT_PASSWORD, address_.secret.c_str());
      if (!address_.token.empty())
        headers.reset(curl_slist_append(nullptr, ("x-amz-security-token: " + address_.token).c_str()));
      set(CURLOPT_HTTPHEADER, headers.get());
    }
    return curl_easy_perform(handle);
  }

  void require_same_object(Exchange& exchange) {
    const Index size = exchange.range_number('/');
    if (size < 0) refuse("{}: its server does not say how long it is. Download it first.", name());
    has_tag_ = !exchange.headers["etag"].empty();
    const std::string& version = exchange.headers[has_tag_ ? "etag" : "last-modified"];
    if (size_ < 0) std::tie(size_, version_) = std::pair(size, version);
    if (size != size_ || version != version_) refuse_changed(name());
  }

  // S3 answers a request to the wrong region with the right one.
  bool moves_to_region(Exchange& exchange) {
    std::string region = exchange.headers["x-amz-bucket-region"];
    if (region.empty()) region = exchange.stated("Region");
    if (!address_.is_s3 || moved_ || region.empty() || region == address_.region || exchange.status < 300 ||
        region.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-") != std::string::npos) {
      return false;
    }
    address_.region = region;
    return moved_ = true;
  }

  void refuse_if_lasting(const Exchange& exchange, CURLcode code) const {
    const long status = exchange.status;
    const std::string reason = printable(exchange.stated("Code"));
    const std::string answer =
        fmt::format("the server answers {}{}", status, reason.empty() ? "" : ", " + reason);
    if (status == 200 && code == CURLE_WRITE_ERROR)
      refuse("{}: its server does not send parts of a file (Range requests). Download it first.", name());
    if (status == 416 || (status == 200 && code == CURLE_OK))
      refuse("{} is empty, or shorter than it was. Upload it again.", name());
    if (status == 404) refuse("{}: no such file; {}. Check the address.", name(), answer);
    if (status == 401 || status == 403) {
      const char* const s3_cure =
          address_.key_id.empty() ? "Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE"
                                  : "Check the AWS keys, or for a public bucket set AWS_NO_SIGN_REQUEST=1";
      refuse("{}: access is denied; {}. {}.", name(), answer,
             address_.is_s3 ? s3_cure : "Check that the link has not expired");
    }
    if (code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE)
      refuse(
          "{}: its server's certificate cannot be verified. Set AWS_CA_BUNDLE or SSL_CERT_FILE to a file "
          "with its authority's.",
          name());
    if (status >= 500 || status == 408 || status == 429 || reason == "RequestTimeout") return;
    if (!may_pass(code))
      refuse("{} could not be read: {}. Check the address, or download it first.", name(),
             lower_case(curl_easy_strerror(code)));
    if (status >= 300 && code == CURLE_OK)
      refuse("{} could not be read: {}. Check the address{}.", name(), answer,
             address_.is_s3 ? " and AWS_REGION" : "");
  }

  RemoteAddress address_;
  bool moved_ = false;
  Index size_ = -1;
  bool has_tag_ = false;
  std::string version_;     // its ETag, or else its date
  std::list<Piece> cache_;  // the last used first
};

}  // namespace

std::shared_ptr<ByteSource> open_remote(const std::string& address) {
  return std::make_shared<RemoteFile>(address);
}

}  // namespace syncyte
