#include "core/LinkInputs.h"

#include "llvm/BinaryFormat/Magic.h"
#include "llvm/Object/Archive.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"

using namespace llvm;

namespace rlopt {

LinkInputs::LinkInputs() {
  const auto CommandLine = MemoryBuffer::getFileAsStream("/proc/self/cmdline");
  if (!CommandLine)
    return;
  SmallVector<const char *> Words;
  for (StringRef Rest = (*CommandLine)->getBuffer(); !Rest.empty(); Rest = Rest.split('\0').second)
    Words.push_back(Rest.data());
  BumpPtrAllocator Memory;
  if (!errorToBool(
          cl::ExpansionContext(Memory, cl::TokenizeGNUCommandLine).expandResponseFiles(Words)))
    Arguments.assign(Words.begin(), Words.end());
}

bool LinkInputs::hasCache() const {
  return any_of(Arguments, [](StringRef Word) {
    return Word.starts_with("-") && (Word.contains("cache-dir") || Word == "-cache_path_lto");
  });
}

bool LinkInputs::exportsSymbols() const {
  return any_of(Arguments, [](StringRef Word) {
    return Word.starts_with("-") &&
           is_contained({"shared", "Bshareable", "E", "export-dynamic", "r", "relocatable"},
                        Word.ltrim('-'));
  });
}

static void visitBitcodeIn(MemoryBufferRef File, function_ref<void(MemoryBufferRef)> Visit) {
  const file_magic Kind = identify_magic(File.getBuffer());
  if (Kind == file_magic::bitcode)
    Visit(File);
  if (Kind != file_magic::archive)
    return;
  const auto Archive = expectedToOptional(object::Archive::create(File));
  if (!Archive)
    return;
  Error Failure = Error::success();
  for (const object::Archive::Child &Member : (*Archive)->children(Failure))
    if (const auto Bytes = expectedToOptional(Member.getMemoryBufferRef());
        Bytes && identify_magic(Bytes->getBuffer()) == file_magic::bitcode)
      Visit(*Bytes);
  consumeError(std::move(Failure));
}

void LinkInputs::forEachBitcode(function_ref<void(MemoryBufferRef)> Visit) const {
  auto VisitFile = [&](const Twine &Path) {
    if (!sys::fs::is_regular_file(Path))
      return false;
    if (const auto File =
            MemoryBuffer::getFile(Path, /*IsText=*/false, /*RequiresNullTerminator=*/false))
      visitBitcodeIn(**File, Visit);
    return true;
  };
  SmallVector<StringRef> Folders;
  for (size_t Index = 1; Index < Arguments.size(); ++Index)
    if (StringRef Word = Arguments[Index]; Word.consume_front("-L"))
      Folders.push_back(
          Word.empty() && Index + 1 < Arguments.size() ? StringRef(Arguments[Index + 1]) : Word);

  for (size_t Index = 1; Index < Arguments.size(); ++Index) {
    StringRef Word = Arguments[Index];
    if (Word.consume_front("-l")) {
      const std::string Name = Word.consume_front(":") ? Word.str() : "lib" + Word.str() + ".a";
      for (StringRef Folder : Folders)
        if (VisitFile(Folder + "/" + Name))
          break;
    } else if (Arguments[Index - 1] != "-o") {
      VisitFile(Word);
    }
  }
}

} // namespace rlopt
