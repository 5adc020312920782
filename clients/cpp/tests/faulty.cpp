// A simulator that makes one mistake, named by fault=, in its second step or in what it declares.
#include <cfloat>
#include <cmath>

#include "programs.h"

namespace testing {
namespace {

using envbridge::Space;

class Faulty final : public envbridge::Simulator {
 public:
  explicit Faulty(std::string mistake) : mistake_(std::move(mistake)) {
    capacity = mistake_ == "no_capacity" ? 0 : 2;
    if (mistake_ != "no_space")
      observation_space = Space::dict({{"place", Space::box(0, 9, {2}, envbridge::Dtype::kUint8)}});
    action_space = mistake_ == "bounds" ? Space::box_between({0, 0, 0}, {1, 1}) : Space::box(-1, 1, {2});
    if (mistake_ == "player_choice") action_space = Space::discrete(2, 1);
    has_player = mistake_.find("player") != std::string::npos;
    if (mistake_ == "roster") roster = {{"seat", "nobody"}};
    if (mistake_ == "same_names") behaviors = {this, this};
    if (mistake_ == "no_safe_stop") action_timeout = step_duration = 1;
  }

  void reset(int /*agent*/, envbridge::Seed /*seed*/, const envbridge::Value& /*options*/) override {}

  void observe(int agent, envbridge::Writer& out) override {
    if (makes("key")) out.write("/place", 1);
    if (makes("overflow")) return out.write("place", {1, 256});
    if (makes("fraction")) return out.write("place", {1, 0.5});
    if (makes("reserve")) out.reserve<double>("place", 100)[99] = 1;
    if (makes("uneven")) return out.write("place", std::vector<int>(agent == 0 ? 3 : 1));
    out.write("place", {agent, steps_});
  }

  void observe_batch(envbridge::Ids agents, envbridge::Writer& out) override {
    if (makes("short_batch")) return out.write("place", {1, 2, 3});
    if (makes("long_batch")) return out.write("place", std::vector<std::uint8_t>(100000));
    Simulator::observe_batch(agents, out);
  }

  void act(int agent, const envbridge::Actions& action) override {
    if (mistake_ == "action_type" && steps_ == 1) total_ += action.values<double>()[1];
    if (mistake_ == "no_act" && steps_ == 1) Simulator::act(agent, action);
  }

  void player_action(int agent, envbridge::Writer& action) override {
    if (mistake_ == "player_choice") return action.write(0);
    if (mistake_ == "player_nan") return action.write({0.0, std::nan("")});
    if (mistake_ == "player_short") return action.write(0);
    Simulator::player_action(agent, action);
  }

  double reward(int agent) override {
    if (agent == 1 && makes("nan")) return std::nan("");
    if (agent == 1 && makes("flt_max")) return -FLT_MAX;
    if (agent == 1 && makes("infinite")) return envbridge::kInfinity;
    return total_;
  }

  void reward_batch(envbridge::Ids agents, envbridge::Span<double> rewards) override {
    Simulator::reward_batch({agents.data(), makes("unset_reward") ? 1 : agents.size()}, rewards);
  }

  envbridge::Completion completion(int /*agent*/) override {
    if (makes("close_inside")) client_->close("the player left");
    if (makes("poll_inside")) client_->poll();
    return static_cast<envbridge::Completion>(makes("completion") ? 7 : 0);
  }

  void info(int /*agent*/, const envbridge::Info& row) override {
    if (mistake_ == "own_keys") row.set("final_obs", steps_);
    if (makes("huge_tick")) row.set("log", std::string(100000, 'x'));
    if (makes("tensor")) row.set("broken", envbridge::Tensor{envbridge::Dtype::kFloat32, {3}, {1}, {}});
  }

  void step(envbridge::Client& client) {
    client_ = &client;
    ++steps_;
    if (makes("full")) add_agent();
    if (makes("absent")) remove_agent(5);
    if (makes("last_reward")) remove_agent(0, envbridge::Completion::kTerminated, std::nan(""));
    if (makes("parameter")) parameter("gravity");
    if (makes("fail")) fail("the level did not load");
    if (makes("close")) return client.close("the player left");
    client.advanced(makes("seconds") ? -1 : 1);
    if (mistake_ == "extra_step" && steps_ == 1) client.advanced();
  }

 private:
  bool makes(const char* mistake) const { return steps_ == 2 && mistake_ == mistake; }

  std::string mistake_;
  int steps_ = 0;
  double total_ = 0;
  envbridge::Client* client_ = nullptr;
};

}  // namespace

int faulty(const Arguments& arguments) {
  Faulty world(arguments.text("fault"));
  return serve(world, arguments, [&world](envbridge::Client& client) { world.step(client); });
}

}  // namespace testing
