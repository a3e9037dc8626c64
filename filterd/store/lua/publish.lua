-- Makes the staged counts, increments and layer the current generation, unless a lesson changed that they do not hold.

local classifier, token, origin, generation, format, layer = unpack(ARGV)
local head, increments = key(classifier, 'head'), key(classifier, 'increments')

if redis.call('HGET', head, 'origin') == origin then return { 1 } end -- a retry, whose first reply was lost
if redis.call('GET', key(classifier, 'lease')) ~= token then return false end
if redis.call('EXISTS', key(classifier, 'touched')) == 1 then return { 0 } end

local function replace(name)
  redis.call('UNLINK', name)
  if redis.call('EXISTS', name .. ':staged') == 1 then redis.call('RENAME', name .. ':staged', name) end
end

local labels = #cjson.decode(generation).recipe.labels
local labels_before = #cjson.decode(redis.call('HGET', head, 'generation')).recipe.labels
for label = 0, labels - 1 do replace(key(classifier, 'counts:' .. label)) end
for label = labels, labels_before - 1 do redis.call('UNLINK', key(classifier, 'counts:' .. label)) end
replace(increments)
redis.call('UNLINK', head, key(classifier, 'changes'), key(classifier, 'pause'))
replace(key(classifier, 'layer'))
if layer == '' then redis.call('UNLINK', key(classifier, 'absorbed')) end
redis.call('SET', FORMAT, format)
redis.call('HSET', head, 'generation', generation, 'origin', origin, 'mark', origin, 'sequence', 0, 'layer', layer)
return { 1 }
