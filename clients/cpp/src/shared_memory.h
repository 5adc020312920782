// Memory that both ends of a tcp link see, so that attachments skip the socket.
//
// The file has room for the largest frame in each direction, but only as much is mapped as the frames have needed.
#pragma once

#include <cstdint>
#include <memory>
#include <string_view>

#include "envbridge/span.h"
#include "memory_file.h"

namespace envbridge::detail {

/// A part of the file, of which the beginning is mapped.
class Region {
 public:
  Region() = default;
  Region(std::shared_ptr<const MemoryFile> file, std::uint64_t start, std::size_t capacity)
      : file_(std::move(file)), start_(start), capacity_(capacity) {}

  std::size_t capacity() const { return capacity_; }
  Span<char> mapped() const { return mapped_; }
  /// Whether this many bytes are mapped, after trying to. Mapping more spoils earlier pointers.
  bool reach(std::size_t size);

 private:
  std::shared_ptr<const MemoryFile> file_;
  std::uint64_t start_ = 0;
  std::size_t capacity_ = 0;
  std::shared_ptr<char> mapping_;
  Span<char> mapped_;
};

struct SharedMemory {
  /// The memory that a server offers. It is empty if the server is another user's, container's or machine's.
  static SharedMemory attach(std::string_view offer);

  explicit operator bool() const { return incoming.capacity() > 0; }

  Region incoming;
  Region outgoing;
};

}  // namespace envbridge::detail
