#include "socket.h"

#include <algorithm>
#include <array>
#include <cmath>

#ifdef _WIN32
#include "windows_api.h"
#else
#include <fcntl.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <unistd.h>

#include <cerrno>
#endif

namespace envbridge::detail {
namespace {

/// Windows copies all that one call sends into the kernel, and fails if that has no room.
constexpr std::size_t kMaxTransfer = std::size_t{1} << 24;

#ifdef _WIN32

using Handle = SOCKET;
constexpr Handle kNoSocket = INVALID_SOCKET;

int last_error() { return WSAGetLastError(); }
bool is_temporary(int error) { return error == WSAEWOULDBLOCK || error == WSAEINTR; }
void close_handle(Handle handle) { closesocket(handle); }
void start_networking() {
  WSADATA data;
  [[maybe_unused]] static const int once = WSAStartup(MAKEWORD(2, 2), &data);
}
Handle open_handle(int family) {
  return WSASocketW(family, SOCK_STREAM, 0, nullptr, 0, WSA_FLAG_OVERLAPPED | WSA_FLAG_NO_HANDLE_INHERIT);
}
void stop_blocking(Handle handle) {
  u_long yes = 1;
  ioctlsocket(handle, static_cast<long>(FIONBIO), &yes);
}
/// Not WSAPoll, which before Windows 10 version 2004 never reports a refused connection.
bool wait_for(Handle handle, bool to_read, bool to_write, int milliseconds) {
  fd_set readable{1, {handle}};
  fd_set writable = readable;
  fd_set refused = readable;
  timeval timeout{milliseconds / 1000, milliseconds % 1000 * 1000};
  return select(0, to_read ? &readable : nullptr, to_write ? &writable : nullptr, &refused, &timeout) > 0;
}
std::ptrdiff_t receive_some(Handle handle, char* into, std::size_t size) {
  return recv(handle, into, static_cast<int>(size), 0);
}
std::ptrdiff_t send_some(Handle handle, std::string_view head, std::string_view tail) {
  std::array<WSABUF, 2> parts{{{static_cast<ULONG>(head.size()), const_cast<char*>(head.data())},
                               {static_cast<ULONG>(tail.size()), const_cast<char*>(tail.data())}}};
  DWORD sent = 0;
  return WSASend(handle, parts.data(), 2, &sent, 0, nullptr, nullptr) == 0 ? static_cast<std::ptrdiff_t>(sent) : -1;
}

#else

using Handle = int;
constexpr Handle kNoSocket = -1;
// Writing to a closed connection must not kill the engine with SIGPIPE. macOS has a socket option instead.
#ifdef MSG_NOSIGNAL
constexpr int kSendFlags = MSG_NOSIGNAL;
#else
constexpr int kSendFlags = 0;
#endif

int last_error() { return errno; }
bool is_temporary(int error) { return error == EAGAIN || error == EINTR || error == EINPROGRESS; }
void close_handle(Handle handle) { close(handle); }
void start_networking() {}
Handle open_handle(int family) { return socket(family, SOCK_STREAM, 0); }
void stop_blocking(Handle handle) {
  fcntl(handle, F_SETFL, O_NONBLOCK);
  fcntl(handle, F_SETFD, FD_CLOEXEC);
}
bool wait_for(Handle handle, bool to_read, bool to_write, int milliseconds) {
  pollfd watched{handle, static_cast<short>((to_read ? POLLIN : 0) | (to_write ? POLLOUT : 0)), 0};
  return poll(&watched, 1, milliseconds) > 0;
}
std::ptrdiff_t receive_some(Handle handle, char* into, std::size_t size) { return recv(handle, into, size, 0); }
std::ptrdiff_t send_some(Handle handle, std::string_view head, std::string_view tail) {
  std::array<iovec, 2> parts{
      {{const_cast<char*>(head.data()), head.size()}, {const_cast<char*>(tail.data()), tail.size()}}};
  msghdr message{};
  message.msg_iov = parts.data();
  message.msg_iovlen = 2;
  return sendmsg(handle, &message, kSendFlags);
}

#endif

class Socket final : public ByteStream {
 public:
  explicit Socket(Handle handle) : handle_(handle) { stop_blocking(handle); }
  ~Socket() override { close_handle(handle_); }

  std::size_t read(Span<char> into, Ending& ending) override {
    const std::ptrdiff_t count = receive_some(handle_, into.data(), std::min(into.size(), kMaxTransfer));
    if (count == 0) ending.reason = "the connection was closed";
    const std::size_t size = moved(count, ending);
    if (size == 0 && !ending && has_vanished()) ending.reason = "it stopped acknowledging what was sent";
    return size;
  }

  std::size_t write(std::string_view head, std::string_view tail, Ending& ending) override {
    if (head.size() > kMaxTransfer) tail = {};
    return moved(send_some(handle_, head.substr(0, kMaxTransfer), tail.substr(0, kMaxTransfer)), ending);
  }

