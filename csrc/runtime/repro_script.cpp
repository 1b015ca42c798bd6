#include "braze/runtime/repro_script.h"

#include "braze/base/containers.h"
#include "braze/base/files.h"
#include "braze/base/format.h"
#include "braze/ir/printer.h"

namespace braze {
namespace {

constexpr std::string_view kScript = R"(from pathlib import Path

import torch
from braze import DataType, FusionDefinition
from braze.data_types import DATA_TYPES


def load(name, data_type, device, sizes, strides, offset):
    dtype = next(getattr(torch, key) for key, value in DATA_TYPES.items() if value == data_type)
    memory = torch.frombuffer(bytearray((Path(__file__).parent / name).read_bytes()), dtype=torch.uint8)
    return memory.to(device).view(dtype).as_strided(sizes, strides, offset)


{}

with FusionDefinition() as fd:
    define(fd)

inputs = [
{}]
fd.execute(inputs, device="{}", _enable_options={}, _disable_options={})
)";

std::string quoted(const std::vector<std::string_view>& names) {
  return "[" + join(names, ", ", [](std::string_view name) { return format("\"{}\"", name); }) + "]";
}

// The file starts at a 16-byte boundary, since a plan depends on its inputs' alignment.
std::string saved(const Tensor& tensor, const Tensor& on_cpu, const std::string& name, const TemporaryFolder& folder) {
  const int64_t size = sizeOf(tensor.dtype);
  const auto [low, high] = offsetRange(on_cpu.sizes, on_cpu.strides);
  const size_t skipped = (reinterpret_cast<uintptr_t>(tensor.data) + low * size) % 16;
  folder.write(
      name,
      std::string(skipped, '\0').append(static_cast<const char*>(on_cpu.data) + low * size, (high - low + 1) * size));
  return format(R"(load("{}", DataType.{}, "{}", {}, {}, {}))", name, tensor.dtype, tensor.device, tensor.sizes,
                tensor.strides, static_cast<int64_t>(skipped) / size - low);
}

}  // namespace

std::filesystem::path writeReproScript(const Verification& segment, const Arguments& inputs,
                                       const std::function<Tensor(const Tensor&)>& download) {
  const TemporaryFolder folder;
  std::string lines;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const auto* tensor = std::get_if<Tensor>(&inputs[i]);
    lines += format("    {},\n", tensor != nullptr ? saved(*tensor, download(*tensor), format("input{}.bin", i), folder)
                                                   : toString(std::get<Scalar>(inputs[i])));
  }
  const Options& options = segment.target.options;
  folder.write("repro.py", format(kScript, pythonDefinitionOf(*segment.standalone), lines, segment.device,
                                  quoted(options.enable.names()), quoted(options.disable.names())));
  const std::filesystem::path kept = folder.path().string() + "-verify";
  std::error_code error;
  std::filesystem::rename(folder.path(), kept, error);
  BRAZE_CHECK(!error, "cannot make {}: {}", kept.string(), error.message());
  return kept / "repro.py";
}

}  // namespace braze
