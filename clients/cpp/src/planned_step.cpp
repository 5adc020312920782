#include <algorithm>
#include <utility>

#include "planned.h"
#include "text.h"

namespace envbridge::detail {
namespace {

constexpr unsigned kOrderAct = 1;
constexpr unsigned kOrderReset = 2;
constexpr unsigned kOrderTruncate = 4;
constexpr unsigned kOrderSeeded = 8;

}  // namespace

std::string_view PlannedStepReader::take(std::uint64_t size, std::string& problem) {
  if (size > rest_.size()) {
    blame(problem, {"a planned step is shorter than its orders need"});
    rest_ = {};
  }
  const std::string_view taken = rest_.substr(0, static_cast<std::size_t>(size));
  rest_.remove_prefix(taken.size());
  return taken;
}

template <class T>
T PlannedStepReader::take_number(std::string& problem) {
  T number = 0;
  const std::string_view bytes = take(sizeof number, problem);
  std::copy(bytes.begin(), bytes.end(), reinterpret_cast<char*>(&number));
  return number;
}

Response PlannedStepReader::read(std::string_view attachment, std::string& problem) {
  rest_ = attachment;
  Response step;
  step.kind = Response::Kind::kStep;
  step.number = take_number<std::uint64_t>(problem);
  step.restart = take_number<std::uint8_t>(problem) != 0;
  if (take_number<std::uint8_t>(problem) != 0)
    blame(problem, {"it changed the actions' dtype, which this client did not offer"});
  std::vector<std::string_view> orders;
  orders.reserve(plan_.tables.size());
  for (const Plan::Table& table : plan_.tables) orders.push_back(take(table.size, problem));
  for (std::size_t table = 0; table < orders.size(); ++table) read_orders(table, orders[table], step, problem);
  for (std::size_t table = plan_.first_behavior; table < orders.size(); ++table) read_actions(table, step, problem);
  if (!rest_.empty()) blame(problem, {"a planned step is longer than its orders need"});
  return step;
}

/// Takes the table's seeds too.
void PlannedStepReader::read_orders(std::size_t table, std::string_view orders, Response& step, std::string& problem) {
  std::vector<std::uint32_t>& acting = acting_[table];
  acting.clear();
  Chosen reset;
  Chosen truncate;
  for (std::uint32_t id = 0; id < orders.size(); ++id) {
    const auto order = static_cast<std::uint8_t>(orders[id]);
    if ((order & kOrderAct) != 0) acting.push_back(id);
    if (order == kOrderAct) continue;
    const std::int64_t seed = (order & kOrderSeeded) != 0 ? take_number<std::int64_t>(problem) : -1;
    if ((order & kOrderReset) != 0)
      reset.add(static_cast<int>(id), seed < 0 ? Seed() : static_cast<std::uint64_t>(seed));
    if ((order & kOrderTruncate) != 0) truncate.add(static_cast<int>(id));
  }
  if (table < plan_.first_behavior) {
    if (!acting.empty()) blame(problem, {"it sent an action for an arena"});
    step.reset.arenas = std::move(reset);
    step.truncate.arenas = std::move(truncate);
    return;
  }
  reset.behavior = table - plan_.first_behavior;
  truncate.behavior = reset.behavior;
  if (!reset.ids.empty()) step.reset.agents.push_back(std::move(reset));
  if (!truncate.ids.empty()) step.truncate.agents.push_back(std::move(truncate));
}

void PlannedStepReader::read_actions(std::size_t table, Response& step, std::string& problem) {
  const std::vector<std::uint32_t>& acting = acting_[table];
  if (acting.empty()) return;
  ActionBatch& batch = step.actions.emplace_back();
  batch.behavior = table - plan_.first_behavior;
  batch.count = static_cast<std::uint32_t>(acting.size());
  if (acting.size() < plan_.tables[table].size)
    batch.ids = TensorView{Dtype::kUint32, {batch.count}, as_bytes(acting), {}};
  for (const Leaf& leaf : plan_.tables[table].actions) {
    TensorView tensor{leaf.dtype, {batch.count}, take(std::uint64_t{batch.count} * leaf.row_bytes(), problem), {}};
    tensor.shape.insert(tensor.shape.end(), leaf.shape.begin(), leaf.shape.end());
    batch.columns.push_back({leaf.pointer, std::move(tensor)});
  }
}

}  // namespace envbridge::detail
