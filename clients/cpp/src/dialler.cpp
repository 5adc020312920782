#include "dialler.h"

#include <algorithm>
#include <utility>

#include "socket.h"
#include "text.h"

namespace envbridge::detail {
namespace {

constexpr double kFirstPause = 0.05, kLongestPause = 1, kWelcomeSeconds = 30;

Ending await_welcome(Link& link, const Cancelled& cancelled, Welcome& welcome) {
  const WaitBudget budget(kWelcomeSeconds, cancelled);
  Frame frame;
  for (Ending failure; !link.receive(kWaitSlice, frame);) {
    if (failure = link.ending; !budget.lasts(failure)) return failure;
  }
  std::string problem;
  const Response response = read_response(frame.message, frame.attachment, problem);
  if (response.kind == Response::Kind::kRefusal)
    return {"the server refused this simulator: " + printable(response.text), true};
  if (response.kind != Response::Kind::kWelcome || !problem.empty())
    return {"the server is at fault: it sent no Welcome", true};
  welcome = response.welcome;
  link.max_frame_bytes = welcome.max_frame_bytes;
  return {};
}

}  // namespace

Dialler::Dialler(const Route& route, const std::string& hello, std::unique_ptr<Link> lost)
    : route_(route), hello_(hello), thread_(&Dialler::run, this, std::move(lost)) {}

Dialler::~Dialler() {
  {
    const std::lock_guard lock(mutex_);
    cancelled_ = true;
  }
  changed_.notify_all();
  thread_.join();
}

Dialler::News Dialler::take(double seconds) {
  std::unique_lock lock(mutex_);
  if (seconds > 0)
    changed_.wait_for(lock, std::chrono::duration<double>(seconds), [this] { return news_.link || news_.failure; });
  return std::exchange(news_, {});
}

void Dialler::pause(double seconds) {
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, std::chrono::duration<double>(seconds), [this] { return cancelled_.load(); });
}

void Dialler::run(std::unique_ptr<Link> lost) {
  if (std::exchange(lost, nullptr)) pause(kFirstPause);
  const double started = steady_seconds();
  for (int tries = 0; !cancelled_; ++tries) {
    News news = try_lanes();
    if (news.failure && !news.failure.is_final && steady_seconds() - started >= route_.connect_timeout) {
      news.failure = {news.failure.reason + ". Check that the trainer is running, and the address", true};
    }
    const bool is_last = news.link || news.failure.is_final;
    if (is_last || tries == 0) {
      const std::lock_guard lock(mutex_);
      news_ = std::move(news);
      changed_.notify_all();
    }
    if (is_last) return;
    pause(std::min(kFirstPause * (1 << std::min(tries, 8)), kLongestPause));
  }
}

Dialler::News Dialler::try_lanes() {
  News news;
  for (const Lane& lane : route_.lanes) {
    news = try_lane(lane);
    if (news.link || news.failure.is_final || cancelled_) break;
    news.failure.reason =
        join({"cannot reach a server at ", lane.address(), " on the ", lane.name, " lane: ", news.failure.reason});
  }
  return news;
}

Dialler::News Dialler::try_lane(const Lane& lane) {
  News news;
#ifdef ENVBRIDGE_WITH_GRPC
  if (lane.name == "grpc") news.link = dial_grpc(lane, route_, news.failure);
#endif
  if (lane.name != "grpc") news.link = dial_socket(lane, route_, cancelled_, news.failure);
  if (!news.link) return news;
  news.link->send({hello_, {}});
  news.failure = await_welcome(*news.link, cancelled_, news.welcome);
  if (news.failure) news.link.reset();
  return news;
}

}  // namespace envbridge::detail
