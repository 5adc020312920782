// The tick under construction. Events are encoded as they happen, and tensors are written once, where they are sent
// from.
#pragma once

#include <cstddef>
#include <string_view>
#include <vector>

#include "envbridge/behavior.h"
#include "wire.h"

namespace envbridge::detail {

class Attachment {
 public:
  /// Empties it. It lives in `lent` memory, such as the shm lane's, for as long as it fits.
  void clear(Span<char> lent = {});
  /// Makes room at the end, aligned for any number, and returns its offset. Earlier pointers may be spoiled.
  std::size_t allocate(std::size_t size);
  void cut_to(std::size_t size) { size_ = size; }
  char* at(std::size_t offset) const { return memory_.data() + offset; }
  std::string_view bytes() const { return {memory_.data(), size_}; }

 private:
  std::vector<char> own_;
  Span<char> memory_;
  std::size_t size_ = 0;
};

/// A column's place in the attachment.
struct Extent {
  std::size_t offset = 0, size = 0;
  bool is_compressed = false;
};

class Tick {
 public:
  /// Whatever is written to `events` while this lives is one event of a kind.
  class Event {
   public:
    Event(Tick& tick, int kind);

   private:
    WireWriter::Nested event_, kind_;
  };

  /// In real time: an event with one arena's row, written before the command that the tick will answer.
  struct HeldRow {
    int arena;
    bool is_final;
    /// Its place in `events`, and that of its team rewards in `attachment`.
    Extent event, rewards;
  };

  void clear(Span<char> lent = {});
  Extent attach(std::string_view bytes);
  /// Compressed instead, if that is smaller.
  Extent attach_image(std::string_view bytes);
  /// Writes a Tensor field of [rows, ...shape].
  void write_column(int field, Dtype dtype, std::size_t rows, const Shape& shape, Extent extent,
                    const std::vector<std::string>& texts = {});
  template <class T>
  void write_column(int field, Dtype dtype, const std::vector<T>& values) {
    write_column(field, dtype, values.size(), {}, attach(as_bytes(values)));
  }

  /// The Tick message's `events` fields.
  WireWriter events;
  Attachment attachment;
  std::vector<HeldRow> held_rows;
  double elapsed = 0;
  bool compresses = false;
};

/// Whether this build has zlib.
bool can_compress();

}  // namespace envbridge::detail
