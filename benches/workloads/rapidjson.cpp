// Builds a message, checks it against a schema, and writes it in two layouts.

#include "digest.h"

#include <rapidjson/prettywriter.h>
#include <rapidjson/schema.h>
#include <rapidjson/stringbuffer.h>

using namespace rapidjson;

// There is no C++ library, and the compiler refers to these.
void *operator new(size_t Bytes) { return malloc(Bytes); }
void operator delete(void *Memory) noexcept { free(Memory); }
void operator delete(void *Memory, size_t) noexcept { free(Memory); }
extern "C" void __cxa_pure_virtual() { abort(); }

template <typename Layout> static void write(const Document &Message) {
  StringBuffer Text;
  Layout Output(Text);
  Message.Accept(Output);
  add_text(Text.GetString());
}

int main() {
  // The documents share one pool, since the heap is small.
  Document Rules;
  auto &Pool = Rules.GetAllocator();
  Rules.Parse(R"({"type": "object", "required": ["id"], "properties": {
    "id": {"type": "string", "pattern": "^[a-z]+$"},
    "samples": {"type": "array", "items": {"type": "integer", "maximum": 999}}}})");
  const SchemaDocument Schema(Rules);

  Document Message(&Pool);
  Message.Parse(R"({"id": "probe", "gain": 1.25, "samples": []})");
  for (int Index = 0; Index < 100; ++Index)
    Message["samples"].PushBack(random_below(1000), Pool);
  Pointer("/state/armed").Set(Message, true);

  SchemaValidator Validator(Schema);
  require(Message.Accept(Validator), "the message fits its schema");
  write<Writer<StringBuffer>>(Message);
  write<PrettyWriter<StringBuffer>>(Message);
  printf("digest %x\n", digest);
}
