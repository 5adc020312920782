// Length-prefixed frames on a socket: the tcp and shm lanes. The caller does the I/O, so a step wakes no thread.
#pragma once

#include <vector>

#include "shared_memory.h"
#include "socket.h"

namespace envbridge::detail {

class SocketLink final : public Link {
 public:
  SocketLink(std::unique_ptr<ByteStream> stream, SharedMemory memory);

  const char* lane() const override { return memory_ ? "shm" : "tcp"; }
  void send(Frame frame) override;
  bool receive(double seconds, Frame& frame) override;
  void finish() override;
  Span<char> outgoing_memory() override;

 private:
  void write(std::string_view& head, std::string_view& tail);
  void send_backlog();
  bool read_frame(Frame& frame);
  bool take_frame(Frame& frame);
  void make_room(std::size_t frame_size);

  std::unique_ptr<ByteStream> stream_;
  SharedMemory memory_;
  std::string head_, backlog_;
  std::size_t backlog_sent_ = 0;
  /// Kept apart from `ending`, because a refusal that says why may still be there to read.
  Ending write_failure_;
  std::vector<char> inbox_;
  std::size_t start_ = 0, end_ = 0;
  int long_waits_ = 0;
};

}  // namespace envbridge::detail
