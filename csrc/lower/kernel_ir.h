// A kernel as typed statements in nested scopes, the same for both back ends. Expressions call the functions in
// codegen/kernels. Nothing in it names a size or a tensor of the fusion, so equal kernels print alike.
#pragma once

#include <set>
#include <string>
#include <variant>

#include "braze/base/launch.h"
#include "braze/ir/fusion.h"

namespace braze::kir {

struct Type {
  enum class Kind : uint8_t {
    Data,
    Index,    // 32 or 64 bits, as the kernel needs.
    Deduced,  // A pointer or a reduction's state.
  };

  DataType dtype = DataType::Int;
  int lanes = 1;
  Kind kind = Kind::Data;

  static Type index(int lanes = 1) { return {DataType::Int, lanes, Kind::Index}; }
  static Type deduced(int lanes = 1) { return {DataType::Int, lanes, Kind::Deduced}; }
};

// The C++ type of one lane.
std::string_view spellingOf(DataType dtype);

// A variable, a literal or an argument.
struct Value {
  std::string text;
  Type type;

  bool isVector() const { return type.lanes > 1; }
};
inline std::string toString(const Value& value) { return value.text; }

struct Statement {
  enum class Kind : uint8_t {
    Define,        // A constant `result` that holds `expression`.
    Declare,       // The same, but it may be assigned to.
    Do,            // `expression`, for its effect.
    Loop,          // `body` for `result` from 0 up to `expression`.
    If,            // `body` where `expression` holds.
    Return,        // `expression`.
    ReturnLambda,  // Returns `body` as a function whose parameters are `expression`.
  };

  Kind kind;
  Value result;
  std::string expression;
  std::vector<Statement> body;
};

struct Function {
  std::string name;
  std::string parameters;
  std::vector<Statement> body;
};

struct Argument {
  struct Pointer {
    TensorView* tensor;
    bool written;
  };
  // A scalar input, or the one element of a CPU tensor.
  struct HostValue {
    TensorView* tensor;
  };
  struct Number {
    Scalar value;
    DataType dtype;
  };
  struct Divisor {
    int64_t value;
  };

  std::string name;
  std::variant<Pointer, HostValue, Number, Divisor> source;
};

struct TensorMapArgument {
  TensorView* tensor;
  int64_t offset;
  TensorMapShape shape;
  bool written;
};

// How closely a float function must be computed: within a rounding to bfloat16, within a few units in the last place,
// or as the library does.
enum class Accuracy : uint8_t { Coarse, Quick, Full };

// One row of the elementwise table, for one kind of operand.
struct OpFunction {
  ElementwiseKind kind;
  bool floats;
  Accuracy accuracy;

  std::string name() const;
  auto operator<=>(const OpFunction&) const = default;
};

struct Kernel {
  std::string name;
  // For the reader.
  std::vector<std::string> summary;
  Device device;
  LaunchShape launch;
  // If not 0, the compiler is to leave registers for this many blocks on a multiprocessor.
  int resident_blocks = 0;
  bool wide_indices = false;
  // The library function that runs the kernel and calls `functions`. If empty, the one function is the kernel.
  std::string main_loop;
  // What the main loop is to know at compile time.
  std::vector<std::pair<std::string, int64_t>> constants;
  std::vector<TensorMapArgument> tensor_maps;
  std::vector<Argument> arguments;
  std::set<OpFunction> ops;
  std::vector<Function> functions;
};

}  // namespace braze::kir
