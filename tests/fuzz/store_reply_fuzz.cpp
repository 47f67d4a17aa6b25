#include <set>

#include "proxy/fleet/store_session.hpp"
#include "tests/fuzz/fuzz.hpp"
#include "tests/support/fake_loop.hpp"
#include "tests/support/fake_transport.hpp"

// The input is all that a fleet's store sends. To a session, each "|" in it is a silence of half a round.
namespace retry_proxy::fuzz::store_reply_fuzz {
namespace {

constexpr std::string_view password = "hunter2";

std::string replies_in(std::string_view bytes, std::size_t piece_size) {
  fleet::ReplyReader reader;
  std::string transcript;
  std::size_t kept = 0;
  for (std::size_t at = 0; at < bytes.size(); at += piece_size) {
    reader.feed(bytes.substr(at, piece_size));
    while (const auto reply = reader.next()) {
      transcript += (reply->is_list ? "list " : "one ") + reply->error.value_or("fine") + '\n';
      for (const std::string& text : reply->texts) {
        transcript += std::to_string(text.size()) + ' ' + text + '\n';
        kept += 1 + text.size();
      }
    }
  }
  require(kept <= bytes.size(), "only what has arrived is kept");
  return transcript.append(reader.fault());
}

void check_reader(std::string_view bytes) {
  const std::string whole = replies_in(bytes, bytes.size());
  for (const std::size_t piece_size : {std::size_t{1}, 2 + bytes.size() % 13})
    require_same(whole, replies_in(bytes, piece_size), "splitting changes nothing");

  fleet::ReplyReader reader;
  reader.feed(fleet::encode_command({"HSET", bytes}));
  const auto command = reader.next();
  require(command && command->texts == std::vector<std::string>{"HSET", std::string(bytes)} && !reader.next(),
          "any bytes stay one word of one command");
}

void check_commands(std::string_view sent, std::size_t silences) {
  static const std::set<std::string> known{"AUTH", "TIME", "MULTI", "HSET", "PEXPIRE", "EXEC", "HVALS"};
  fleet::ReplyReader reader;
  reader.feed(sent);
  std::size_t posts = 0;
  while (const auto command = reader.next()) {
    require(known.contains(command->texts.at(0)), "the session sends only its own commands");
    posts += command->texts[0] == "HSET" ? 1 : 0;
  }
  require(reader.fault().empty(), "its commands are well formed");
  require(posts <= 2 * silences, "no reply sets off a flood of posts");
}

void check_session(std::string_view bytes) {
  static const config::Fleet settings{.store = {.password = std::string(password)}};
  testing::FakeLoop loop;
  testing::FarEnd far;
  FleetMember member(1);
  std::optional<std::string> fault;
  std::optional<fleet::StoreSession> session;
  Chore task(loop, [&] { fault = fault ? fault : session->poll(); });
  auto transport = std::make_unique<testing::FakeTransport>(far);
  transport->set_task(&task);
  session.emplace(task, std::move(transport), settings, member, 1);
  task.wake();

  std::size_t silences = 0;
  for (; !bytes.empty() && !fault; ++silences) {
    far.send(next_item(bytes, '|'));
    loop.advance(FleetRound::length / 2);
  }
  check_commands(far.received, silences);
  loop.advance(std::chrono::seconds(2));
  require(fault.has_value(), "a silent store is given up");
  require(is_printable(*fault) && fault->size() < 250, "the cause is a short line");
  require(fault->find(password) == std::string::npos, "the cause does not hold the password");
}

void check(std::string_view bytes) {
  check_reader(bytes);
  check_session(bytes);
}

const Fuzzer fuzzer("store_reply", check);

}  // namespace
}  // namespace retry_proxy::fuzz::store_reply_fuzz
