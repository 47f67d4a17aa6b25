#include "tests/support/rig.hpp"

namespace retry_proxy::testing {

TEST_CASE("a response gets a Date only if it has none, and a gRPC call's never does") {
  Rig rig;
  Client& undated = rig.request();
  rig.respond(200);
  CHECK(undated.header("Date").ends_with(" GMT"));
  Client& dated = rig.request();
  rig.respond(200, "", {{"date", "yesterday"}});
  CHECK(dated.header("Date") == "yesterday");
  Client& call = rig.upload_whole("POST", "", {{"Content-Type", "application/grpc"}});
  rig.respond(200, "", {{"grpc-status", "0"}});
  CHECK((call.status() == 200 && call.header("Date").empty()));
}

TEST_CASE("Max-Forwards counts down once for OPTIONS and TRACE, however many attempts there are") {
  const auto forwarded = [](const std::string& method, const std::string& value) {
    Rig rig;
    rig.request(method, "/", {{"Max-Forwards", value}});
    rig.respond(503);
    rig.advance(5s);
    REQUIRE(rig.calls() == 2);
    return rig.last_call().request->fields.join("Max-Forwards", ",");
  };
  CHECK(forwarded("OPTIONS", "3") == "2");
  CHECK(forwarded("TRACE", "1") == "0");
  CHECK(forwarded("GET", "0") == "0");
  CHECK(forwarded("OPTIONS", "-1") == "-1");
}

TEST_CASE("with no forwards left, the proxy answers") {
  Rig rig;
  Client& options = rig.request("OPTIONS", "/", {{"Max-Forwards", "0"}});
  Client& trace = rig.request("TRACE", "/", {{"Max-Forwards", "0"}});
  CHECK(rig.calls() == 0);
  CHECK((options.status() == 200 && options.header("Allow").starts_with("GET, ")));
  CHECK(trace.status() == 405);
}

}  // namespace retry_proxy::testing
