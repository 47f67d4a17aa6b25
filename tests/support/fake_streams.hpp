#pragma once

#include <deque>
#include <utility>

#include "proxy/message/connector.hpp"

// Both sides of an exchange, driven by the test one event at a time.
namespace retry_proxy::testing {

using Headers = std::vector<std::pair<std::string, std::string>>;

inline Fields fields_of(const Headers& headers) {
  Fields fields;
  for (const auto& [name, value] : headers) fields.add(name, value);
  return fields;
}

// The far end of a stream: what it has sent, and what it has been sent.
struct Peer {
  void send(std::string bytes) {
    unread.push_back(std::move(bytes));
    wake();
  }
  void end(const Headers& last_fields = {}) {
    own_trailers = fields_of(last_fields);
    ending = Piece::end;
    wake();
  }
  void cut() {
    ending = Piece::broken;
    wake();
  }
  void resume_reading() {
    is_reading = true;
    backlog = 0;
    wake();
  }
  void wake() const {
    if (task != nullptr) task->wake();
  }

  Task* task = nullptr;
  std::deque<std::string> unread;
  Piece::Kind ending = Piece::pending;
  Fields own_trailers;

  std::string body;
  Fields trailers;
  bool finished = false;
  bool is_reading = true;
  bool is_closed = false;
  std::size_t backlog = 0;
};

template <class Stream>
class FakeStream : public Stream {
 public:
  explicit FakeStream(Peer& peer) : peer_(peer) {}

  Piece read_body(Pipe*) override {
    if (peer_.unread.empty()) return {peer_.ending};
    lent_ = std::move(peer_.unread.front());
    peer_.unread.pop_front();
    return {Piece::data, lent_};
  }
  const Fields& trailers() const override { return peer_.own_trailers; }
  void write_body(std::string_view bytes) override {
    peer_.body += bytes;
    if (!peer_.is_reading) peer_.backlog += bytes.size();
  }
  void finish(const Fields& trailers) override {
    peer_.trailers = trailers;
    peer_.finished = true;
  }
  void flush() override {}
  Backlog backlog() const override { return {.bytes = peer_.backlog, .is_closed = peer_.is_closed}; }

 private:
  Peer& peer_;
  std::string lent_;
};

struct Client : Peer {
  void become(Presence now) {
    presence = now;
    wake();
  }
  int status() const { return heads.empty() ? 0 : heads.back().status; }
  std::string header(std::string_view name) const { return heads.back().fields.join(name, ", "); }
  bool got_whole_response() const { return !heads.empty() && (finished || !heads.back().has_body); }

  RequestHead request;
  Presence presence = Presence::present;
  std::vector<ResponseHead> heads;
  std::vector<int> interim;
  Ties ties;
  int closes = 0;
};

class FakeClientStream final : public FakeStream<ClientStream> {
 public:
  explicit FakeClientStream(Client& client) : FakeStream(client), client_(client) {}

  RequestHead& request() override { return client_.request; }
  std::string_view client_ip() const override { return "192.0.2.1"; }
  Ties& ties() override { return client_.ties; }
  Presence watch_presence() override { return client_.presence; }
  void send_interim(const ResponseHead& head) override { client_.interim.push_back(head.status); }
  void send_head(const ResponseHead& head) override { client_.heads.push_back(head); }
  void close() override { ++client_.closes; }

 private:
  Client& client_;
};

// One attempt as the upstream sees it.
struct Call : Peer {
  void accept() {
    connection = IoStatus::ok;
    wake();
  }
  void fail(Failure how) {
    failure = std::move(how);
    if (!request) connection = IoStatus::failed;
    cut();
  }
  // With no length, the body is streamed.
  void begin_response(int status, const Headers& headers = {}, std::optional<std::uint64_t> length = {}) {
    heads.push_back({{fields_of(headers), length, length != 0}, status});
    wake();
  }
  void respond(int status, const std::string& text = "", const Headers& headers = {}) {
    begin_response(status, headers, text.size());
    if (!text.empty()) send(text);
    end();
  }
  std::string header(std::string_view name) const { return request->fields.join(name, ", "); }
  bool is_open() const { return task != nullptr; }

  TimePoint began;
  LeaseTerms terms;
  IoStatus connection = IoStatus::blocked;
  TimePoint queued_until = TimePoint::min();
  std::optional<RequestHead> request;
  std::deque<ResponseHead> heads;
  Failure failure;
};

class FakeUpstream final : public Connector {
 public:
  std::unique_ptr<Lease> lease(Task& task, const LeaseTerms& terms, Visits&, Ties&) override {
    Call& call = calls.emplace_back();
    call.task = &task;
    call.began = task.now();
    call.terms = terms;
    if (accepts_at_once) call.connection = IoStatus::ok;
    return std::make_unique<FakeLease>(call);
  }

  std::deque<Call> calls;
  bool accepts_at_once = true;

 private:
  class Stream final : public FakeStream<UpstreamStream> {
   public:
    explicit Stream(Call& call) : FakeStream(call), call_(call) {}
    ~Stream() override { call_.task = nullptr; }

    HeadStatus read_head() override {
      if (call_.heads.empty())
        return call_.ending == Piece::broken ? HeadStatus::failed : HeadStatus::pending;
      response_ = std::move(call_.heads.front());
      call_.heads.pop_front();
      return response_.status < 200 && response_.status != 101 ? HeadStatus::interim : HeadStatus::final;
    }
    ResponseHead& response() override { return response_; }
    Failure failure() const override { return call_.failure; }

   private:
    Call& call_;
    ResponseHead response_;
  };

  class FakeLease final : public Lease {
   public:
    explicit FakeLease(Call& call) : call_(call) {}
    ~FakeLease() override {
      if (!call_.request) call_.task = nullptr;
    }

    IoStatus poll() override { return call_.connection; }
    std::unique_ptr<UpstreamStream> open(const RequestHead& request) override {
      call_.request = request;
      return std::make_unique<Stream>(call_);
    }
    Failure failure() const override { return call_.failure; }
    std::size_t endpoint() const override { return 0; }
    TimePoint queued_until() const override { return call_.queued_until; }

   private:
    Call& call_;
  };
};

}  // namespace retry_proxy::testing
