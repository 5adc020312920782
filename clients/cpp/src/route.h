// Where and how a simulator dials, from its options and what a launcher put in its environment.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace envbridge {
struct Options;
}

namespace envbridge::detail {

struct Lane {
  /// "grpc", "tcp" or "shm".
  std::string name;
  std::string host, port;

  std::string address() const;
};

struct Route {
  /// The fastest first.
  std::vector<Lane> lanes;
  std::string token;
  bool tls = false;
  std::string tls_ca, tls_name;
  /// 0 for none.
  double keepalive = 0;
  bool use_proxy = false;
  /// Set if this process was launched by the server that it dials.
  std::optional<std::uint32_t> launch_index;
  bool redial = false;
  double connect_timeout = 0;
};

Route find_route(const Options& options, std::string& fault);

}  // namespace envbridge::detail
