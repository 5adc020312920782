// One stream after its handshake: commands in, and numbered ticks out.
#pragma once

#include <memory>
#include <optional>

#include "link.h"
#include "response.h"
#include "tick.h"

namespace envbridge::detail {

class Stream {
 public:
  explicit Stream(std::unique_ptr<Link> link) : link_(std::move(link)) {}

  Link& link() const { return *link_; }
  std::unique_ptr<Link> take_link() { return std::move(link_); }
  bool owes_tick() const { return owes_tick_; }

  /// The next command, if one comes in time. A refusal or a bad message ends the link.
  std::optional<Response> receive(double seconds);
  void blame_server(std::string_view problem);
  /// Answers the last command with these fields of a Tick. If they are past the limit, it sets `fault` instead.
  void send(std::string_view fields, std::string_view attachment, double elapsed, std::string& fault);
  /// Sends a Tick.error or Tick.goodbye.
  void send_last_words(int field, std::string_view text);

 private:
  std::unique_ptr<Link> link_;
  std::uint64_t ticks_ = 0, command_ = 0;
  bool owes_tick_ = false;
  WireWriter request_;
};

}  // namespace envbridge::detail
