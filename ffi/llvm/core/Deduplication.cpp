#include "core/Deduplication.h"
#include "core/Batch.h"
#include "core/Errors.h"
#include "core/Files.h"
#include "core/Process.h"
#include "core/SymbolId.h"

#include "llvm/IR/InstIterator.h"
#include "llvm/IR/Instructions.h"
#include "llvm/IR/StructuralHash.h"
#include "llvm/Support/xxhash.h"
#include "llvm/TargetParser/Triple.h"

#include <unordered_map>

using namespace llvm;

namespace rlopt {
namespace {

// The hashes of the decisions and of the functions that the rollouts have had so far, each with the
// first rollout that had it. The table lives in shared memory, so it cannot grow. Once it is full,
// later rollouts only save less work.
struct SeenTable {
  static constexpr size_t Capacity = 1 << 20;
  size_t Count;
  std::pair<uint64_t, uint64_t> Entries[Capacity];

  void add(uint64_t Hash, uint64_t Rollout) {
    if (Count < Capacity)
      Entries[Count++] = {Hash, Rollout};
  }

  std::unordered_map<uint64_t, uint64_t> toMap() const { return {Entries, Entries + Count}; }
};

SeenTable *Seen = nullptr;
size_t CurrentRollout = 0;
bool FunctionsShareCode = false;

bool mayNeedConstantPool(const Value *V) {
  return V->getType()->isFloatingPointTy() || V->getType()->isVectorTy();
}

// Whether the function's symbol accounts for all of its bytes, so that its size can be taken from
// another object. Jump tables and constant pools belong to no symbol, and an alias needs the body.
bool isSelfContained(const Function &F) {
  for (const User *U : F.users())
    if (isa<GlobalAlias, GlobalIFunc>(U))
      return false;
  for (const Instruction &I : instructions(F))
    if (isa<SwitchInst, IndirectBrInst>(I) || mayNeedConstantPool(&I) ||
        any_of(I.operand_values(), mayNeedConstantPool))
      return false;
  return true;
}

uint64_t hashFunction(const Function &F) {
  return hash_combine(symbolId(F), StructuralHash(F, /*DetailedHash=*/true), F.getCallingConv(),
                      F.getAttributes().getFnAttrs().getAsString(), F.needsUnwindTableEntry());
}

} // namespace

void startDeduplication() { Seen = allocateShared<SeenTable>(); }

void setCurrentRollout(size_t Rollout) { CurrentRollout = Rollout; }

void noteSharedCode() {
  if (Seen)
    FunctionsShareCode = true;
}

void exitIfRepeatedRollout(StringRef Decisions) {
  if (!Seen)
    return;
  const uint64_t Hash = xxh3_64bits(Decisions);
  if (Seen->toMap().count(Hash))
    exitWithoutCleanup();
  Seen->add(Hash, CurrentRollout);
}

void dropRepeatedFunctions(Module &M) {
  // On other targets -Oz outlines code across functions, so the size of one depends on the others.
  if (!Seen || FunctionsShareCode || !Triple(M.getTargetTriple()).isX86())
    return;

  // All functions are hashed before any is changed.
  const auto Earlier = Seen->toMap();
  std::vector<std::pair<Function *, uint64_t>> Repeated;
  for (Function &F : M) {
    if (F.isDeclarationForLinker() || F.hasPrivateLinkage() || !isSelfContained(F))
      continue;
    const uint64_t Hash = hashFunction(F);
    if (auto Found = Earlier.find(Hash); Found != Earlier.end())
      Repeated.emplace_back(&F, Found->second);
    else
      Seen->add(Hash, CurrentRollout);
  }

  std::string List;
  for (auto [F, Rollout] : Repeated) {
    protocol::ReusedFunction Entry;
    Entry.Symbol = symbolId(*F);
    Entry.Rollout = Rollout;
    List.append(reinterpret_cast<const char *>(&Entry), sizeof Entry);
    F->deleteBody();
    F->setComdat(nullptr);
  }
  const std::string Path = Batch::objectPath(CurrentRollout) + "." + protocol::ReusedExtension;
  if (Error Failure = writeFile(Path, List))
    exitWithError("cannot write " + toString(std::move(Failure)));
}

} // namespace rlopt
