// Landers on Box2D: two thrusters must bring each down softly on the pad.
//
//     envbridge train --algo ars --no-center --launch "envbridge_lander 32" --steps 500000 --out lander
//     envbridge export lander lander.json
//     envbridge_lander --play lander.json
#include <box2d/box2d.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <random>
#include <string_view>
#include <vector>

#include "envbridge/envbridge.h"

namespace {

using envbridge::Completion;

constexpr float kStep = 0.05F, kGravity = 4, kPadHalfWidth = 1, kFieldHalfWidth = 8, kCeiling = 9, kLegs = 0.5F;

/// One lander in a world of its own, so that a seed decides its whole episode.
class Flight final : b2ContactListener {
 public:
  Flight(float x, float angle) {
    world_.SetContactListener(this);
    const b2BodyDef fixed;
    add_box(*world_.CreateBody(&fixed), 2 * kFieldHalfWidth, 1, {0, -1});
    b2BodyDef moving;
    moving.type = b2_dynamicBody;
    moving.position = {x, 6};
    moving.angle = angle;
    moving.linearDamping = 0.2F;
    moving.angularDamping = 2;
    body = world_.CreateBody(&moving);
    add_box(*body, 0.5F, 0.25F, {0, 0});
    add_box(*body, 0.06F, 0.15F, {-0.44F, 0.15F - kLegs});
    add_box(*body, 0.06F, 0.15F, {0.44F, 0.15F - kLegs});
    score_ = score();
  }

  void step() {
    // A throttle of 0 on both sides hovers.
    const float hover = body->GetMass() * kGravity / 2;
    body->ApplyForce(body->GetWorldVector({0, hover * (1 + left)}), body->GetWorldPoint({-0.15F, 0}), true);
    body->ApplyForce(body->GetWorldVector({0, hover * (1 + right)}), body->GetWorldPoint({0.15F, 0}), true);
    world_.Step(kStep, 8, 3);
    progress = score() - score_;
    score_ += progress;
  }

  bool is_lost() const {
    const b2Vec2 place = body->GetPosition();
    return std::fabs(place.x) > kFieldHalfWidth || place.y > kCeiling || std::fabs(body->GetAngle()) > 1.5F;
  }

  b2Body* body;
  float left = 0, right = 0, progress = 0;
  bool has_touched = false, has_landed = false;

 private:
  static void add_box(b2Body& owner, float half_width, float half_height, b2Vec2 centre) {
    b2PolygonShape box;
    box.SetAsBox(half_width, half_height, centre, 0);
    owner.CreateFixture(&box, 1);
  }

  /// Higher for being near the pad, slow and upright. The speed is the one before any impact.
  float score() const {
    const float speed = has_touched ? impact_speed_ : body->GetLinearVelocity().Length();
    return -2 * std::fabs(body->GetPosition().x) - body->GetPosition().y - speed - std::fabs(body->GetAngle());
  }

  void BeginContact(b2Contact* /*contact*/) override {
    if (has_touched) return;
    has_touched = true;
    impact_speed_ = body->GetLinearVelocity().Length();
    has_landed =
        std::fabs(body->GetPosition().x) < kPadHalfWidth && impact_speed_ < 1.5F && std::fabs(body->GetAngle()) < 0.3F;
  }

  b2World world_{{0, -kGravity}};
  float score_ = 0, impact_speed_ = 0;
};

/// Draws the ground, the pad and every lander.
envbridge::Tensor draw(const std::vector<std::unique_ptr<Flight>>& flights) {
  using Colour = std::array<std::uint8_t, 3>;
  constexpr int kWidth = 480, kHeight = 240;
  constexpr float kScale = 30;
  const auto place = [](int row, int column) {
    return b2Vec2(static_cast<float>(2 * column - kWidth) / (2 * kScale),
                  static_cast<float>(kHeight - row) / kScale - 0.5F);
  };
  std::vector<Colour> pixels;
  for (int pixel = 0; pixel < kWidth * kHeight; ++pixel) {
    const b2Vec2 point = place(pixel / kWidth, pixel % kWidth);
    const Colour ground = std::fabs(point.x) < kPadHalfWidth ? Colour{240, 190, 60} : Colour{110, 110, 120};
    pixels.push_back(point.y < 0 ? ground : Colour{20, 24, 44});
  }
  for (const auto& flight : flights) {
    if (!flight) continue;
    const b2Vec2 centre = flight->body->GetPosition();
    const int x = kWidth / 2 + static_cast<int>(centre.x * kScale),
              y = kHeight - static_cast<int>((centre.y + 0.5F) * kScale);
    for (int row = std::max(y - 24, 0); row < std::min(y + 24, kHeight); ++row) {
      for (int column = std::max(x - 24, 0); column < std::min(x + 24, kWidth); ++column) {
        for (const b2Fixture* part = flight->body->GetFixtureList(); part != nullptr; part = part->GetNext()) {
          if (part->TestPoint(place(row, column)))
            *(pixels.begin() + std::ptrdiff_t{row} * kWidth + column) = {140, 210, 255};
        }
      }
    }
  }
  return envbridge::Tensor::of(pixels.front().data(), {kHeight, kWidth, 3});
}

class Landers final : public envbridge::Simulator {
 public:
  explicit Landers(int count) : flights_(static_cast<std::size_t>(count)), randoms_(flights_.size()) {
    name = "lander";
    capacity = count;
    observation_space = envbridge::Space::box(-envbridge::kInfinity, envbridge::kInfinity, {6});
    action_space = envbridge::Space::box(-1, 1, {2});
    step_duration = kStep;
    max_episode_steps = 250;
    parameters = {{"spread", 4.0, 0, 7, "How many metres to the side of the pad a lander may start."}};
    render_modes = {"rgb_array"};
    for (std::mt19937_64& random : randoms_) random.seed(std::random_device()());
  }

