#include "braze/codegen/printer.h"

#include "braze/base/containers.h"
#include "braze/base/format.h"

namespace braze {
namespace {

using kir::Statement;

std::string spellingOf(const kir::Type& type) {
  if (type.kind == kir::Type::Kind::Deduced) return "auto";
  const std::string_view lane = type.kind == kir::Type::Kind::Index ? "Index" : kir::spellingOf(type.dtype);
  if (type.lanes == 1) return std::string(lane);
  return type.dtype == DataType::Bool ? format("Mask<{}>", type.lanes) : format("Vec<{}, {}>", lane, type.lanes);
}

void print(const std::vector<Statement>& statements, const std::string& indent, std::string& text) {
  for (const auto& [kind, result, expression, body] : statements) {
    text += indent;
    switch (kind) {
      case Statement::Kind::Define:
        text += "const ";
        [[fallthrough]];
      case Statement::Kind::Declare:
        text.append(spellingOf(result.type)).append(" ").append(result.text).append(" = ").append(expression) += ";\n";
        continue;
      case Statement::Kind::Do:
        text.append(expression) += ";\n";
        continue;
      case Statement::Kind::Return:
        text += format("return {};\n", expression);
        continue;
      case Statement::Kind::Loop:
        text += format("BRAZE_ROLLED for (Index {0} = 0; {0} < {1}; ++{0}) {{\n", result, expression);
        break;
      case Statement::Kind::If:
        text += format("if ({}) {{\n", expression);
        break;
      case Statement::Kind::ReturnLambda:
        text += format("return [=, &args, &context]({}) BRAZE_INLINE_LAMBDA {{\n", expression);
        break;
    }
    print(body, indent + "  ", text);
    text += indent + (kind == Statement::Kind::ReturnLambda ? "};\n" : "}\n");
  }
}

// Each takes a multiple of 8 bytes, so that the host can lay them out without knowing C++'s rules.
std::string declarationOf(const kir::Argument& argument) {
  const auto number = [](DataType dtype) {
    return std::string(sizeOf(dtype) < 8 ? "alignas(8) " : "").append(kir::spellingOf(dtype));
  };
  const std::string type = std::visit(
      Overloaded{[](const kir::Argument::Pointer& pointer) {
                   const DataType dtype = pointer.tensor->dtype();
                   return format("{}{}*", pointer.written ? "" : "const ", kir::spellingOf(storedType(dtype)));
                 },
                 [&](const kir::Argument::HostValue& value) { return number(computeType(value.tensor->dtype())); },
                 [&](const kir::Argument::Number& value) { return number(value.dtype); },
                 [](const kir::Argument::Divisor&) { return std::string("Divisor"); }},
      argument.source);
  return type + " " + argument.name + ";";
}

std::string definitionOf(const kir::OpFunction& function) {
  const ElementwiseInfo& info = infoOf(function.kind);
  const bool tests = info.rule == TypeRule::Predicate;
  const std::string_view expression = function.floats ? info.float_expression : info.integer_expression;
  std::string definition =
      format("struct {} {{ template <typename T> static BRAZE_INLINE {} of(T a{}) {{ return {}; }} }};",
             function.name(), tests ? "auto" : "T", info.arity == 2 ? ", T b" : "",
             tests ? format("toMask({})", expression) : std::string(expression));
  if (function.accuracy == kir::Accuracy::Full) return definition + "\n";
  const std::string_view scope = function.accuracy == kir::Accuracy::Quick ? "quick" : "quick::coarse";
  return format("namespace {0} {{ {1} }}\nusing {0}::{2};\n", scope, definition, function.name());
}

// The statements that run block `block` of the launch, given `all`, the entry's argument.
std::string dispatchOf(const std::vector<KernelRun>& runs, size_t members) {
  const kir::Kernel& first = *runs[0].kernel;
  if (members == 1)
    return format("  {}(all, context, block);\n",
                  first.main_loop.empty() ? "Kernel0::run" : first.main_loop + "<Kernel0>");
  std::string text =
      format("  const int member = memberAt<{}>(all.ends, block);\n  if (member > 0) block -= all.ends[member - 1];\n",
             members);
  size_t start = 0;
  for (size_t run = 0; run < runs.size(); start += runs[run++].count) {
    text += format(
        "  if (member < {0}) return Kernel{1}::run(BRAZE_MEMBER(all.members{1}[member - {2}]), context, block);\n",
        start + runs[run].count, run, start);
  }
  return text;
}

std::string argumentTypeOf(const std::vector<KernelRun>& runs, size_t members) {
  if (members == 1) return "using LaunchArguments = Kernel0::Arguments;\n";
  std::string text = "struct LaunchArguments {\n";
  for (size_t run = 0; run < runs.size(); ++run)
    text += format("  Kernel{0}::Arguments members{0}[{1}];\n", run, runs[run].count);
  return text + format("  int64 ends[{}];\n}};\n", members);
}

// A main loop is in the header of its name.
std::string headerOf(const kir::Kernel& kernel) {
  if (kernel.main_loop.empty()) return kernel.device.isCuda() ? "cuda" : "cpu";
  std::string name;
  for (const char c : kernel.main_loop)
    name += c < 'a' ? std::string{'_', static_cast<char>(c - 'A' + 'a')} : std::string{c};
  return name;
}

std::string cudaEntryOf(const std::string& name, const kir::Kernel& kernel, int resident_blocks) {
  // A main loop waits for the previous kernel itself, once it has set itself up.
  const bool own_loops = kernel.main_loop.empty();
  return format(
      "extern \"C\" __global__ void __launch_bounds__({}{}) {}(const __grid_constant__ braze::math::LaunchArguments "
      "all) {{\n"
      "  braze::math::Context context{{braze::math::sharedMemory()}};\n{}  braze::math::runBlock(all, context, "
      "braze::math::blockNumber());\n}}\n",
      kernel.launch.threads, resident_blocks > 0 ? format(", {}", resident_blocks) : "", name,
      own_loops ? "  braze::math::awaitPreviousKernel();\n" : "");
}

std::string cpuEntryOf(const std::string& name, size_t members) {
  // A copy of the arguments is one that no store can change, so they stay in registers.
  return format(
      "extern \"C\" void {}(const void* arguments, long long first, long long last, braze::CpuContext* host) {{\n"
      "  braze::math::Context context{{host->shared, *host}};\n"
      "  const auto{} all = *static_cast<const braze::math::LaunchArguments*>(arguments);\n"
      "  for (long long block = first; block < last; ++block) braze::math::runBlock(all, context, block);\n}}\n",
      name, members == 1 ? "" : "&");
}

}  // namespace

std::string printBody(const kir::Kernel& kernel) {
  std::string text = format("  using Index = {};\n", kernel.wide_indices ? "int64" : "int32");
  for (const auto& [name, value] : kernel.constants) text += format("  static constexpr int {} = {};\n", name, value);
  text += "  struct Arguments {\n";
  if (!kernel.tensor_maps.empty()) text += format("    TensorMap maps[{}];\n", kernel.tensor_maps.size());
  for (const kir::Argument& argument : kernel.arguments) text.append("    ").append(declarationOf(argument)) += "\n";
  text += "  };\n";
  for (const kir::Function& function : kernel.functions) {
    text += format("  static BRAZE_INLINE auto {}({}) {{\n", function.name, function.parameters);
    print(function.body, "    ", text);
    text += "  }\n";
  }
  return text;
}

std::string printSource(const std::string& name, const std::vector<KernelRun>& runs) {
  const kir::Kernel& first = *runs[0].kernel;
  std::string text;
  std::set<kir::OpFunction> ops;
  size_t members = 0;
  for (const KernelRun& run : runs) {
    for (const std::string& line : run.kernel->summary) text += format("// {}\n", line);
    ops.insert(run.kernel->ops.begin(), run.kernel->ops.end());
    members += run.count;
  }
  text += format("#include \"braze/codegen/kernels/{}.h\"\n\nnamespace braze::math {{\n\n", headerOf(first));
  for (const kir::OpFunction& op : ops) text += definitionOf(op);
  for (size_t run = 0; run < runs.size(); ++run) text += format("\nstruct Kernel{} {{\n{}}};\n", run, runs[run].body);
  text += format(
      "\n{}\nBRAZE_INLINE void runBlock(const LaunchArguments& all, Context& context, int64 block) {{\n{}}}\n\n}}  // "
      "namespace braze::math\n\n",
      argumentTypeOf(runs, members), dispatchOf(runs, members));
  return text + (first.device.isCuda() ? cudaEntryOf(name, first, runs.size() == 1 ? first.resident_blocks : 0)
                                       : cpuEntryOf(name, members));
}

}  // namespace braze
