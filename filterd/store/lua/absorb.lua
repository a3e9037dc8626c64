-- Records a Gibbs pass. A layer with a name replaces the last one; a finished pass without one takes that away.

local classifier, token, report, name, layer, absorbed, lifetime = unpack(ARGV)
if redis.call('GET', key(classifier, 'lease')) ~= token then return false end

redis.call('HSET', key(classifier, 'pass'), 'report', report, 'runner', token)
local state = cjson.decode(report).state
if state == 'skipped' and name == '' then redis.call('UNLINK', key(classifier, 'absorbed')) end
if state == 'finished' or name ~= '' then
  redis.call('SET', key(classifier, 'layer'), layer)
  redis.call('HSET', key(classifier, 'head'), 'layer', name)
  if absorbed ~= '' then redis.call('SET', key(classifier, 'absorbed'), absorbed, 'EX', lifetime) end
end
return { 1 }
