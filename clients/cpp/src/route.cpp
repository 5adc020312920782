#include "route.h"

#include <algorithm>

#include "envbridge/client.h"
#include "system.h"
#include "text.h"

namespace envbridge::detail {
namespace {

#ifdef ENVBRIDGE_WITH_GRPC
constexpr bool kHasGrpc = true;
#else
constexpr bool kHasGrpc = false;
#endif

constexpr std::string_view kTcpScheme = "tcp://";
constexpr const char* kDefaultAddress = "127.0.0.1:9630";
constexpr const char* kDefaultTcpAddress = "tcp://127.0.0.1:9631";
constexpr double kDefaultKeepalive = 30, kLargestSetting = 1 << 21;
constexpr std::size_t kMaxTokenLength = 1024;

std::string first_of(const std::string& given, const std::string& fallback) { return given.empty() ? fallback : given; }

std::string trimmed(const std::string& text) {
  const std::size_t first = text.find_first_not_of(" \t\r\n");
  return first == std::string::npos ? "" : text.substr(first, text.find_last_not_of(" \t\r\n") - first + 1);
}

/// Not strtod, which reads "1.5" by the engine's locale.
std::optional<double> plain_number(std::string_view text) {
  double number = 0, scale = 0;
  for (const char digit : text) {
    if (digit == '.' && scale == 0) {
      scale = 1;
    } else if (digit >= '0' && digit <= '9') {
      number = number * 10 + (digit - '0');
      scale *= 10;
    } else {
      return std::nullopt;
    }
  }
  return text.empty() ? std::nullopt : std::optional(number / std::max(scale, 1.0));
}

double number_variable(const char* name, double fallback, std::string& fault) {
  const std::string text = trimmed(environment_variable(name));
  const double number = text.empty() ? fallback : plain_number(text).value_or(kLargestSetting);
  if (number < kLargestSetting) return number;
  blame(fault, {name, " must be a number that is not negative, but is '", printable(text), "'"});
  return 0;
}

bool has_tcp_scheme(std::string_view address) { return address.substr(0, kTcpScheme.size()) == kTcpScheme; }

Lane parse_lane(const std::string& name, const std::string& address, std::string& fault) {
  const std::string bare = address.substr(has_tcp_scheme(address) ? kTcpScheme.size() : 0);
  const std::size_t colon = std::min(bare.rfind(':'), bare.size());
  Lane lane{name, bare.substr(0, colon), bare.substr(std::min(colon + 1, bare.size()))};
  const bool is_bracketed = lane.host.size() > 2 && lane.host.front() == '[' && lane.host.back() == ']';
  if (is_bracketed) lane.host = lane.host.substr(1, lane.host.size() - 2);
  const bool has_host =
      !lane.host.empty() && lane.host.find_first_of(is_bracketed ? "/@ " : "/@ :") == std::string::npos;
  if (!has_host || lane.port.find('.') != std::string::npos || plain_number(lane.port).value_or(65536) > 65535) {
    blame(fault, {"'", printable(address), "' is not an address; write HOST:PORT, such as ", kDefaultAddress});
  }
  if (name == "grpc" && has_tcp_scheme(address)) {
    blame(fault, {printable(address), " is an address of the tcp lane, but the transport is grpc"});
  } else if (name == "grpc" && !kHasGrpc) {
    blame(fault, {"this build of the SDK has no gRPC; dial the server's tcp lane, such as ", kDefaultTcpAddress});
  }
  return lane;
}

std::vector<Lane> find_lanes(const std::string& address, const std::string& transport, std::string& fault) {
  const std::string for_grpc = environment_variable("ENVBRIDGE_ADDRESS"),
                    for_tcp = environment_variable("ENVBRIDGE_TCP_ADDRESS");
  if (transport == "grpc")
    return {parse_lane(transport, first_of(address, first_of(for_grpc, kDefaultAddress)), fault)};
  if (transport == "tcp" || transport == "shm") {
    return {parse_lane(transport, first_of(address, first_of(for_tcp, kDefaultTcpAddress)), fault)};
  }
  if (transport != "auto")
    blame(fault, {"the transport must be auto, grpc, tcp or shm, not '", printable(transport), "'"});
  if (address.empty() && !for_tcp.empty()) {
    std::vector<Lane> lanes{parse_lane("shm", for_tcp, fault)};
    if (kHasGrpc && !for_grpc.empty()) lanes.push_back(parse_lane("grpc", for_grpc, fault));
    return lanes;
  }
  const std::string chosen = first_of(address, first_of(for_grpc, kHasGrpc ? kDefaultAddress : kDefaultTcpAddress));
  return {parse_lane(has_tcp_scheme(chosen) ? "shm" : "grpc", chosen, fault)};
}

std::string find_token(const Options& options, std::string& fault) {
  std::string token = trimmed(options.token.value_or(environment_variable("ENVBRIDGE_TOKEN")));
  const auto is_plain = [](char letter) { return letter >= ' ' && letter <= '~'; };
  if (token.size() > kMaxTokenLength || !std::all_of(token.begin(), token.end(), is_plain)) {
    blame(fault, {"a token must be at most ", kMaxTokenLength, " printable ASCII characters"});
  }
  return token;
}

bool is_launched(const std::string& address) {
  if (environment_variable("ENVBRIDGE_INDEX").empty()) return false;
  return address.empty() || address == environment_variable("ENVBRIDGE_ADDRESS") ||
         address == environment_variable("ENVBRIDGE_TCP_ADDRESS");
}

}  // namespace

std::string Lane::address() const {
  return (host.find(':') == std::string::npos ? host : "[" + host + "]") + ":" + port;
}

Route find_route(const Options& options, std::string& fault) {
  const std::string address = trimmed(options.address);
  Route route;
  route.lanes = find_lanes(address, options.transport, fault);
  route.token = find_token(options, fault);
  route.tls_ca = first_of(options.tls_ca, environment_variable("ENVBRIDGE_TLS_CA"));
  route.tls_name = first_of(options.tls_name, environment_variable("ENVBRIDGE_TLS_NAME"));
  route.tls = options.tls || !route.tls_ca.empty();
  route.keepalive =
      options.keepalive ? *options.keepalive : number_variable("ENVBRIDGE_KEEPALIVE", kDefaultKeepalive, fault);
  if (!(route.keepalive >= 0 && route.keepalive < kLargestSetting))
    blame(fault, {"keepalive cannot be ", route.keepalive});
  route.use_proxy = options.use_proxy;
  if (is_launched(address))
    route.launch_index = static_cast<std::uint32_t>(number_variable("ENVBRIDGE_INDEX", 0, fault));
  route.redial = options.redial.value_or(!route.launch_index);
  route.connect_timeout = options.connect_timeout.value_or(route.launch_index && !route.redial ? 0 : kInfinity);
  return route;
}

}  // namespace envbridge::detail
