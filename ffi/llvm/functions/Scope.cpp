#include "functions/Scope.h"
#include "functions/Architecture.h"

#include "llvm/IR/EHPersonalities.h"
#include "llvm/IR/InlineAsm.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"

using namespace llvm;

namespace rlopt::functions {

// These mark functions that are patched, traced, hardened or called in a special way.
static constexpr const char *SpecialAttributes[] = {"cmse_nonsecure_entry",
                                                    "fentry-call",
                                                    "function-instrument",
                                                    "instrument-function-entry-inlined",
                                                    "interrupt",
                                                    "no_callee_saved_registers",
                                                    "no_caller_saved_registers",
                                                    "patchable-function",
                                                    "patchable-function-entry",
                                                    "split-stack",
                                                    "xray-instruction-threshold",
                                                    "zero-call-used-regs"};

static bool isSpecial(const Function &F) {
  for (const auto Kind :
       {Attribute::Naked, Attribute::Hot, Attribute::OptimizeNone, Attribute::PresplitCoroutine,
        Attribute::FnRetThunkExtern, Attribute::SpeculativeLoadHardening, Attribute::ReturnsTwice})
    if (F.hasFnAttribute(Kind))
      return true;
  const StringRef Features = F.getFnAttribute("target-features").getValueAsString();
  for (const char *Hardening : {"+retpoline", "+lvi-", "+seses", "+harden-sls"})
    if (Features.contains(Hardening))
      return true;
  return any_of(SpecialAttributes, [&](const char *Name) { return F.hasFnAttribute(Name); }) ||
         !is_contained({CallingConv::C, CallingConv::Fast, CallingConv::Cold,
                        CallingConv::ARM_AAPCS, CallingConv::ARM_AAPCS_VFP},
                       F.getCallingConv()) ||
         F.hasGC() || F.hasPrefixData() || F.hasPrologueData() ||
         (F.hasPersonalityFn() &&
          isScopedEHPersonality(classifyEHPersonality(F.getPersonalityFn())));
}

// Inline assembly may need more registers than another choice leaves it, or count on the frame.
static bool countsOnItsCode(const Instruction &I) {
  const auto *Call = dyn_cast<CallBase>(&I);
  if (!Call)
    return false;
  if (const auto *Assembly = dyn_cast<InlineAsm>(Call->getCalledOperand()))
    return !StringRef(Assembly->getAsmString()).empty() || Call->arg_size() > 2;
  switch (Call->getIntrinsicID()) {
  case Intrinsic::addressofreturnaddress:
  case Intrinsic::eh_dwarf_cfa:
  case Intrinsic::eh_return_i32:
  case Intrinsic::eh_return_i64:
  case Intrinsic::eh_sjlj_longjmp:
  case Intrinsic::eh_sjlj_setjmp:
  case Intrinsic::eh_unwind_init:
  case Intrinsic::experimental_stackmap:
  case Intrinsic::frameaddress:
  case Intrinsic::localescape:
  case Intrinsic::read_register:
  case Intrinsic::returnaddress:
  case Intrinsic::sponentry:
  case Intrinsic::write_register:
    return true;
  default:
    return Call->hasFnAttr(Attribute::ReturnsTwice) || Call->hasFnAttr("cmse_nonsecure_call");
  }
}

bool takesSwitches(const Function &F) {
  // A kernel's build checks the shape of its machine code.
  return F.getParent()->getCodeModel() != CodeModel::Kernel && !F.isDeclarationForLinker() &&
         F.hasName() && F.hasOptSize() && !isSpecial(F) &&
         none_of(instructions(F), countsOnItsCode);
}

bool mayShareCode(const Function &F) {
  // A function with a section of its own may have to run from RAM, or before the rest is loaded.
  // A larger code model has no near calls, except on RISC-V.
  const std::optional<CodeModel::Model> Model = F.getParent()->getCodeModel();
  return !F.hasSection() && !F.hasFnAttribute("implicit-section-name") && !F.hasPartition() &&
         !F.hasFnAttribute("nooutline") &&
         (!Model || *Model == CodeModel::Small ||
          architectureOf(*F.getParent()) == Architecture::RISCV) &&
         !F.getFnAttribute("target-features").getValueAsString().contains("+long-calls");
}

// These act when the frame has been laid out, so they cannot make it larger.
static constexpr Switch SwitchesAfterFrame[] = {Switch::PlainConstants, Switch::Layout,
                                                Switch::ChainBranches, Switch::Outline,
                                                Switch::ShareFrames};

// Whether a few more spills could make the frame pass the limit of -Wframe-larger-than.
static bool isNearFrameLimit(const Function &F, const FunctionFeatures &Of) {
  constexpr uint64_t BytesPerSpill = 16, BytesOfSavedRegisters = 256;
  const uint64_t Most = Of.stack_bytes + BytesOfSavedRegisters +
                        BytesPerSpill * (Of.values_across_blocks + Of.values_across_calls);
  return Most > F.getFnAttributeAsParsedInteger("warn-stack-size", UINT64_MAX);
}

SwitchSet applicableSwitches(const Function &F, const FunctionFeatures &Of) {
  const bool HasShortBranches = (Of.is_x86 || Of.is_arm) && Of.blocks > 2;
  // As in LLVM, -Os does not pay for bytes with calls.
  const bool MayOutline = F.hasMinSize() && mayShareCode(F);
  SwitchSet Applicable;
  // Two operations on constants may become one on a variable, which may need a library.
  const bool HasLibraries = !F.hasFnAttribute("no-builtins");
  Applicable.set(Switch::Sink, HasLibraries && Of.similar_predecessors);
  Applicable.set(Switch::Simplify, HasLibraries && Of.blocks > 1);
  Applicable.set(Switch::SkipLSR, Of.loops);
  Applicable.set(Switch::SkipConstantHoisting, Of.large_constants > 1);
  Applicable.set(Switch::SkipLICM, Of.loops);
  Applicable.set(Switch::SkipCSE, Of.instructions > 8);
  Applicable.set(Switch::SkipSinking, Of.blocks > 1);
  Applicable.set(Switch::SkipAddressing,
                 Of.is_arm ? Of.memory_accesses > 1 : Of.is_x86 && Of.stack_addresses > 1);
  Applicable.set(Switch::SkipScheduling, Of.instructions > 8);
  Applicable.set(Switch::SkipShrinkWrapping, Of.blocks > 1 && Of.calls);
  Applicable.set(Switch::SkipPlacement, Of.blocks > 2);
  Applicable.set(Switch::PlainConstants,
                 Of.is_x86 && F.hasMinSize() && Of.has_unwind_table && !Of.has_frame_pointer);
  Applicable.set(Switch::Layout, HasShortBranches);
  Applicable.set(Switch::ChainBranches, HasShortBranches);
  Applicable.set(Switch::FramePointer, Of.is_x86 && !Of.has_frame_pointer && Of.calls);
  Applicable.set(Switch::FlatFrequencies, Of.blocks > 1);
  Applicable.set(Switch::Recolor, !Of.is_aarch64);
  Applicable.set(Switch::Outline, MayOutline && (Of.is_x86 || Of.is_arm || Of.is_linkonce));
  Applicable.set(Switch::ShareFrames, MayOutline && Of.is_x86);
  Applicable.set(Switch::Merge, Of.merge_saving);
  if (isNearFrameLimit(F, Of))
    for (const SwitchInfo &Info : AllSwitches)
      if (!is_contained(SwitchesAfterFrame, Info.Id))
        Applicable.set(Info.Id, false);
  return Applicable;
}

} // namespace rlopt::functions
