-- Exercises the compiler, the collector and the libraries, checks each result, and prints a digest.

local digest = 0
local function note(text)
  for _, byte in utf8.codes(tostring(text)) do digest = (digest * 131 + byte) % 1000000007 end
end

local function tree(depth) return depth == 0 and {} or { tree(depth - 1), tree(depth - 1) } end
local function nodes(t) return t[1] and 1 + nodes(t[1]) + nodes(t[2]) or 1 end
for _ = 1, 12 do assert(nodes(tree(15)) == 65535) end

local words, seed = {}, 1
for i = 1, 60000 do
  seed = seed * 48271 % 2147483647
  words[i] = string.format("%x", seed):gsub("%d", "o")
end
table.sort(words, function(a, b) return a > b end)
for i = 2, #words do assert(words[i - 1] >= words[i]) end
note(select(2, table.concat(words, " "):gsub("(%a)%1", "%1")))

local squares = coroutine.wrap(function()
  for i = 1, math.huge do coroutine.yield(i * i) end
end)
for i = 1, 300000 do assert(squares() == i * i) end

for i = 1, 5000 do
  local compiled = assert(load(("local x = ... return x * %d + %d"):format(i, i % 7)))
  note(load(string.dump(compiled))(3))
  assert(select(2, pcall(error, { code = i })).code == i)
  assert(string.unpack("<i4", string.pack("<i4", -i)) == -i)
end
print("digest " .. digest)
