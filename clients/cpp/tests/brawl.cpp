// Every part of the lifecycle at once, decided by a hash. tests/support/brawl.py is the same world in Python.
#include <array>

#include "programs.h"

namespace testing {
namespace {

using envbridge::Completion;

std::uint32_t mix(std::uint64_t first, std::uint64_t second) {
  return static_cast<std::uint32_t>(((first % 65521 + 1) * 2654435761U + second * 40503) >> 7) % 65521;
}

class Fighters final : public envbridge::Behavior {
 public:
  Fighters(const char* kind, int slots, int seated, const std::uint32_t& luck) : seated_slots_(seated), luck_(luck) {
    behavior_name = kind;
    capacity = slots;
    initial_agents = slots - 1;
    observation_space = envbridge::Space::box(0, 65536, {3}, envbridge::Dtype::kFloat64);
    action_space = envbridge::Space::discrete(3);
    has_masks = true;
  }

  void reset(int agent, envbridge::Seed seed, const envbridge::Value& /*options*/) override {
    state(agent) = mix(seed.value_or(luck_), static_cast<unsigned>(agent));
    if (is_traced) print("reset " + behavior_name + " " + std::to_string(agent));
    if (agent == 0 && escort != nullptr && !escort->has_agent(2)) escort->add_agent(2);
  }
  void act(int agent, const envbridge::Actions& action) override {
    if (is_traced) print("act " + behavior_name + " " + std::to_string(agent) + " " + std::to_string(action.choice()));
    state(agent) = mix(state(agent), static_cast<std::uint64_t>(action.choice()));
    if (state(agent) % 31 == 0) strike(agent);
  }
  double reward(int agent) override {
    if (state(agent) % 41 == 0) remove_agent(agent);
    if (state(agent) % 37 == 0) strike(agent);
    return state(agent) % 7 * 0.25;
  }
  Completion completion(int agent) override {
    if (state(agent) % 43 == 0) strike(agent);
    if (state(agent) % 13 == 0) return state(agent) % 2 == 0 ? Completion::kTerminated : Completion::kBoth;
    return state(agent) % 29 == 0 ? Completion::kTruncated : Completion::kRunning;
  }
  void observe(int agent, envbridge::Writer& observation) override {
    observation.write(state(agent));
    observation.write({episode_time(agent), last_reward(agent).value_or(9)});
  }
  void mask(int agent, envbridge::Writer& allowed) override {
    allowed.write({true, state(agent) % 2 == 0, state(agent) % 3 == 0});
  }
  bool deciding(int agent) override { return state(agent) % 4 != 0; }
  void player_action(int agent, envbridge::Writer& action) override { action.write(state(agent) % 2 == 0 ? 1 : 0); }
  bool is_player(int agent) override { return agent == player; }
  void info(int agent, const envbridge::Info& row) override {
    if (state(agent) % 5 == 0) row.set("fifth", state(agent) / 5);
  }

  void move() {
    for (int agent = 0; agent < capacity; ++agent) {
      const std::uint32_t roll = mix(luck_, static_cast<unsigned>(agent + capacity)) % 100;
      if (!has_agent(agent)) {
        if (roll < 30) add_agent(agent);
      } else if (roll < 3) {
        remove_agent(agent, static_cast<Completion>(roll), 0.5);
      } else if (roll < 6 && agent >= seated_slots_) {
        restart_agent(agent);
      } else {
        state(agent) = mix(state(agent), 7);
      }
    }
  }

  Fighters* escort = nullptr;
  /// Whether it prints each reset and action.
  bool is_traced = false;
  int player = -1;

 private:
  void strike(int agent) {
    if (const int next = (agent + 1) % capacity; has_agent(next)) remove_agent(next, Completion::kTerminated, -1);
  }
  std::uint32_t& state(int agent) { return states_.at(static_cast<std::size_t>(agent)); }

  std::array<std::uint32_t, 9> states_{};
  int seated_slots_;
  const std::uint32_t& luck_;
};

class Brawl final : public envbridge::Simulator {
 public:
  explicit Brawl(const Arguments& arguments) {
    name = "brawl";
    behaviors = {&knights_, &archers_};
    knights_.escort = &archers_;
    arena_count = 2;
    roster = {{"left", "knight", "red"}, {"right", "knight", "blue"}, {"tower", "archer", "red"}};
    state_space = envbridge::Space::box(0, 65536, {1}, envbridge::Dtype::kInt32);
    parameters = {{"prize", 1, 0, 10}};
    step_duration = arguments.number("no_duration") != 0 ? 0 : 0.25;
    max_episode_steps = 9;
    max_episode_seconds = arguments.number("seconds");
    settling_steps = arguments.number("settling");
    has_player = arguments.number("has_player") != 0;
    knights_.is_traced = archers_.is_traced = arguments.number("trace") != 0;
    if (!arguments.text("player").empty()) knights_.player = arguments.number("player");
  }

  void reset_world(envbridge::Seed seed, const envbridge::Value& /*options*/) override {
    luck_ = mix(seed.value_or(luck_), 1);
    time_ = 0;
  }
  void reset_arena(int arena, envbridge::Seed seed, const envbridge::Value& /*options*/) override {
    score(arena) = mix(seed.value_or(luck_), static_cast<unsigned>(arena));
    if (score(arena) % 3 == 0) archers_.remove_agent(arena);
  }
  Completion arena_completion(int arena) override {
    return score(arena) % 11 == 0 ? Completion::kTerminated : Completion::kRunning;
  }
  void arena_state(int arena, envbridge::Writer& state) override { state.write(score(arena)); }
  void team_rewards(int arena, envbridge::Span<double> rewards) override {
    rewards[score(arena) % 2] = parameter("prize").number();
  }
  void arena_info(int arena, const envbridge::Info& row) override {
    if (score(arena) % 5 == 0) row.set("leader", score(arena) % 2 == 0 ? "red" : "blue");
  }

  void move() {
    luck_ = mix(luck_, ++time_);
    for (std::uint32_t& one : scores_) one = mix(one, luck_);
    knights_.move();
    archers_.move();
  }

 private:
  std::uint32_t& score(int arena) { return scores_.at(static_cast<std::size_t>(arena)); }

  std::uint32_t luck_ = 0, time_ = 0;
  std::array<std::uint32_t, 2> scores_{};
  Fighters knights_{"knight", 9, 4, luck_}, archers_{"archer", 3, 2, luck_};
};

}  // namespace

int brawl(const Arguments& arguments) {
  Brawl world(arguments);
  return serve(world, arguments, [&world](envbridge::Client& client) {
    world.move();
    client.advanced(0.25);
  });
}

}  // namespace testing
