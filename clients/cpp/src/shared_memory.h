// Memory that both ends of a tcp link see, so that attachments skip the socket. Only Linux has it.
#pragma once

#include <memory>
#include <string_view>

#include "envbridge/span.h"

namespace envbridge::detail {

struct SharedMemory {
  /// The memory that a server offers. It is empty if the server is another user's, container's or machine's.
  static SharedMemory attach(std::string_view offer);

  explicit operator bool() const { return mapping != nullptr; }

  std::shared_ptr<void> mapping;
  Span<char> incoming, outgoing;
};

}  // namespace envbridge::detail
