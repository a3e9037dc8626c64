-- Put before each script in this folder. The history, the recent excerpts and the threads are each a hash, with its
-- fields in a sorted set by time, and its size in BYTES.

local BYTES, INDEX, THREADS = 'filterd:bytes', 'filterd:history:index', 'filterd:threads'
local ENTRY_OVERHEAD, TERM_OVERHEAD = 250, 100 -- what Redis spends beside the value

local function put(hash, id, time, value, old_value)
  redis.call('HSET', hash, id, value)
  redis.call('ZADD', hash .. ':order', time, id)
  add(BYTES, hash, #value + (old_value and -#old_value or ENTRY_OVERHEAD))
end

-- The index is sorted by its members: a kind, a term, then the time and id of a message that has it.
local function index(id, first, envelope, amount)
  local suffix, bytes = string.format('\1%010d', first.time) .. id, 0
  local function term(kind, text)
    if text == '' then return end
    local member = kind .. string.lower(text) .. suffix
    local changed = amount > 0 and redis.call('ZADD', INDEX, '0', member) or redis.call('ZREM', INDEX, member)
    bytes = bytes + changed * (#member + TERM_OVERHEAD)
  end
  local sender, recipients, original_recipients, queue_id = unpack(cjson.decode(envelope))
  term('q', queue_id)
  term('s', sender)
  if first.author ~= sender then term('s', first.author) end
  for at, recipient in ipairs(recipients) do
    term('r', recipient)
    if original_recipients[at] ~= recipient then term('r', original_recipients[at] or '') end
  end
  add(BYTES, HISTORY, amount * bytes)
end

local function drop(hash, id)
  redis.call('ZREM', hash .. ':order', id)
  local size = redis.call('HSTRLEN', hash, id)
  if size == 0 then return end
  if hash == HISTORY then
    local entry = redis.call('HGET', hash, id)
    local first = first_verdicts(entry)
    for classifier in pairs(first.verdicts) do
      tally(id, first, classifier, label_of(redis.call('HGET', key(classifier, 'lessons'), id)), -1)
      if redis.call('HDEL', key(classifier, 'audit'), id) == 1 then redis.call('HDEL', key(classifier, 'answers'), id) end
    end
    for envelope in string.gmatch(entry, '\n([^\n]+)') do index(id, first, envelope, -1) end
  end
  add(BYTES, hash, -size - ENTRY_OVERHEAD)
  redis.call('HDEL', hash, id)
end

-- A thread's first key holds the ids of its messages, the oldest first. Its other keys hold "=" and the first.
local function thread_of(keys)
  for name in string.gmatch(keys, '%x+') do
    local value = redis.call('HGET', THREADS, name)
    if value then
      local root = string.match(value, '^=(%x+)')
      return root or name, root and redis.call('HGET', THREADS, root) or not root and value
    end
  end
  return string.match(keys, '%x+'), false
end

