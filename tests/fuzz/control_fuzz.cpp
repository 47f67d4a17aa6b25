#include "config/load.hpp"
#include "proxy/http1/client_connection.hpp"
#include "proxy/http1/parser.hpp"
#include "proxy/server/control.hpp"
#include "proxy/server/registry.hpp"
#include "tests/fuzz/fuzz.hpp"
#include "tests/support/fake_loop.hpp"
#include "tests/support/fake_transport.hpp"

// The input is all that one connection to the control socket sends.
namespace retry_proxy::fuzz::control_fuzz {
namespace {

const config::Config& two_routes() {
  static const config::Config loaded = [] {
    log::configure({.level = config::LogLevel::off});
    return *config::load_text(
                "routes: [{name: a, match: {prefix: /a}, upstream: 'http://a'},"
                " {name: 'b \"é', upstream: 'http://b'}]",
                "f.yaml", {})
                .config;
  }();
  return loaded;
}

// The real codec, Control and Pauses, on a fake clock and with no workers.
class Socket final : private ConnectionOwner, private Service {
 public:
  Socket() {
    pauses_.follow(registry_.update(two_routes().routes, loop_.now()));
    auto wire = std::make_unique<Wire>(std::make_unique<testing::FakeTransport>(far_));
    connection_.emplace(loop_, static_cast<ConnectionOwner&>(*this), std::move(wire), ClientInfo{}).wake();
  }

  // Returns the statuses, and what is paused after them.
  std::string play(std::string_view bytes, std::size_t piece_size) {
    for (std::size_t at = 0; at < bytes.size(); at += piece_size) {
      far_.send(bytes.substr(at, piece_size));
      loop_.settle();
    }
    std::string transcript = checked_statuses() + "paused: " + paused_routes();
    far_.close(IoStatus::failed);
    loop_.advance(longest_duration);
    require(!connection_, "the connection is let go");
    require(paused_routes().empty(), "every pause ends by itself");
    return transcript;
  }

  bool has_seen_a_body() const { return std::ranges::any_of(requests_, &RequestHead::has_body); }

 private:
  std::string checked_statuses() {
    ByteQueue output;
    output.append(far_.received);
    std::string statuses;
    std::map<std::string, int> done;
    for (const RequestHead& request : requests_) {
      const int status = read_response(output, request.method == "HEAD");
      require(status == 200 || status == 400 || status == 404 || status == 409 || status == 429,
              "the status is one that the commands know");
      if (status == 200) ++done[request.method + ' ' + std::string(request.path())];
      statuses += std::to_string(status) + ' ';
    }
    if (!output.empty()) {
      const int status = read_response(output, true);
      require(status >= 400, "only the codec's refusal follows the answers");
      statuses += "refused ";
    }
    require(drains_ == done["POST /drain"], "it drains exactly when it says so");
    require(paused_routes().empty() || done["POST /pause"] > 0, "a refused pause pauses nothing");
    for (const char* command : {"POST /drain", "POST /pause", "POST /resume"}) done.erase(command);
    require(done.empty(), "there are three commands");
    return statuses;
  }

  static int read_response(ByteQueue& output, bool is_only_a_head) {
    ResponseHead head;
    http1::Parser parser(head, 1 << 20, is_only_a_head);
    require(parser.read_head(output) == http1::Parser::Status::done, "each request is answered");
    if (head.status < 200) return read_response(output, is_only_a_head);
    Piece::Kind kind = Piece::data;
    while (kind == Piece::data) kind = parser.read_body(output).kind;
    require(kind != Piece::broken, "an answer is well framed");
    return head.status;
  }

  std::string paused_routes() const {
    std::string names;
    for (const RouteState& route : registry_.routes()) {
      if (route.target->is_paused()) names += route.settings->name;
    }
    return names;
  }

  std::unique_ptr<Task> serve(ClientStream& stream) override {
    requests_.push_back(stream.request());
    // The second run stands for the wake that the last worker's answer would bring.
    return std::make_unique<Chore>(loop_, [handler = std::shared_ptr<Task>(control_.serve(stream))] {
      handler->run();
      handler->run();
    });
  }
  Service& service() override { return *this; }
  bool draining() const override { return false; }
  void remove(Task& /*connection*/) override { connection_.reset(); }

  testing::FakeLoop loop_;
  testing::FarEnd far_;
  Registry registry_{1};
  Workers workers_;
  Pauses pauses_{loop_, workers_};
  int drains_ = 0;
  Control control_{loop_, workers_, pauses_, [this] { ++drains_; }};
  std::vector<RequestHead> requests_;
  std::optional<http1::ClientConnection> connection_;
};

void check(std::string_view bytes) {
  Socket socket;
  const std::string whole = socket.play(bytes, bytes.size());
  const std::string split = Socket().play(bytes, 1 + bytes.size() % 7);
  // A body's end ends its pause, so there it matters when the bytes come.
  if (!socket.has_seen_a_body()) require_same(whole, split, "splitting changes nothing");
}

const Fuzzer fuzzer("control", check);

}  // namespace
}  // namespace retry_proxy::fuzz::control_fuzz
