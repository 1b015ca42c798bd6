#include "braze/lower/kernel_ir.h"

#include "braze/base/format.h"

namespace braze::kir {

std::string_view spellingOf(DataType dtype) {
  constexpr std::string_view kNames[] = {"bool",   "uint8",  "int8",  "int32", "int64",
                                         "bits16", "bits16", "float", "double"};
  return kNames[static_cast<int>(dtype)];
}

std::string OpFunction::name() const {
  constexpr std::string_view kFloatSuffixes[] = {"coarse", "quick", "float"};
  return format("{}_{}", infoOf(kind).name, floats ? kFloatSuffixes[static_cast<int>(accuracy)] : "integer");
}

}  // namespace braze::kir
