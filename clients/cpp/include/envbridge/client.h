#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "envbridge/policy.h"
#include "envbridge/simulator.h"

namespace envbridge {

/// Where and how to dial. What is left unset comes from the variables that a launcher puts in the environment.
/// All text is UTF-8, on Windows too.
struct Options {
  /// HOST:PORT for gRPC, or tcp://HOST:PORT. With no launcher, port 9630 (gRPC) or 9631 (tcp) on this machine.
  std::string address;
  /// "grpc", "tcp", "shm", or "auto" for the fastest that works. shm falls back to tcp when the server is another
  /// user's, container's or machine's.
  std::string transport = "auto";
  /// The default is ENVBRIDGE_TOKEN.
  std::optional<std::string> token;
  /// Use TLS, trusting the system's certificates unless there is a `tls_ca`.
  bool tls = false;
  /// Use TLS, trusting the certificates in this PEM file. The default is ENVBRIDGE_TLS_CA.
  std::string tls_ca;
  /// The name in the server's certificate, if it is not the address's host. The default is ENVBRIDGE_TLS_NAME.
  std::string tls_name;
  /// Added to the simulator's own.
  Labels labels;
  /// Whether to dial again when the trainer goes away. The default is yes, unless the trainer launched this process.
  std::optional<bool> redial;
  /// Give up after dialling for this many seconds. The default is never; a launched process tries once.
  std::optional<double> connect_timeout;
  /// About how many seconds it takes to notice a server that vanished; 0 turns that off. The default is 30.
  std::optional<double> keepalive;
  /// Compress uint8 images, losslessly. It saves time only on a slow link. Like a text space, it turns off the planned
  /// frames that the server reads fastest.
  bool compress = false;
  /// Let gRPC use the proxy in `https_proxy` or `http_proxy`.
  bool use_proxy = false;
  /// Takes a line for people, on the thread that calls the Client. The default writes it to stderr.
  std::function<void(std::string_view)> log;
  /// The seconds that actions age by in real time. The default is the steady clock.
  std::function<double()> clock;

  // With a policy the Client dials nobody and plays locally, unless a trainer launched this process. Episodes end,
  // meet their limits and begin again as in training. No call waits, so your loop sets the pace.

  /// For every behavior that `policies` does not name.
  std::optional<ExportedPolicy> policy;
  /// By behavior name. A behavior with no policy is played by its `player_action`.
  std::vector<std::pair<std::string, ExportedPolicy>> policies;
  /// Draw each action from the policy's distribution, instead of taking the likeliest.
  bool sample_actions = false;
  /// Seeds the first reset, as `reset(seed=...)` does in Python, and the draws.
  Seed seed;
};

/// What the engine must do in this frame.
enum class Next : std::uint8_t {
  /// Move the world on by one step, then call `advanced`.
  kAdvance,
  /// Nothing has come. While `is_driven`, the world must not move.
  kHold,
  /// The client has ended; see `failed` and `stop_reason`.
  kStop,
};

/// Connects a simulator to a trainer, or plays it on a policy. The engine keeps its own loop:
///
///     while (client.wait() == envbridge::Next::kAdvance) {
///       physics.step();
///       client.advanced();
///     }
///
/// Use it from one thread at a time. It dials on a thread of its own, which calls none of your code.
class Client {
 public:
  /// Begins to dial. The simulator must outlive the client.
  explicit Client(Simulator& simulator, Options options = {});
  Client(const Client&) = delete;
  Client& operator=(const Client&) = delete;
  /// Calls `close`.
  ~Client();

  /// Carries out the trainer's commands until one needs a step, or for at most this many seconds.
  /// In real time it waits for at most `step_duration`, and never gives kHold.
  Next wait(double seconds = kInfinity);
  /// The same without blocking.
  Next poll() { return wait(0); }
  /// The step that kAdvance asked for has run. Give the simulated seconds if they are not `step_duration`.
  void advanced(std::optional<double> seconds = std::nullopt);
  /// Quits on purpose, so that the trainer does not launch this simulator again.
  void close(std::string_view reason = "exited");

  /// Whether a trainer, or local play, has reset the world and not yet let go of it.
  bool is_driven() const;
  /// "grpc", "tcp" or "shm" while connected, and otherwise empty.
  std::string_view lane() const;
  /// Whether it stopped for an error, and not because it was told to or its trainer ended.
  bool failed() const;
  /// Why it stopped; empty until it has.
  const std::string& stop_reason() const;

 private:
  class Session;
  std::unique_ptr<Session> session_;
};

}  // namespace envbridge
