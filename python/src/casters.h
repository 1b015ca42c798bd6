// How Python values become braze's small value types.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "braze/braze.h"

namespace nb = nanobind;

namespace nanobind::detail {

// Reads a T from whichever of `Sources` the object is. T must accept every one: the casters of lists and optionals
// convert where an exception ends the process.
template <typename T, typename... Sources>
struct ConstructingCaster {
  using Source = std::variant<Sources...>;
  using Value = T;
  template <typename>
  using Cast = T;
  static constexpr auto Name = make_caster<Source>::Name;

  template <typename>
  static constexpr bool can_cast() {
    return true;
  }
  bool from_python(handle object, uint32_t flags, cleanup_list* cleanup) noexcept {
    return !object.is_none() && source.from_python(object, flags, cleanup);
  }
  explicit operator T() {
    return std::visit([](auto value) { return T(value); }, source.operator cast_t<Source&>());
  }

  make_caster<Source> source;
};

template <>
struct type_caster<braze::Scalar> : ConstructingCaster<braze::Scalar, bool, int64_t, double> {};
template <>
struct type_caster<braze::Operand> : ConstructingCaster<braze::Operand, braze::TensorView*, bool, int64_t, double> {};

}  // namespace nanobind::detail

namespace braze::python {

// "cpu", "cuda:1" or "cuda" for the current GPU, anything that prints so, or a GPU's index. None stays empty.
std::optional<Device> deviceFrom(nb::handle name);

// A module that the process has imported, or else an invalid handle.
nb::handle loadedModule(const char* name);

}  // namespace braze::python
