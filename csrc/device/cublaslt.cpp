#include "braze/device/cublaslt.h"

#include <map>

#include "braze/base/format.h"
#include "braze/device/cuda_context.h"
#include "braze/device/devices.h"

namespace braze {
namespace {

using cuda::Handle;

struct Library {
  // One kind of descriptor.
  struct Kind {
    int (*destroy)(Handle);
    int (*setAttribute)(Handle, int, const void*, size_t);
  };

  SharedLibrary library{toolkitLibraryNames("cublasLt", cuda::driverVersion())};
  const char* (*statusString)(int) = library["cublasLtGetStatusString"];
  int (*create)(Handle*) = library["cublasLtCreate"];
  int (*createOperation)(Handle*, int, int) = library["cublasLtMatmulDescCreate"];
  int (*createLayout)(Handle*, int, uint64_t, uint64_t, int64_t) = library["cublasLtMatrixLayoutCreate"];
  int (*createPreference)(Handle*) = library["cublasLtMatmulPreferenceCreate"];
  Kind operation{library["cublasLtMatmulDescDestroy"], library["cublasLtMatmulDescSetAttribute"]};
  Kind layout{library["cublasLtMatrixLayoutDestroy"], library["cublasLtMatrixLayoutSetAttribute"]};
  Kind preference{library["cublasLtMatmulPreferenceDestroy"], library["cublasLtMatmulPreferenceSetAttribute"]};
  int (*heuristic)(Handle, Handle, Handle, Handle, Handle, Handle, Handle, int, cuda::HeuristicResult*,
                   int*) = library["cublasLtMatmulAlgoGetHeuristic"];
  int (*matmul)(Handle, Handle, const void*, const void*, Handle, const void*, Handle, const void*, const void*, Handle,
                void*, Handle, const void*, void*, size_t, Handle) = library["cublasLtMatmul"];
};

const Library& lt() {
  return processWide([] { return Library(); });
}

void check(int status) { BRAZE_CHECK(status == 0, "matmul: cuBLASLt failed: {}", lt().statusString(status)); }

template <typename T>
void set(const Library::Kind& kind, const std::shared_ptr<void>& descriptor, int attribute, T value) {
  check(kind.setAttribute(descriptor.get(), attribute, &value, sizeof(T)));
}

template <typename Create, typename... Arguments>
std::shared_ptr<void> make(const Library::Kind& kind, Create create, Arguments... arguments) {
  Handle descriptor = nullptr;
  check(create(&descriptor, arguments...));
  return {descriptor, kind.destroy};
}

Handle handleFor(Device device) {
  const cuda::Context& context = cuda::contextOf(device);
  static constinit WorkMutex mutex;
  const std::lock_guard lock(mutex);
  Handle& handle = processWide([] { return std::map<const cuda::Context*, Handle>(); })[&context];
  if (handle == nullptr) {
    const cuda::ContextGuard guard(device);
    check(lt().create(&handle));
  }
  return handle;
}

int libraryTypeOf(DataType dtype) {
  if (is16BitFloat(dtype)) return dtype == DataType::Half ? cuda::kReal16F : cuda::kReal16BF;
  return dtype == DataType::Double ? cuda::kReal64F : cuda::kReal32F;
}

}  // namespace

// cuBLASLt is column-major, so it is asked for out^T = b^T @ a^T: its first operand is our b.
LibraryGemm::LibraryGemm(const GemmShape& shape, Device device)
    : shape_(shape), device_(device), handle_(handleFor(device)) {
  const cuda::ContextGuard guard(device);
  int compute = shape.dtype == DataType::Double ? cuda::kCompute64F : cuda::kCompute32F;
  if (shape.tf32 && shape.dtype == DataType::Float) compute = cuda::kComputeTf32;
  operation_ = make(lt().operation, lt().createOperation, compute, libraryTypeOf(computeType(shape.dtype)));
  set<int32_t>(lt().operation, operation_, cuda::kMatmulTransposeA, shape.b.row_major ? 0 : 1);
  set<int32_t>(lt().operation, operation_, cuda::kMatmulTransposeB, shape.a.row_major ? 0 : 1);
  if (const int processors = infoOf(device).processors; processors < cuda::gpu(device.index).info.processors)
    set<int32_t>(lt().operation, operation_, cuda::kMatmulProcessorTarget, processors);
  if (shape.addend == GemmAddend::BiasRow) {
    set<uint32_t>(lt().operation, operation_, cuda::kMatmulEpilogue, cuda::kEpilogueBias);
    // The heuristic takes the bias's alignment from this address.
    set<uintptr_t>(lt().operation, operation_, cuda::kMatmulBiasPointer, 16);
  }

  BRAZE_CHECK(shape.batches <= INT32_MAX, "matmul: there are {} batches; cuBLASLt takes at most {}", shape.batches,
              INT32_MAX);
  const auto describe = [&](const MatrixLayout& matrix, int64_t rows, int64_t columns) {
    if (matrix.row_major) std::swap(rows, columns);
    Descriptor layout = make(lt().layout, lt().createLayout, libraryTypeOf(shape.dtype), rows, columns, matrix.pitch);
    set(lt().layout, layout, cuda::kLayoutBatchCount, static_cast<int32_t>(shape.batches));
    set(lt().layout, layout, cuda::kLayoutBatchStride, matrix.batch_stride);
    return layout;
  };
  a_ = describe(shape.a, shape.m, shape.k);
  b_ = describe(shape.b, shape.k, shape.n);
  out_ = describe(shape.out, shape.m, shape.n);

  const Descriptor preference = make(lt().preference, lt().createPreference);
  set<uint64_t>(lt().preference, preference, cuda::kPreferenceWorkspace, uint64_t{32} << 20);
  // The other schemes add up a split K in 16 bits.
  set<uint32_t>(lt().preference, preference, cuda::kPreferenceReductionSchemes, cuda::kReduceInComputeType);
  set<uint32_t>(lt().preference, preference, cuda::kPreferenceAlignmentA, shape.b.alignment);
  set<uint32_t>(lt().preference, preference, cuda::kPreferenceAlignmentB, shape.a.alignment);
  set<uint32_t>(lt().preference, preference, cuda::kPreferenceAlignmentC, shape.out.alignment);
  set<uint32_t>(lt().preference, preference, cuda::kPreferenceAlignmentD, shape.out.alignment);
  int found = 0;
  check(lt().heuristic(handle_, operation_.get(), b_.get(), a_.get(), out_.get(), out_.get(), preference.get(), 1,
                       &choice_, &found));
  BRAZE_CHECK(found > 0, "matmul: cuBLASLt has no algorithm for {} x {} x {} in {}", shape.m, shape.n, shape.k,
              shape.dtype);
}

void LibraryGemm::run(const void* a, const void* b, const void* bias, void* out, void* workspace, Stream stream) const {
  const double doubles[] = {0, 1};
  const float floats[] = {0, 1};
  const auto factor = [&](bool one) {
    return shape_.dtype == DataType::Double ? static_cast<const void*>(&doubles[one]) : &floats[one];
  };
  const cuda::ContextGuard guard(device_);
  const bool adds_matrix = shape_.addend == GemmAddend::Matrix;
  const std::lock_guard lock(mutex_);
  if (shape_.addend == GemmAddend::BiasRow) set(lt().operation, operation_, cuda::kMatmulBiasPointer, bias);
  check(lt().matmul(handle_, operation_.get(), factor(true), b, b_.get(), a, a_.get(), factor(adds_matrix),
                    adds_matrix ? bias : out, out_.get(), out, out_.get(), choice_.algorithm, workspace,
                    choice_.workspace_bytes, stream));
}

}  // namespace braze
