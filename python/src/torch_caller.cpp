#include <algorithm>

#include "braze/base/format.h"
#include "braze/base/scalar_math.h"
#include "braze/braze.h"
#include "caller.h"
#include "output_pool.h"

namespace braze::python {
namespace {

// PyTorch's name for each DataType.
constexpr const char* kTypeNames[] = {"bool", "uint8", "int8", "int32", "int64", "half", "bfloat16", "float", "double"};
static_assert(std::size(kTypeNames) == std::size(kDataTypes));

const DLPackExchangeAPI* exchangeOf(nb::handle module) {
  const nb::object capsule = nb::getattr(module.attr("Tensor"), "__dlpack_c_exchange_api__", nb::none());
  BRAZE_CHECK(nb::isinstance<nb::capsule>(capsule), "PyTorch is {}; expected 2.11 or later",
              nb::str(module.attr("__version__")).c_str());
  const auto* exchange =
      static_cast<const DLPackExchangeAPI*>(nb::cast<nb::capsule>(capsule).data("dlpack_exchange_api"));
  BRAZE_CHECK(exchange->header.version.major == DLPACK_MAJOR_VERSION,
              "PyTorch's DLPack has major version {}; expected {}", exchange->header.version.major,
              DLPACK_MAJOR_VERSION);
  return exchange;
}

// Null until the process has imported PyTorch.
PyTypeObject* tensorType() {
  // Guarded by the GIL, and never freed.
  static nb::handle type;
  if (const nb::handle module = type ? nb::handle() : loadedModule("torch"); module && nb::hasattr(module, "Tensor"))
    type = nb::object(module.attr("Tensor")).release();
  return reinterpret_cast<PyTypeObject*>(type.ptr());
}

// Looked up once. The allocation functions are those that Inductor's code calls: they skip the dispatcher.
struct Torch {
  nb::object module = nb::module_::import_("torch");
  const DLPackExchangeAPI* exchange = exchangeOf(module);
  nb::object guards = module.attr("_C").attr("_dynamo").attr("guards");
  nb::object empty_on_cpu = guards.attr("_empty_strided_cpu");
  nb::object empty_on_cuda = guards.attr("_empty_strided_cuda");
  nb::object reinterpret = guards.attr("_reinterpret_tensor");
  nb::object exchange_device = module.attr("cuda").attr("_exchange_device");
  nb::object restore_device = module.attr("cuda").attr("_maybe_exchange_device");
  nb::object is_neg = module.attr("Tensor").attr("is_neg");
  nb::object storage_of = module.attr("Tensor").attr("untyped_storage");
  nb::object offset_of = module.attr("Tensor").attr("storage_offset");
  nb::object bytes_of = module.attr("UntypedStorage").attr("nbytes");
  nb::object is_grad_enabled = module.attr("is_grad_enabled");
  nb::object forward_ad = nb::module_::import_("torch.autograd.forward_ad");
  nb::object dual_level_name = nb::steal(PyUnicode_InternFromString("_current_level"));
  nb::object requires_grad_name = nb::steal(PyUnicode_InternFromString("requires_grad"));
  nb::object thread_frames = nb::module_::import_("sys").attr("_current_frames");
  nb::object waiting = nb::module_::import_("threading").attr("Condition").attr("wait").attr("__code__");
  std::vector<nb::object> types;
  // The GPUs', once one has been asked for.
  mutable nb::object generators;
  mutable OutputPool outputs;

  Torch() {
    for (const char* name : kTypeNames) types.emplace_back(module.attr(name));
  }
};

const Torch& torch() {
  // Guarded by the GIL, since an import under a static's lock can deadlock. Never freed: it outlives the interpreter.
  static const Torch* instance = nullptr;
  if (instance == nullptr) instance = new Torch();
  return *instance;
}

nb::object tupleOf(const std::vector<int64_t>& values) {
  nb::object tuple = nb::steal(PyTuple_New(std::ssize(values)));
  for (int64_t i = 0; i < std::ssize(values); ++i)
    PyTuple_SET_ITEM(tuple.ptr(), i, nb::int_(values[i]).release().ptr());
  return tuple;
}

// Valid while the tensor lives and keeps its shape.
DLTensor describe(nb::handle tensor) {
  DLTensor description{};
  if (torch().exchange->dltensor_from_py_object_no_sync(tensor.ptr(), &description) != 0) throw nb::python_error();
  return description;
}

char* dataOf(const DLTensor& tensor) { return static_cast<char*>(tensor.data) + tensor.byte_offset; }

// Without storage, a tensor's address is just its offset. Most real addresses are too high for that to need asking.
bool lacksStorage(nb::handle object, const Tensor& tensor) {
  constexpr uintptr_t kLargestOffset = uintptr_t{1} << 37;
  const auto address = reinterpret_cast<uintptr_t>(tensor.data);
  return address < kLargestOffset && address == nb::cast<uintptr_t>(torch().offset_of(object)) * sizeOf(tensor.dtype);
}

void checkStorage(nb::handle object, const Tensor& tensor) {
  if (tensor.numel() == 0) return;
  const int64_t start = nb::cast<int64_t>(torch().offset_of(object)) * sizeOf(tensor.dtype);
  const int64_t end = start + (offsetRange(tensor.sizes, tensor.strides).high + 1) * sizeOf(tensor.dtype);
  // A storage may claim a size and have no address, as a fake tensor's does.
  const bool is_null = reinterpret_cast<intptr_t>(tensor.data) == start;
  const int64_t bytes = is_null ? 0 : nb::cast<int64_t>(torch().bytes_of(torch().storage_of(object)));
  BRAZE_CHECK(bytes >= end,
              "execute: the input {} has no memory for its elements: its storage has {} bytes; expected at least {}",
              tensor, bytes, end);
}

class CurrentGpu {
 public:
  explicit CurrentGpu(int index) : index_(index), previous_(nb::cast<int>(torch().exchange_device(index))) {}
  ~CurrentGpu() {
    if (previous_ == index_) return;
    try {
      torch().restore_device(previous_);
    } catch (nb::python_error& error) {
      error.discard_as_unraisable("restoring the current GPU");
    }
  }
  CurrentGpu(const CurrentGpu&) = delete;
  CurrentGpu& operator=(const CurrentGpu&) = delete;

