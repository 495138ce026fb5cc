#include "core/InputDigest.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/xxhash.h"

#include <mutex>
#include <set>

using namespace llvm;

namespace rlopt {

static std::mutex InputsMutex;
// The hashes are kept sorted, so the order in which threads load the inputs does not matter.
static std::set<uint64_t> InputHashes;

void noteInput(StringRef Bytes) {
  const std::lock_guard Lock(InputsMutex);
  InputHashes.insert(xxh3_64bits(Bytes));
}

void addInputDigest(Module &M) {
  const std::lock_guard Lock(InputsMutex);
  LLVMContext &Context = M.getContext();
  for (const uint64_t Hash : InputHashes)
    M.getOrInsertNamedMetadata("rlopt.inputs")
        ->addOperand(MDNode::get(Context, MDString::get(Context, utohexstr(Hash))));
}

} // namespace rlopt
