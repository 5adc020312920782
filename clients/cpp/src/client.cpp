#include "envbridge/client.h"

#include <algorithm>
#include <cstdio>
#include <utility>

#include "dialler.h"
#include "executor.h"
#include "hello.h"
#include "local_play.h"
#include "schema.h"
#include "stream.h"
#include "text.h"

namespace envbridge {
namespace {

constexpr double kShortSleep = 0.0005;

void log_to_stderr(std::string_view line) {
  static_cast<void>(std::fputs(detail::join({"envbridge: ", line, "\n"}).c_str(), stderr));
}

}  // namespace

/// A simulator's life: dial, answer commands, and dial again. In local play, the commands come from within.
class Client::Session {
 public:
  Session(Simulator& simulator, Options options)
      : simulator_(simulator),
        log_(options.log ? std::move(options.log) : log_to_stderr),
        executor_(simulator, options.clock ? std::move(options.clock) : detail::steady_seconds),
        route_(detail::find_route(options, fault_)) {
    const bool has_policy = options.policy || !options.policies.empty();
    if (has_policy && !route_.launch_index) {
      begin_playing(options);
    } else {
      begin_dialling(options);
    }
    heed_faults();
  }

  Next wait(double seconds) {
    const bool is_real_time = simulator_.action_timeout.has_value();
    if (!enter()) return Next::kStop;
    double left = is_real_time ? std::min(seconds, simulator_.step_duration) : seconds;
    const double deadline = detail::steady_seconds() + left;
    // In real time a command can take long, and meanwhile the trainer may quit.
    if (is_real_time && executor_.is_advancing()) serve(0);
    // A control loop cannot afford a timeout that ends late, so it spends the last of its wait in short sleeps.
    const double slack = is_real_time ? detail::kTimeoutSlack : 0;
    while (!has_stopped() && !executor_.is_advancing()) {
      if (left > 0 && left <= slack) detail::sleep_precisely(std::min(left, kShortSleep));
      serve(left > slack ? std::min(left - slack, detail::kWaitSlice) : 0);
      left = deadline - detail::steady_seconds();
      if (!(left > 0) || !goodbye_.empty()) break;
    }
    leave();
    if (has_stopped()) return Next::kStop;
    return is_real_time || executor_.is_advancing() ? Next::kAdvance : Next::kHold;
  }

  void advanced(std::optional<double> seconds) {
    if (!enter()) return;
    const bool was_advancing = executor_.is_advancing();
    executor_.advanced(seconds);
    if (was_advancing) answer_if_done();
    heed_faults();
    leave();
  }

  void close(std::string_view reason) {
    goodbye_ = reason.empty() ? "exited" : reason;
    // From a callback, it must wait until nothing is using the connection.
    if (!is_inside_ && enter()) leave();
  }

  bool is_driven() const { return executor_.is_driven(); }
  std::string_view lane() const { return stream_ ? stream_->link().lane() : ""; }
  const detail::Ending& ending() const { return ending_; }

 private:
  bool has_stopped() const { return static_cast<bool>(ending_); }
  const std::string& fault() const { return fault_.empty() ? executor_.fault() : fault_; }

  void begin_dialling(const Options& options) {
    if (options.compress && !detail::can_compress())
      detail::blame(fault_, {"compress needs a build of the SDK with ENVBRIDGE_WITH_ZLIB"});
    // A planned frame has no place for compressed images.
    if (fault().empty() && !options.compress) plan_ = executor_.plan();
    if (fault().empty())
      hello_ = detail::write_hello(simulator_, options, route_.launch_index, plan_.has_value(), fault_);
    if (fault().empty()) dialler_.emplace(route_, hello_, nullptr);
  }

  void begin_playing(const Options& options) {
    if (fault().empty()) local_.emplace(simulator_, executor_, options, fault_);
    for (const auto& runner : executor_.runners()) {
      for (const std::string& warning : runner->warnings()) log_(warning);
    }
  }

  bool enter() {
    if (is_inside_) simulator_.fail("a callback called the Client's wait, poll or advanced");
    return !has_stopped() && !std::exchange(is_inside_, true);
  }

  void leave() {
    if (!goodbye_.empty() && !has_stopped()) {
      if (stream_) stream_->send_last_words(schema::tick::kGoodbye, goodbye_);
      stop({goodbye_});
    }
    is_inside_ = false;
  }

  void serve(double seconds) {
    executor_.watch();
    if (local_) {
      play();
    } else if (!stream_) {
      hear_from_dialler(seconds);
    } else if (const std::optional<detail::Response> command = stream_->receive(seconds)) {
      // An action that expired during the wait must not be rescued by this one.
      executor_.watch();
      obey(*command);
    }
    if (stream_ && stream_->link().ending) lose_stream(stream_->link().ending);
    heed_faults();
  }

