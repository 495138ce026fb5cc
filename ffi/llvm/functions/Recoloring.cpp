#include "functions/Recoloring.h"
#include "compat/CodeGen.h"
#include "functions/Coloring.h"
#include "functions/Switches.h"

#include "llvm/CodeGen/MachineFunctionPass.h"
#include "llvm/CodeGen/RegisterClassInfo.h"
#include "llvm/CodeGen/TargetSubtargetInfo.h"

using namespace llvm;

namespace rlopt::functions {
namespace {

class Recolorer {
public:
  Recolorer(MachineFunction &MF, const ShortForms &Forms, LiveIntervals &Intervals,
            VirtRegMap &Assignments, LiveRegMatrix &Matrix, const RegisterClassInfo &Classes)
      : MF(MF), MRI(MF.getRegInfo()), TRI(*MF.getSubtarget().getRegisterInfo()), Forms(Forms),
        Intervals(Intervals), Assignments(Assignments), Matrix(Matrix), Classes(Classes) {
    for (Color Index = 0; Index < Forms.Registers.size(); ++Index)
      for (MCRegAliasIterator Alias(Forms.Registers[Index], &TRI, true); Alias.isValid(); ++Alias)
        Overlaps[*Alias] |= ColorSet(1) << Index;
  }

  void run() {
    if (!isMatrixKept())
      return;
    ColorSet CalleeSaved = 0;
    for (const MCPhysReg *Saved = MRI.getCalleeSavedRegs(); *Saved; ++Saved)
      CalleeSaved |= Overlaps.lookup(*Saved);
    auto SavingCost = [&](ColorSet Saved) { return Forms.bytesToSave(Saved); };
    Coloring Graph(CalleeSaved, SavingCost);
    addNodes(Graph);
    addInterferences(Graph);
    addWishes(Graph);
    Graph.improve();

    // No register may be given out while another range still has it.
    SmallVector<std::pair<const LiveInterval *, MCRegister>> Changed;
    for (const Range &Each : Ranges) {
      if (!contains(Overlaps.lookup(Assignments.getPhys(Each.Interval->reg())),
                    Graph.colorOf(Each.Node))) {
        Changed.emplace_back(Each.Interval,
                             registersOf(Each.Interval->reg())[Graph.colorOf(Each.Node)]);
        Matrix.unassign(*Each.Interval);
      }
    }
    for (const auto &[Interval, Assigned] : Changed)
      Matrix.assign(*Interval, Assigned);
  }

private:
  struct Range {
    const LiveInterval *Interval;
    Coloring::Node Node;
  };
  using RegistersByColor = std::array<MCRegister, MaxColors>;

  // The PBQP allocator assigns registers without telling the matrix.
  bool isMatrixKept() const {
    return any_of(Forms.Registers, [&](MCRegister Each) { return Matrix.isPhysRegUsed(Each); });
  }

  // Returns the register of each color that the allocator could have given to this virtual one.
  const RegistersByColor &registersOf(Register Virtual) {
    const TargetRegisterClass *Class = MRI.getRegClass(Virtual);
    auto [Entry, IsNew] = ByClass.try_emplace(Class);
    if (IsNew)
      for (const MCPhysReg Member : reverse(Classes.getOrder(Class)))
        if (const ColorSet Colors = Overlaps.lookup(Member); has_single_bit(Colors))
          Entry->second[countr_zero(Colors)] = Member;
    return Entry->second;
  }

  // The colors that no call and no fixed use of a register denies to this range.
  ColorSet allowedColors(const LiveInterval &Interval, Color Current) {
    const RegistersByColor &Candidates = registersOf(Interval.reg());
    if (Candidates[Current] != Assignments.getPhys(Interval.reg()) || Interval.hasSubRanges())
      return 0;
    ColorSet Allowed = 0;
    for (Color Index = 0; Index < Forms.Registers.size(); ++Index)
      if (Candidates[Index] && !Matrix.checkRegMaskInterference(Interval, Candidates[Index]) &&
          !Matrix.checkRegUnitInterference(Interval, Candidates[Index]))
        Allowed |= ColorSet(1) << Index;
    return Allowed;
  }

