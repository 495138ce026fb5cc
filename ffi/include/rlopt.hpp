// A C++17 wrapper for rlopt.h. It throws nothing and allocates nothing, so it also suits code that
// is built with -fno-exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception

#ifndef RLOPT_HPP
#define RLOPT_HPP

#include "rlopt.h"

#include <cstddef>
#include <cstdint>
#include <type_traits>

namespace rlopt {

// The result of a call.
class [[nodiscard]] Status {
public:
  constexpr Status(rlopt_status Code) : Code(Code) {}
  constexpr bool ok() const { return Code == RLOPT_OK; }
  constexpr rlopt_status code() const { return Code; }
  const char *message() const { return rlopt_status_message(Code); }

private:
  rlopt_status Code;
};

// The elements of an input or output, in scratch memory. False if there is no such tensor.
template <typename T> class Tensor {
public:
  constexpr Tensor() = default;
  constexpr Tensor(T *Data, std::size_t Size) : Data(Data), Size(Size) {}

  constexpr explicit operator bool() const { return Data != nullptr; }
  constexpr T *data() const { return Data; }
  constexpr std::size_t size() const { return Size; }
  constexpr T *begin() const { return Data; }
  constexpr T *end() const { return Data + Size; }
  constexpr T &operator[](std::size_t Index) const { return Data[Index]; }

private:
  T *Data = nullptr;
  std::size_t Size = 0;
};

// A model, which is closed when it goes out of scope. Threads may share a const one.
class Model {
public:
  Model() = default;
  Model(Model &&Other) noexcept : Handle(Other.Handle) { Other.Handle = {}; }
  Model &operator=(Model &&Other) noexcept {
    if (this != &Other) {
      rlopt_model_close(&Handle);
      Handle = Other.Handle;
      Other.Handle = {};
    }
    return *this;
  }
  ~Model() { rlopt_model_close(&Handle); }

  // If these fail, the model stays as it was.
  Status load(const void *Bytes, std::size_t Size) {
    Model Loaded;
    return adopt(Loaded, rlopt_model_load(&Loaded.Handle, Bytes, Size));
  }
  Status open(const char *Path) {
    Model Loaded;
    return adopt(Loaded, rlopt_model_open(&Loaded.Handle, Path));
  }

  std::size_t scratchSize() const { return rlopt_model_scratch_size(&Handle); }
  const char *metadata(const char *Key) const { return rlopt_model_metadata(&Handle, Key); }

  // For the rest of the C API.
  rlopt_model *get() { return &Handle; }
  const rlopt_model *get() const { return &Handle; }

private:
  Status adopt(Model &Loaded, Status Result) {
    if (Result.ok())
      *this = static_cast<Model &&>(Loaded);
    return Result;
  }

  rlopt_model Handle{};
};

// One thread's use of a model. The model and the scratch memory must outlive it.
class Session {
public:
  Session(const Model &Network, void *Scratch, std::size_t Size)
      : Network(Network.get()), Scratch(Scratch), Size(Size) {}

  // False unless the tensor exists, has elements of type T, and fits the scratch memory.
  // Look a tensor up once, and keep it.
  template <typename T> Tensor<T> input(const char *Name) const {
    return find<T>(rlopt_model_input, Name);
  }
  template <typename T> Tensor<const T> output(const char *Name) const {
    return find<const T>(rlopt_model_output, Name);
  }

  Status run() const { return rlopt_model_run(Network, Scratch, Size); }

  // Runs the model on the elements of all its inputs, and gives the index of its largest score.
  template <typename T>
  Status decide(const T *Features, std::size_t Count, std::size_t &Decision) const {
    return rlopt_model_decide(Network, typeOf<T>(), Features, Count, Scratch, Size, &Decision);
  }

private:
  template <typename T> static constexpr rlopt_type typeOf() {
    constexpr rlopt_type Type = std::is_same_v<T, float>          ? RLOPT_TYPE_F32
                                : std::is_same_v<T, double>       ? RLOPT_TYPE_F64
                                : std::is_same_v<T, std::int32_t> ? RLOPT_TYPE_I32
                                : std::is_same_v<T, std::int64_t> ? RLOPT_TYPE_I64
                                : std::is_same_v<T, std::uint8_t> ? RLOPT_TYPE_U8
                                : std::is_same_v<T, std::int8_t>  ? RLOPT_TYPE_I8
                                                                  : 0;
    static_assert(Type != 0, "a tensor holds float, double, int32_t, int64_t or uint8_t");
    return Type;
  }

  template <typename T, typename Lookup> Tensor<T> find(Lookup Find, const char *Name) const {
    rlopt_tensor Found;
    if (!Scratch || Size < rlopt_model_scratch_size(Network) ||
        Find(Network, Name, &Found) != RLOPT_OK || Found.type != typeOf<std::remove_const_t<T>>())
      return {};
    return {reinterpret_cast<T *>(static_cast<char *>(Scratch) + Found.offset), Found.elements};
  }

  const rlopt_model *Network;
  void *Scratch;
  std::size_t Size;
};

// Makes one kind of decision for one thread of a host, as rlopt_advisor does. Until it is opened,
// it follows the heuristic. It is closed when it goes out of scope.
class Advisor {
public:
  Advisor() = default;
  Advisor(const Advisor &) = delete;
  Advisor &operator=(const Advisor &) = delete;
  ~Advisor() { rlopt_advisor_close(&Handle); }

  // Takes the values of a rollout's {model}, {log} and {seed}, each of which may be null or empty.
  Status open(const char *ModelPath, const char *LogPath = nullptr, const char *Seed = nullptr) {
    rlopt_advisor_close(&Handle);
    return rlopt_advisor_open(&Handle, ModelPath, LogPath, Seed);
  }
  // Takes the best actions of a model, which must stay loaded until the advisor is closed.
  Status deploy(const Model &Network) {
    rlopt_advisor_close(&Handle);
    return rlopt_advisor_deploy(&Handle, Network.get());
  }
  Status close() { return rlopt_advisor_close(&Handle); }

  void set(const char *Feature, double Value) { rlopt_advisor_set(&Handle, Feature, Value); }
  void candidate() { rlopt_advisor_candidate(&Handle); }

  std::size_t choose(std::size_t Actions, std::size_t Heuristic) {
    return rlopt_advisor_choose(&Handle, Actions, Heuristic);
  }
  std::size_t chooseCandidate(std::size_t Heuristic) {
    return rlopt_advisor_choose_candidate(&Handle, Heuristic);
  }
  double chooseNumber(double Heuristic) { return rlopt_advisor_choose_number(&Handle, Heuristic); }

  // What the latest decision has cost, and what the whole run has.
  void cost(double Cost) { rlopt_advisor_cost(&Handle, Cost); }
  void total(double Cost) { rlopt_advisor_total(&Handle, Cost); }

private:
  rlopt_advisor Handle{};
};

} // namespace rlopt

#endif
