#include "policies/simulation/world.hpp"

#include <boost/container/small_vector.hpp>
#include <cassert>
#include <cmath>
#include <queue>
#include <utility>

#include "policies/admission/concurrency.hpp"
#include "policies/admission/target.hpp"

namespace retry_proxy::simulation {
namespace {

// Things that happen at the same moment happen in this order.
enum class Happening : std::uint8_t {
  served,
  failed,
  refused,
  timed_out,
  look_due,
  left,
  hold_due,
  wait_due,
  came_back,
  arrived,
  fleet_due
};

struct Event {
  TimePoint time;
  Happening what;
  std::size_t request = 0;
  int attempt = 0;

  auto operator<=>(const Event&) const = default;
};

// What a client takes from one try to the next.
struct Client {
  TimePoint arrived;
  Random luck;
  bool is_post = false;
  int path = 0;
  int tries = 0;
  int attempts = 0;
  std::size_t number = 0;  // among clients that send one request after another

  RequestKind kind() const { return 2 * static_cast<RequestKind>(path) + (is_post ? 2 : 1); }
};

class World {
 public:
  World(const Traffic& traffic, Service& service, const Contender& contender, const Progress& progress)
      : traffic_(traffic),
        service_(service),
        contender_(contender),
        progress_(progress),
        unavailable_(contender.assess_refusal(503, false)),
        over_quota_(contender.assess_refusal(429, true)),
        chance_(traffic.seed),
        crowd_(traffic.seed + 1),
        fleet_(traffic.deployment, contender.rate_limit.value_or(RateLimitSettings{})) {
    for (const Fleet::Proxy& proxy : fleet_.proxies())
      proxy.target->configure(contender.circuit_breaker, contender.retry, now_);
    concurrency_.configure(contender.concurrency, now_);
  }

  Score play() {
    for (std::size_t client = 0; client < std::max<std::size_t>(traffic_.clients, 1); ++client)
      events_.push({now_, Happening::arrived, client});
    if (fleet_.next_step() != never) events_.push({fleet_.next_step(), Happening::fleet_due});
    while (score_.requests() < traffic_.requests && !score_.cut_short_at(traffic_.allowance)) {
      score_.count_step();
      assert(!events_.empty());
      const Event event = events_.top();
      events_.pop();
      now_ = event.time;
      handle(event);
      for (; !woken_.empty(); woken_.pop()) {
        score_.count_step();
        drive(woken_.front());
      }
    }
    for (const auto& request : requests_) {
      if (request) finish(*request, Stop::client_gone);
    }
    return score_;
  }

 private:
  struct Request final : Requester {
    Request(World& owner, const Client& its_client)
        : world(owner),
          id{owner.now_, owner.requests_.size()},
          client(its_client),
          run(*this, id, owner.leg_of(its_client), owner.now_) {}
    Duration draw(Duration low, Duration high) override { return world.chance_.between(low, high); }
    bool is_present(bool /*for_sure*/) override { return !has_left; }
    Alternative alternative() const override { return {world.contender_.on_failure}; }
    std::function<void()> waker() override {
      return [this] { world.woken_.push(id.tiebreak); };
    }

    World& world;
    RequestId id;
    Client client;
    RequestRun run;
    boost::container::small_vector<std::pair<int, Response>, 1> open;  // attempts, by number
    TimePoint alarm = never;
    bool has_left = false;
    bool is_handed_over = false;
  };

  Leg leg_of(const Client& client) {
    const Fleet::Proxy& proxy = fleet_.proxy_of(client.number);
    Leg leg = contender_.leg(now_, proxy.target.get(), traffic_.horizon, client.is_post);
    if (contender_.rate_limit) leg.quotas = proxy.quotas.get();
    if (contender_.concurrency) leg.concurrency = &concurrency_;
    leg.kind = client.kind();
    return leg;
  }

