#include "socket.h"
#include "text.h"

#ifdef ENVBRIDGE_WITH_OPENSSL

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

namespace envbridge::detail {
namespace {

/// OpenSSL reads and writes through the plain stream, because its own sockets raise SIGPIPE.
class TlsStream final : public ByteStream {
 public:
  TlsStream(std::unique_ptr<ByteStream> plain, SSL_CTX* context)
      : plain_(std::move(plain)), session_(SSL_new(context)) {
    static BIO_METHOD* const method = make_method();
    BIO* bio = BIO_new(method);
    BIO_set_data(bio, this);
    BIO_set_init(bio, 1);
    SSL_set_bio(session_, bio, bio);
    SSL_set_mode(session_, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);
  }
  ~TlsStream() override { SSL_free(session_); }

  bool shake_hands(std::string name, const Lane& lane, const WaitBudget& budget, Ending& failure) {
    if (X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(session_), name.c_str()) != 1) {
      if (SSL_set1_host(session_, name.c_str()) != 1)
        failure = {"the TLS name '" + printable(name) + "' is not valid", true};
      SSL_ctrl(session_, SSL_CTRL_SET_TLSEXT_HOSTNAME, TLSEXT_NAMETYPE_host_name, name.data());
    }
    while (budget.lasts(failure)) {
      ERR_clear_error();
      if (succeeded(SSL_connect(session_), failure)) return true;
      if (!failure) wait(kWaitSlice, SSL_want_write(session_));
    }
    if (const auto verdict = SSL_get_verify_result(session_); verdict != X509_V_OK) {
      failure = {
          join({"the certificate of ", lane.address(), " is not trusted: ", X509_verify_cert_error_string(verdict)}),
          true};
    } else {
      failure.reason += " in the TLS handshake; both ends or neither must use TLS";
    }
    return false;
  }

  std::size_t read(Span<char> into, Ending& ending) override {
    std::size_t count = 0;
    ERR_clear_error();
    return succeeded(SSL_read_ex(session_, into.data(), into.size(), &count), ending) ? count : 0;
  }

  std::size_t write(std::string_view head, std::string_view tail, Ending& ending) override {
    const std::string_view bytes = head.empty() ? tail : head;
    std::size_t count = 0;
    ERR_clear_error();
    return succeeded(SSL_write_ex(session_, bytes.data(), bytes.size(), &count), ending) ? count : 0;
  }

  void wait(double seconds, bool or_to_write) override { plain_->wait(seconds, or_to_write); }

 private:
  bool succeeded(int result, Ending& ending) {
    if (result == 1) return true;
    const int error = SSL_get_error(session_, result);
    if (error == SSL_ERROR_WANT_READ || error == SSL_ERROR_WANT_WRITE) return false;
    const char* cause = ERR_reason_error_string(ERR_peek_error());
    ending.reason = plain_ending_ ? plain_ending_.reason : cause != nullptr ? cause : "the connection was closed";
    return false;
  }

  static TlsStream& owner(BIO* bio) { return *static_cast<TlsStream*>(BIO_get_data(bio)); }

  static int outcome(BIO* bio, std::size_t count, int direction) {
    BIO_clear_flags(bio, BIO_FLAGS_RWS | BIO_FLAGS_SHOULD_RETRY);
    if (count == 0 && !owner(bio).plain_ending_) BIO_set_flags(bio, direction | BIO_FLAGS_SHOULD_RETRY);
    return count > 0 ? 1 : 0;
  }

  static BIO_METHOD* make_method() {
    BIO_METHOD* method = BIO_meth_new(BIO_get_new_index() | BIO_TYPE_SOURCE_SINK, "envbridge");
    BIO_meth_set_read_ex(method, [](BIO* bio, char* into, std::size_t size, std::size_t* count) {
      *count = owner(bio).plain_->read({into, size}, owner(bio).plain_ending_);
      return outcome(bio, *count, BIO_FLAGS_READ);
    });
    BIO_meth_set_write_ex(method, [](BIO* bio, const char* bytes, std::size_t size, std::size_t* count) {
      *count = owner(bio).plain_->write({bytes, size}, {}, owner(bio).plain_ending_);
      return outcome(bio, *count, BIO_FLAGS_WRITE);
    });
    BIO_meth_set_ctrl(method, [](BIO*, int command, long, void*) { return command == BIO_CTRL_FLUSH ? 1L : 0L; });
    return method;
  }

  std::unique_ptr<ByteStream> plain_;
  Ending plain_ending_;
  SSL* session_;
};

}  // namespace

std::unique_ptr<ByteStream> start_tls(std::unique_ptr<ByteStream> plain, const Lane& lane, const Route& route,
                                      const WaitBudget& budget, Ending& failure) {
  const std::unique_ptr<SSL_CTX, void (*)(SSL_CTX*)> context(SSL_CTX_new(TLS_client_method()), SSL_CTX_free);
  const bool has_roots = context && (route.tls_ca.empty() ? SSL_CTX_set_default_verify_paths(context.get())
                                                          : SSL_CTX_load_verify_locations(
                                                                context.get(), route.tls_ca.c_str(), nullptr)) == 1;
  if (!has_roots) {
    failure = {"cannot read the TLS certificates in " + printable(route.tls_ca), true};
    return nullptr;
  }
  SSL_CTX_set_min_proto_version(context.get(), TLS1_2_VERSION);
  // A certificate in the file is trusted even if its issuer is not there.
  X509_VERIFY_PARAM_set_flags(SSL_CTX_get0_param(context.get()), X509_V_FLAG_PARTIAL_CHAIN);
  SSL_CTX_set_verify(context.get(), SSL_VERIFY_PEER, nullptr);
  auto stream = std::make_unique<TlsStream>(std::move(plain), context.get());
  const bool is_trusted =
      stream->shake_hands(route.tls_name.empty() ? lane.host : route.tls_name, lane, budget, failure);
  return is_trusted ? std::move(stream) : nullptr;
}

}  // namespace envbridge::detail

#else

namespace envbridge::detail {

std::unique_ptr<ByteStream> start_tls(std::unique_ptr<ByteStream> /*plain*/, const Lane& /*lane*/,
                                      const Route& /*route*/, const WaitBudget& /*budget*/, Ending& failure) {
  failure = {"TLS on the tcp lane needs a build of the SDK with ENVBRIDGE_WITH_OPENSSL", true};
  return nullptr;
}

}  // namespace envbridge::detail

#endif
