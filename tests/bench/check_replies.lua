-- For wrk with one thread. Arguments: the size of a whole reply's body, and of the body to POST (0: GET).
local thread

function setup(only_thread)
  thread = only_thread
end

function init(args)
  expected_size = tonumber(args[1])
  wrong = 0
  if tonumber(args[2]) > 0 then
    wrk.method = "POST"
    wrk.body = string.rep("x", tonumber(args[2]))
  end
end

function response(status, _, body)
  if status ~= 200 or #body ~= expected_size then
    wrong = wrong + 1
  end
end

function done(summary, latency)
  local errors = summary.errors
  local bad = thread:get("wrong") + errors.connect + errors.read + errors.write + errors.timeout
  io.write(string.format("%d %d %d\n", summary.requests, bad, latency:percentile(50)))
end
