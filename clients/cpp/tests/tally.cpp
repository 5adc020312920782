// The world of tests/test_clients_agree.py, which describes it.
#include <array>

#include "programs.h"

namespace testing {
namespace {

class Tally final : public envbridge::Simulator {
 public:
  Tally() {
    capacity = 6;
    observation_space = envbridge::Space::box(-1, 1000, {2});
    action_space = envbridge::Space::discrete(4);
    arena_count = 2;
    roster = {{"red_0", "agent", "red"}, {"blue_0", "agent", "blue"}};
    step_duration = 1.0 / 60;
  }

  void reset(int agent, envbridge::Seed /*seed*/, const envbridge::Value& /*options*/) override { at(agent) = {}; }
  void act(int agent, const envbridge::Actions& action) override {
    at(agent).action = static_cast<int>(action.choice());
    at(agent).busy_until = at(agent).age + (at(agent).action == 3 ? 3 : 1);
  }
  double reward(int agent) override { return at(agent).action + 1; }
  envbridge::Completion completion(int agent) override { return ended(at(agent).action == 2); }
  bool deciding(int agent) override { return at(agent).age >= at(agent).busy_until; }
  void observe(int agent, envbridge::Writer& observation) override {
    observation.write({at(agent).action, at(agent).age});
  }

  void reset_arena(int arena, envbridge::Seed /*seed*/, const envbridge::Value& /*options*/) override {
    age_of(arena) = 0;
  }
  envbridge::Completion arena_completion(int arena) override { return ended(age_of(arena) >= 6); }
  void team_rewards(int arena, envbridge::Span<double> rewards) override { rewards[0] = age_of(arena); }

  void move() {
    for (Agent& agent : agents_) ++agent.age;
    for (int& age : arena_ages_) ++age;
  }

 private:
  struct Agent {
    int action = -1;
    int age = 0;
    int busy_until = 0;
  };

  static envbridge::Completion ended(bool has_ended) {
    return has_ended ? envbridge::Completion::kTerminated : envbridge::Completion::kRunning;
  }
  Agent& at(int agent) { return agents_.at(static_cast<std::size_t>(agent)); }
  int& age_of(int arena) { return arena_ages_.at(static_cast<std::size_t>(arena)); }

  std::array<Agent, 6> agents_{};
  std::array<int, 2> arena_ages_{};
};

}  // namespace

int tally(const Arguments& arguments) {
  Tally world;
  return serve(world, arguments, [&world](envbridge::Client& client) {
    world.move();
    client.advanced();
  });
}

}  // namespace testing
