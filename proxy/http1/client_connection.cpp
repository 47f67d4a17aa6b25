#include "proxy/http1/client_connection.hpp"

#include "proxy/http1/client_request.hpp"
#include "proxy/message/responder.hpp"

namespace retry_proxy::http1 {

ClientConnection::ClientConnection(Loop& loop, ConnectionOwner& owner, std::unique_ptr<Wire> wire,
                                   ClientInfo client)
    : Task(loop), owner_(owner), wire_(std::move(wire)), client_(std::move(client)), entered_(now()) {
  wire_->transport().set_task(this);
}

ClientConnection::~ClientConnection() {
  if (request_ && request_->response_ends_by_closing()) wire_->transport().reset_on_close();
}

void ClientConnection::run() {
  while (true) {
    State next = state_;
    switch (state_) {
      case State::idle: next = await_request(); break;
      case State::reading_head: next = read_head(); break;
      case State::serving: next = await_response(); break;
      case State::lingering: next = linger_->poll(*this, owner_.draining()) ? State::closed : state_; break;
      case State::closed: return owner_.remove(*this);
    }
    if (next == state_) return;
    state_ = next;
    entered_ = now();
  }
}

ClientConnection::State ClientConnection::await_request() {
  const IoStatus status = wire_->input().empty() ? wire_->fill() : IoStatus::ok;
  if (status == IoStatus::ok) {
    request_ = std::make_unique<ClientRequest>(*this, owner_, *wire_, client_);
    return State::reading_head;
  }
  if (status != IoStatus::blocked) return State::closed;
  const TimePoint leave_at =
      owner_.draining() ? entered_ + drain_grace : send_away_deadline(owner_, entered_);
  if (reached_or_wake_at(leave_at) && !wire_->transport().has_news()) return State::closed;
  return reached_or_wake_at(expiry(entered_, owner_.service().limits().idle)) ? State::closed : State::idle;
}

ClientConnection::State ClientConnection::read_head() {
  Parser::Status parsed = request_->read_head();
  while (parsed == Parser::Status::need_more) {
    const IoStatus status = wire_->fill();
    const bool was_only_a_blank_line = request_->request().method.empty() && wire_->input().empty();
    if (status == IoStatus::blocked) {
      if (was_only_a_blank_line) {
        request_.reset();
        return State::idle;
      }
      if (!reached_or_wake_at(expiry(entered_, owner_.service().limits().header_timeout)))
        return State::reading_head;
      return refuse(head_too_slow);
    }
    // A client that has only finished sending still waits for an answer.
    if (status == IoStatus::end && !was_only_a_blank_line) return refuse({400, "the head is cut short"});
    if (status != IoStatus::ok) return State::closed;
    parsed = request_->read_head();
  }
  if (parsed == Parser::Status::refused) return refuse(request_->refusal());
  wire_->input().shrink();
  return hand_over(owner_.service().serve(*request_));
}

ClientConnection::State ClientConnection::refuse(const Refusal& refusal) {
  owner_.service().note_refusal(refusal);
  request_->mark_refused();
  return hand_over(
      std::make_unique<Responder>(loop(), *request_, make_reply(problem_of(refusal), request_->request())));
}

ClientConnection::State ClientConnection::hand_over(std::unique_ptr<Task> handler) {
  handler_ = std::move(handler);
  wire_->transport().set_task(handler_.get());
  handler_->wake();
  return State::serving;
}

ClientConnection::State ClientConnection::await_response() {
  if (!request_->is_over()) {
    if (owner_.draining()) handler_->wake();
    return State::serving;
  }
  wire_->transport().set_task(this);
  handler_.reset();
  const bool whole = request_->response_whole() && wire_->backlog().empty();
  if (!whole && (request_->response_ends_by_closing() || !wire_->backlog().empty())) {
    wire_->transport().reset_on_close();
    return State::closed;
  }
  const bool keep = whole && request_->keeps_connection();
  const bool expects_no_more = request_->client_has_finished() && wire_->input().empty();
  request_.reset();
  if (keep) return State::idle;
  if (whole && expects_no_more && !client_.secure) return State::closed;
  linger_ = std::make_unique<Linger>(*wire_, now());
  return State::lingering;
}

}  // namespace retry_proxy::http1
