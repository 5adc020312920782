// Planned frames: a byte for each arena and slot, then columns in a layout that follows from Hello.
// docs/reference/protocol.md gives the bytes. They spare the server nearly all its decoding.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "layout.h"
#include "response.h"
#include "tick.h"

namespace envbridge::detail {

/// What the layout depends on.
struct Plan {
  /// The arenas, or one behavior's slots.
  struct Table {
    std::size_t size = 0;
    /// In ascending order of key. Arenas have none.
    std::vector<Leaf> actions;
  };

  /// The arenas, if there are any, and then each behavior.
  std::vector<Table> tables;
  std::size_t first_behavior = 0;
};

class PlannedStepReader {
 public:
  /// The plan must outlive it.
  explicit PlannedStepReader(const Plan& plan) : plan_(plan), acting_(plan.tables.size()) {}

  /// The step's views point into the frame and into this reader, until the next call.
  Response read(std::string_view attachment, std::string& problem);

 private:
  std::string_view take(std::uint64_t size, std::string& problem);
  template <class T>
  T take_number(std::string& problem);
  void read_orders(std::size_t table, std::string_view orders, Response& step, std::string& problem);
  void read_actions(std::size_t table, Response& step, std::string& problem);

  const Plan& plan_;
  std::string_view rest_;
  /// For each table, the ids that have an action.
  std::vector<std::vector<std::uint32_t>> acting_;
};

/// Lays a finished tick out again. Callbacks can change the world at any moment, so only then is it known to fit.
class PlannedTickWriter {
 public:
  /// The plan must outlive it.
  explicit PlannedTickWriter(const Plan& plan) : plan_(plan) {}

  /// False if only an ordinary frame can say what happened. The attachment goes to `lent` memory, if it fits.
  bool write(const Tick& tick, std::uint64_t number, Span<char> lent);
  std::string_view message() const { return message_.data; }
  std::string_view attachment() const { return attachment_.bytes(); }

 private:
  struct Column {
    /// A leaf's key, or the info's.
    std::string_view key;
    TensorView tensor;
    /// Of info: empty if every row has the key.
    std::string_view present;
  };

  /// A batch of rows, or a reset.
  struct Event {
    std::size_t table = 0;
    bool is_reset = false;
    bool is_early = false;
    std::vector<std::uint32_t> ids;
    std::string_view rewards;
    std::string_view completions;
    std::vector<Column> leaves;
    std::vector<Column> masks;
    std::vector<Column> info;
  };

  bool read_events(const Tick& tick);
  bool read_event(WireReader message, Event& event) const;
  bool read_batch(WireReader message, Event& event) const;
  bool read_arena_batch(WireReader message, Event& event) const;
  bool read_agents_reset(WireReader message, Event& event) const;
  Column read_leaf(WireReader message) const;
  bool read_info(WireReader message, Event& event) const;
  bool place_events();
  void mark(const Event& event);
  void add_block(Event& event);
  void describe_info();

  const Plan& plan_;
  /// The attachment of the tick in hand.
  std::string_view source_;
  std::vector<Event> events_;
  std::vector<std::string> statuses_;
  std::vector<std::string_view> parts_;
  WireWriter message_;
  Attachment attachment_;
};

}  // namespace envbridge::detail
