// A stream of bytes that never blocks. All that differs between operating systems' sockets is in socket.cpp.
#pragma once

#include <cstdint>
#include <memory>
#include <string_view>

#include "link.h"

namespace envbridge::detail {

/// Reads and writes give how many bytes they moved, which may be none. If the stream is over, they set `ending`.
class ByteStream {
 public:
  ByteStream() = default;
  ByteStream(const ByteStream&) = delete;
  ByteStream& operator=(const ByteStream&) = delete;
  virtual ~ByteStream() = default;

  virtual std::size_t read(Span<char> into, Ending& ending) = 0;
  virtual std::size_t write(std::string_view head, std::string_view tail, Ending& ending) = 0;
  /// Until there may be something to read, or with `or_to_write` room to write.
  virtual void wait(double seconds, bool or_to_write) = 0;
};

/// Bounds a dial: by a deadline, and by the client's end.
class WaitBudget {
 public:
  WaitBudget(double seconds, const Cancelled& cancelled)
      : deadline_(steady_seconds() + seconds), cancelled_(cancelled) {}
  /// Whether to go on: there is no failure yet, and running out of time is one.
  bool lasts(Ending& failure) const;

 private:
  double deadline_;
  const Cancelled& cancelled_;
};

std::unique_ptr<ByteStream> connect_socket(const Lane& lane, double keepalive, const WaitBudget& budget,
                                           Ending& failure);

/// Shakes hands over `plain`, and checks the server's certificate.
std::unique_ptr<ByteStream> start_tls(std::unique_ptr<ByteStream> plain, const Lane& lane, const Route& route,
                                      const WaitBudget& budget, Ending& failure);

}  // namespace envbridge::detail
