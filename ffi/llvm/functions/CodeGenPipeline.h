// Makes the code generator obey each function's switches.

#ifndef RLOPT_LLVM_FUNCTIONS_CODEGENPIPELINE_H
#define RLOPT_LLVM_FUNCTIONS_CODEGENPIPELINE_H

namespace rlopt::functions {

// This holds for all later code generation in the process. It changes no function without switches.
void installCodeGenHooks();

} // namespace rlopt::functions

#endif
