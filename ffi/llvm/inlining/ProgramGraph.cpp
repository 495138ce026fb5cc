#include "inlining/ProgramGraph.h"
#include "core/LinkInputs.h"
#include "core/SymbolId.h"
#include "inlining/OutsideUsers.h"
#include "inlining/Twins.h"

#include "llvm/ADT/StringSet.h"
#include "llvm/Bitcode/BitcodeReader.h"

using namespace llvm;

namespace rlopt::inlining {

const ProgramGraph *ProgramGraph::ofThisLink() {
  static const std::unique_ptr<ProgramGraph> Graph = []() -> std::unique_ptr<ProgramGraph> {
    const LinkInputs Inputs;
    if (Inputs.hasCache())
      return nullptr;
    auto Read = std::make_unique<ProgramGraph>();
    Inputs.forEachBitcode([&](MemoryBufferRef File) {
      if (auto Modules = expectedToOptional(getBitcodeModuleList(File)))
        for (BitcodeModule &Module : *Modules)
          if (const auto Summaries = expectedToOptional(Module.getSummary()))
            Read->addModule(**Summaries);
    });
    Read->findLiveUsers(Inputs.exportsSymbols());
    return Read;
  }();
  return Graph.get();
}

void ProgramGraph::addModule(const ModuleSummaryIndex &Summaries) {
  if (Summaries.modulePaths().empty())
    return;
  const ModuleHash &Hash = Summaries.modulePaths().begin()->second;
  auto EntryOf = [&](ValueInfo Info) {
    const auto Definitions = Info.getSummaryList();
    const bool IsLocal =
        !Definitions.empty() && GlobalValue::isLocalLinkage(Definitions[0]->linkage());
    return &*Symbols
                 .try_emplace(IsLocal ? ModuleSummaryIndex::getGlobalNameForLocal(Info.name(), Hash)
                                      : Info.name().str())
                 .first;
  };

  for (const auto &Listed : Summaries) {
    const ValueInfo Info = Summaries.getValueInfo(Listed);
    for (const auto &Summary : Info.getSummaryList()) {
      const GlobalValue::LinkageTypes Linkage = Summary->linkage();
      Symbol &Defined = EntryOf(Info)->second;
      // Of an inline function, the linker keeps the first copy.
      if (GlobalValue::isAvailableExternallyLinkage(Linkage) ||
          (Defined.IsDefined && GlobalValue::isWeakForLinker(Linkage)))
        continue;
      Defined.IsDefined = true;
      Defined.IsRoot |= Summary->isLive();
      Defined.IsVisible = !GlobalValue::isLocalLinkage(Linkage) && !Summary->canAutoHide() &&
                          Summary->getVisibility() != GlobalValue::HiddenVisibility;
      for (const ValueInfo Reference : Summary->refs())
        Defined.References.push_back(EntryOf(Reference));
      if (const auto *Function = dyn_cast<FunctionSummary>(Summary.get()))
        for (const FunctionSummary::EdgeTy &Call : Function->calls())
          Defined.References.push_back(EntryOf(Call.first));
      if (const auto *Alias = dyn_cast<AliasSummary>(Summary.get()); Alias && Alias->hasAliasee())
        Defined.References.push_back(EntryOf(Alias->getAliaseeVI()));
    }
  }
}

void ProgramGraph::findLiveUsers(bool ExportsSymbols) {
  // Without `main`, any visible symbol may be the entry point.
  Symbol &Main = Symbols["main"];
  Main.IsRoot = true;
  ExportsSymbols |= !Main.IsDefined;

  std::vector<Entry *> Worklist;
  auto MarkLive = [&](Entry &Named) {
    if (!std::exchange(Named.second.IsLive, true))
      Worklist.push_back(&Named);
  };
  for (Entry &Named : Symbols) {
    Named.second.IsRoot |= ExportsSymbols && Named.second.IsVisible;
    if (Named.second.IsRoot)
      MarkLive(Named);
  }
  for (size_t Index = 0; Index < Worklist.size(); ++Index) {
    const Entry *User = Worklist[Index];
    for (Entry *Used : User->second.References) {
      Used->second.LiveUsers.push_back(User);
      MarkLive(*Used);
    }
  }
}

StringMap<int64_t> ProgramGraph::usersOutside(Module &M) const {
  StringSet<> Inside;
  for (const GlobalValue &G : M.global_values())
    if (!G.isDeclarationForLinker())
      Inside.insert(withoutModuleHash(G.getName()));

  StringMap<int64_t> Counts;
  const std::vector<Function *> Order = bottomUpOrder(M);
  for (const Function *F : reverse(Order)) {
    const auto Found = Symbols.find(F->getName());
    // The linker has kept what seems dead here, so something that was not read uses it.
    if (Found == Symbols.end() || Found->second.IsRoot || !Found->second.IsLive)
      continue;
    int64_t &Count = Counts[F->getName()];
    for (const Entry *User : Found->second.LiveUsers)
      if (!Inside.contains(withoutModuleHash(User->first())) && ++Count == OutsideUsers::Many)
        break;
    // An import that only this module uses can move here, and then its calls are made from here.
    if (Count == 0)
      Inside.insert(withoutModuleHash(F->getName()));
  }
  return Counts;
}

} // namespace rlopt::inlining