  void handle(const Event& event) {
    if (event.what == Happening::served || event.what == Happening::failed) service_.on_work_done(now_);
    if (event.what == Happening::arrived) return arrive(event.request);
    if (event.what == Happening::fleet_due) return step_fleet();
    if (event.what == Happening::came_back) return begin(pausing_.extract(event.request).mapped());
    Request* const request = requests_[event.request].get();
    if (request == nullptr) return;
    if (event.what == Happening::left) return leave(*request);
    if (event.what == Happening::look_due) return look(*request, event);
    event.attempt > 0 ? end_attempt(*request, event) : drive(event.request);
  }

  void step_fleet() {
    fleet_.step();
    if (fleet_.next_step() != never) events_.push({fleet_.next_step(), Happening::fleet_due});
  }

  void arrive(std::size_t number) {
    if (clients_ == traffic_.requests) return;
    Client client{.arrived = now_, .luck = Random(crowd_.next()), .number = number};
    client.is_post = traffic_.post_share > 0 && client.luck.fraction() < traffic_.post_share;
    client.is_post = contender_.audience.writes.value_or(client.is_post);
    if (traffic_.paths > 1) client.path = static_cast<int>(client.luck.below(traffic_.paths));
    begin(client);
    if (++clients_ == traffic_.requests || traffic_.clients > 0) return;
    arrived_ += traffic_.is_irregular ? -std::log(1 - crowd_.fraction()) : 1;
    const double due =
        static_cast<double>(traffic_.arrivals.count()) * arrived_ / static_cast<double>(traffic_.requests);
    events_.push({TimePoint{Duration{static_cast<std::int64_t>(due)}}, Happening::arrived});
  }

  void begin(const Client& client) {
    const std::size_t index = requests_.size();
    requests_.push_back(std::make_unique<Request>(*this, client));
    if (traffic_.patience) events_.push({now_ + *traffic_.patience, Happening::left, index});
    drive(index);
  }

  void drive(std::size_t index) {
    if (!requests_[index]) return;
    Request& request = *requests_[index];
    Action action = request.run.advance(now_);
    for (; std::holds_alternative<Send>(action); action = request.run.advance(now_))
      send(request, std::get<Send>(action));
    if (const auto* wait = std::get_if<Wait>(&action))
      return set_alarm(request, wait->until, Happening::wait_due);
    if (const auto* hold = std::get_if<Hold>(&action))
      return set_alarm(request, hold->until, Happening::hold_due);
    const auto* handover = std::get_if<FallBack>(&action);
    request.is_handed_over = handover != nullptr;
    finish(request, (handover != nullptr ? handover->otherwise : std::get<Deliver>(action)).stop);
  }

  void leave(Request& request) {
    if (request.has_left || traffic_.after_leaving == Duration{0}) return finish(request, Stop::client_gone);
    request.has_left = true;
    end_try(request, Stop::client_gone);
    events_.push({now_ + traffic_.after_leaving, Happening::left, request.id.tiebreak});
    drive(request.id.tiebreak);
  }

  void finish(Request& request, std::optional<Stop> stop) {
    request.run.cancel(now_);
    cancel_attempts(request);
    if (!request.has_left) end_try(request, stop);
    requests_[request.id.tiebreak].reset();
  }

  void end_try(Request& request, std::optional<Stop> stop) {
    const std::size_t index = request.id.tiebreak;
    if (stop && ++request.client.tries < traffic_.tries) {
      pausing_.emplace(index, request.client);
      events_.push({now_ + traffic_.pause, Happening::came_back, index});
    } else {
      if (stop) request.is_handed_over ? score_.count_handover() : score_.count_stop(*stop);
      count(request.client, stop);
    }
  }

  void count(const Client& client, std::optional<Stop> stop) {
    stop ? score_.count_failure(client.attempts)
         : score_.count_success(client.attempts, client.arrived, now_);
    const auto took = std::chrono::floor<Duration>(now_ - client.arrived);
    score_.count_time_taken(took);
    if (client.arrived >= expiry({}, traffic_.recovery))
      score_.count_after_recovery(stop ? longest_duration : took);
    service_.on_visit_end({client.arrived, now_, !stop, stop, client.path});
    if (traffic_.clients > 0) events_.push({now_, Happening::arrived, client.number});
    if (progress_) progress_(score_.requests());
  }

