// Writes what the trainer reads of a compilation.
//
// Every record is a sequence of JSON lines, each of which may be followed by raw values. A problem
// defines lines of its own in its protocol.toml, or uses the format of core/TrainingLog.h.

#ifndef RLOPT_LLVM_CORE_RECORD_H
#define RLOPT_LLVM_CORE_RECORD_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/IR/Module.h"
#include "llvm/Support/JSON.h"

namespace rlopt {

// Collects a record, or a part of one, in memory.
class Record {
public:
  void addLine(const llvm::json::Value &Line);

  template <typename T> void addValues(llvm::ArrayRef<T> Values) {
    Bytes.append(reinterpret_cast<const char *>(Values.data()), Values.size() * sizeof(T));
  }

  // Returns a stream that adds to the record. It must not outlive the record.
  std::unique_ptr<llvm::raw_ostream> openStream() {
    return std::make_unique<llvm::raw_string_ostream>(Bytes);
  }

  // Writes a whole record. The file is replaced atomically, so a reader never sees a part of it.
  llvm::Error save(llvm::StringRef Path) const;

  // These write a record in parts, which may come from different forked processes. They end the
  // process if the file cannot be written.
  void writeFirstPart(llvm::StringRef Path) const;
  void writeNextPart(llvm::StringRef Path) const;

private:
  std::string Bytes;
};

// Returns the file that -rlopt-record names. If it names a folder, returns a file in that folder
// which no other module uses.
std::string recordPath(const llvm::Module &M);

} // namespace rlopt

#endif
