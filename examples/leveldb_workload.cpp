// The demo's program: writes, deletes, compacts, reopens and scans a LevelDB database, checks it
// against a running model of its contents, and prints a digest.

#include "leveldb/db.h"
#include "leveldb/filter_policy.h"
#include "leveldb/write_batch.h"

#include <cinttypes>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <vector>

namespace {

constexpr unsigned Keys = 20000;
constexpr unsigned Writes = 200000;

void require(bool Condition, const std::string &What) {
  if (!Condition) {
    std::fprintf(stderr, "failed: %s\n", What.c_str());
    std::exit(1);
  }
}

void require(const leveldb::Status &Status) { require(Status.ok(), Status.ToString()); }

std::string keyOf(unsigned Index) { return "key" + std::to_string(Index); }
std::string valueOf(unsigned Write) { return std::to_string(Write) + std::string(Write % 90, '.'); }

std::unique_ptr<leveldb::DB> open(const leveldb::Options &Options, const char *Folder) {
  leveldb::DB *Database = nullptr;
  require(leveldb::DB::Open(Options, Folder, &Database));
  return std::unique_ptr<leveldb::DB>(Database);
}

} // namespace

int main(int Argc, char **Argv) {
  require(Argc == 2, "usage: workload NEW_FOLDER");
  std::unique_ptr<const leveldb::FilterPolicy> Filter(leveldb::NewBloomFilterPolicy(10));
  leveldb::Options Options;
  Options.create_if_missing = true;
  Options.write_buffer_size = 256 << 10;
  Options.filter_policy = Filter.get();

  // The write that each key last got, or 0 once it is deleted.
  std::vector<unsigned> Latest(Keys);
  auto Database = open(Options, Argv[1]);
  leveldb::WriteBatch Batch;
  for (unsigned Write = 1; Write <= Writes; ++Write) {
    unsigned Index = Write * 2654435761u % Keys;
    Latest[Index] = Write % 7 ? Write : 0;
    if (Latest[Index])
      Batch.Put(keyOf(Index), valueOf(Write));
    else
      Batch.Delete(keyOf(Index));
    if (Write % 50 == 0) {
      require(Database->Write({}, &Batch));
      Batch.Clear();
    }
  }
  Database->CompactRange(nullptr, nullptr);
  Database.reset();

  Database = open(Options, Argv[1]);
  for (unsigned Index = 0; Index < Keys; ++Index) {
    std::string Value;
    leveldb::Status Status = Database->Get({}, keyOf(Index), &Value);
    require(Latest[Index] ? Value == valueOf(Latest[Index]) : Status.IsNotFound(), keyOf(Index));
  }

  uint64_t Entries = 0, Digest = 0;
  std::unique_ptr<leveldb::Iterator> Entry(Database->NewIterator({}));
  for (Entry->SeekToFirst(); Entry->Valid(); Entry->Next(), ++Entries)
    for (unsigned char Byte : Entry->key().ToString() + Entry->value().ToString())
      Digest = Digest * 131 + Byte;
  require(Entry->status());
  std::printf("%" PRIu64 " entries, digest %016" PRIx64 "\n", Entries, Digest);
}
