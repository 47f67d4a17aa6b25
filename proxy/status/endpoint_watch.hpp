#pragma once

#include "proxy/status/spells.hpp"

// The rules by which an endpoint is in trouble. They only word the page.
namespace retry_proxy::status {

// No reply is called slow that is not this much later than usual.
inline constexpr Seconds least_slowdown{0.1};

// Finds the spells `failing`, `silent` and `slow`, and `ejected` or `unhealthy` where none of those tells it.
class EndpointWatch {
 public:
  // All of an upstream's endpoints together.
  struct Peers {
    std::optional<float> usual;  // the median of what usual() says of each
    Histogram in_step;
  };

  void see(const Look& look, const EndpointReading& endpoint, const Totals& in_step, const Peers& peers);
  // Takes the usual from a history whose last step has ended.
  void learn(std::span<const Slice> slices);
  // The median of its steps' median reply times, in seconds, once there have been enough to tell.
  std::optional<float> usual() const { return usual_; }

  Spells spells;

 private:
  // What has happened since the last look that found a new reply.
  struct Silence {
    Duration since{0};
    Duration waiting_since{0};
    Duration last_activity{0};
    std::uint64_t attempts_before = 0;
    std::uint64_t unanswered_before = 0;
    bool is_grave = false;
  };

  void see_failures(const Look& look, const EndpointReading& endpoint, const Totals& in_step, bool is_out);
  void see_silence(const Look& look, const EndpointReading& endpoint, bool is_out, const Peers& peers);
  void see_pace(const Look& look, const EndpointReading& endpoint, const Totals& in_step, const Peers& peers);

  ShareWatch failed_;
  bool was_out_ = false;
  std::uint64_t ejections_seen_ = 0;  // in this step
  std::optional<Silence> silence_;
  std::uint64_t attempts_ = 0;
  std::uint64_t replies_ = 0;
  ShareWatch slow_;
  std::optional<float> usual_;
  float usual_replies_ = 0;  // in a step
  float standard_ = 0;       // the usual, as it was when a slow spell began
  float slowest_ = 0;        // of the upstream's recent replies
  Step slowest_at_ = 0;
};

}  // namespace retry_proxy::status
