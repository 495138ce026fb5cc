#include "Batch.h"
#include "Fork.h"
#include "Options.h"
#include "SymbolId.h"

#include "llvm/IR/InstIterator.h"
#include "llvm/IR/Instructions.h"
#include "llvm/IR/StructuralHash.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/xxhash.h"
#include "llvm/TargetParser/Triple.h"

#include <fcntl.h>
#include <unordered_map>

using namespace llvm;

namespace {

// What the rollouts have seen, in memory that they share. They run one at a time.
struct Table {
  static constexpr size_t Capacity = 1 << 20;
  size_t Count;
  // The hash of a trace or of a function, and the first rollout that had it.
  std::pair<uint64_t, uint64_t> Entries[Capacity];

  void add(uint64_t Hash, uint64_t Rollout) {
    if (Count < Capacity)
      Entries[Count++] = {Hash, Rollout};
  }
  std::unordered_map<uint64_t, uint64_t> read() const { return {Entries, Entries + Count}; }
} *Seen = nullptr;

size_t Current = 0;

// Whether all of its bytes are its own: jump tables and constant pools belong to no symbol.
bool isSelfContained(const Function &F) {
  auto NeedsData = [](const Instruction &I) {
    auto IsPooled = [](const Value *V) {
      return V->getType()->isFloatingPointTy() || V->getType()->isVectorTy();
    };
    return isa<SwitchInst, IndirectBrInst>(I) || IsPooled(&I) ||
           any_of(I.operand_values(), IsPooled);
  };
  return none_of(F.users(), [](const User *U) { return isa<GlobalAlias, GlobalIFunc>(U); }) &&
         none_of(instructions(F), NeedsData);
}

uint64_t hashFunction(const Function &F) {
  return hash_combine(rlopt::symbolId(F), StructuralHash(F, /*DetailedHash=*/true),
                      F.getCallingConv(), F.needsUnwindTableEntry());
}

} // namespace

std::vector<std::string> rlopt::batch::readLines(StringRef File) {
  const auto Text = MemoryBuffer::getFile(File);
  require(bool(Text), "cannot read " + File);
  SmallVector<StringRef> Lines;
  (*Text)->getBuffer().split(Lines, '\n');
  return {Lines.begin(), Lines.end()};
}

void rlopt::batch::sendOutputTo(StringRef File, size_t Rollout) {
  const std::string Object = (File + "." + Twine(Rollout)).str();
  const int Descriptor = open(Object.c_str(), O_WRONLY | O_CREAT | O_TRUNC, 0666);
  require(Descriptor >= 0 && dup2(Descriptor, STDOUT_FILENO) >= 0, "cannot write " + Object);
}

void rlopt::batch::forkRollouts(StringRef File) {
  const std::vector<std::string> Lines = readLines(File);
  Seen = shareMemory<Table>();
  // The last rollout needs no copy of the process.
  while (Current + 1 < Lines.size() && forkAndAwait())
    ++Current;
  sendOutputTo(File, Current);
  options::applyOrEnd(Lines[Current]);
}

void rlopt::batch::exitIfSeen(StringRef Trace) {
  if (!Seen)
    return;
  if (Seen->read().count(xxh3_64bits(Trace)))
    _exit(0);
  Seen->add(xxh3_64bits(Trace), Current);
}

void rlopt::batch::dropSeenFunctions(Module &M) {
  // Elsewhere -Oz outlines across functions, so that each one's size depends on the others.
  if (!Seen || !Triple(M.getTargetTriple()).isX86())
    return;
  const auto Earlier = Seen->read();
  std::vector<std::pair<Function *, uint64_t>> Reused;
  for (Function &F : M) {
    if (F.isDeclarationForLinker() || F.hasPrivateLinkage() || !isSelfContained(F))
      continue;
    const uint64_t Hash = hashFunction(F);
    if (auto Found = Earlier.find(Hash); Found != Earlier.end())
      Reused.emplace_back(&F, Found->second);
    else
      Seen->add(Hash, Current);
  }

  std::error_code Failure;
  raw_fd_ostream List((options::Batch + "." + Twine(Current) + ".reused").str(), Failure);
  require(!Failure, "cannot write beside " + options::Batch);
  for (auto [F, Rollout] : Reused) {
    const uint64_t Numbers[] = {symbolId(*F), Rollout};
    List.write(reinterpret_cast<const char *>(Numbers), sizeof Numbers);
    F->deleteBody();
    F->setComdat(nullptr);
  }
}