 private:
  int index_;
  int previous_;
};

nb::object emptyStrided(const Shape& sizes, const Strides& strides, DataType dtype, Device device) {
  const nb::object& type = torch().types[static_cast<int>(dtype)];
  if (!device.isCuda()) return torch().empty_on_cpu(tupleOf(sizes), tupleOf(strides), type);
  std::optional<CurrentGpu> current;
  if (cudaDeviceCount() > 1) current.emplace(device.index);
  return torch().empty_on_cuda(tupleOf(sizes), tupleOf(strides), type);
}

nb::object newOutput(const Shape& sizes, const Strides& strides, DataType dtype, Device device) {
  if (!device.isCuda()) {
    const int64_t count = offsetRange(sizes, strides).high + 1;
    const auto allocate = [&] { return emptyStrided({count}, {1}, dtype, device); };
    if (const nb::handle flat = torch().outputs.take(count * sizeOf(dtype), dtype, std::cref(allocate)))
      return torch().reinterpret(flat, tupleOf(sizes), tupleOf(strides), 0);
  }
  return emptyStrided(sizes, strides, dtype, device);
}

// Whether every other Python thread waits on a condition, as an idle one does. None can then draw random numbers for as
// long as this one holds the GIL.
bool otherThreadsWait() {
  int busy = 0;
  for (const auto [thread, frame] : nb::cast<nb::dict>(torch().thread_frames()))
    busy += frame.attr("f_code").is(torch().waiting) ? 0 : 1;
  return busy == 1;
}

// Takes one block of Philox from a GPU's generator, and makes of it what random_() would. That takes two steps, so it
// gives nothing if another thread could draw between them.
std::optional<int64_t> drawOnHost(Device gpu) {
  constexpr uint64_t kWords = 4;
  if (!torch().generators) {
    torch().module.attr("cuda").attr("init")();
    torch().generators = torch().module.attr("cuda").attr("default_generators");
  }
  const nb::object generator = torch().generators[gpu.index];
  if (!otherThreadsWait()) return std::nullopt;
  const auto offset = nb::cast<uint64_t>(generator.attr("get_offset")());
  generator.attr("set_offset")(offset + kWords);
  const math::RandomBlock block =
      math::philox(nb::cast<uint64_t>(generator.attr("initial_seed")()), 0, offset / kWords);
  return static_cast<int64_t>((uint64_t{block.words[0]} << 32 | block.words[1]) & INT64_MAX);
}

}  // namespace

bool TorchCaller::isLoaded() { return tensorType() != nullptr; }

bool TorchCaller::isTensor(nb::handle object) {
  PyTypeObject* type = tensorType();
  return type != nullptr && PyObject_TypeCheck(object.ptr(), type) != 0;
}

void TorchCaller::adoptThreadCount() {
  thread_local bool adopted = false;
  if (adopted || !isLoaded()) return;
  if (const nb::object ask = nb::getattr(loadedModule("torch"), "get_num_threads", nb::none()); !ask.is_none()) ask();
  adopted = true;
}

Tensor TorchCaller::importTensor(nb::handle object, bool written) {
  BRAZE_CHECK(isTensor(object), "execute: an input is a {}; expected a torch.Tensor, like the first, or a number",
              nb::inst_name(object).c_str());
  Tensor tensor = fromDLPack(describe(object));
  tensor.owner = borrowedOwner(object);
  // torch.compile's inputs are many, and asking for each one's storage would show in the time of a call.
  const bool lacks_storage = lacksStorage(object, tensor);
  if (guarded_ && !lacks_storage) return tensor;
  if (lacks_storage && !written && nb::cast<bool>(object.attr("_is_zerotensor")()))
    return importTensor(made_.emplace_back(object.attr("clone")()), false);
  checkStorage(object, tensor);
  if (guarded_) return tensor;
  BRAZE_CHECK(torch().is_neg(object).ptr() == Py_False,
              "execute: the input {} is a lazily negated view; expected the result of resolve_neg()", tensor);
  trackForAutograd(object, tensor, written);
  return tensor;
}

void TorchCaller::trackForAutograd(nb::handle object, const Tensor& tensor, bool written) {
  if (nb::cast<int>(nb::getattr(torch().forward_ad, torch().dual_level_name)) >= 0) {
    BRAZE_CHECK(torch().forward_ad.attr("unpack_dual")(object).attr("tangent").is_none(),
                "execute: the input {} has a forward-mode tangent, which a fusion cannot carry; expected its primal",
                tensor);
  }
  if (nb::getattr(object, torch().requires_grad_name).is(Py_True)) differentiable_.push_back(object);
  if (!written) return;
  torch().module.attr("autograd").attr("graph").attr("increment_version")(object);
  updated_.push_back(object);
}

void TorchCaller::finish(const nb::list& outputs) {
  if (differentiable_.empty() || torch().is_grad_enabled().is(Py_False)) return;
  nb::module_::import_("braze.gradients").attr("refuse_gradients")(differentiable_, updated_, outputs);
}

nb::object TorchCaller::exportTensor(const Tensor& tensor) {
  const nb::handle base = lenderOf(tensor);
  BRAZE_ASSERT(base.is_valid(), "the output {} is not in PyTorch's memory", tensor);
  const DLTensor whole = describe(base);
  const int64_t offset =
      tensor.numel() == 0 ? 0 : (static_cast<char*>(tensor.data) - dataOf(whole)) / sizeOf(tensor.dtype);
  const bool is_whole = offset == 0 && std::ranges::equal(tensor.sizes, std::span(whole.shape, whole.ndim)) &&
                        std::ranges::equal(tensor.strides, std::span(whole.strides, whole.ndim));
  // Newest first: outputs are mostly made in the order of their return, and asked for in reverse.
  const auto made = std::find_if(made_.rbegin(), made_.rend(), [&](const nb::object& one) { return one.is(base); });
  if (!is_whole || made == made_.rend()) {
    if (guarded_) return torch().reinterpret(base, tupleOf(tensor.sizes), tupleOf(tensor.strides), offset);
    // This view shares its base's version counter, through which autograd notices a write.
    return base.attr("detach")().attr("as_strided")(tupleOf(tensor.sizes), tupleOf(tensor.strides),
                                                    nb::cast<int64_t>(base.attr("storage_offset")()) + offset);
  }
  nb::object result = std::move(*made);
  made_.erase(std::next(made).base());
  return result;
}

Device TorchCaller::usualDevice() {
  const nb::object cuda = torch().module.attr("cuda");
  if (!nb::cast<bool>(cuda.attr("is_available")())) return Device::cpu();
  return Device::cuda(nb::cast<int>(cuda.attr("current_device")()));
}

nb::object TorchCaller::newSeed(const RunOptions& options, bool on_device) {
  const Device device = options.device.value();
  const bool may_use_host = !on_device && device.isCuda() && !options.inForce().has(EnableOption::CudaGraphs) &&
                            !isCapturing(device, stream(device));
  const std::optional<int64_t> drawn = may_use_host ? drawOnHost(device) : std::nullopt;
  if (!drawn) return emptyStrided({}, {}, DataType::Int, device).attr("random_")();
  nb::object seed = emptyStrided({}, {}, DataType::Int, Device::cpu());
  *reinterpret_cast<int64_t*>(dataOf(describe(seed))) = *drawn;
  return seed;
}

std::optional<Argument> TorchCaller::drawSeed(const RunOptions& options) {
  made_.push_back(newSeed(options, false));
  return importTensor(made_.back(), false);
}

Stream TorchCaller::stream(Device device) {
  if (!device.isCuda()) return nullptr;
  if (!last_stream_ || last_stream_->first != device) {
    const nb::gil_scoped_acquire gil;
    Stream current = nullptr;
    if (torch().exchange->current_work_stream(kDLCUDA, device.index, &current) != 0) throw nb::python_error();
    last_stream_ = {device, current};
  }
  return last_stream_->second;
}

Tensor TorchCaller::allocateOutput(const Shape& sizes, const Strides& strides, DataType dtype, Device device) {
  const nb::gil_scoped_acquire gil;
  const nb::object& tensor = made_.emplace_back(newOutput(sizes, strides, dtype, device));
  return {dataOf(describe(tensor)), dtype, device, sizes, strides, borrowedOwner(tensor)};
}

std::shared_ptr<void> TorchCaller::allocateScratch(int64_t bytes, Device device) {
  // PyTorch keeps no freed memory on the CPU, so its pages would fault in again on every call.
  if (!device.isCuda()) return Host::allocateScratch(bytes, device);
  const nb::gil_scoped_acquire gil;
  nb::object tensor = emptyStrided({bytes}, {1}, DataType::UInt8, device);
  void* data = dataOf(describe(tensor));
  return {data, [owner = tensor.release()](void* /*data*/) {
            const nb::gil_scoped_acquire gil;
            owner.dec_ref();
          }};
}

}  // namespace braze::python