  // The first nodes stand for the physical registers. A range in a pair of registers gets a fixed
  // node for each.
  void addNodes(Coloring &Graph) {
    for (Color Index = 0; Index < Forms.Registers.size(); ++Index) {
      Graph.addNode(Index, 0);
      if (MRI.isPhysRegModified(Forms.Registers[Index]))
        Graph.addUser(Index);
    }
    // The matrix remembers its last query, which may have been for a range that has changed.
    Matrix.invalidateVirtRegs();
    for (unsigned Index = 0; Index < MRI.getNumVirtRegs(); ++Index) {
      const Register Virtual = Register::index2VirtReg(Index);
      if (MRI.reg_nodbg_empty(Virtual) || !Assignments.hasPhys(Virtual))
        continue;
      const LiveInterval &Interval = Intervals.getInterval(Virtual);
      for (ColorSet Left = Overlaps.lookup(Assignments.getPhys(Virtual)); Left; Left &= Left - 1) {
        const Color Current = countr_zero(Left);
        Ranges.push_back({&Interval, Graph.addNode(Current, allowedColors(Interval, Current))});
        Graph.addUser(Current);
        NodeOf[Virtual] = Ranges.back().Node;
      }
    }
  }

  // Sweeps over all segments. No more are live at once than there are registers.
  void addInterferences(Coloring &Graph) const {
    std::vector<std::pair<const LiveRange::Segment *, Coloring::Node>> Segments, Live;
    for (const Range &Each : Ranges)
      for (const LiveRange::Segment &Segment : *Each.Interval)
        Segments.emplace_back(&Segment, Each.Node);
    sort(Segments, [](auto &A, auto &B) { return A.first->start < B.first->start; });
    for (const auto &Next : Segments) {
      erase_if(Live, [&](auto &Other) { return Other.first->end <= Next.first->start; });
      for (const auto &Other : Live)
        Graph.addInterference(Other.second, Next.second);
      Live.push_back(Next);
    }
  }

  std::optional<Coloring::Node> nodeOf(Register Operand) const {
    if (const auto Found = NodeOf.find(Operand); Found != NodeOf.end())
      return Found->second;
    if (const ColorSet Colors = Operand.isPhysical() ? Overlaps.lookup(Operand.asMCReg()) : 0)
      return countr_zero(Colors);
    return std::nullopt;
  }

  void addWishes(Coloring &Graph) const {
    SmallVector<ShortForm, 4> Found;
    for (const MachineBasicBlock &Block : MF) {
      for (const MachineInstr &MI : Block) {
        Found.clear();
        if (!MI.isDebugInstr())
          Forms.add(MI, Found);
        for (const ShortForm &Form : Found) {
          Coloring::Wish Wish;
          Wish.BytesSaved = Form.BytesSaved;
          Wish.EitherSuffices = Form.EitherSuffices;
          for (const auto &[Operand, Colors] : Form.Limits)
            if (const auto Node = nodeOf(Operand))
              Wish.Limits.emplace_back(*Node, Colors);
          if (const auto Result = nodeOf(Form.Result)) {
            Wish.Result = *Result;
            for (const Register Source : Form.Sources)
              if (const auto Node = nodeOf(Source))
                Wish.Sources.push_back(*Node);
          }
          Graph.addWish(std::move(Wish));
        }
      }
    }
  }

  MachineFunction &MF;
  const MachineRegisterInfo &MRI;
  const TargetRegisterInfo &TRI;
  const ShortForms &Forms;
  LiveIntervals &Intervals;
  VirtRegMap &Assignments;
  LiveRegMatrix &Matrix;
  const RegisterClassInfo &Classes;
  // The colors that each physical register is a part of, or consists of.
  DenseMap<MCRegister, ColorSet> Overlaps;
  std::map<const TargetRegisterClass *, RegistersByColor> ByClass;
  std::vector<Range> Ranges;
  DenseMap<Register, Coloring::Node> NodeOf;
};

struct RecoloringPass final : MachineFunctionPass {
  static inline char ID = 0;
  RecoloringPass() : MachineFunctionPass(ID) {}

  StringRef getPassName() const override { return "rlopt: recoloring"; }

  void getAnalysisUsage(AnalysisUsage &Usage) const override {
    Usage.addRequired<compat::IntervalsPass>();
    Usage.addRequired<compat::AssignmentsPass>();
    Usage.addRequired<compat::MatrixPass>();
    Usage.setPreservesAll();
    MachineFunctionPass::getAnalysisUsage(Usage);
  }

  bool runOnMachineFunction(MachineFunction &MF) override {
    if (!hasSwitch(MF.getFunction(), Switch::Recolor))
      return false;
    const std::unique_ptr<ShortForms> Forms = ShortForms::of(MF);
    if (!Forms)
      return false;
    Classes.runOnMachineFunction(MF);
    Recolorer(MF, *Forms, compat::resultOf(getAnalysis<compat::IntervalsPass>()),
              compat::resultOf(getAnalysis<compat::AssignmentsPass>()),
              compat::resultOf(getAnalysis<compat::MatrixPass>()), Classes)
        .run();
    return true;
  }

  RegisterClassInfo Classes;
};

} // namespace

Pass *createRecoloringPass() { return new RecoloringPass; }

} // namespace rlopt::functions
