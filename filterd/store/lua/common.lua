-- Put before every script. Redis does not roll a script back, so each one checks first and writes last.

local FORMAT, HISTORY, RECENT = 'filterd:format', 'filterd:history', 'filterd:recent'
local LEAST_CHANCE = 2 ^ -20 -- one confident mistake must not make the cross entropy infinite
local MOST_UNCERTAIN, LEAST_ENTROPY = 500, 0.2

local function key(classifier, name)
  return 'filterd:classifier:' .. classifier .. ':' .. name
end

-- A batch changes the same counters again and again. Each is read at most once, and written once by write_sums.
local stored, unwritten = {}, {}

local function add(hash, field, amount)
  unwritten[hash] = unwritten[hash] or {}
  unwritten[hash][field] = (unwritten[hash][field] or 0) + amount
end

local function sum(hash, field)
  stored[hash] = stored[hash] or {}
  stored[hash][field] = stored[hash][field] or tonumber(redis.call('HGET', hash, field) or 0)
  return stored[hash][field] + (unwritten[hash] and unwritten[hash][field] or 0)
end

local function write_sums()
  for hash, amounts in pairs(unwritten) do
    for field, amount in pairs(amounts) do
      if amount ~= 0 and redis.call('HINCRBY', hash, field, amount) == 0 then redis.call('HDEL', hash, field) end
    end
  end
  stored, unwritten = {}, {}
end

local function label_of(lesson)
  return lesson and lesson ~= '' and cjson.decode(lesson).label or ''
end

local function first_verdicts(entry)
  return cjson.decode(string.match(entry, '^[^\n]*'))
end

local function queue_if_uncertain(id, classifier, verdict)
  local entropy, queue = 0, key(classifier, 'uncertain')
  for _, chance in pairs(verdict.likeliest) do
    if chance > 0 then entropy = entropy - chance * math.log(chance) / math.log(2) end
  end
  if entropy < LEAST_ENTROPY then return end
  redis.call('ZADD', queue, entropy, id)
  redis.call('ZREMRANGEBYRANK', queue, 0, -MOST_UNCERTAIN - 1)
end

-- The tallies always equal the history crossed with the ledger: whatever changes either one calls this.
local function tally(id, first, classifier, label, amount)
  local verdict = first.verdicts[classifier]
  if not verdict or verdict.reason == 'lesson' then return end -- a label that was looked up measures nothing
  local hour, field = key(classifier, string.format('tally:%d', first.time / 3600)), verdict.label .. ' ' .. label
  local chance = verdict.likeliest[label ~= '' and label or verdict.label] or verdict.others
  local loss = math.floor(-1000 * math.log(math.max(chance, LEAST_CHANCE)) / math.log(2) + 0.5)
  add(hour, field, amount)
  if label == '' and amount > 0 then queue_if_uncertain(id, classifier, verdict) end
  if label == '' and amount < 0 then redis.call('ZREM', key(classifier, 'uncertain'), id) end
  if loss > 0 then add(hour, field .. ' loss', amount * loss) end
  for _, rule in ipairs(verdict.rules or {}) do add(hour, field .. ' rule ' .. rule, amount) end
end

