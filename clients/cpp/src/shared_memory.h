// Memory that both ends of a tcp link see, so that attachments skip the socket. Only Linux has it.
#pragma once

#include <memory>
#include <string_view>

#include "envbridge/span.h"

namespace envbridge::detail {

constexpr std::size_t kMailboxBytes = 1 << 14;

struct SharedMemory {
  /// The memory that a server offers. It is empty if the server is another user's, container's or machine's.
  static SharedMemory attach(std::string_view offer);

  explicit operator bool() const { return mapping != nullptr; }

  std::shared_ptr<void> mapping;
  Span<char> incoming, outgoing;
  /// The server's and then the client's, if there are any.
  void* mailboxes = nullptr;
};

}  // namespace envbridge::detail
