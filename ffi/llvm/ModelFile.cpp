#include "ModelFile.h"

#include "llvm/ADT/Twine.h"

#include <cerrno>
#include <cstdlib>
#include <cstring>

using namespace llvm;
using namespace rlopt;

ModelFile::ModelFile(StringRef Problem, std::optional<std::string> Path, StringRef Shipped)
    : Name(Path ? "'" + *Path + "'" : "the shipped policy") {
  const char *Isa = std::getenv("RLOPT_ISA");
  rlopt_status Status = Path ? rlopt_model_open(&Model, Path->c_str())
                             : rlopt_model_load(&Model, Shipped.data(), Shipped.size());
  if (Status != RLOPT_OK)
    Failure = Status == RLOPT_ERROR_IO ? std::strerror(errno) : rlopt_status_message(Status);
  else if (Isa && *Isa && (Status = rlopt_model_set_isa(&Model, Isa)) != RLOPT_OK)
    Failure = std::string("RLOPT_ISA=") + Isa + ": " + rlopt_status_message(Status);
  // Models from other tools name no problem; their tensors alone decide.
  else if (const char *Own = rlopt_model_metadata(&Model, "problem"); Own && Problem != Own)
    Failure =
        std::string("the model is for the problem '") + Own + "', not '" + Problem.str() + "'";
}

void ModelFile::report(LLVMContext &Context, const Twine &Cause) const {
  Context.emitError("rlopt: " + Name + ": " + Cause);
}
