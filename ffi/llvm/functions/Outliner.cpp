#include "functions/Outliner.h"
#include "compat/CodeGen.h"
#include "core/StableHash.h"
#include "functions/Architecture.h"
#include "functions/ArgumentOrder.h"
#include "functions/OutlinedBodies.h"
#include "functions/Repeats.h"
#include "functions/Switches.h"

#include "llvm/ADT/MapVector.h"
#include "llvm/CodeGen/MachineConstantPool.h"
#include "llvm/CodeGen/MachineInstrBuilder.h"
#include "llvm/CodeGen/MachineModuleInfo.h"
#include "llvm/CodeGen/TargetSubtargetInfo.h"
#include "llvm/Target/TargetMachine.h"

#include <unordered_set>

using namespace llvm;

namespace rlopt::functions {
namespace {

constexpr const char *WholeProgramMetadata = "rlopt.whole-program";

// The chance that the linker keeps this module's copy of an inline function or a template.
constexpr float ChanceOfSharedCopy = 0.7;
// The share of a common body that one module is charged, as the others will have the same.
constexpr float ShareOfCommonBody = 0.15;

// Spells out all that tells one step from another.
void spell(const Step &Of, SmallVectorImpl<char> &Spelling) {
  auto Add = [&](auto Value) {
    const auto Bytes = bit_cast<std::array<char, 8>>(uint64_t(Value));
    Spelling.append(Bytes.begin(), Bytes.end());
  };
  const MachineFunction &MF = *Of.First->getMF();
  Add(uintptr_t(&MF.getSubtarget()));
  Add(Of.Role << 1 | MF.getFunction().hasUWTable());
  for (const MachineInstr &MI : codeOf(Of)) {
    Add(MI.getOpcode());
    for (const MachineOperand &Operand : MI.explicit_operands()) {
      if (Operand.isRegMask())
        continue;
      Add(Operand.getType() | (Operand.isReg() ? Operand.getReg().id() : Operand.getTargetFlags())
                                  << 8);
      if (Operand.isImm())
        Add(Operand.getImm());
      else if (!Operand.isReg())
        Add(Operand.getOffset());
      if (Operand.isGlobal())
        Add(uintptr_t(Operand.getGlobal()));
      else if (Operand.isCPI())
        Add(uintptr_t(MF.getConstantPool()->getConstants()[Operand.getIndex()].Val.ConstVal));
      else if (Operand.isSymbol())
        append_range(Spelling,
                     StringRef(Operand.getSymbolName(), strlen(Operand.getSymbolName()) + 1));
    }
  }
}

// Gives the call that replaces a sequence the sequence's effects on registers, for the passes that
// follow and for the debug information.
void copyEffects(Steps Sequence, MachineInstr &Call) {
  const TargetRegisterInfo &TRI = *Call.getMF()->getSubtarget().getRegisterInfo();
  const MachineInstrBuilder Builder(*Call.getMF(), Call);
  SmallSetVector<Register, 8> Read, Written;
  for (const MachineInstr &MI : codeOf(Sequence)) {
    for (const MachineOperand &Operand : MI.operands())
      if (Operand.isReg() && Operand.getReg() && Operand.readsReg() &&
          none_of(Written, [&](Register Earlier) {
            return TRI.isSubRegisterEq(Earlier.asMCReg(), Operand.getReg().asMCReg());
          }))
        Read.insert(Operand.getReg());
    for (const MachineOperand &Operand : MI.operands()) {
      if (Operand.isRegMask())
        Builder.addRegMask(Operand.getRegMask());
      else if (Operand.isReg() && Operand.getReg() && Operand.isDef())
        Written.insert(Operand.getReg());
    }
  }
  for (const Register Each : Read)
    Builder.addReg(Each, RegState::Implicit);
  for (const Register Each : Written)
    Builder.addReg(Each, RegState::ImplicitDefine);
}

// Erases a sequence whose call has been inserted. What the debug information says within it stays
// after the call, unless the rest of the sequence has made it untrue.
void eraseSequence(Steps Sequence) {
  const TargetRegisterInfo *TRI = Sequence.front().First->getMF()->getSubtarget().getRegisterInfo();
  SmallVector<MachineInstr *> Erased;
  for (MachineInstr *MI = Sequence.back().Last;; MI = MI->getPrevNode()) {
    auto IsOverwritten = [&](const MachineOperand &Place) {
      return Place.isReg() && Place.getReg() && any_of(Erased, [&](const MachineInstr *Later) {
               return Later->modifiesRegister(Place.getReg(), TRI);
             });
    };
    if (!MI->isDebugInstr() || Sequence.back().Role == Step::Exit)
      Erased.push_back(MI);
    else if (MI->isDebugValue() && any_of(MI->debug_operands(), IsOverwritten))
      MI->setDebugValueUndef();
    if (MI == Sequence.front().First)
      break;
  }
  for (MachineInstr *MI : Erased)
    compat::eraseInstruction(*MI);
}

class ModuleOutliner {
public:
  ModuleOutliner(Module &M, MachineModuleInfo &MMI, OutliningTarget &Target)
      : M(M), MMI(MMI), Target(Target), Bodies(M, MMI, Target),
        IsWholeProgram(M.getNamedMetadata(WholeProgramMetadata)) {}

