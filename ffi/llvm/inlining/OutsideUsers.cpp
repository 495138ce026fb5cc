#include "inlining/OutsideUsers.h"
#include "inlining/LinkModules.h"
#include "inlining/ProgramGraph.h"

#include "llvm/IR/Constants.h"

using namespace llvm;

namespace rlopt::inlining {

// The metadata of a saved function that holds its count.
static constexpr const char *OutsideUsersMetadata = "rlopt.outside-users";

OutsideUsers::OutsideUsers(Module &M, Stage Where) {
  if (Where != Stage::ThinLink)
    return;
  if (readLinkModule(M)) {
    for (const Function &F : M)
      if (const MDNode *Count = F.getMetadata(OutsideUsersMetadata))
        Counts[F.getName()] = mdconst::extract<ConstantInt>(Count->getOperand(0))->getSExtValue();
    return;
  }
  if (const ProgramGraph *Program = ProgramGraph::ofThisLink())
    Counts = Program->usersOutside(M);
}

int64_t OutsideUsers::of(const Function &F) const {
  if (F.hasLocalLinkage())
    return 0;
  const auto Known = Counts.find(F.getName());
  return Known == Counts.end() ? Many : std::min(Known->second, Many);
}

void OutsideUsers::attachTo(Module &M) const {
  LLVMContext &Context = M.getContext();
  for (Function &F : M)
    if (!F.isDeclaration())
      F.setMetadata(OutsideUsersMetadata,
                    MDNode::get(Context, ConstantAsMetadata::get(
                                             ConstantInt::get(Type::getInt64Ty(Context), of(F)))));
}

void OutsideUsers::detachFrom(Module &M) {
  for (Function &F : M)
    F.setMetadata(OutsideUsersMetadata, nullptr);
}

} // namespace rlopt::inlining