  /// Goes on until the world must move.
  void play() {
    while (!executor_.is_advancing() && fault().empty() && goodbye_.empty()) {
      executor_.begin(local_->next_command());
      answer_if_done();
    }
  }

  void hear_from_dialler(double seconds) {
    detail::Dialler::News news = dialler_->take(seconds);
    if (news.failure.is_final) return stop(news.failure);
    if (news.failure) log_(news.failure.reason + "; dialling until one answers");
    if (!news.link) return;
    executor_.tick().compresses = news.welcome.accepts(schema::capability::kCompression);
    const bool is_planned = plan_ && news.welcome.accepts(schema::capability::kPlannedFrames);
    stream_.emplace(std::move(news.link), is_planned ? &*plan_ : nullptr);
    dialler_.reset();
  }

  void obey(const detail::Response& command) {
    using Kind = detail::Response::Kind;
    if (command.kind == Kind::kQuit) return stop({"the trainer told it to quit"});
    if (!fault().empty()) return;
    if (command.kind == Kind::kReset || command.kind == Kind::kStep) return begin(command);
    detail::WireWriter pictures;
    if (command.kind == Kind::kSetParameters) executor_.set_parameters(command);
    if (command.kind == Kind::kRelease) executor_.release();
    for (const Value& picture :
         command.kind == Kind::kRender ? simulator_.render(command.text) : std::vector<Value>()) {
      detail::write_value(pictures, schema::tick::kPictures, picture, fault_);
    }
    if (fault().empty()) stream_->send(pictures.data, {}, 0, fault_);
  }

  void begin(const detail::Response& command) {
    if (std::string problem; !executor_.accepts(command, problem)) return stream_->blame_server(problem);
    // In real time a tick begins while the server may still be reading the last one.
    if (!simulator_.action_timeout) executor_.tick().clear(stream_->memory_for_tick());
    executor_.begin(command);
    answer_if_done();
  }

  void answer_if_done() {
    if (executor_.is_advancing() || !fault().empty()) return;
    if (local_) {
      local_->note_tick();
    } else {
      stream_->send(executor_.tick(), fault_);
    }
    executor_.end_tick();
  }

  /// An error can only answer a command, so until one comes the world is just made safe.
  void heed_faults() {
    if (fault().empty() || has_stopped()) return;
    if (stream_ && !stream_->owes_tick()) {
      if (!executor_.is_driven()) return;
      log_(fault());
      return executor_.release();
    }
    if (stream_) stream_->send_last_words(schema::tick::kError, fault());
    stop({fault(), true});
  }

  void lose_stream(detail::Ending cause) {
    if (!cause.is_final) cause.reason = "the trainer went away: " + cause.reason;
    if (cause.is_final || !route_.redial) return stop(std::move(cause));
    executor_.release();
    log_(cause.reason + "; dialling again");
    dialler_.emplace(route_, hello_, stream_->take_link());
    stream_.reset();
  }

  void stop(detail::Ending cause) {
    const bool is_expected = !cause.is_final && fault().empty() && !(stream_ && stream_->link().ending);
    ending_ = fault().empty() ? std::move(cause) : detail::Ending{fault(), true};
    if (stream_ || executor_.is_driven()) executor_.release();
    if (!is_expected) log_(ending_.reason);
    if (stream_ && !stream_->link().ending) stream_->link().finish();
    stream_.reset();
    dialler_.reset();
  }

  Simulator& simulator_;
  std::function<void(std::string_view)> log_;
  std::string fault_, hello_, goodbye_;
  detail::CommandExecutor executor_;
  detail::Route route_;
  /// Set if Hello offers planned frames.
  std::optional<detail::Plan> plan_;
  // Until it stops, one of these three is set.
  std::optional<detail::LocalPlay> local_;
  std::optional<detail::Dialler> dialler_;
  std::optional<detail::Stream> stream_;
  /// Final means failed.
  detail::Ending ending_;
  bool is_inside_ = false;
};

Client::Client(Simulator& simulator, Options options)
    : session_(std::make_unique<Session>(simulator, std::move(options))) {}

Client::~Client() { close(); }

Next Client::wait(double seconds) { return session_->wait(seconds); }

void Client::advanced(std::optional<double> seconds) { session_->advanced(seconds); }

void Client::close(std::string_view reason) { session_->close(reason); }

bool Client::is_driven() const { return session_->is_driven(); }

std::string_view Client::lane() const { return session_->lane(); }

bool Client::failed() const { return session_->ending().is_final; }

const std::string& Client::stop_reason() const { return session_->ending().reason; }

}  // namespace envbridge
