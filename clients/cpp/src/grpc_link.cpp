// The gRPC lane. Frames go through the generic stub as bytes, so nothing here needs generated code.
#include <grpcpp/create_channel.h>
#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/security/credentials.h>

#include <algorithm>
#include <cstring>
#include <deque>
#include <utility>

#include "link.h"
#include "schema.h"
#include "text.h"
#include "wire.h"

namespace envbridge::detail {
namespace {

constexpr const char* kMethod = "/envbridge.v1.BridgeService/Exchange";
constexpr int kTurnsInAPoll = 8;

Ending explain(const grpc::Status& status, const std::string& address) {
  const std::string details = printable(status.error_message());
  for (const grpc::StatusCode code : {grpc::UNAUTHENTICATED, grpc::RESOURCE_EXHAUSTED, grpc::UNIMPLEMENTED}) {
    if (status.error_code() == code) return {"the server refused this simulator: " + details, true};
  }
  for (const char* sign : {"CERTIFICATE_VERIFY_FAILED", "is not in peer certificate", "Hostname Verification"}) {
    if (details.find(sign) != std::string::npos)
      return {join({"the certificate of ", address, " is not trusted: ", details}), true};
  }
  // Older gRPC does not say why.
  if (details.find("Ssl handshake failed") != std::string::npos) {
    return {join({"the certificate of ", address, " is not trusted, or that server does not use TLS: ", details}),
            true};
  }
  return {details.empty() ? "the connection was closed" : details};
}

grpc::ChannelArguments channel_arguments(const Route& route) {
  const int interval = route.keepalive == 0 ? INT32_MAX : static_cast<int>(route.keepalive * 1000 / 3);
  const int budget = route.keepalive == 0 ? INT32_MAX : 2 * interval;
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(-1);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, route.use_proxy ? 1 : 0);
  // Retries would keep a copy of the stream, and a shared pool would remember an earlier dial's failure.
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, interval);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, budget);
  arguments.SetInt("grpc.http2.ping_timeout_ms", budget);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_PERMIT_WITHOUT_CALLS, 1);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  if (route.tls && !route.tls_name.empty()) arguments.SetSslTargetNameOverride(route.tls_name);
  return arguments;
}

grpc::ByteBuffer to_buffer(Frame frame) {
  WireWriter prefix;
  if (!frame.attachment.empty()) prefix.bytes_header(schema::exchange_request::kAttachment, frame.attachment.size());
  grpc_slice bytes = grpc_slice_malloc(prefix.data.size() + frame.attachment.size() + frame.message.size());
  auto* next = reinterpret_cast<char*>(GRPC_SLICE_START_PTR(bytes));
  for (const std::string_view part : {std::string_view(prefix.data), frame.attachment, frame.message}) {
    next = std::copy(part.begin(), part.end(), next);
  }
  const grpc::Slice slice(bytes, grpc::Slice::STEAL_REF);
  return {&slice, 1};
}

/// The caller's thread turns the completion queue, so a step wakes no other.
class GrpcLink final : public Link {
 public:
  GrpcLink(const std::shared_ptr<grpc::Channel>& channel, std::string address, const std::string& token)
      : address_(std::move(address)), stub_(channel) {
    if (!token.empty()) context_.AddMetadata("authorization", "Bearer " + token);
    call_ = stub_.PrepareCall(&context_, kMethod, &queue_);
    call_->StartCall(begin(starting_));
  }

  ~GrpcLink() override {
    context_.TryCancel();
    outbox_.clear();
    for (; !ending || writing_; has_frame_ = false) turn(kWaitSlice);
    queue_.Shutdown();
    void* tag = nullptr;
    for (bool ok = false; queue_.Next(&tag, &ok);) {
    }
  }

  const char* lane() const override { return "grpc"; }

  void send(Frame frame) override {
    outbox_.push_back(to_buffer(frame));
    begin_next();
  }

