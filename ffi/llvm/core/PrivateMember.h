// Reaches a private member of one of LLVM's classes, by its name and not by a guess at its offset.

#ifndef RLOPT_LLVM_CORE_PRIVATEMEMBER_H
#define RLOPT_LLVM_CORE_PRIVATEMEMBER_H

// Defines `Result *Name(Class &)`, which returns what the member points to. C++ lets an explicit
// instantiation of a template name a private member.
#define RLOPT_PRIVATE_POINTER(Result, Name, Class, Member)                                         \
  Result *Name(Class &);                                                                           \
  template <auto Pointer> struct Name##Access {                                                    \
    friend Result *Name(Class &Object) { return Object.*Pointer ? &*(Object.*Pointer) : nullptr; } \
  };                                                                                               \
  template struct Name##Access<&Class::Member>;

#endif
