// A policy's file, or one that is embedded in the plugin.

#ifndef RLOPT_LLVM_MODELFILE_H
#define RLOPT_LLVM_MODELFILE_H

#include "rlopt.h"

#include "llvm/IR/LLVMContext.h"

// Defines NAMEStart and NAMEEnd around a shipped policy. The build passes their folder.
#define RLOPT_EMBED(Name, File)                                                                    \
  asm(".pushsection .rodata\n.balign 64\n" #Name "Start: .incbin \"" RLOPT_MODELS "/" File         \
      "\"\n" #Name "End:\n.popsection");                                                           \
  extern "C" LLVM_LIBRARY_VISIBILITY const char Name##Start[], Name##End[]

namespace rlopt {

// It stays loaded until the process ends.
struct ModelFile {
  // Without a path, it is the shipped policy.
  ModelFile(llvm::StringRef Problem, std::optional<std::string> Path, llvm::StringRef Shipped);

  // Fails the compilation.
  void report(llvm::LLVMContext &Context, const llvm::Twine &Cause) const;

  rlopt_model Model{};
  const std::string Name;
  // What is wrong with it, if anything.
  std::string Failure;
};

} // namespace rlopt

#endif