  bool receive(double seconds, Frame& frame) override {
    if (std::exchange(has_frame_, false)) incoming_.Clear();
    begin_next();
    // A turn that does not wait handles only one of gRPC's own events, and a frame may be behind several.
    for (int idle = 0; !has_frame_ && !ending && idle < (seconds > 0 ? 1 : kTurnsInAPoll);)
      idle += turn(seconds) ? 0 : 1;
    if (!has_frame_) return false;
    if (!incoming_.TrySingleSlice(&bytes_).ok() && !incoming_.DumpToSingleSlice(&bytes_).ok()) bytes_ = grpc::Slice();
    frame = {as_bytes(bytes_.begin(), bytes_.size()), {}};
    return true;
  }

  void finish() override {
    // The server ends the call once it has read the last frame.
    is_closing_ = true;
    Frame ignored;
    for (const double end = steady_seconds() + kFinishSeconds; !ending && steady_seconds() < end;)
      receive(kWaitSlice, ignored);
  }

 private:
  /// An operation's tag is the flag that says that it is under way.
  static void* begin(bool& flag) { return &(flag = true); }

  void begin_next() {
    if (starting_ || is_over_) return;
    if (!writing_ && !outbox_.empty()) {
      call_->Write(outbox_.front(), begin(writing_));
      outbox_.pop_front();
    } else if (!writing_ && std::exchange(is_closing_, false)) {
      call_->WritesDone(begin(writing_));
    }
    if (!reading_ && !has_frame_) call_->Read(&incoming_, begin(reading_));
  }

  /// Whether an operation ended in time.
  bool turn(double seconds) {
    const gpr_timespec span =
        gpr_time_from_micros(static_cast<std::int64_t>(std::min(seconds, kWaitSlice) * 1e6), GPR_TIMESPAN);
    // gRPC rounds any deadline in the future up to a millisecond.
    const gpr_timespec deadline =
        seconds > 0 ? gpr_time_add(gpr_now(GPR_CLOCK_MONOTONIC), span) : gpr_inf_past(GPR_CLOCK_MONOTONIC);
    void* tag = nullptr;
    bool ok = false;
    begin_next();
    if (queue_.AsyncNext(&tag, &ok, deadline) != grpc::CompletionQueue::GOT_EVENT) return false;
    *static_cast<bool*>(tag) = false;
    if (tag == &reading_) has_frame_ = ok;
    if (tag == &finishing_) ending = explain(status_, address_);
    if (!ok && (tag == &reading_ || tag == &starting_)) {
      is_over_ = true;
      call_->Finish(&status_, begin(finishing_));
    }
    return true;
  }

  std::string address_;
  grpc::GenericStub stub_;
  grpc::CompletionQueue queue_;
  grpc::ClientContext context_;
  std::unique_ptr<grpc::GenericClientAsyncReaderWriter> call_;
  std::deque<grpc::ByteBuffer> outbox_;
  grpc::ByteBuffer incoming_;
  grpc::Slice bytes_;
  grpc::Status status_;
  bool starting_ = false, writing_ = false, reading_ = false, finishing_ = false;
  bool has_frame_ = false, is_closing_ = false, is_over_ = false;
};

}  // namespace

std::unique_ptr<Link> dial_grpc(const Lane& lane, const Route& route, Ending& failure) {
  grpc::SslCredentialsOptions trust;
  if (!route.tls_ca.empty()) {
    std::string problem;
    trust.pem_root_certs = read_file(route.tls_ca, problem);
    if (trust.pem_root_certs.find("-----BEGIN") == std::string::npos) {
      failure = {"cannot read the TLS certificates in " + printable(route.tls_ca), true};
      return nullptr;
    }
  }
  const auto credentials = route.tls ? grpc::SslCredentials(trust) : grpc::InsecureChannelCredentials();
  const auto channel = grpc::CreateCustomChannel(lane.address(), credentials, channel_arguments(route));
  return std::make_unique<GrpcLink>(channel, lane.address(), route.token);
}

}  // namespace envbridge::detail
