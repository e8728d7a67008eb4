"""The Lua scripts of the Redis store.

Redis does not roll a failed script back, so each checks everything before its first write.
A reply may be lost and the call repeated, so each is safe to run twice.

head      a hash: format, sequence and id of the last entry, saved (the snapshot's sequence),
          marks, epoch and manifest. The format is the newest of any record in the state, and is
          raised in the same step as that is written, so an older version never meets one.
          For erased text: erasing (the upload that drops some), unpurged (the last snapshot that
          did, until Redis is told to rewrite its files) and purged_at (when it last was)
journal   a list of the entries after the snapshot, each as "previous-id id body". A stream would
          only flag trimmed entries as deleted, and so keep forgotten text in memory and dumps.
snapshot  a list of chunks
upload    the chunks of the next snapshot; expires with the lease
lease     the token of whoever is uploading

`store.py` describes the keys of the id log, which is only checked here.
"""

from knnstream.state.migrations import FORMAT
from knnstream_daemon.stores.interface import LEASE_SECONDS, REPLY_BYTES

KEYS = ("head", "journal", "snapshot", "upload", "lease", "ids", "ids-head")

# Each script is run with this in front.
PRELUDE = f"""
local HEAD, JOURNAL, SNAPSHOT, UPLOAD, LEASE, IDS, IDS_HEAD = unpack(KEYS)
local FORMAT, LEASE_SECONDS, REPLY_BYTES = {FORMAT}, {LEASE_SECONDS}, {REPLY_BYTES}
local format, head, head_id, saved, marks, epoch, manifest = unpack(
  redis.call('HMGET', HEAD, 'format', 'sequence', 'id', 'saved', 'marks', 'epoch', 'manifest'))
head, saved = tonumber(head), tonumber(saved)

local function fault()
  if not format then
    if redis.call('EXISTS', HEAD, JOURNAL, SNAPSHOT) == 0 then return {{'empty'}} end
    return {{'damaged', HEAD}}
  end
  if tonumber(format) > FORMAT then return {{'format', format}} end
  if redis.call('LLEN', JOURNAL) ~= head - saved then return {{'damaged', JOURNAL}} end
end

-- A full Redis refuses a script only at its first write, and only if that may take memory.
-- Erasing is how room is made, so it must get through.
local function allow_when_full()
  redis.call('HDEL', HEAD, '')
end

local function is_erasing(token)
  return redis.call('HGET', HEAD, 'erasing') == token
end

local function continues_from(sequence, id)
  if sequence == head then return id == head_id end
  return sequence >= saved and sequence < head
    and redis.call('LINDEX', JOURNAL, sequence - saved):match('^%S+') == id
end
"""

MANIFEST = "return fault() or {'ok', manifest}"

# Offsets are strings throughout, because Lua's numbers would round them.
EXCHANGE = """
local sequence, id, entry_id, body, moves, only_erases = tonumber(ARGV[1]), unpack(ARGV, 2)
local failure = fault()
if failure then return failure end
if not continues_from(sequence, id) then return {'lost'} end

-- If a failover lost the batch's block of the id log, refuse it, so that it is read again.
local block_number, block_token = ARGV[7], ARGV[8]
if block_number then
  local index = block_number - (redis.call('HGET', IDS_HEAD, 'dropped') or 0)
  local block = index >= 0 and (redis.call('LINDEX', IDS, index) or '')
  if block and block:sub(1, #block_token) ~= block_token then return {'lost ids'} end
end

local bodies, size, accepted = {}, 0, false
while sequence < head and size < REPLY_BYTES do
  local first = sequence - saved
  for _, item in ipairs(redis.call('LRANGE', JOURNAL, first, first + 15)) do
    local item_id, start = item:match('^%S+ (%S+) ()')
    accepted = accepted or item_id == entry_id
    bodies[#bodies + 1] = item:sub(start)
    sequence, size = sequence + 1, size + #item
  end
end

local function move_marks()
  local moved = cjson.decode(marks)
  for partition, move in pairs(cjson.decode(moves)) do
    if table.concat(moved[partition] or {}, ' ') ~= table.concat(move[1], ' ') then return end
    moved[partition] = move[2]
  end
  return cjson.encode(moved)
end

local moved = entry_id and not accepted and sequence == head and move_marks()
if moved then
  accepted = true
  if only_erases == '1' then allow_when_full() end
  if body ~= '' then
    redis.call('RPUSH', JOURNAL, head_id .. ' ' .. entry_id .. ' ' .. body)
    head, marks, bodies[#bodies + 1] = head + 1, moved, ''
    redis.call('HSET', HEAD, 'format', FORMAT, 'sequence', head, 'id', entry_id, 'marks', marks)
  elseif moves ~= '{}' then
    marks = moved
    redis.call('HSET', HEAD, 'marks', marks)
  end
end
if redis.call('EXISTS', SNAPSHOT) == 0 then saved = false end
return {'ok', accepted and 1 or 0, marks, head, saved, epoch, bodies}
"""

