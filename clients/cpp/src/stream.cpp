#include "stream.h"

#include "schema.h"
#include "text.h"

namespace envbridge::detail {

Stream::Stream(std::unique_ptr<Link> link, const Plan* plan) : link_(std::move(link)) {
  if (plan == nullptr) return;
  planned_steps_.emplace(*plan);
  planned_ticks_.emplace(*plan);
}

std::optional<Response> Stream::receive(double seconds) {
  Frame frame;
  if (!link_->receive(seconds, frame)) return std::nullopt;
  std::string problem;
  Response command = read_response(frame.message, frame.attachment, problem);
  if (command.kind == Response::Kind::kPlannedStep && planned_steps_)
    command = planned_steps_->read(command.text, problem);
  if (command.kind == Response::Kind::kRefusal) {
    link_->ending = {"the server refused this simulator: " + printable(command.text), true};
    return std::nullopt;
  }
  if (command.kind <= Response::Kind::kWelcome) blame(problem, {"it sent no command that this client knows"});
  if (owes_tick_ && command.kind != Response::Kind::kQuit) blame(problem, {"it did not wait for a command's tick"});
  if (!problem.empty()) {
    blame_server(problem);
    return std::nullopt;
  }
  command_ = command.number;
  owes_tick_ = true;
  return command;
}

void Stream::blame_server(std::string_view problem) {
  link_->ending = {join({"the server is at fault: ", problem}), true};
}

Span<char> Stream::memory_for_tick() const {
  // A planned frame is gathered from the tick into that same memory.
  return planned_ticks_ ? Span<char>() : link_->outgoing_memory();
}

void Stream::send(const Tick& tick, std::string& fault) {
  if (planned_ticks_ && planned_ticks_->write(tick, command_, link_->outgoing_memory())) {
    answer({planned_ticks_->message(), planned_ticks_->attachment()}, fault);
  } else {
    send(tick.events.data, tick.attachment.bytes(), tick.elapsed, fault);
  }
}

void Stream::send(std::string_view fields, std::string_view attachment, double elapsed, std::string& fault) {
  request_.data.clear();
  {
    const WireWriter::Nested tick(request_, schema::exchange_request::kTick);
    request_.varint(schema::tick::kNumber, ticks_ + 1);
    request_.varint(schema::tick::kCommand, command_);
    request_.real(schema::tick::kElapsed, elapsed);
    request_.data += fields;
  }
  answer({request_.data, attachment}, fault);
}

void Stream::answer(Frame frame, std::string& fault) {
  if (const std::size_t size = frame.message.size() + frame.attachment.size(); size > link_->max_frame_bytes) {
    return blame(fault, {"a tick of ", size, " bytes is past the limit of ", link_->max_frame_bytes,
                         "; send less, or raise the server's max_frame_bytes"});
  }
  ++ticks_;
  owes_tick_ = false;
  link_->send(frame);
}

void Stream::send_last_words(int field, std::string_view text) {
  static_assert(schema::failure::kMessage == schema::goodbye::kReason);
  WireWriter words, fields;
  words.bytes(schema::failure::kMessage, text);
  fields.bytes(field, words.data);
  std::string ignored;
  send(fields.data, {}, 0, ignored);
}

}  // namespace envbridge::detail
