#include "braze/device/shared_library.h"

#include <dlfcn.h>

#include "braze/base/files.h"
#include "braze/base/format.h"

namespace braze {

SharedLibrary::SharedLibrary(const std::vector<std::string>& names) : name_(names.front()) {
  for (const int mode : {RTLD_NOLOAD, 0}) {
    for (const std::string& name : names) {
      handle_ = dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL | mode);
      if (handle_ != nullptr) return;
      if (const char* failure = dlerror(); mode == 0 && failure_.empty() && failure != nullptr) failure_ = failure;
    }
  }
}

SharedLibrary::~SharedLibrary() {
  if (handle_ != nullptr) dlclose(handle_);
}

void* SharedLibrary::find(const char* symbol) const { return handle_ != nullptr ? dlsym(handle_, symbol) : nullptr; }

SharedLibrary::Symbol SharedLibrary::operator[](const char* symbol) const {
  BRAZE_CHECK(isOpen(), "cannot load {}; install it, or add its folder to LD_LIBRARY_PATH ({})", name_, failure_);
  void* address = find(symbol);
  BRAZE_CHECK(address != nullptr, "{} has no {}; a newer version is needed", name_, symbol);
  return {address};
}

std::vector<std::string> toolkitLibraryNames(const std::string& library, int driver_version) {
  const std::string home = environmentPath("CUDA_HOME", "/usr/local/cuda");
  std::vector<std::string> names;
  for (const std::string& folder : {std::string(), home + "/lib64/"}) {
    for (const int version : {13, 12}) {
      if (version == 12 || driver_version == 0 || driver_version >= 1000 * version)
        names.push_back(format("{}lib{}.so.{}", folder, library, version));
    }
  }
  return names;
}

}  // namespace braze
