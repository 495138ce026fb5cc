#include "functions/CodeGenPipeline.h"
#include "compat/CodeGen.h"
#include "core/PassReplacement.h"
#include "functions/Architecture.h"
#include "functions/BranchChains.h"
#include "functions/FlatFrequencies.h"
#include "functions/Layout.h"
#include "functions/Outliner.h"
#include "functions/PlainConstants.h"
#include "functions/Recoloring.h"
#include "functions/SourceOrder.h"
#include "functions/Switches.h"

#include "llvm/Analysis/IVUsers.h"
#include "llvm/Analysis/LoopInfo.h"
#include "llvm/CodeGen/MachineFunctionPass.h"
#include "llvm/CodeGen/Passes.h"
#include "llvm/CodeGen/TargetPassConfig.h"
#include "llvm/IR/LegacyPassManagers.h"
#include "llvm/Target/TargetMachine.h"

using namespace llvm;

namespace rlopt::functions {
namespace {

// A pass that a switch skips, by its argument and by its description.
struct SkippedPass {
  Switch Id;
  StringRef Argument, Description;
};

constexpr SkippedPass SkippedPasses[] = {
    {Switch::SkipConstantHoisting, "consthoist", "Constant Hoisting"},
    {Switch::SkipLICM, "early-machinelicm", "Early Machine Loop Invariant Code Motion"},
    {Switch::SkipLICM, "machinelicm", "Machine Loop Invariant Code Motion"},
    {Switch::SkipCSE, "machine-cse", "Machine Common Subexpression Elimination"},
    {Switch::SkipSinking, "machine-sink", "Machine code sinking"},
    {Switch::SkipAddressing, "x86-optimize-leas", "X86 LEA Optimize"},
    {Switch::SkipAddressing, "arm-prera-ldst-opt",
     "ARM pre- register allocation load / store optimization pass"},
    {Switch::SkipScheduling, "machine-scheduler", "Machine Instruction Scheduler"},
    {Switch::SkipShrinkWrapping, "shrink-wrap", "Shrink Wrapping analysis"},
    {Switch::SkipPlacement, "block-placement", "Branch Probability Basic Block Placement"},
};

// The pass manager tells its gate only the name of a pass and a text about the function. So the
// passes below tell the gate which function is being compiled.
struct SwitchGate final : compat::PassGate {
  bool allows(StringRef Pass) const override {
    return none_of(SkippedPasses, [&](const SkippedPass &Each) {
      return Current.has(Each.Id) && (Pass == Each.Argument || Pass == Each.Description);
    });
  }

  SwitchSet Current;
};

// Strength reduction runs before any pass that can be replaced. It does nothing in a loop in which
// this analysis finds nothing.
struct SwitchedIVUsers final : IVUsersWrapperPass {
  bool runOnLoop(Loop *L, LPPassManager &Manager) override {
    IVUsersWrapperPass::runOnLoop(L, Manager);
    if (hasSwitch(*L->getHeader()->getParent(), Switch::SkipLSR))
      getIU().releaseMemory();
    return false;
  }
};

// Runs a function on the machine code of each function that has a switch.
template <Switch Id, void (*Transform)(MachineFunction &)>
struct SwitchedPass final : MachineFunctionPass {
  static inline char ID = 0;
  SwitchedPass() : MachineFunctionPass(ID) {}

  StringRef getPassName() const override { return AllSwitches[size_t(Id)].Name; }

  bool runOnMachineFunction(MachineFunction &MF) override {
    if (!hasSwitch(MF.getFunction(), Id))
      return false;
    Transform(MF);
    return true;
  }
};

// Arm's pipeline has a pass over the whole module before it selects instructions, so the gate must
// be told again after that.
struct TellGatePass final : MachineFunctionPass {
  static inline char ID = 0;
  explicit TellGatePass(SwitchGate &Gate) : MachineFunctionPass(ID), Gate(Gate) {}

  StringRef getPassName() const override { return "rlopt: switches of the machine passes"; }

  void getAnalysisUsage(AnalysisUsage &Usage) const override {
    Usage.setPreservesAll();
    MachineFunctionPass::getAnalysisUsage(Usage);
  }

  bool runOnMachineFunction(MachineFunction &MF) override {
    Gate.Current = SwitchSet::of(MF.getFunction());
    return false;
  }

