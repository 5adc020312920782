#include "envbridge/simulator.h"

#include "column_filler.h"
#include "text.h"

namespace envbridge {

void Simulator::reset_world(Seed /*seed*/, const Value& /*options*/) {}

void Simulator::on_parameters(const Value& /*changed*/) {}

void Simulator::on_release() {}

void Simulator::safe_stop() {
  if (action_timeout) fail("a simulator with an action_timeout must override safe_stop");
}

bool Simulator::is_ready() { return true; }

std::vector<Value> Simulator::render(std::string_view /*mode*/) {
  fail("a simulator with render_modes must override render");
  return {};
}

void Simulator::reset_arena(int /*arena*/, Seed /*seed*/, const Value& /*options*/) {
  fail("a simulator with arenas must override reset_arena or reset_arena_batch");
}

Completion Simulator::arena_completion(int /*arena*/) {
  fail("a simulator with arenas must override arena_completion or arena_completion_batch");
  return Completion::kRunning;
}

void Simulator::arena_state(int /*arena*/, Writer& /*state*/) {
  fail("a simulator with a state_space must override arena_state or arena_state_batch");
}

void Simulator::team_rewards(int /*arena*/, Span<double> /*rewards*/) {}

void Simulator::arena_info(int /*arena*/, const Info& /*row*/) {}

void Simulator::reset_arena_batch(Ids arenas, Span<const Seed> seeds, const Value& options) {
  for (std::size_t row = 0; row < arenas.size(); ++row) reset_arena(arenas[row], seeds[row], options);
}

void Simulator::arena_completion_batch(Ids arenas, Span<Completion> completions) {
  for (std::size_t row = 0; row < arenas.size(); ++row) completions[row] = arena_completion(arenas[row]);
}

void Simulator::arena_state_batch(Ids arenas, Writer& states) {
  for (const int arena : arenas) {
    arena_state(arena, states);
    states.filler_.end_row("arena", arena);
  }
}

void Simulator::team_rewards_batch(Ids arenas, Span<double> rewards) {
  for (std::size_t row = 0; row < arenas.size(); ++row) {
    const std::size_t teams = rewards.size() / arenas.size();
    team_rewards(arenas[row], {&rewards[row * teams], teams});
  }
}

void Simulator::arena_info_batch(Ids arenas, const Info& rows) {
  for (std::size_t row = 0; row < arenas.size(); ++row) arena_info(arenas[row], rows[row]);
}

Value Simulator::parameter(std::string_view parameter_name) const {
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    if (parameters[i].name != parameter_name) continue;
    const bool was_set = i < parameter_values_.size() && !parameter_values_[i].is_null();
    return was_set ? parameter_values_[i] : parameters[i].default_value;
  }
  fail(detail::join({"there is no parameter '", parameter_name, "'; declare it in `parameters`"}));
  return {};
}

void Simulator::set_parameters(const Value& changed) {
  parameter_values_.resize(parameters.size());
  for (const auto& [key, value] : changed.fields()) {
    if (parameter(key).kind() != value.kind()) {
      return fail(detail::join({"the parameter '", detail::printable(key), "' was set to a value of another kind"}));
    }
    for (std::size_t i = 0; i < parameters.size(); ++i) {
      if (parameters[i].name == key) parameter_values_[i] = value;
    }
  }
  on_parameters(changed);
}

}  // namespace envbridge
