#include "functions/SwitchPass.h"
#include "core/Batch.h"
#include "core/Deduplication.h"
#include "core/Pipeline.h"
#include "functions/Advisor.h"
#include "functions/Architecture.h"
#include "functions/ExtraPasses.h"
#include "functions/Merging.h"
#include "functions/Outliner.h"
#include "functions/Protocol.gen.h"
#include "functions/Scope.h"

#include "llvm/Analysis/BlockFrequencyInfo.h"
#include "llvm/Analysis/ProfileSummaryInfo.h"

using namespace llvm;

namespace rlopt::functions {

static std::vector<Function *> findFunctionsInScope(Module &M, ModuleAnalysisManager &MAM,
                                                    FunctionAnalysisManager &FAM) {
  std::vector<Function *> Found;
  if (architectureOf(M) == Architecture::Other)
    return Found;
  const ProfileSummaryInfo &Profile = MAM.getResult<ProfileSummaryAnalysis>(M);
  auto IsKeptHot = [&](Function &F) {
    return options::KeepHot && Profile.hasProfileSummary() &&
           Profile.isFunctionHotInCallGraph(&F, FAM.getResult<BlockFrequencyAnalysis>(F));
  };
  for (Function &F : M) {
    // The module may be bitcode that has been through this pass before.
    SwitchSet().attachTo(F);
    if (takesSwitches(F) && !IsKeptHot(F))
      Found.push_back(&F);
  }
  return Found;
}

// Merges the members of each plan that have the switch, if that still saves bytes.
static void mergeChosen(ArrayRef<MergePlan> Plans) {
  std::vector<Function *> Thunks;
  for (const MergePlan &Proposed : Plans) {
    std::vector<const SimilarFunction *> Members = Proposed.Members;
    erase_if(Members,
             [](const SimilarFunction *Each) { return !hasSwitch(*Each->F, Switch::Merge); });
    if (Members.size() < 2)
      continue;
    if (const MergePlan Plan = planMerge(std::move(Members)); Plan.Saving > 0) {
      merge(Plan);
      for (const SimilarFunction *Member : Plan.Members)
        Thunks.push_back(Member->F);
    }
  }
  for (Function *Thunk : Thunks)
    dissolveThunk(*Thunk);
}

PreservedAnalyses SwitchPass::run(Module &M, ModuleAnalysisManager &MAM) {
  if (CurrentPipeline.IsBeforeLink && !IsWholeProgram)
    return PreservedAnalyses::all();
  if (!areSwitchesRequested(CurrentPipeline.TunedRules))
    return PreservedAnalyses::all();
  auto &FAM = MAM.getResult<FunctionAnalysisManagerModuleProxy>(M).getManager();
  const std::vector<Function *> Functions = findFunctionsInScope(M, MAM, FAM);

  std::vector<Function *> Mergeable = Functions;
  // Only a linker that collects garbage drops the merged function of copies that it has discarded.
  erase_if(Mergeable, [&](const Function *F) {
    return !mayShareCode(*F) || !canBecomeThunk(*F) ||
           (F->isWeakForLinker() && !HasFunctionSections);
  });
  const std::vector<std::vector<SimilarFunction>> Groups = findSimilarFunctions(Mergeable);
  std::vector<MergePlan> Plans;
  for (const std::vector<SimilarFunction> &Group : Groups)
    append_range(Plans, planMerges(Group));

  DenseMap<const Function *, FunctionFeatures> Features;
  for (Function *F : Functions) {
    Features[F] = extractFeatures(*F, FAM.getResult<LoopAnalysis>(*F));
    Features[F].is_whole_program = IsWholeProgram;
  }
  for (const MergePlan &Plan : Plans)
    for (const SimilarFunction *Member : Plan.Members)
      Features[Member->F].merge_saving = divideCeil(Plan.Saving, Plan.Members.size());

  // Each rollout of a batch gets its model, its seed and its record's path here.
  if (options::RecordFunctions && Batch::isRequested())
    Batch().forkCompilations();
  if (!checkOptions(M.getContext()))
    return PreservedAnalyses::all();
  {
    SwitchAdvisor Advisor(M, CurrentPipeline.TunedRules);
    for (Function *F : Functions) {
      const SwitchSet Chosen = Advisor.decide(*F, Features[F]);
      Chosen.attachTo(*F);
      if (Chosen.has(Switch::Outline) || Chosen.has(Switch::ShareFrames) ||
          Chosen.has(Switch::Merge))
        noteSharedCode();
    }
  }
  if (Functions.empty())
    return PreservedAnalyses::all();

  if (IsWholeProgram)
    markAsWholeProgram(M);
  if (!Plans.empty()) {
    FAM.clear();
    mergeChosen(Plans);
  }
  for (Function &F : M)
    runExtraPasses(F, FAM);
  return PreservedAnalyses::none();
}

} // namespace rlopt::functions