  SwitchGate &Gate;
};

// Whether the build has told LLVM's outliner what to do, as with -moutline and -mno-outline.
bool isOutliningChosenByUser() {
  const cl::Option *Option = cl::getRegisteredOptions().lookup("enable-machine-outliner");
  return Option && Option->getNumOccurrences();
}

void insertPasses(TargetPassConfig &Config, Architecture Target, SwitchGate &Gate) {
  auto InsertAfter = [&](StringRef Argument, Pass *Inserted) {
    if (const PassInfo *Info = PassRegistry::getPassRegistry()->getPassInfo(Argument))
      Config.insertPass(Info->getTypeInfo(), Inserted);
    else
      delete Inserted;
  };
  InsertAfter("finalize-isel", new TellGatePass(Gate));
  InsertAfter("machine-scheduler", createFlatFrequenciesPass());
  Pass *Recoloring = createRecoloringPass();
  Config.substitutePass(&VirtRegRewriterID, Recoloring);
  Config.insertPass(Recoloring->getPassID(), &VirtRegRewriterID);
  if (Target != Architecture::X86 && Target != Architecture::Arm)
    return;

  if (Target == Architecture::X86)
    InsertAfter("prologepilog", new SwitchedPass<Switch::PlainConstants, usePlainConstants>);
  else
    installSourceOrder();
  // The outliner works on the whole module, so all earlier passes are over when it starts. It must
  // follow the one that adds x86's retpolines, which count on going through those passes. On Arm it
  // comes before LLVM's outliner, and distances are known only after that.
  const bool IsX86 = Target == Architecture::X86;
  const StringRef Last = IsX86 ? "x86-return-thunks" : "arm-branch-targets";
  if (!isOutliningChosenByUser())
    InsertAfter(IsX86 ? Last : "machine-sanmd", createOutlinerPass());
  InsertAfter(Last, new SwitchedPass<Switch::Layout, layOutForSize>);
  InsertAfter(Last, new SwitchedPass<Switch::ChainBranches, chainBranches>);
}

PassInfo::NormalCtor_t CreateGCLowering = nullptr;

// The code generator has no extension points. This pass is made in the place of an early one, and
// sets up the rest of the pipeline while it is being added.
class SetUpPass final : public FunctionPass {
public:
  static inline char ID = 0;
  SetUpPass() : FunctionPass(ID) {}

  StringRef getPassName() const override { return "rlopt: switches"; }

  void getAnalysisUsage(AnalysisUsage &Usage) const override { Usage.setPreservesAll(); }

  void preparePassManager(PMStack &Stack) override {
    PMTopLevelManager &Manager = *Stack.top()->getTopLevelManager();
    Manager.schedulePass(CreateGCLowering());
    auto *Config = static_cast<TargetPassConfig *>(Manager.findAnalysisPass(&TargetPassConfig::ID));
    if (!Config || Config->getOptLevel() == CodeGenOptLevel::None)
      return;
    const Architecture Target = architectureOf(Config->getTM<TargetMachine>().getTargetTriple());
    HasFunctionSections = Config->getTM<TargetMachine>().getFunctionSections();
    if (Target != Architecture::Other)
      insertPasses(*Config, Target, Gate);
  }

  // A gate that is in use, as with -opt-bisect-limit, stays.
  bool doInitialization(Module &M) override {
    OptPassGate &Existing = M.getContext().getOptPassGate();
    if (Existing.isEnabled() || all_of(M, [](Function &F) { return SwitchSet::of(F).empty(); }))
      return false;
    Replaced = &Existing;
    M.getContext().setOptPassGate(Gate);
    return false;
  }

  bool doFinalization(Module &M) override {
    if (Replaced)
      M.getContext().setOptPassGate(*std::exchange(Replaced, nullptr));
    return false;
  }

  bool runOnFunction(Function &F) override {
    Gate.Current = SwitchSet::of(F);
    if (Gate.Current.has(Switch::FramePointer))
      F.addFnAttr("frame-pointer", "all");
    // LLVM's outliner skips the first kind of function. The object file is the same with either.
    if (Gate.Current.has(Switch::Outline) && F.hasLinkOnceODRLinkage() && HasFunctionSections)
      F.setLinkage(GlobalValue::WeakODRLinkage);
    return false;
  }

private:
  SwitchGate Gate;
  OptPassGate *Replaced = nullptr;
  bool HasFunctionSections = false;
};

} // namespace

void installCodeGenHooks() {
  CreateGCLowering = replaceCodeGenPass<SetUpPass>(GCLoweringID);
  initializeIVUsersWrapperPassPass(*PassRegistry::getPassRegistry());
  replaceCodeGenPass<SwitchedIVUsers>(IVUsersWrapperPass::ID);
}

} // namespace rlopt::functions
