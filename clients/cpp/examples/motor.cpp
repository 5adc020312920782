// Real time: a motor on a 50 Hz control loop that never waits for the trainer, and stops when its action is too old.
#include <algorithm>
#include <chrono>
#include <cmath>
#include <csignal>
#include <thread>

#include "envbridge/envbridge.h"

namespace {

constexpr std::chrono::milliseconds kPeriod(20);
volatile std::sig_atomic_t is_interrupted = 0;

/// Turn the shaft to an angle of 1.
class Motor final : public envbridge::Simulator {
 public:
  Motor() {
    name = "motor";
    observation_space = envbridge::Space::box(-envbridge::kInfinity, envbridge::kInfinity, {2});
    action_space = envbridge::Space::box(-1, 1, {1});
    step_duration = std::chrono::duration<double>(kPeriod).count();
    max_episode_steps = 100;
    action_timeout = 0.25;
  }

  void reset(int /*agent*/, envbridge::Seed /*seed*/, const envbridge::Value& /*options*/) override {
    angle_ = speed_ = 0;
  }
  void observe(int /*agent*/, envbridge::Writer& observation) override { observation.write({angle_, speed_}); }
  void act(int /*agent*/, const envbridge::Actions& action) override { torque_ = limited(action); }
  double reward(int /*agent*/) override { return -std::fabs(angle_ - 1) * step_duration; }
  envbridge::Completion completion(int /*agent*/) override { return envbridge::Completion::kRunning; }
  void applied_action(int /*agent*/, const envbridge::Actions& given, envbridge::Writer& applied) override {
    applied.write(limited(given));
  }
  void safe_stop() override { torque_ = 0; }

  /// A real robot would write to its drive and read its encoder here.
  void exchange_with_drive() {
    speed_ += (10 * torque_ - 2 * speed_) * step_duration;
    angle_ += speed_ * step_duration;
  }

 private:
  static double limited(const envbridge::Actions& action) { return std::clamp(action.values<float>()[0], -1.0F, 1.0F); }

  double angle_ = 0, speed_ = 0, torque_ = 0;
};

}  // namespace

int main() {
  const auto interrupt = [](int) { is_interrupted = 1; };
  for (const int number : {SIGINT, SIGTERM}) static_cast<void>(std::signal(number, interrupt));
#ifdef SIGHUP
  static_cast<void>(std::signal(SIGHUP, interrupt));
#endif
  Motor motor;
  envbridge::Client client(motor);
  auto due = std::chrono::steady_clock::now();
  while (is_interrupted == 0 && client.poll() != envbridge::Next::kStop) {
    motor.exchange_with_drive();
    client.advanced();
    std::this_thread::sleep_until(due += kPeriod);
  }
  client.close("interrupted");
  motor.exchange_with_drive();
  return client.failed() ? 1 : 0;
}
