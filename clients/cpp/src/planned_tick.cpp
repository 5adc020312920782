#include <algorithm>
#include <functional>
#include <numeric>

#include "planned.h"
#include "schema.h"

namespace envbridge::detail {
namespace {

// The bits of a status. The lowest two are the completion of the late row.
constexpr unsigned kNoLateRow = 4;
constexpr unsigned kWasReset = 8;
constexpr unsigned kHasEarlyRow = 16;
constexpr unsigned kEarlyCompletionShift = 5;

void copy_ids(std::string_view bytes, std::vector<std::uint32_t>& ids) {
  ids.resize(bytes.size() / sizeof(std::uint32_t));
  std::copy(bytes.begin(), bytes.end(), reinterpret_cast<char*>(ids.data()));
}

void append_ids(WireReader& message, std::vector<std::uint32_t>& ids) {
  for (const std::uint64_t id : message.varints()) ids.push_back(static_cast<std::uint32_t>(id));
}

bool is_ascending(const std::vector<std::uint32_t>& ids) {
  return std::adjacent_find(ids.begin(), ids.end(), std::greater_equal<>()) == ids.end();
}

}  // namespace

bool PlannedTickWriter::write(const Tick& tick, std::uint64_t number, Span<char> lent) {
  if (!read_events(tick) || !place_events()) return false;
  statuses_.resize(plan_.tables.size());
  for (std::size_t table = 0; table < statuses_.size(); ++table)
    statuses_[table].assign(plan_.tables[table].size, static_cast<char>(kNoLateRow));
  parts_ = {as_bytes(&number, sizeof number), as_bytes(&tick.elapsed, sizeof tick.elapsed)};
  parts_.insert(parts_.end(), statuses_.begin(), statuses_.end());
  for (Event& event : events_) {
    mark(event);
    add_block(event);
  }
  describe_info();

  std::size_t size = 0;
  for (const std::string_view part : parts_) size += part.size();
  attachment_.clear(lent);
  char* next = attachment_.at(attachment_.allocate(size));
  for (const std::string_view part : parts_) next = std::copy(part.begin(), part.end(), next);
  return true;
}

// Each of the readers gives false for anything that it does not know, so that nothing new is ever dropped.

bool PlannedTickWriter::read_events(const Tick& tick) {
  source_ = tick.attachment.bytes();
  events_.clear();
  std::string problem;
  for (WireReader fields(tick.events.data, problem); fields.next();) {
    Event& event = events_.emplace_back();
    if (!read_event(fields.message(), event) || !is_ascending(event.ids)) return false;
  }
  return problem.empty();
}

bool PlannedTickWriter::read_event(WireReader message, Event& event) const {
  if (!message.next()) return false;
  if (message.field() == schema::event::kBatch) return read_batch(message.message(), event);
  if (message.field() == schema::event::kArenaBatch) return read_arena_batch(message.message(), event);
  event.is_reset = true;
  if (message.field() == schema::event::kAgentsReset) return read_agents_reset(message.message(), event);
  if (message.field() != schema::event::kArenasReset) return false;
  for (WireReader reset = message.message(); reset.next();) {
    if (reset.field() != schema::arenas_reset::kIds) return false;
    append_ids(reset, event.ids);
  }
  return true;
}

bool PlannedTickWriter::read_batch(WireReader message, Event& event) const {
  namespace field = schema::batch;
  while (message.next()) {
    switch (message.field()) {
      case field::kBehavior:
        event.table = plan_.first_behavior + static_cast<std::size_t>(message.varint());
        break;
      case field::kCount:
        // These stand unless the batch has ids, which come later.
        event.ids.resize(static_cast<std::size_t>(message.varint()));
        std::iota(event.ids.begin(), event.ids.end(), 0U);
        break;
      case field::kIds:
        copy_ids(read_tensor(message.message(), source_).bytes, event.ids);
        break;
      case field::kRewards:
        event.rewards = read_tensor(message.message(), source_).bytes;
        break;
      case field::kCompletions:
        event.completions = read_tensor(message.message(), source_).bytes;
        break;
      case field::kObservations:
        event.leaves.push_back(read_leaf(message.message()));
        break;
      case field::kMasks:
        event.masks.push_back(read_leaf(message.message()));
        break;
      default:
        if (message.field() != field::kInfo || !read_info(message.message(), event)) return false;
    }
  }
  return true;
}

bool PlannedTickWriter::read_arena_batch(WireReader message, Event& event) const {
  namespace field = schema::arena_batch;
  while (message.next()) {
    switch (message.field()) {
      case field::kCount:
        break;
      case field::kIds:
        copy_ids(read_tensor(message.message(), source_).bytes, event.ids);
        break;
      case field::kTeamRewards:
        event.rewards = read_tensor(message.message(), source_).bytes;
        break;
      case field::kCompletions:
        event.completions = read_tensor(message.message(), source_).bytes;
        break;
      case field::kStates:
        event.leaves.push_back(read_leaf(message.message()));
        break;
      default:
        if (message.field() != field::kInfo || !read_info(message.message(), event)) return false;
    }
  }
  return true;
}

bool PlannedTickWriter::read_agents_reset(WireReader message, Event& event) const {
  namespace field = schema::agents_reset;
  while (message.next()) {
    if (message.field() == field::kBehavior) {
      event.table = plan_.first_behavior + static_cast<std::size_t>(message.varint());
    } else if (message.field() == field::kIds) {
      append_ids(message, event.ids);
    } else if (message.field() != field::kRewards || message.real() != 0) {
      return false;
    }
  }
  return true;
}

PlannedTickWriter::Column PlannedTickWriter::read_leaf(WireReader message) const {
  Column column;
  while (message.next()) {
    if (message.field() == schema::column::kKey) column.key = message.bytes();
    if (message.field() == schema::column::kTensor) column.tensor = read_tensor(message.message(), source_);
  }
  return column;
}

bool PlannedTickWriter::read_info(WireReader message, Event& event) const {
  namespace field = schema::info_column;
  Column& column = event.info.emplace_back();
  while (message.next()) {
    if (message.field() == field::kPath) {
      column.key = message.bytes();
    } else if (message.field() == field::kTensor) {
      column.tensor = read_tensor(message.message(), source_);
    } else if (message.field() == field::kPresent) {
      column.present = read_tensor(message.message(), source_).bytes;
    } else {
      return false;
    }
  }
  return !column.tensor.shape.empty();
}

/// A planned tick stands for events in one order: early rows, resets, late rows, with the tables in turn in each.
/// Going backwards, each event takes the latest place that is still free.
bool PlannedTickWriter::place_events() {
  const std::size_t tables = plan_.tables.size();
  std::size_t taken = 3 * tables;
  for (auto event = events_.rbegin(); event != events_.rend(); ++event) {
    std::size_t place = (event->is_reset ? tables : 2 * tables) + event->table;
    event->is_early = !event->is_reset && place >= taken;
    if (event->is_early) place = event->table;
    if (place >= taken) return false;
    taken = place;
  }
  return true;
}

void PlannedTickWriter::mark(const Event& event) {
  char* statuses = statuses_[event.table].data();
  for (std::size_t row = 0; row < event.ids.size(); ++row) {
    unsigned status = static_cast<std::uint8_t>(statuses[event.ids[row]]);
    const unsigned completion = event.is_reset ? 0U : static_cast<std::uint8_t>(event.completions[row]);
    if (event.is_reset) {
      status |= kWasReset;
    } else if (event.is_early) {
      status |= kHasEarlyRow | completion << kEarlyCompletionShift;
    } else {
      status = (status & ~kNoLateRow) | completion;
    }
    statuses[event.ids[row]] = static_cast<char>(status);
  }
}

void PlannedTickWriter::add_block(Event& event) {
  parts_.push_back(event.rewards);
  for (std::vector<Column>* columns : {&event.leaves, &event.masks}) {
    std::sort(columns->begin(), columns->end(), [](const Column& a, const Column& b) { return a.key < b.key; });
    for (const Column& column : *columns) parts_.push_back(column.tensor.bytes);
  }
  for (const Column& column : event.info) {
    parts_.push_back(column.tensor.bytes);
    parts_.push_back(column.present);
  }
}

/// With no info, the message is empty.
void PlannedTickWriter::describe_info() {
  namespace field = schema::planned_info;
  WireWriter layout;
  for (const Event& event : events_) {
    for (const Column& column : event.info) {
      const WireWriter::Nested nested(layout, schema::info_layout::kColumns);
      layout.varint(field::kBlock, event.table + (event.is_early ? 0 : plan_.tables.size()));
      layout.bytes(field::kPath, column.key);
      layout.varint(field::kDtype, static_cast<std::uint64_t>(column.tensor.dtype));
      const Shape& shape = column.tensor.shape;
      for (std::size_t axis = 1; axis < shape.size(); ++axis) layout.varint(field::kShape, shape[axis]);
      layout.varint(field::kHasPresent, column.present.empty() ? 0 : 1);
    }
  }
  message_.data.clear();
  if (!layout.data.empty()) message_.bytes(schema::exchange_request::kInfoLayout, layout.data);
}

}  // namespace envbridge::detail
