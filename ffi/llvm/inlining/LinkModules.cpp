#include "inlining/LinkModules.h"
#include "core/Errors.h"
#include "core/Files.h"
#include "core/ModuleKey.h"
#include "inlining/OutsideUsers.h"
#include "inlining/Protocol.gen.h"
#include "inlining/Slices.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Bitcode/BitcodeWriter.h"
#include "llvm/IR/Constants.h"

using namespace llvm;

namespace rlopt::inlining {

// The named metadata that holds the fields of LinkModule.
static constexpr const char *LinkModuleMetadata = "rlopt.link-module";

std::optional<LinkModule> readLinkModule(const Module &M) {
  const NamedMDNode *Named = M.getNamedMetadata(LinkModuleMetadata);
  if (!Named)
    return std::nullopt;
  auto Field = [&](unsigned Index) {
    return mdconst::extract<ConstantInt>(Named->getOperand(0)->getOperand(Index))->getZExtValue();
  };
  return LinkModule{Stage(Field(0)), int(Field(1)), Field(2)};
}

uint64_t keyAtInliner(const Module &M, Stage Where, const InlineParams &Params) {
  const std::optional<LinkModule> Saved = readLinkModule(M);
  return Saved ? Saved->Key : moduleKey(M, Params.DefaultThreshold, Where != Stage::Separate);
}

static void writeLinkModule(Module &M, const LinkModule &Origin, size_t Slice) {
  SmallVector<Metadata *> Fields;
  for (const uint64_t Field : {uint64_t(Origin.Where), uint64_t(Origin.Threshold), Origin.Key})
    Fields.push_back(
        ConstantAsMetadata::get(ConstantInt::get(Type::getInt64Ty(M.getContext()), Field)));
  NamedMDNode *Named = M.getOrInsertNamedMetadata(LinkModuleMetadata);
  Named->addOperand(MDNode::get(M.getContext(), Fields));

  std::string Bytes;
  raw_string_ostream Stream(Bytes);
  // Passes visit a value's uses in order, so that order has an effect on the code.
  WriteBitcodeToFile(M, Stream, /*ShouldPreserveUseListOrder=*/true);
  M.eraseNamedMetadata(Named);

  const std::string Path = options::SaveLinkModules + "/" +
                           utohexstr(Origin.Key, /*LowerCase=*/true, /*Width=*/16) + "-" +
                           utostr(Slice) + ".bc";
  if (Error Failure = replaceFile(Path, Bytes))
    reportError(M.getContext(), "cannot save a module: " + toString(std::move(Failure)));
}

void saveLinkModules(Module &M, Stage Where, const InlineParams &Params) {
  if (all_of(M, [](const Function &F) { return F.isDeclarationForLinker(); }))
    return;
  const LinkModule Origin{Where, Params.DefaultThreshold, keyAtInliner(M, Where, Params)};
  if (Where == Stage::FullLink && options::Slice) {
    size_t Index = 0;
    forEachSlice(M, options::Slice,
                 [&](Module &Slice) { writeLinkModule(Slice, Origin, Index++); });
    return;
  }
  OutsideUsers(M, Where).attachTo(M);
  writeLinkModule(M, Origin, 0);
  OutsideUsers::detachFrom(M);
}

} // namespace rlopt::inlining