  void reset(int agent, envbridge::Seed seed, const envbridge::Value& /*options*/) override {
    std::mt19937_64& random = randoms_[static_cast<std::size_t>(agent)];
    if (seed) random.seed(*seed);
    std::uniform_real_distribution<float> between(-1, 1);
    const float x = between(random) * static_cast<float>(parameter("spread").number());
    flights_[static_cast<std::size_t>(agent)] = std::make_unique<Flight>(x, 0.3F * between(random));
  }

  void observe(int agent, envbridge::Writer& observation) override {
    const b2Body& body = *flight(agent).body;
    observation.write({body.GetPosition().x, body.GetPosition().y, body.GetAngle()});
    observation.write({body.GetLinearVelocity().x, body.GetLinearVelocity().y, body.GetAngularVelocity()});
  }

  void act(int agent, const envbridge::Actions& action) override {
    const envbridge::Span<const float> throttles = action.values<float>();
    flight(agent).left = std::clamp(throttles[0], -1.0F, 1.0F);
    flight(agent).right = std::clamp(throttles[1], -1.0F, 1.0F);
  }

  double reward(int agent) override { return flight(agent).progress + (flight(agent).has_landed ? 10.0F : 0.0F); }

  Completion completion(int agent) override {
    return flight(agent).has_touched || flight(agent).is_lost() ? Completion::kTerminated : Completion::kRunning;
  }

  void info(int agent, const envbridge::Info& row) override { row.set("is_success", flight(agent).has_landed); }

  std::vector<envbridge::Value> render(std::string_view /*mode*/) override { return {draw(flights_)}; }

  bool has_landed(int agent) { return flight(agent).has_landed; }

  void step_physics() {
    for (const auto& one : flights_) one->step();
  }

 private:
  Flight& flight(int agent) { return *flights_[static_cast<std::size_t>(agent)]; }

  std::vector<std::unique_ptr<Flight>> flights_;
  std::vector<std::mt19937_64> randoms_;
};

/// Flies one lander after another on an exported policy, with no trainer.
int play(const char* path) {
  constexpr int kFlights = 200;
  Landers lander(1);
  envbridge::Options options;
  options.policy = envbridge::ExportedPolicy::load(path);
  options.seed = 1000;
  envbridge::Client client(lander, options);
  int flights = 0;
  int landings = 0;
  while (flights < kFlights && client.wait() == envbridge::Next::kAdvance) {
    lander.step_physics();
    client.advanced();
    if (lander.last_completion(0).value_or(Completion::kRunning) == Completion::kRunning) continue;
    ++flights;
    landings += lander.has_landed(0) ? 1 : 0;
  }
  if (client.failed()) return 1;
  std::printf("%d of %d flights landed\n", landings, flights);
  return 0;
}

}  // namespace

/// Its arguments are the number of landers and the transport, or --play and a policy's file.
int main(int count, char** arguments) {
  if (count > 1 && std::string_view(arguments[1]) == "--play") return play(count > 2 ? arguments[2] : "lander.json");
  Landers landers(count > 1 ? static_cast<int>(std::clamp(std::strtol(arguments[1], nullptr, 10), 0L, 4096L)) : 16);
  envbridge::Options options;
  if (count > 2) options.transport = arguments[2];
  envbridge::Client client(landers, options);
  while (client.wait() == envbridge::Next::kAdvance) {
    landers.step_physics();
    client.advanced();
  }
  return client.failed() ? 1 : 0;
}