  bool run() {
    std::vector<MachineFunction *> Functions;
    for (const Function &F : M)
      if (MachineFunction *MF = MMI.getMachineFunction(F); MF && isWanted(F))
        Functions.push_back(MF);
    orderArguments(Functions);
    for (MachineFunction *MF : Functions)
      addFunction(*MF);

    auto Body = [&](uint32_t Start, uint32_t Length) { return costOfBody(stepsAt(Start, Length)); };
    auto Saving = [&](uint32_t Start, uint32_t Length) { return savingAt(Start, Length); };
    const std::vector<Repeat> Repeats = chooseRepeats(Text, {Body, Saving});

    MapVector<uint64_t, MachineBasicBlock *> Sections;
    for (const Repeat &Each : Repeats)
      outline(Each, Sections[Each.Cost.Section]);
    return !Functions.empty();
  }

private:
  bool isWanted(const Function &F) const {
    // Only a linker that collects garbage drops what a discarded copy of a function has outlined.
    if (F.isWeakForLinker() && !IsWholeProgram && !MMI.getTarget().getFunctionSections())
      return false;
    return hasSwitch(F, Switch::Outline) || hasSwitch(F, Switch::ShareFrames);
  }

  Steps stepsAt(uint32_t Start, uint32_t Length) const { return Steps(All).slice(Start, Length); }

  // Returns how much of what the function saves can be expected in the image.
  float weightOf(const MachineFunction &MF) {
    StableHash Code;
    for (const MachineBasicBlock &Block : MF)
      for (const MachineInstr &MI : Block)
        if (!MI.isMetaInstruction())
          Code << hashInstruction(MI);
    // The linker folds equal functions, unless they have exception tables.
    if (!SeenCode.insert(Code.Value).second && MF.getLandingPads().empty())
      return 0;
    if (IsWholeProgram)
      return 1;
    return MF.getFunction().isWeakForLinker() ? ChanceOfSharedCopy : 1;
  }

  void addFunction(MachineFunction &MF) {
    Target.describe(MF, All);
    Weights.resize(All.size(), weightOf(MF));
    SmallString<256> Spelling;
    for (const Step &Each : drop_begin(All, Text.size())) {
      Spelling.clear();
      if (Each.Role != Step::Fixed)
        spell(Each, Spelling);
      Text.push_back(Each.Role == Step::Fixed
                         ? Barrier
                         : Letters.try_emplace(Spelling, Letters.size() + 1).first->second);
    }
  }

