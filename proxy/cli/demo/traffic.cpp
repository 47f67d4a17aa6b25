#include "proxy/cli/demo/traffic.hpp"

namespace retry_proxy::cli {
namespace {

constexpr std::size_t most_calls = 150;

}  // namespace

class DemoTraffic::Call final : public Task {
 public:
  Call(Loop& loop, Connector& proxy, std::string path, Score& score) : Task(loop), score_(score) {
    request_.method = "GET";
    request_.target = std::move(path);
    request_.authority = "localhost";
    lease_ = proxy.lease(*this, {.check_alive = true}, visits_, ties_);
    wake();
  }

  bool is_over() const { return !lease_; }

  void run() override {
    if (is_over()) return;
    const IoStatus status = poll();
    if (status == IoStatus::blocked) return;
    if (status == IoStatus::ok && stream_->response().status == 200) {
      const Fields& fields = stream_->response().fields;
      ++score_.served;
      if (fields.find("X-Retry-Attempts") != "1") ++score_.retried;
      if (fields.contains("X-Retry-Wait-Ms")) ++score_.waited;
    } else {
      ++score_.lost;
    }
    stream_.reset();
    lease_.reset();
  }

 private:
  IoStatus poll() {
    if (!stream_) {
      if (const IoStatus status = lease_->poll(); status != IoStatus::ok) return status;
      stream_ = lease_->open(request_);
    }
    stream_->flush();
    if (!has_head_) {
      const HeadStatus head = stream_->read_head();
      if (head != HeadStatus::final)
        return head == HeadStatus::pending ? IoStatus::blocked : IoStatus::failed;
      has_head_ = true;
    }
    Piece piece = stream_->read_body(nullptr);
    while (piece.kind == Piece::data) piece = stream_->read_body(nullptr);
    if (piece.kind == Piece::pending) return IoStatus::blocked;
    return piece.kind == Piece::end ? IoStatus::ok : IoStatus::failed;
  }

  Score& score_;
  RequestHead request_;
  Visits visits_;
  Ties ties_;
  std::unique_ptr<Lease> lease_;
  std::unique_ptr<UpstreamStream> stream_;
  bool has_head_ = false;
};

DemoTraffic::DemoTraffic(EventLoop& loop, const config::Address& proxy)
    : loop_(loop),
      network_(real_network(loop)),
      descriptors_(DescriptorBudget::least_grace + 2 * most_calls),
      balancer_({std::make_shared<Pool>(loop, network_, descriptors_, std::make_shared<Upstream>(),
                                        PoolSettings{.address = proxy})}) {}

DemoTraffic::~DemoTraffic() = default;

void DemoTraffic::get(std::string path, Score& score) {
  calls_.remove_if([](const Call& call) { return call.is_over(); });
  if (calls_.size() < most_calls) calls_.emplace_back(loop_, balancer_, std::move(path), score);
}

}  // namespace retry_proxy::cli
