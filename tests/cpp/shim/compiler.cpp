#include "shim/compiler.h"

#include <dlfcn.h>

#include <cstdlib>
#include <map>

#include "braze/base/files.h"
#include "braze/base/format.h"
#include "braze/cache/kernel_store.h"
#include "braze/codegen/printer.h"
#include "braze/device/shared_library.h"

namespace braze::shim {
namespace {

// Without optimisation or forced inlining, a kernel compiles several times as fast. The process has its libraries.
std::string command() {
  return format(
      "{} -std=c++20 -O0 -Dalways_inline= {} -fno-exceptions -fno-rtti -ffp-contract=off -fwrapv -fvisibility=hidden "
      "-fPIC -shared -nodefaultlibs -pipe -w -Wno-psabi",
      BRAZE_SHIM_COMPILER,
      hasSanitizers() ? "-fsanitize=address,alignment -fno-sanitize-recover=all -fno-sanitize-address-use-after-scope"
                      : "");
}

using Files = std::map<std::string, std::string>;

Files headers() {
  Files files;
  for (const EmbeddedHeader& header : kernelHeaders()) files[header.name] = header.text;
  const std::filesystem::path folder = BRAZE_SHIM_FOLDER;
  for (const std::string replaced : {"cuda_intrinsics.h", "tiled_instructions.h", "hopper_instructions.h"})
    files.at("braze/codegen/kernels/" + replaced) = readFile(folder / replaced).value();
  for (const std::string added : {"machine.h", "hopper_machine.h"}) files[added] = readFile(folder / added).value();
  return files;
}

void mutate(std::string& text, const Mutation& mutation) {
  for (size_t at = 0; (at = text.find(mutation.from, at)) != std::string::npos; at += mutation.to.size())
    text.replace(at, mutation.from.size(), mutation.to);
}

Files filesFor(const std::string& source, const std::string& name, const Mutation& mutation) {
  static const Files common = headers();
  Files files = common;
  // Without the summary at the top, more kernels are the same.
  files["kernel.cpp"] = source.substr(source.find("#include")) + format(R"(
extern "C" [[gnu::visibility("default")]] void shimEntry(braze::shim::Machine* machine, const void* arguments) {{
  braze::math::machine = machine;
  {}(*static_cast<const braze::math::LaunchArguments*>(arguments));
}})",
                                                                        name);
  for (auto& [file, text] : files) {
    if (!mutation.from.empty()) mutate(text, mutation);
  }
  return files;
}

std::string binaryOf(const Files& files) {
  const std::string key = command() + join(files, "", [](const auto& file) { return file.second; });
  const KernelStore store(cacheFolder("kernels"));
  if (std::optional<std::string> stored = store.load(key)) return *stored;
  const TemporaryFolder folder;
  for (const auto& [name, text] : files) folder.write(name, text);
  const std::string line = format("cd '{}' && {} -I. kernel.cpp -o kernel.so", folder.path().string(), command());
  BRAZE_ASSERT(std::system(line.c_str()) == 0, "this does not compile for the shim:\n{}", files.at("kernel.cpp"));
  std::string binary = readFile(folder.path() / "kernel.so").value();
  store.save(key, binary);
  return binary;
}

}  // namespace

bool hasSanitizers() { return dlsym(RTLD_DEFAULT, "__asan_init") != nullptr; }

Entry compile(const std::string& source, const std::string& name, const Mutation& mutation) {
  static std::map<std::string, SharedLibrary> libraries;
  const std::string key = source + mutation.from + mutation.to;
  if (!libraries.contains(key)) {
    const TemporaryFolder folder;
    libraries.try_emplace(
        key, std::vector<std::string>{folder.write("kernel.so", binaryOf(filesFor(source, name, mutation)))});
  }
  return libraries.at(key)["shimEntry"];
}

}  // namespace braze::shim
