// Which of a BehaviorRunner's agents report, and their rows.
#include <algorithm>
#include <cstring>
#include <utility>

#include "behavior_runner.h"
#include "schema.h"

namespace envbridge::detail {
namespace {

bool may_end(const Slot& slot) {
  return slot.completion != Completion::kRunning || slot.imposed != Completion::kRunning;
}

/// Otherwise a truncated agent's last action runs until it would next decide.
bool ends_now(const Slot& slot) {
  return slot.completion != Completion::kRunning || (slot.imposed != Completion::kRunning && slot.cut_short);
}

}  // namespace

void BehaviorRunner::report(Rows rows) {
  flush();
  bool any_ends = rows == Rows::kFinal;
  if (rows == Rows::kFinalAndDeciding) {
    select([&any_ends](const Slot& slot) {
      any_ends |= may_end(slot);
      return slot.live;
    });
  } else if (rows == Rows::kFinal) {
    select([](const Slot& slot) { return slot.live && may_end(slot); });
  } else {
    select([](const Slot& slot) { return slot.unseen; });
  }
  keep_deciding(any_ends);
  if (!ids_.empty()) write_batch();
  flush();
}

/// Drops the agents that neither end nor want an action.
void BehaviorRunner::keep_deciding(bool any_ends) {
  const auto is_ending = [this, any_ends](int agent) { return any_ends && ends_now(population_[agent]); };
  if (any_ends) {
    undecided_ = ids_;
    undecided_.erase(std::remove_if(undecided_.begin(), undecided_.end(), is_ending), undecided_.end());
  }
  const Ids asked = any_ends ? undecided_ : ids_;
  if (asked.empty()) return;
  const Span<bool> flags(flags_.get(), asked.size());
  std::fill(flags.begin(), flags.end(), true);
  behavior_.deciding_batch(asked, flags);
  if (std::memchr(flags.data(), 0, flags.size()) == nullptr) return;
  const bool* flag = flags.data();
  std::size_t kept = 0;
  for (const int agent : ids_) {
    if (is_ending(agent) || *flag++) ids_[kept++] = agent;
  }
  ids_.resize(kept);
}

ColumnFiller BehaviorRunner::write_columns(const Layout& layout, void (Behavior::*callback)(Ids, Writer&), int field) {
  ColumnFiller filler(layout, ids_.size(), context_.tick, behavior_.fault_);
  Writer writer(filler);
  (behavior_.*callback)(ids_, writer);
  filler.finish(field);
  return filler;
}

void BehaviorRunner::write_batch() {
  namespace field = schema::batch;
  Tick& tick = context_.tick;
  const Tick::Event event(tick, schema::event::kBatch);
  tick.events.varint(field::kBehavior, index_);
  tick.events.varint(field::kCount, ids_.size());
  const ColumnFiller observations =
      write_columns(layouts_.observations, &Behavior::observe_batch, field::kObservations);
  std::optional<ColumnFiller> masks;
  if (behavior_.has_masks) masks.emplace(write_columns(layouts_.masks, &Behavior::mask_batch, field::kMasks));
  InfoTable info(ids_.size(), behavior_.fault_);
  behavior_.info_batch(ids_, info.all());
  close_rows();
  tick.write_column(field::kRewards, Dtype::kFloat64, rewards_);
  tick.write_column(field::kCompletions, Dtype::kUint8, completions_);
  if (ids_.size() < population_.slots().size()) tick.write_column(field::kIds, Dtype::kUint32, ids_);
  if (log_) {
    log_->report(ids_, completions_, context_.now, tick, info);
  } else if (context_.reports_actions) {
    local_.report(ids_, tick);
  }
  info.finish(tick, field::kInfo);
  local_.ask_policy(ids_, observations, masks ? &*masks : nullptr);
}

/// Moves what the rows' agents are owed into the columns, and opens a request or ends the episode for each.
void BehaviorRunner::close_rows() {
  rewards_.resize(ids_.size());
  completions_.resize(ids_.size());
  for (std::size_t row = 0; row < ids_.size(); ++row) {
    Slot& slot = population_[ids_[row]];
    rewards_[row] = std::exchange(slot.owed, 0);
    completions_[row] = slot.completion = combine(slot.completion, slot.imposed);
    slot.unseen = false;
    slot.asking = true;
    if (slot.completion == Completion::kRunning) continue;
    slot.end();
    slot.just_ended = true;
  }
}

Chosen BehaviorRunner::just_ended() const {
  Chosen ended;
  ended.behavior = index_;
  for (int agent = seated(); agent < population_.capacity(); ++agent) {
    if (population_[agent].just_ended) ended.add(agent);
  }
  return ended;
}

}  // namespace envbridge::detail