  void set_alarm(Request& request, TimePoint time, Happening what) {
    if (std::exchange(request.alarm, time) != time && time != never)
      events_.push({time, what, request.id.tiebreak});
  }

  void send(Request& request, const Send& attempt) {
    Client& client = request.client;
    const std::size_t index = request.id.tiebreak;
    score_.count_attempt(now_, client.attempts++ > 0);
    const Response response = service_.on_send(
        {index, attempt, client.is_post, client.path, client.kind(), request.run, client.luck}, now_);
    request.open.emplace_back(attempt.number, response);
    const TimePoint deadline =
        std::min(request.run.leg().deadlines.for_attempts(), expiry(now_, contender_.attempt_timeout));
    if (response.at > deadline) events_.push({deadline, Happening::timed_out, index, attempt.number});
    if (response.look_at < response.at)
      events_.push({response.look_at, Happening::look_due, index, attempt.number});
    if (response.at == never) return;
    const bool is_served = response.fault == Fault::none && response.status == 200;
    const Happening work = is_served ? Happening::served : Happening::failed;
    // The upstream finishes an attempt that has timed out all the same.
    events_.push({response.at, response.is_refusal ? Happening::refused : work, index,
                  response.at > deadline ? 0 : attempt.number});
  }

  void look(Request& request, Event event) {
    if (std::ranges::count(request.open, event.attempt, &std::pair<int, Response>::first) == 0) return;
    event.time = service_.on_look(event.request, event.attempt, request.run, now_);
    if (event.time != never) events_.push(event);
    drive(event.request);
  }

  AttemptEnd end_of(int number, const Response& response) const {
    if (response.fault != Fault::none)
      return {number, assess(contender_.retry, {.fault = response.fault, .sent = response.was_sent}, {})};
    if (response.status == 200) return {number, {}, 200};
    if (response.status == 503) return contender_.ending(number, unavailable_, 503);
    const bool is_over_quota = response.status == 429 && response.hint;
    AttemptEnd end = contender_.ending(
        number, is_over_quota ? over_quota_ : assess(contender_.retry, {.status = response.status}, {}),
        response.status);
    if (contender_.retry.retry_after.enabled) end.outcome.hint = response.hint;
    return end;
  }

  void end_attempt(Request& request, const Event& event) {
    const auto attempt = std::ranges::find(request.open, event.attempt, &std::pair<int, Response>::first);
    if (attempt == request.open.end()) return;
    const bool is_late = event.what == Happening::timed_out;
    const Response response =
        is_late ? Response{.fault = Fault::attempt_timeout} : std::move(attempt->second);
    AttemptEnd end = end_of(event.attempt, response);
    const QuotaSource quotas = [&response] { return response.quotas; };
    end.quotas = &quotas;
    request.open.erase(attempt);
    service_.on_attempt_end(event.request, end, now_);
    const Judgement judgement = request.run.on_attempt_end(end, now_);
    if (judgement.ends_race) cancel_attempts(request);
    if (!judgement.retry) return drive(event.request);
    events_.push({now_ + judgement.retry->wait, Happening::wait_due, event.request});
  }

  void cancel_attempts(Request& request) {
    for (const auto& [number, response] : request.open) service_.on_cancel(request.id.tiebreak, number, now_);
    request.open.clear();
  }

  const Traffic& traffic_;
  Service& service_;
  const Contender& contender_;
  const Progress& progress_;
  Outcome unavailable_;
  Outcome over_quota_;
  Random chance_;  // for the policy
  Random crowd_;
  std::uint64_t clients_ = 0;
  double arrived_ = 0;  // the time of the next arrival, in mean gaps
  Fleet fleet_;
  Concurrency concurrency_;
  std::vector<std::unique_ptr<Request>> requests_;  // null once ended
  std::map<std::size_t, Client> pausing_;           // by the request that failed
  std::priority_queue<Event, std::vector<Event>, std::greater<>> events_;
  std::queue<std::size_t> woken_;
  TimePoint now_;
  Score score_;
};

}  // namespace

Score play(const Traffic& traffic, Service& service, const Contender& contender, const Progress& progress) {
  return World(traffic, service, contender, progress).play();
}

}  // namespace retry_proxy::simulation
