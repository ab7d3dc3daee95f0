-- `MemorySchedule.book`, on Redis's clock and in one step. The same tests hold both.
local booking = cmsgpack.unpack(ARGV[1])
local lane = cmsgpack.unpack(redis.call('GET', KEYS[1]) or ARGV[2])
local clock = redis.call('TIME')
local now = clock[1] + clock[2] / 1e6

lane.now, lane.rpm, lane.tpm = now, booking.rpm, booking.tpm
lane.sent = lane.sent - booking.throttled
lane.sent_tokens = lane.sent_tokens + booking.owed_tokens
lane.tokens_free_at = lane.tokens_free_at + booking.owed_tokens * booking.token_s
if booking.pause_s > 0 then lane.paused_until = math.max(lane.paused_until, now + booking.pause_s) end
if booking.guess_per_s > 0 then
  lane.guess_per_s, lane.guessed_at, lane.sent_at_guess = booking.guess_per_s, now, lane.sent
end

local waits = {}
for _, tokens in ipairs(booking.tokens) do
  local start = math.max(now, lane.requests_free_at, lane.tokens_free_at, lane.paused_until)
  if start - now > booking.ahead_s then break end
  local earliest = math.max(start - booking.burst_s, lane.paused_until)
  lane.requests_free_at = math.max(lane.requests_free_at, earliest) + booking.request_s
  lane.tokens_free_at = math.max(lane.tokens_free_at, earliest) + tokens * booking.token_s
  lane.sent, lane.sent_tokens = lane.sent + 1, lane.sent_tokens + tokens
  waits[#waits + 1] = start - now
end

redis.call('SET', KEYS[1], cmsgpack.pack(lane), 'EX', ARGV[3])
return cmsgpack.pack({waits, lane})
