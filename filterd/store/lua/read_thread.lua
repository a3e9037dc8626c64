-- Returns the first verdicts on a thread's other messages, the latest first. Then, for each classifier, it returns
-- their lessons and the renamed labels.

local threads, history = KEYS[1], KEYS[2]
local own_id, names = take(2)

local _, members = find_thread(threads, names)
local ids, verdicts = {}, {}
for id in string.gmatch(members or '', '%x+') do
  if id ~= own_id then
    table.insert(ids, 1, id)
    table.insert(verdicts, 1, string.match(redis.call('HGET', history, id) or '', '^[^\n]*'))
  end
end

local reply = { verdicts }
if #ids == 0 then return reply end
for i = 3, #KEYS, 2 do
  table.insert(reply, { redis.call('HMGET', KEYS[i], unpack(ids)), redis.call('HGETALL', KEYS[i + 1]) })
end
return reply