  void wait(double seconds, bool or_to_write) override { is_ready(/*to_read=*/true, or_to_write, seconds); }

  bool connect_to(const addrinfo& address, const WaitBudget& budget, Ending& failure) {
    int error = connect(handle_, address.ai_addr, static_cast<socklen_t>(address.ai_addrlen)) == 0 ? 0 : last_error();
    while (is_temporary(error) && budget.lasts(failure)) {
      socklen_t size = sizeof error;
      if (is_ready(/*to_read=*/false, /*to_write=*/true, kWaitSlice))
        getsockopt(handle_, SOL_SOCKET, SO_ERROR, reinterpret_cast<char*>(&error), &size);
    }
    if (error != 0 && !failure) failure.reason = system_error_text(error);
    return !failure;
  }

  void tune(double keepalive) {
    set(IPPROTO_TCP, TCP_NODELAY, 1);
#ifdef SO_NOSIGPIPE
    set(SOL_SOCKET, SO_NOSIGPIPE, 1);
#endif
    if (keepalive == 0) return;
    keepalive_ = keepalive;
    next_look_ = 0;
    const int third = std::max(1, static_cast<int>(std::lround(keepalive / 3)));
    set(SOL_SOCKET, SO_KEEPALIVE, 1);
#ifdef __APPLE__
    set(IPPROTO_TCP, TCP_KEEPALIVE, third);
    set(IPPROTO_TCP, TCP_RXT_CONNDROPTIME, 3 * third);
#else
    set(IPPROTO_TCP, TCP_KEEPIDLE, third);
#endif
    set(IPPROTO_TCP, TCP_KEEPINTVL, std::max(1, third / 2));
    set(IPPROTO_TCP, TCP_KEEPCNT, 4);
  }

 private:
  static std::size_t moved(std::ptrdiff_t count, Ending& ending) {
    if (count >= 0) return static_cast<std::size_t>(count);
    if (const int error = last_error(); !is_temporary(error))
      ending.reason = "the connection broke (" + system_error_text(error) + ")";
    return 0;
  }

  /// Keepalive probes only an idle connection, and Linux would retry unanswered bytes for a quarter of an hour.
  /// Windows gives up after a few tries by itself, and macOS after TCP_RXT_CONNDROPTIME.
  bool has_vanished() {
#ifdef __linux__
    if (steady_seconds() < next_look_) return false;
    next_look_ = steady_seconds() + 1;
    tcp_info info{};
    socklen_t size = sizeof info;
    getsockopt(handle_, IPPROTO_TCP, TCP_INFO, &info, &size);
    return std::max(info.tcpi_retransmits, info.tcpi_probes) > 1 && info.tcpi_last_ack_recv > 1000 * keepalive_;
#else
    return false;
#endif
  }

  bool is_ready(bool to_read, bool to_write, double seconds) const {
    const auto milliseconds = static_cast<int>(std::ceil(std::clamp(seconds, 0.0, kWaitSlice) * 1000));
    return wait_for(handle_, to_read, to_write, milliseconds);
  }

  void set(int level, int option, int value) const {
    setsockopt(handle_, level, option, reinterpret_cast<const char*>(&value), sizeof value);
  }

  Handle handle_;
  double keepalive_ = 0, next_look_ = HUGE_VAL;
};

std::unique_ptr<ByteStream> connect_one(const addrinfo& address, double keepalive, const WaitBudget& budget,
                                        Ending& failure) {
  failure = {};
  const Handle handle = open_handle(address.ai_family);
  if (handle == kNoSocket) {
    failure.reason = system_error_text(last_error());
    return nullptr;
  }
  auto stream = std::make_unique<Socket>(handle);
  stream->tune(keepalive);
  return stream->connect_to(address, budget, failure) ? std::move(stream) : nullptr;
}

}  // namespace

bool WaitBudget::lasts(Ending& failure) const {
  if (!failure && (cancelled_ || steady_seconds() > deadline_)) failure.reason = "no answer came in time";
  return !failure;
}

std::unique_ptr<ByteStream> connect_socket(const Lane& lane, double keepalive, const WaitBudget& budget,
                                           Ending& failure) {
  start_networking();
  addrinfo wanted{}, *found = nullptr;
  wanted.ai_socktype = SOCK_STREAM;
  if (getaddrinfo(lane.host.c_str(), lane.port.c_str(), &wanted, &found) != 0) {
    failure.reason = "the host's name was not found";
    return nullptr;
  }
  std::unique_ptr<ByteStream> stream;
  for (const addrinfo* address = found; address != nullptr && !stream; address = address->ai_next) {
    stream = connect_one(*address, keepalive, budget, failure);
  }
  freeaddrinfo(found);
  return stream;
}

}  // namespace envbridge::detail
