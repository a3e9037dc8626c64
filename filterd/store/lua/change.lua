-- Teaches, moves or forgets one lesson: ledger, counts, tally and change stream together.
-- An empty `lesson` forgets. An empty `added` stores the lesson uncounted, for a refit to count.
-- A lesson that keeps its label keeps its counts, unless new ones are `added`. One that has an excerpt keeps that.

local classifier, origin, mark, id, expected, lesson, excerpt, removed_slots, added, added_slots = unpack(ARGV)
local rate_key, rate_limit = ARGV[11], tonumber(ARGV[12]) -- an empty key is upkeep, which no freeze stops
local contradicts = ARGV[13] == '1'
local STREAM_LENGTH = 1000
local SLOTS_A_CALL = 1000 -- unpack fails past about 8,000 values
local head, lessons, increments = key(classifier, 'head'), key(classifier, 'lessons'), key(classifier, 'increments')

local function count(increment, slots, sign, mass_slot)
  local label, mass, step = string.match(increment, '(%d+) (%d+) (%d+)')
  local counts = key(classifier, 'counts:' .. label)
  -- To Redis, -0 is not an integer.
  if mass ~= '0' then redis.call('BITFIELD', counts, 'INCRBY', 'u32', '#' .. mass_slot, sign .. mass) end
  if step == '0' then return end
  step = sign .. step
  for first = 1, #slots, 4 * SLOTS_A_CALL do
    local words, n = {}, 0
    for at = first, math.min(first + 4 * SLOTS_A_CALL - 1, #slots), 4 do
      words[n + 1], words[n + 2], words[n + 4] = 'INCRBY', 'u32', step
      words[n + 3] = string.format('#%d', (struct.unpack('<I4', slots, at)))
      n = n + 4
    end
    redis.call('BITFIELD', counts, unpack(words))
  end
end

local function index(stored, amount)
  local indexed = cjson.decode(stored)
  local member = string.format('%s\1%017.6f%s', string.lower(indexed.author), indexed.time, id)
  add(key(classifier, 'authors'), indexed.author, amount)
  if amount > 0 then
    redis.call('ZADD', key(classifier, 'by_time'), indexed.time, id)
    redis.call('ZADD', key(classifier, 'by_author'), 0, member)
  else
    redis.call('ZREM', key(classifier, 'by_time'), id)
    redis.call('ZREM', key(classifier, 'by_author'), member)
  end
end

local current = redis.call('HGET', lessons, id) or ''
local removed = redis.call('HGET', increments, id) or ''
if current == lesson and (added == '' or removed ~= '') then return 'done' end -- a retry, whose first reply was lost
local state = redis.call('HMGET', head, 'origin', 'mark', 'generation')
if state[1] ~= origin or current ~= expected then return 'stale' end
if redis.call('EXISTS', key(classifier, 'pause')) == 1 then return 'paused' end
if rate_key ~= '' and redis.call('EXISTS', 'filterd:frozen') == 1 then return 'frozen' end
if rate_limit > 0 then
  if tonumber(redis.call('GET', rate_key) or 0) >= rate_limit then return redis.call('TTL', rate_key) end
  if redis.call('INCR', rate_key) == 1 then redis.call('EXPIRE', rate_key, 3600) end
end

-- A full Redis stops a script at its first write, if that can grow the data. Forgetting must get past it.
if lesson == '' then redis.call('HDEL', lessons, id) else redis.call('HSET', lessons, id, lesson) end
local old_label, new_label = label_of(current), label_of(lesson)
if current ~= '' then index(current, -1) end
if lesson ~= '' then index(lesson, 1) end
write_sums()
redis.call('SADD', key(classifier, 'touched'), id)
if old_label == new_label and added == '' then return 'done' end
local entry = redis.call('HGET', HISTORY, id)
local first = entry and first_verdicts(entry)

if lesson == '' then
  redis.call('HDEL', key(classifier, 'excerpts'), id)
else
  redis.call('HSETNX', key(classifier, 'excerpts'), id, excerpt)
  add(key(classifier, 'sizes'), new_label, 1)
  if added == '' then redis.call('HSET', head, 'uncounted_at', redis.call('TIME')[1]) end
end
if current ~= '' then add(key(classifier, 'sizes'), old_label, -1) end
if first then
  tally(id, first, classifier, old_label, -1)
  tally(id, first, classifier, new_label, 1)
end
write_sums()
if removed == '' and added == '' then return 'done' end

local mass_slot = string.format('%d', 2 ^ cjson.decode(state[3]).recipe.bits)
if removed ~= '' then
  count(removed, removed_slots, '-', mass_slot)
  redis.call('HDEL', increments, id)
end
if added ~= '' then
  count(added, added_slots, '', mass_slot)
  redis.call('HSET', increments, id, added)
end
if contradicts then redis.call('HINCRBY', head, 'contradictions', 1) end
local sequence = redis.call('HINCRBY', head, 'sequence', 1)
redis.call('HSET', head, 'mark', mark)
redis.call('XADD', key(classifier, 'changes'), 'MAXLEN', '~', STREAM_LENGTH, sequence .. '-0',
  'follows', state[2], 'mark', mark, 'id', id,
  'removed', removed, 'removed_slots', removed_slots, 'added', added, 'added_slots', added_slots)
return 'done'
