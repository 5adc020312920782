// What every lane offers: a two-way link that carries frames and never blocks unless asked to.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "envbridge/span.h"
#include "route.h"
#include "system.h"

namespace envbridge::detail {

/// No wait is longer, so that deadlines and cancellation are looked at.
constexpr double kWaitSlice = 0.05;

struct Frame {
  std::string_view message, attachment;
};

/// Why a link ended, or could not be made.
struct Ending {
  std::string reason;
  /// Dialling again would not help.
  bool is_final = false;

  explicit operator bool() const { return !reason.empty(); }
};

class Link {
 public:
  Link() = default;
  Link(const Link&) = delete;
  Link& operator=(const Link&) = delete;
  virtual ~Link() = default;

  virtual const char* lane() const = 0;
  /// Sends what it can now, and keeps the rest for `receive` to send. A failure shows in a later `receive`.
  virtual void send(Frame frame) = 0;
  /// Whether a frame came within the time. It is valid until the next call. If the link has ended, `ending` is set.
  virtual bool receive(double seconds, Frame& frame) = 0;
  /// Gives the last frames a moment to get out.
  virtual void finish() = 0;
  /// Memory from which an attachment is sent with no copy. Write to it only between a command and its tick.
  virtual Span<char> outgoing_memory() { return {}; }

  Ending ending;
  std::size_t max_frame_bytes = std::size_t{1} << 20;
};

constexpr double kFinishSeconds = 0.5;

using Cancelled = std::atomic<bool>;

/// These may block, and give null with a `failure` if there is no link.
std::unique_ptr<Link> dial_socket(const Lane& lane, const Route& route, const Cancelled& cancelled, Ending& failure);
std::unique_ptr<Link> dial_grpc(const Lane& lane, const Route& route, Ending& failure);

}  // namespace envbridge::detail