DROP_MARKS = """
return fault() or {'ok', redis.call('HSET', HEAD, 'marks', '{}', 'epoch', ARGV[1])}
"""

GET_CHUNK = """
if not manifest or cjson.decode(manifest).id ~= ARGV[1] then return {'ok', false} end
local chunk = redis.call('LINDEX', SNAPSHOT, ARGV[2])
return chunk and {'ok', chunk} or {'damaged', SNAPSHOT}
"""

TAKE_LEASE = """
local token, steal, erases = ARGV[1], ARGV[2] == '1', ARGV[3] == '1'
local holder = redis.call('GET', LEASE)
if holder and holder ~= token and not steal then return {'ok', 0} end
allow_when_full()
if erases and format then redis.call('HSET', HEAD, 'erasing', token) end
redis.call('SET', LEASE, token, 'EX', LEASE_SECONDS)
if holder ~= token then redis.call('UNLINK', UPLOAD) end
return {'ok', 1}
"""

RELEASE_LEASE = """
if redis.call('GET', LEASE) == ARGV[1] then redis.call('UNLINK', LEASE, UPLOAD) end
return {'ok'}
"""

PUT_CHUNK = """
local token, number = ARGV[1], tonumber(ARGV[2])
local stored = redis.call('LLEN', UPLOAD)
if redis.call('GET', LEASE) ~= token or stored < number then return {'ok', 0} end
if is_erasing(token) then allow_when_full() end
if stored == number then redis.call('RPUSH', UPLOAD, ARGV[3]) end
redis.call('EXPIRE', UPLOAD, LEASE_SECONDS)
redis.call('EXPIRE', LEASE, LEASE_SECONDS)
return {'ok', 1}
"""

COMMIT_SNAPSHOT = """
local when, sequence, id, new_marks, new_manifest = ARGV[1], tonumber(ARGV[2]), unpack(ARGV, 3)
if manifest == new_manifest then return {'ok', 1} end
local upload, failure = cjson.decode(new_manifest), fault()
if redis.call('GET', LEASE) ~= upload.id or redis.call('LLEN', UPLOAD) ~= upload.chunks
  or when == 'advance' and (failure or not continues_from(sequence, id))
  or when == 'seed' and not (failure and failure[1] == 'empty') then
  return {'ok', 0}
end

redis.call('UNLINK', SNAPSHOT)
redis.call('RENAME', UPLOAD, SNAPSHOT)
redis.call('PERSIST', SNAPSHOT)
if when == 'advance' then
  redis.call('LTRIM', JOURNAL, sequence - saved, -1)
else
  redis.call('UNLINK', JOURNAL)
  redis.call('HSET', HEAD, 'sequence', sequence, 'id', id, 'marks', new_marks, 'epoch', upload.id)
end
redis.call('HSET', HEAD, 'format', FORMAT, 'saved', sequence, 'manifest', new_manifest)
if is_erasing(upload.id) then redis.call('HSET', HEAD, 'unpurged', upload.id) end
return {'ok', 1}
"""

PURGE_DUE = """
local unpurged, purged_at = unpack(redis.call('HMGET', HEAD, 'unpurged', 'purged_at'))
local waited = math.abs(redis.call('TIME')[1] - (purged_at or 0))
return {'ok', waited >= tonumber(ARGV[1]) and unpurged}
"""

PURGED = """
if redis.call('HGET', HEAD, 'unpurged') == ARGV[1] then redis.call('HDEL', HEAD, 'unpurged') end
if format then
  allow_when_full()
  redis.call('HSET', HEAD, 'purged_at', redis.call('TIME')[1])
end
return {'ok'}
"""