  // Bodies share a function only if they name the same symbols. Otherwise a live one would keep
  // alive what a dead one names, and a symbol that is defined nowhere would fail the link.
  std::optional<BodyCost> costOfBody(Steps Sequence) {
    const std::optional<OutliningTarget::Cost> Cost = Target.costOfBody(Sequence);
    if (!Cost)
      return std::nullopt;
    if (!Cost->CanShareEntry) {
      // The module with `main` may be the only one.
      const bool IsShared = Cost->IsCommon && !IsWholeProgram && !M.getFunction("main");
      const int Bytes = (Cost->Bytes + Cost->EntryBytes) * (IsShared ? ShareOfCommonBody : 1);
      return BodyCost{Bytes, ++OwnSections, 0};
    }
    StableHash Section;
    Section << uintptr_t(&Sequence.front().First->getMF()->getSubtarget());
    for (const MachineInstr &MI : codeOf(Sequence)) {
      for (const MachineOperand &Operand : MI.explicit_operands()) {
        if (Operand.isSymbol())
          Section << StringRef(Operand.getSymbolName());
        else if (Operand.isGlobal() && (!IsWholeProgram || Operand.getGlobal()->isDeclaration()))
          Section << uintptr_t(Operand.getGlobal());
      }
    }
    return BodyCost{Cost->Bytes, Section.Value, Cost->EntryBytes};
  }

  std::optional<float> savingAt(uint32_t Start, uint32_t Length) const {
    const Steps Sequence = stepsAt(Start, Length);
    const std::optional<int> CallBytes = Target.bytesOfCall(Sequence);
    int Bytes = 0;
    for (const Step &Each : Sequence)
      Bytes += Each.Bytes;
    if (!CallBytes || Bytes <= *CallBytes)
      return std::nullopt;
    return (Bytes - *CallBytes) * Weights[Start];
  }

  // `Section` is the block of the function that the body goes into, if there is one yet.
  void outline(const Repeat &Chosen, MachineBasicBlock *&Section) {
    const Steps First = stepsAt(Chosen.Starts.front(), Chosen.Length);
    const GlobalValue &Body =
        Section
            ? Bodies.append(First, *Section)
            : Bodies.define(First, !IsWholeProgram && Target.costOfBody(First)->IsCommon, Section);
    for (const uint32_t Start : Chosen.Starts) {
      const Steps Sequence = stepsAt(Start, Chosen.Length);
      MachineInstr &Call = Target.insertCall(Sequence, Body);
      // A backtrace must show the line of the original call.
      const Step &Placed = Sequence.back().Role == Step::Call ? Sequence.back() : Sequence.front();
      Call.setDebugLoc(Placed.First->getDebugLoc());
      if (Placed.Role == Step::Prologue)
        Call.setFlag(MachineInstr::FrameSetup);
      copyEffects(Sequence, Call);
      eraseSequence(Sequence);
    }
  }

  Module &M;
  MachineModuleInfo &MMI;
  OutliningTarget &Target;
  OutlinedBodies Bodies;
  const bool IsWholeProgram;
  // These three have an entry for each step of the module.
  std::vector<Step> All;
  std::vector<Letter> Text;
  std::vector<float> Weights;
  StringMap<Letter> Letters;
  std::unordered_set<uint64_t> SeenCode;
  uint64_t OwnSections = 0;
};

struct OutlinerPass final : ModulePass {
  static inline char ID = 0;
  OutlinerPass() : ModulePass(ID) {}

  StringRef getPassName() const override { return "rlopt: outliner"; }

  void getAnalysisUsage(AnalysisUsage &Usage) const override {
    Usage.addRequired<MachineModuleInfoWrapperPass>();
    Usage.setPreservesAll();
  }

  bool runOnModule(Module &M) override {
    const std::unique_ptr<OutliningTarget> Target =
        architectureOf(M) == Architecture::X86 ? createX86Outlining() : createThumbOutlining();
    return ModuleOutliner(M, getAnalysis<MachineModuleInfoWrapperPass>().getMMI(), *Target).run();
  }
};

} // namespace

Pass *createOutlinerPass() { return new OutlinerPass; }

void markAsWholeProgram(Module &M) { M.getOrInsertNamedMetadata(WholeProgramMetadata); }

} // namespace rlopt::functions
