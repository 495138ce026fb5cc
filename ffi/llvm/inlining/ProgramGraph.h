// Which symbols refer to which in a whole program, from the summaries that ThinLTO's bitcode has.
//
// It only feeds features. If an input is missed, the program may be larger, but is never wrong.

#ifndef RLOPT_LLVM_INLINING_PROGRAMGRAPH_H
#define RLOPT_LLVM_INLINING_PROGRAMGRAPH_H

#include "llvm/ADT/StringMap.h"
#include "llvm/IR/Module.h"
#include "llvm/IR/ModuleSummaryIndex.h"

namespace rlopt::inlining {

class ProgramGraph {
public:
  // Returns the graph of the link that this process makes, which is read at the first call. A link
  // with a cache has none: a module's code must then not depend on anything but its cache key.
  static const ProgramGraph *ofThisLink();

  // Returns for each function of the module how many live symbols of other modules refer to it. A
  // function is left out if it may be used from outside the program's bitcode.
  llvm::StringMap<int64_t> usersOutside(llvm::Module &M) const;

private:
  struct Symbol;
  using Entry = llvm::StringMapEntry<Symbol>;
  struct Symbol {
    bool IsDefined = false;
    bool IsVisible = false;
    bool IsRoot = false;
    bool IsLive = false;
    std::vector<Entry *> References;
    std::vector<const Entry *> LiveUsers;
  };

  void addModule(const llvm::ModuleSummaryIndex &Summaries);
  void findLiveUsers(bool ExportsSymbols);

  // A local symbol has the name that ThinLTO would give it for other modules to use.
  llvm::StringMap<Symbol> Symbols;
};

} // namespace rlopt::inlining

#endif
