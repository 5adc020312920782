// Lists of entities. At the age of t, agent a sees (a + t) % 4 bees. fault= names a mistake to make at the age of 1.
#include "programs.h"

namespace testing {
namespace {

class Swarm final : public envbridge::Simulator {
 public:
  explicit Swarm(const Arguments& arguments)
      : mistake_(arguments.text("fault")), is_batched_(arguments.number("batch") != 0) {
    using envbridge::Space;
    capacity = 3;
    arena_count = 1;
    roster = {{"keeper"}};
    const Space bee = Space::dict({{"place", Space::box_between({-9, 1}, {99, 99})}, {"kind", Space::discrete(3, 1)}});
    const Space marks = Space::entity_list(Space::multi_binary({2}), 2);
    Space bees = Space::entity_list(bee, mistake_ == "no_room" ? 0 : 3);
    if (mistake_ == "nested") bees = Space::entity_list(marks, 3);
    if (mistake_ == "text") bees = Space::entity_list(Space::text(0, 5), 3);
    observation_space = Space::dict({{"bees", bees}, {"age", Space::box(0, 1e6, {})}});
    action_space = mistake_ == "action" ? marks : Space::discrete(2);
    state_space = marks;
  }

  void reset(int /*agent*/, envbridge::Seed /*seed*/, const envbridge::Value& /*options*/) override {}
  void act(int /*agent*/, const envbridge::Actions& /*action*/) override {}
  double reward(int /*agent*/) override { return 0; }
  envbridge::Completion completion(int /*agent*/) override { return envbridge::Completion::kRunning; }

  void observe(int agent, envbridge::Writer& out) override {
    out.write("age", age);
    const int count = makes("long") ? 40 : (agent + age) % 4;
    for (int bee = 0; bee < count; ++bee) {
      out.write("bees/items/place", {agent, 10 * age + bee + 1});
      out.write("bees/items/kind", 1 + (bee + age) % 3);
    }
    if (makes("uneven")) out.write("bees/items/kind", 1);
    if (makes("half")) out.write("bees/items/place", 1);
    if (makes("length")) out.write("bees/length", count);
    if (makes("key")) out.end_list("age");
  }

  void observe_batch(envbridge::Ids agents, envbridge::Writer& out) override {
    if (!is_batched_) return Simulator::observe_batch(agents, out);
    for (const int agent : agents) {
      observe(agent, out);
      if (!makes("unended")) out.end_list("bees");
    }
  }

  void reset_arena(int /*arena*/, envbridge::Seed /*seed*/, const envbridge::Value& /*options*/) override {}
  envbridge::Completion arena_completion(int /*arena*/) override { return envbridge::Completion::kRunning; }
  void arena_state(int /*arena*/, envbridge::Writer& state) override {
    for (int mark = 0; mark < age % 3; ++mark) state.write("items", {1, mark});
  }
  void reset_world(envbridge::Seed /*seed*/, const envbridge::Value& /*options*/) override { age = 0; }

  int age = 0;

 private:
  bool makes(const char* mistake) const { return age == 1 && mistake_ == mistake; }

  std::string mistake_;
  bool is_batched_;
};

}  // namespace

int swarm(const Arguments& arguments) {
  Swarm world(arguments);
  return serve(world, arguments, [&world](envbridge::Client& client) {
    ++world.age;
    client.advanced();
  });
}

}  // namespace testing
