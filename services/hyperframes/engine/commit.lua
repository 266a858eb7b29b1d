-- Commits several run trees of one partition, each all or nothing and only if it is as the engine last saw it.
-- KEYS[1] is the prefix of the partition's keys. ARGV[1] describes the commits, and ARGV[2] holds their rows
-- and events end to end. The answer has, for each: 1 committed, 0 conflict, 2 its definition is not stored.
local prefix, blob, at = KEYS[1], ARGV[2], 0
local verdicts = {}

local function slice(size)
  at = at + size
  return string.sub(blob, at - size + 1, at)
end

-- Lua cannot pass more than a few thousand arguments at once.
local function each(command, key, list)
  for first = 1, #list, 2000 do
    redis.call(command, key, unpack(list, first, math.min(first + 1999, #list)))
  end
end

for n, commit in ipairs(cmsgpack.unpack(ARGV[1])) do
  local id, expected, definition, revives, rows, dropped, events, due, listed, unlisted, grave = unpack(commit)
  for i = 2, #rows, 2 do rows[i] = slice(rows[i]) end
  for i = 1, #events do events[i] = slice(events[i]) end
  local state = prefix .. 's:' .. id
  local verdict = (redis.call('HGET', state, 'v') or '') == expected and 1 or 0
  if verdict == 1 and expected == '' then
    local buried = redis.call('GET', prefix .. 'g:' .. id)
    if buried and buried ~= revives then
      verdict = 0
    elseif redis.call('EXISTS', prefix .. 'd:' .. definition) == 0 then
      verdict = 2
    end
  end
  if verdict == 1 then
    each('ZREM', prefix .. 'index', unlisted)
    if grave ~= '' then
      redis.call('UNLINK', state, prefix .. 'e:' .. id)
      redis.call('ZREM', prefix .. 'due', id)
      redis.call('SET', prefix .. 'g:' .. id, grave, 'EX', ARGV[3])
    else
      each('HSET', state, rows)
      each('HDEL', state, dropped)
      each('RPUSH', prefix .. 'e:' .. id, events)
      each('ZADD', prefix .. 'index', listed)
      if due ~= '' then redis.call('ZADD', prefix .. 'due', due, id) end
    end
  end
  verdicts[n] = verdict
end
return verdicts
