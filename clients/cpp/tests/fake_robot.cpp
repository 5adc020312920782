// A real-time simulator on a fake clock, which moves only when a line on stdin says so.
//
// A line is a number of cycles, or an event: "fall", "win", "stuck", "free", "churn" or "nan". Each is answered with
// "SPEED STOPS EARNED CONNECTED". With arena=1 the robot has a partner, and they share an arena.
// With own_keys=1 its info has keys that the bridge uses too. Its player always asks for a speed of 0.75.
#ifndef _WIN32

#include <poll.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdio>
#include <cstdlib>

#include "programs.h"

namespace testing {
namespace {

constexpr double kCycle = 1.0 / 64;

class Robot final : public envbridge::Simulator {
 public:
  Robot(bool has_arena, bool has_own_keys) : has_own_keys_(has_own_keys) {
    has_player = true;
    capacity = has_arena ? 2 : 1;
    observation_space = envbridge::Space::box(0, envbridge::kInfinity, {1});
    action_space = envbridge::Space::box(-1, 1, {1});
    step_duration = kCycle;
    action_timeout = 8 * kCycle;
    parameters = {{"gain", 1.0}};
    arena_count = has_arena ? 1 : 0;
    if (has_arena) roster = {{"robot"}, {"partner"}};
  }

  void reset(int /*agent*/, envbridge::Seed /*seed*/, const envbridge::Value& /*options*/) override {
    has_fallen_ = false;
  }
  void observe(int /*agent*/, envbridge::Writer& observation) override { observation.write(cycles); }
  void act(int /*agent*/, const envbridge::Actions& action) override { speed_ = action.values<float>()[0]; }
  double reward(int agent) override {
    earned_ += agent == 0 ? cycles : 0;
    return is_broken_ ? std::nan("") : cycles;
  }
  envbridge::Completion completion(int agent) override {
    return has_fallen_ && agent == 0 ? envbridge::Completion::kTerminated : envbridge::Completion::kRunning;
  }
  void player_action(int /*agent*/, envbridge::Writer& action) override { action.write(0.75); }
  void info(int /*agent*/, const envbridge::Info& row) override {
    if (!has_own_keys_) return;
    for (const char* key : {"end_reason", "action_age", "missed_ticks", "bridge_missed_ticks"}) row.set(key, key);
  }
  void arena_info(int arena, const envbridge::Info& row) override { info(arena, row); }
  void safe_stop() override {
    speed_ = 0;
    ++stops_;
  }
  bool is_ready() override { return !is_stuck_; }
  void reset_arena(int /*arena*/, envbridge::Seed /*seed*/, const envbridge::Value& /*options*/) override {}
  envbridge::Completion arena_completion(int /*arena*/) override {
    return has_won_ ? envbridge::Completion::kTerminated : envbridge::Completion::kRunning;
  }
  void team_rewards(int /*arena*/, envbridge::Span<double> rewards) override { rewards[0] = 1; }

  void obey(const std::string& line, envbridge::Client& client) {
    has_fallen_ |= line == "fall\n";
    has_won_ |= line == "win\n";
    is_broken_ |= line == "nan\n";
    churns_ ^= line == "churn\n";
    is_stuck_ = line == "stuck\n" || (is_stuck_ && line != "free\n");
    for (auto left = std::strtol(line.c_str(), nullptr, 10); client.poll() != envbridge::Next::kStop && left > 0;
         --left) {
      ++cycles;
      if (churns_) remove_agent(capacity - 1, envbridge::Completion::kTerminated);
      if (churns_) add_agent(capacity - 1);
      client.advanced();
    }
    print(std::to_string(speed_) + " " + std::to_string(stops_) + " " + std::to_string(earned_) +
          (client.lane().empty() ? " 0" : " 1"));
  }

  int cycles = 0;

 private:
  bool has_own_keys_;
  float speed_ = 0;
  int stops_ = 0, earned_ = 0;
  bool has_fallen_ = false, has_won_ = false, is_stuck_ = false, churns_ = false, is_broken_ = false;
};

}  // namespace

int fake_robot(const Arguments& arguments) {
  Robot robot(arguments.number("arena") != 0, arguments.number("own_keys") != 0);
  envbridge::Options options = arguments.options();
  options.clock = [&robot] { return robot.cycles * kCycle; };
  envbridge::Client client(robot, options);
  std::array<char, 32> line{};
  while (client.poll() != envbridge::Next::kStop) {
    if (pollfd input{0, POLLIN, 0}; poll(&input, 1, 2) <= 0) continue;
    if (std::fgets(line.data(), line.size(), stdin) == nullptr) break;
    robot.obey(line.data(), client);
  }
  return report_end(client);
}

}  // namespace testing

#endif
