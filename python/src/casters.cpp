#include "casters.h"

#include "braze/base/format.h"

namespace braze::python {
namespace {

int currentGpu() {
  if (const nb::handle torch = loadedModule("torch")) {
    // Until then nothing has chosen a GPU through PyTorch, and asking would fail where there is none.
    const nb::object cuda = torch.attr("cuda");
    if (nb::cast<bool>(cuda.attr("is_initialized")())) return nb::cast<int>(cuda.attr("current_device")());
  }
  const nb::handle cupy = loadedModule("cupy");
  return cupy ? nb::cast<int>(cupy.attr("cuda").attr("runtime").attr("getDevice")()) : 0;
}

}  // namespace

std::optional<Device> deviceFrom(nb::handle name) {
  if (name.is_none()) return std::nullopt;
  std::string text;
  BRAZE_CHECK(nb::try_cast(nb::str(name), text), "the device is {}; expected cpu, cuda or cuda:N",
              nb::repr(name).c_str());
  if (PyIndex_Check(name.ptr()) != 0) text.insert(0, "cuda:");
  // A call is quicker than a parse, and the next one mostly names the same device. Guarded by the GIL.
  static std::pair<std::string, Device> last{"cpu", Device::cpu()};
  if (last.first != text) last = {text, parseDevice(text)};
  return last.second.isCuda() && text.find(':') == std::string::npos ? Device::cuda(currentGpu()) : last.second;
}

nb::handle loadedModule(const char* name) {
  PyObject* module = PyDict_GetItemString(PyImport_GetModuleDict(), name);
  return module != Py_None ? module : nullptr;
}

}  // namespace braze::python
