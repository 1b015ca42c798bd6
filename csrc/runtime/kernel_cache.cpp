#include "braze/runtime/kernel_cache.h"

#include <atomic>
#include <iostream>
#include <set>
#include <span>

#include "braze/base/containers.h"
#include "braze/base/files.h"
#include "braze/base/format.h"
#include "braze/base/hash.h"
#include "braze/base/locks.h"
#include "braze/cache/kernel_store.h"
#include "braze/cache/lru_cache.h"
#include "braze/codegen/printer.h"
#include "braze/device/compilers.h"
#include "braze/device/cuda_context.h"
#include "braze/device/threads.h"
#include "braze/runtime/plan.h"

namespace braze {
namespace {

std::atomic<size_t> kernels_loaded = 0;

// It is in the cache before it is compiled, so that other threads wait for it. A step that throws is tried again.
struct Entry {
  Lazy<std::string> binary;
  Lazy<std::shared_ptr<LoadedKernel>> kernel;
};

std::shared_ptr<Entry> entryOf(const KernelLaunch& launch) {
  auto& entries = processWide([] { return LruCache<std::string, Entry>(4096); });
  const int64_t context = launch.device.isCuda() ? cuda::contextOf(launch.device).number : 0;
  return entries.insert(format("{} {} {}", launch.device, context, digestOf(launch.source)), std::make_shared<Entry>());
}

const std::string& digestOfHeaders() {
  return processWide(
      [] { return digestOf(join(kernelHeaders(), "", [](const EmbeddedHeader& header) { return header.text; })); });
}

std::string binaryOf(const KernelLaunch& launch, const Options& options) {
  std::optional<CudaCompiler> nvrtc;
  if (launch.device.isCuda()) {
    const int capability = cuda::gpu(launch.device.index).info.compute_capability;
    BRAZE_CHECK(capability >= 80, "{} has compute capability {}.{}; expected 8.0 or newer", launch.device,
                capability / 10, capability % 10);
    nvrtc.emplace(capability);
  }
  const bool dumps = nvrtc && options.has(DumpOption::Ptx);
  const KernelStore store(options.has(DisableOption::KernelCache) ? std::filesystem::path() : cacheFolder("kernels"));
  const std::string key =
      format("{}\n{}\n{}", nvrtc ? nvrtc->identity() : CpuCompiler::get().identity(), digestOfHeaders(), launch.source);
  if (std::optional<std::string> stored = dumps ? std::nullopt : store.load(key)) return *std::move(stored);
  std::string binary;
  if (nvrtc) {
    CudaCompiler::Result result = nvrtc->compile(launch.source, kernelHeaders());
    if (dumps) std::cout << result.ptx + result.log << std::flush;
    binary = std::move(result.cubin);
  } else {
    binary = CpuCompiler::get().compile(launch.source, kernelHeaders());
  }
  store.save(key, binary);
  return binary;
}

}  // namespace

std::vector<std::shared_ptr<LoadedKernel>> loadKernels(const std::vector<const KernelLaunch*>& launches,
                                                       const Options& options) {
  const auto entries = mapped(launches, [](const KernelLaunch* launch) { return entryOf(*launch); });
  const auto dumps = [&](size_t i) { return launches[i]->device.isCuda() && options.has(DumpOption::Ptx); };
  std::set<const Entry*> seen;
  std::vector<size_t> missing;
  for (size_t i = 0; i < launches.size(); ++i) {
    if ((entries[i]->kernel.find() == nullptr || dumps(i)) && seen.insert(entries[i].get()).second)
      missing.push_back(i);
  }
  parallelFor(std::ssize(missing), [&](int64_t first, int64_t last) {
    for (const size_t i : std::span(missing).subspan(first, last - first)) {
      bool compiled_here = false;
      entries[i]->binary.get([&] {
        compiled_here = true;
        return binaryOf(*launches[i], options);
      });
      // Only compiling prints it.
      if (!compiled_here && dumps(i)) binaryOf(*launches[i], options);
    }
  });
  // On this thread, which is the one that knows whether a CUDA graph is being captured.
  for (const size_t i : missing) {
    std::string& binary = *entries[i]->binary.find();
    bool loaded_here = false;
    entries[i]->kernel.get([&] {
      loaded_here = true;
      return loadKernel(binary, launches[i]->name, launches[i]->device);
    });
    if (!loaded_here) continue;
    // Only now: a child that is forked any earlier loads it again.
    const auto no_fork = delayForks();
    std::string().swap(binary);
    ++kernels_loaded;
  }
  return mapped(entries, [](const std::shared_ptr<Entry>& entry) { return *entry->kernel.find(); });
}

size_t countKernels() { return kernels_loaded; }

}  // namespace braze
