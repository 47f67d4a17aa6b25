"""What `demo` shows by itself."""
import re

from support.waiting import PATIENCE, eventually


def test_it_ejects_a_replica_holds_through_a_restart_and_paces_a_quota_with_no_loss(launch):
    demo = launch("demo", "--listen", "127.0.0.1:0").wait_until_listening()

    def told():
        return re.search(r"api: (\d+) requests waited .* and (\d+) were lost", "\n".join(demo.output))

    waited, lost = map(int, eventually(told, "the demo's last news", 6 * PATIENCE).groups())
    assert waited > 0 and lost == 0
    status = demo.admin("/status").json
    shop, orders, api = (route["last_10m"] for route in status["routes"][:3])
    assert shop["saved_by_retry"] > 0 and orders["saved_by_hold"] > 0 and api["requests"] > 50
    assert status["last_10m"]["failed"] == 0
    assert status["routes"][0]["endpoints"][1]["ejections"] > 0
    demo.wait_for_log(r"endpoint \S+ is healthy")
    assert demo.admin("/status/requests?result=queued").json["requests"][0]["waited_ms"]["quota"] > 0
    assert len(demo.output) < 35 and not any("route=" in line for line in demo.output)
