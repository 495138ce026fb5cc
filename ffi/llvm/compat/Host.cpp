#include "compat/Host.h"

#include "llvm/Config/llvm-config.h"

#include <cstdio>
#include <cstring>
#include <dlfcn.h>
#include <link.h>
#include <unistd.h>

// The linker defines this at the address where the plugin is loaded.
extern "C" __attribute__((visibility("hidden"))) const char __ehdr_start[];

namespace rlopt::compat {
namespace {

struct Version {
  unsigned Major = LLVM_VERSION_MAJOR;
  unsigned Minor = LLVM_VERSION_MINOR;
  unsigned Patch = LLVM_VERSION_PATCH;
};

// A compiler that is linked statically may have left out the function that tells its version. It is
// then taken to have the version of the headers, and only its symbols are checked.
Version askVersion() {
  Version Running;
  using Function = void(unsigned *, unsigned *, unsigned *);
  if (auto *Get = reinterpret_cast<Function *>(dlsym(RTLD_DEFAULT, "LLVMGetVersion")))
    Get(&Running.Major, &Running.Minor, &Running.Patch);
  return Running;
}

// Returns the table that an entry of the plugin's dynamic section points to. Some C libraries
// relocate these entries, and others leave them as offsets.
template <typename T> const T *dynamicTable(int Tag) {
  const ElfW(Dyn) *Entry = _DYNAMIC;
  while (Entry->d_tag != Tag)
    ++Entry;
  const uintptr_t Base = reinterpret_cast<uintptr_t>(__ehdr_start), Address = Entry->d_un.d_ptr;
  return reinterpret_cast<const T *>(Address < Base ? Base + Address : Address);
}

bool isAllocatorSymbol(const char *Name) {
  return std::strstr(Name, "EvictionAdvisor") || std::strstr(Name, "PriorityAdvisor") ||
         std::strstr(Name, "RegAllocScore");
}

const char *findMissingSymbol(bool OfAllocator) {
  const auto *Symbols = dynamicTable<ElfW(Sym)>(DT_SYMTAB);
  const char *Names = dynamicTable<char>(DT_STRTAB);
  // The undefined symbols come first, and the hash table's second word tells where they end.
  const uint32_t End = dynamicTable<uint32_t>(DT_GNU_HASH)[1];
  for (uint32_t Index = 1; Index < End; ++Index) {
    const char *Name = Names + Symbols[Index].st_name;
    if (Symbols[Index].st_shndx == SHN_UNDEF && std::strstr(Name, "4llvm") &&
        isAllocatorSymbol(Name) == OfAllocator && !dlsym(RTLD_DEFAULT, Name))
      return Name;
  }
  return nullptr;
}

[[noreturn]] void refuseHost(const std::string &Cause) {
  std::fprintf(stderr,
               "error: rlopt: %s; use `rlopt wrap`, or run `rlopt flags --clang PATH` for this "
               "compiler\n",
               Cause.c_str());
  // This is llvm::sys::RunInterruptHandlers, which removes the compiler's unfinished output.
  if (void *CleanUp = dlsym(RTLD_DEFAULT, "_ZN4llvm3sys20RunInterruptHandlersEv"))
    reinterpret_cast<void (*)()>(CleanUp)();
  _exit(1);
}

// The priority makes this run before the constructors of the plugin's options, which call LLVM.
__attribute__((constructor(101))) void checkHost() {
  const std::string Plugin = "this plugin is for LLVM " + std::to_string(LLVM_VERSION_MAJOR);
  if (askVersion().Major != LLVM_VERSION_MAJOR)
    refuseHost(Plugin + ", but LLVM " + hostVersion() + " has loaded it");
  if (const char *Name = findMissingSymbol(/*OfAllocator=*/false))
    refuseHost(Plugin + ", but another release or build of LLVM has loaded it, which lacks " +
               Name);
}

} // namespace

std::string hostVersion() {
  const auto [Major, Minor, Patch] = askVersion();
  return std::to_string(Major) + "." + std::to_string(Minor) + "." + std::to_string(Patch);
}

const char *missingAllocatorSymbol() { return findMissingSymbol(/*OfAllocator=*/true); }

} // namespace rlopt::compat
