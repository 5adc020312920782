#include "socket_link.h"

#include <algorithm>
#include <cstring>
#include <thread>

#include "text.h"
#include "wire.h"

namespace envbridge::detail {
namespace {

struct FrameHeader {
  std::uint32_t message, attachment;
};

constexpr std::uint32_t kInSharedMemory = std::uint32_t{1} << 31;
/// Waking from sleep costs tens of microseconds, which only matters next to a wait this short.
constexpr double kSpinSeconds = 500e-6;
/// Waking up can be what makes the waits of two sleeping ends long, so one in this many long waits spins all the same.
constexpr int kLongWaitsASpin = 8;

}  // namespace

SocketLink::SocketLink(std::unique_ptr<ByteStream> stream, SharedMemory memory)
    : stream_(std::move(stream)), memory_(std::move(memory)), inbox_(std::size_t{1} << 16) {}

Span<char> SocketLink::outgoing_memory() {
  // Numbers are written in place, so they must be aligned.
  return memory_.outgoing.capacity() % 8 == 0 ? memory_.outgoing.mapped() : Span<char>();
}

void SocketLink::send(Frame frame) {
  FrameHeader header{static_cast<std::uint32_t>(frame.message.size()),
                     static_cast<std::uint32_t>(frame.attachment.size())};
  std::string_view tail = frame.attachment;
  if (!tail.empty() && memory_.outgoing.reach(tail.size())) {
    char* shared = memory_.outgoing.mapped().data();
    if (tail.data() != shared) std::memcpy(shared, tail.data(), tail.size());
    header.attachment |= kInSharedMemory;
    tail = {};
  }
  std::string_view head = head_.assign(as_bytes(&header, sizeof header)).append(frame.message);
  if (backlog_.empty()) write(head, tail);
  backlog_.append(head).append(tail);
}

/// Takes off the front of these whatever the stream has room for.
void SocketLink::write(std::string_view& head, std::string_view& tail) {
  while (!write_failure_ && head.size() + tail.size() > 0) {
    const std::size_t count = stream_->write(head, tail, write_failure_), from_head = std::min(count, head.size());
    if (count == 0) break;
    head.remove_prefix(from_head);
    tail.remove_prefix(count - from_head);
  }
  if (write_failure_) head = tail = {};
}

void SocketLink::send_backlog() {
  std::string_view rest = std::string_view(backlog_).substr(backlog_sent_), nothing;
  write(rest, nothing);
  if (rest.empty()) backlog_.clear();
  backlog_sent_ = backlog_.size() - rest.size();
}

bool SocketLink::receive(double seconds, Frame& frame) {
  if (read_frame(frame)) return true;
  if (seconds <= 0) return false;
  const double started = steady_seconds(), spin_end = started + std::min(seconds, kSpinSeconds);
  while (long_waits_ == 0 && !ending && steady_seconds() < spin_end) {
    std::this_thread::yield();
    if (read_frame(frame)) return true;
  }
  if (!ending) stream_->wait(started + seconds - steady_seconds(), !backlog_.empty());
  long_waits_ = steady_seconds() < spin_end ? 0 : (long_waits_ + 1) % kLongWaitsASpin;
  return read_frame(frame);
}

bool SocketLink::read_frame(Frame& frame) {
  if (!backlog_.empty()) send_backlog();
  // This never waits, so a peer that trickles cannot hold it.
  while (!ending) {
    if (take_frame(frame)) return true;
    const std::size_t count = ending ? 0 : stream_->read({inbox_.data() + end_, inbox_.size() - end_}, ending);
    if (count == 0) break;
    end_ += count;
  }
  if (!ending && write_failure_) ending = write_failure_;
  return false;
}

bool SocketLink::take_frame(Frame& frame) {
  FrameHeader header{};
  if (end_ - start_ >= sizeof header) std::memcpy(&header, &inbox_[start_], sizeof header);
  const bool is_shared = memory_ && header.attachment >= kInSharedMemory;
  if (is_shared) header.attachment -= kInSharedMemory;
  const std::uint64_t size = std::uint64_t{header.message} + header.attachment;
  if (size > max_frame_bytes || (is_shared && header.attachment > memory_.incoming.capacity())) {
    ending = {join({"the server is at fault: a frame of ", size, " bytes is past the limit of ", max_frame_bytes}),
              true};
    return false;
  }
  const std::size_t on_socket = sizeof header + header.message + (is_shared ? 0 : header.attachment);
  if (end_ - start_ < on_socket) {
    make_room(on_socket);
    return false;
  }
  if (is_shared && !memory_.incoming.reach(header.attachment)) {
    ending = {join({"cannot map ", header.attachment, " bytes of shared memory: there is no room"}), true};
    return false;
  }
  const char* message = &inbox_[start_] + sizeof header;
  frame = {{message, header.message},
           {is_shared ? memory_.incoming.mapped().data() : message + header.message, header.attachment}};
  start_ += on_socket;
  return true;
}

void SocketLink::make_room(std::size_t frame_size) {
  if (start_ > 0) std::memmove(inbox_.data(), inbox_.data() + start_, end_ - start_);
  end_ -= start_;
  start_ = 0;
  // It grows with the bytes that come, not with a header's claim.
  if (end_ == inbox_.size()) inbox_.resize(std::min(4 * end_, frame_size));
}

void SocketLink::finish() {
  // This reads too: closing with bytes unread resets the connection, which can lose what was just sent.
  const double deadline = steady_seconds() + kFinishSeconds;
  Frame ignored;
  while ((read_frame(ignored) || !backlog_.empty()) && !ending && steady_seconds() < deadline) {
    stream_->wait(kWaitSlice, true);
  }
}

}  // namespace envbridge::detail
