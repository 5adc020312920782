// A copy in shared memory of the bytes that are about to be sent on the socket.
//
// Sending takes longer than a small step does. An end that is spinning finds the bytes here first, works on them while
// the sender is still in the kernel, and drops them when they come again.
#include <algorithm>
#include <array>

#include "socket_link.h"

namespace envbridge::detail {
namespace {

struct Mailbox {
  /// The place in the stream at which the bytes end; 0 while they are being written.
  std::atomic<std::uint64_t> end;
  std::atomic<std::uint64_t> length;
  std::array<char, 48> unused;
  std::array<char, kMailboxBytes - 64> bytes;

  void post(std::uint64_t place, std::string_view data) {
    if (data.size() > bytes.size()) return;
    end.store(0, std::memory_order_relaxed);
    std::atomic_thread_fence(std::memory_order_release);
    length.store(data.size(), std::memory_order_relaxed);
    std::copy(data.begin(), data.end(), bytes.begin());
    end.store(place + data.size(), std::memory_order_release);
  }

  /// Copies the bytes that begin at this place, and returns how many they are; 0 if they are not here.
  std::size_t take(std::uint64_t place, Span<char> into) const {
    const std::uint64_t last = end.load(std::memory_order_acquire), count = length.load(std::memory_order_relaxed);
    if (last <= place || count != last - place || count > std::min(bytes.size(), into.size())) return 0;
    std::copy_n(bytes.begin(), count, into.begin());
    std::atomic_thread_fence(std::memory_order_acquire);
    return end.load(std::memory_order_relaxed) == last ? static_cast<std::size_t>(count) : 0;
  }
};

static_assert(sizeof(Mailbox) == kMailboxBytes);

class MailboxStream final : public ByteStream {
 public:
  MailboxStream(std::unique_ptr<ByteStream> socket, Mailbox* servers)
      : socket_(std::move(socket)), inbox_(servers[0]), outbox_(servers[1]) {}

  std::size_t read(Span<char> into, Ending& ending) override {
    if (repeated_ > 0) repeated_ -= socket_->read({into.data(), std::min(into.size(), repeated_)}, ending);
    std::size_t count = inbox_.take(received_, into);
    repeated_ += count;
    if (repeated_ == 0 && !ending) count = socket_->read(into, ending);
    received_ += count;
    return count;
  }

  std::size_t write(std::string_view head, std::string_view tail, Ending& ending) override {
    if (tail.empty()) outbox_.post(sent_, head);
    const std::size_t count = socket_->write(head, tail, ending);
    sent_ += count;
    return count;
  }

  void wait(double seconds, bool or_to_write) override { socket_->wait(seconds, or_to_write); }

 private:
  std::unique_ptr<ByteStream> socket_;
  const Mailbox& inbox_;
  Mailbox& outbox_;
  std::uint64_t sent_ = 0, received_ = 0;
  /// Taken from the mailbox, and still to come on the socket.
  std::size_t repeated_ = 0;
};

}  // namespace

std::unique_ptr<ByteStream> with_mailboxes(std::unique_ptr<ByteStream> socket, const SharedMemory& memory) {
  void* mailboxes = memory.mailboxes.mapped().data();
  if (mailboxes == nullptr) return socket;
  return std::make_unique<MailboxStream>(std::move(socket), static_cast<Mailbox*>(mailboxes));
}

}  // namespace envbridge::detail
