// One stream after its handshake: commands in, and numbered ticks out.
#pragma once

#include <memory>
#include <optional>

#include "link.h"
#include "planned.h"
#include "response.h"
#include "tick.h"

namespace envbridge::detail {

class Stream {
 public:
  /// With a plan, which must outlive it, it reads and writes planned frames.
  Stream(std::unique_ptr<Link> link, const Plan* plan);

  Link& link() const { return *link_; }
  std::unique_ptr<Link> take_link() { return std::move(link_); }
  bool owes_tick() const { return owes_tick_; }

  /// The next command, if one comes in time. A refusal or a bad message ends the link.
  std::optional<Response> receive(double seconds);
  void blame_server(std::string_view problem);
  /// Memory in which to write the next tick, from which it is sent with no copy. There may be none.
  Span<char> memory_for_tick() const;
  /// Answers the last command. If the tick is past the limit, it sets `fault` instead.
  void send(const Tick& tick, std::string& fault);
  /// The same, with these fields of a Tick message.
  void send(std::string_view fields, std::string_view attachment, double elapsed, std::string& fault);
  /// Sends a Tick.error or Tick.goodbye.
  void send_last_words(int field, std::string_view text);

 private:
  void answer(Frame frame, std::string& fault);

  std::unique_ptr<Link> link_;
  std::uint64_t ticks_ = 0, command_ = 0;
  bool owes_tick_ = false;
  WireWriter request_;
  std::optional<PlannedStepReader> planned_steps_;
  std::optional<PlannedTickWriter> planned_ticks_;
};

}  // namespace envbridge::detail
