#pragma once

#include "proxy/message/stream.hpp"

namespace retry_proxy {

// Moves one body from a source to a sink. It reads only while the sink has little unsent, so a slow reader
// slows the sender and fills no memory. Every body goes through here.
class Pump {
 public:
  enum class State : std::uint8_t {
    awaiting_source,
    awaiting_sink,
    sink_closed,
    done,    // the sink has sent everything
    broken,  // the source broke, and the sink has sent what came before
  };

  // With no body, it only waits until the head has been sent.
  Pump(bool has_body, TimePoint now) : last_progress_(now), ended_(!has_body) {}

  State run(Task& task, BodySource& source, BodySink& sink);
  TimePoint last_progress() const { return last_progress_; }
  std::uint64_t bytes_moved() const { return bytes_moved_; }

 private:
  Piece::Kind move_pieces(Task& task, BodySource& source, BodySink& sink);

  TimePoint last_progress_;
  std::uint64_t bytes_moved_ = 0;
  Backlog last_backlog_;
  bool ended_;
};

}  // namespace retry_proxy
