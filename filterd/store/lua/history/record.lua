-- Adds a batch of records, then drops what is past the bounds. A part of a record that is empty is left out.
-- A message that is known keeps its first verdicts, and gains the envelope.

local oldest, history_budget, recent_budget, oldest_thread, thread_budget, audit_size = unpack(ARGV, 1, 6)
local DAY = 86400
local MAX_ENTRY = 65536 -- each arrival writes the entry anew
local MAX_THREAD = 32 * 33 -- the latest 32 ids
local DROPS_A_CALL = 2000 -- more than a batch adds, and little enough not to hold Redis up

local volumes = {}

-- Each verdict is drawn at the rate that would have given audit_size yesterday, or today if that is busier already.
local function draw_for_audit(id, time, classifier, verdict)
  local today = key(classifier, string.format('volume:%d', time / DAY))
  local yesterday = key(classifier, string.format('volume:%d', time / DAY - 1))
  add(today, verdict.label, 1)
  volumes[today] = true
  local chance = math.min(1, audit_size / math.max(sum(today, verdict.label), sum(yesterday, verdict.label)))
  local lot = tonumber(string.sub(redis.sha1hex(struct.pack('d', time) .. id .. classifier), 1, 8), 16) / 2 ^ 32
  if lot < chance then
    local drawn = { time = tonumber(time), weight = 1 / chance, verdict = verdict }
    redis.call('HSET', key(classifier, 'audit'), id, cjson.encode(drawn))
  end
end

local function count_verdict(id, first, classifier)
  local verdict = first.verdicts[classifier]
  tally(id, first, classifier, label_of(redis.call('HGET', key(classifier, 'lessons'), id)), 1)
  if verdict.reason ~= 'lesson' then draw_for_audit(id, first.time, classifier, verdict) end
end

-- A later arrival may be for a recipient whose classifier has not judged the message yet.
local function arrive_again(id, entry, verdicts, envelope)
  local first, longer = first_verdicts(entry), entry
  for classifier, verdict in pairs(first_verdicts(verdicts).verdicts) do
    if not first.verdicts[classifier] then
      local cut = string.find(longer, '}}\n', 1, true)
      longer = string.sub(longer, 1, cut - 1) .. ',"' .. classifier .. '":' .. cjson.encode(verdict) .. string.sub(longer, cut)
      first = first_verdicts(longer)
      count_verdict(id, first, classifier)
    end
  end
  if #entry < MAX_ENTRY and not string.find(entry, envelope, 1, true) then
    longer = longer .. '\n' .. envelope
    index(id, first, envelope, 1)
  end
  if longer ~= entry then put(HISTORY, id, first.time, longer, entry) end
end

local function remember(id, time, verdicts, envelope)
  local entry = redis.call('HGET', HISTORY, id)
  if entry then return arrive_again(id, entry, verdicts, envelope) end
  local first = cjson.decode(verdicts)
  put(HISTORY, id, time, verdicts .. '\n' .. envelope)
  index(id, first, envelope, 1)
  for classifier in pairs(first.verdicts) do count_verdict(id, first, classifier) end
end

local function join_thread(id, time, keys)
  local root, members = thread_of(keys)
  local others = string.gsub(members or '', id .. ' ', '')
  put(THREADS, root, time, string.sub(others .. id .. ' ', -MAX_THREAD), members)
  for name in string.gmatch(keys, '%x+') do
    if redis.call('HEXISTS', THREADS, name) == 0 then put(THREADS, name, time, '=' .. root) end
  end
end

local function prune(hash, before, budget)
  local expired = redis.call('ZCOUNT', hash .. ':order', '-inf', before)
  for dropped = 1, DROPS_A_CALL do
    if dropped > expired and sum(BYTES, hash) <= tonumber(budget) then break end
    local id = redis.call('ZRANGE', hash .. ':order', '0', '0')[1]
    if not id then break end
    drop(hash, id)
  end
end

for at = 7, #ARGV, 6 do
  local id, time, verdicts, envelope, excerpt, thread_keys = unpack(ARGV, at, at + 5)
  if verdicts ~= '' then remember(id, time, verdicts, envelope) end
  if excerpt ~= '' and redis.call('HEXISTS', RECENT, id) == 0 then put(RECENT, id, time, excerpt) end
  if thread_keys ~= '' then join_thread(id, time, thread_keys) end
end
prune(HISTORY, oldest, history_budget)
prune(RECENT, oldest, recent_budget)
prune(THREADS, oldest_thread, thread_budget)
write_sums()
for volume in pairs(volumes) do redis.call('EXPIRE', volume, 2 * DAY) end
