#pragma once

#include "proxy/message/stream.hpp"

namespace retry_proxy {

// Moves one body from a source to a sink, no faster than the sink takes it. Every body goes through here.
class Pump {
 public:
  enum class State : std::uint8_t {
    awaiting_source,
    awaiting_sink,
    sink_closed,
    done,    // the sink has sent everything
    broken,  // the source broke, and the sink has sent what came before
  };

  // With no body, it only sees the head out.
  Pump(bool has_body, TimePoint now) : last_progress_(now), ended_(!has_body) {}

  State run(Task& task, BodySource& source, BodySink& sink);
  TimePoint last_progress() const { return last_progress_; }
  std::uint64_t bytes_moved() const { return bytes_moved_; }

 private:
  Piece::Kind move_pieces(Task& task, BodySource& source, BodySink& sink);

  TimePoint last_progress_;
  std::uint64_t bytes_moved_ = 0;
  std::size_t last_backlog_ = 0;
  bool ended_;
};

}  // namespace retry_proxy
