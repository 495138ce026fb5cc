// Keeps the instructions of a function with the switch `skip-scheduling` in the order of its IR.
//
// Most targets select instructions in that order, and reorder them in a pass that can be skipped.
// Arm reorders them while it selects them.

#ifndef RLOPT_LLVM_FUNCTIONS_SOURCEORDER_H
#define RLOPT_LLVM_FUNCTIONS_SOURCEORDER_H

namespace rlopt::functions {

// Makes instruction selection in this process obey the switch, unless the build has chosen a
// scheduler with -pre-RA-sched.
void installSourceOrder();

} // namespace rlopt::functions

#endif
