#include "braze/base/options.h"

#include <algorithm>
#include <cctype>
#include <cstdlib>
#include <span>
#include <string>

#include "braze/base/format.h"

namespace braze {
namespace {

struct Vocabulary {
  const char* variable;
  std::span<const std::string_view> names;  // In the enumerators' order.
};

constexpr std::string_view kEnableNames[] = {"fuse_matmul", "fuse_multiple_matmuls", "tf32", "autotune", "cuda_graphs",
                                             "verify",      "kernel_debug"};
constexpr std::string_view kDisableNames[] = {"matmul_expr_eval", "horizontal_fusion", "kernel_cache",  "wgmma",
                                              "b2b_gemm",         "decision_cache",    "narrow_kernels"};
constexpr std::string_view kDumpNames[] = {
    "fusion_ir", "segmented_fusion", "segmenter_logging", "scheduler_params", "kernel_ir", "cuda_kernel",
    "ptx",       "python_definition"};

constexpr Vocabulary vocabularyOf(EnableOption) { return {"NVFUSER_ENABLE", kEnableNames}; }
constexpr Vocabulary vocabularyOf(DisableOption) { return {"NVFUSER_DISABLE", kDisableNames}; }
constexpr Vocabulary vocabularyOf(DumpOption) { return {"NVFUSER_DUMP", kDumpNames}; }

// The items of a list, in lower case and without spaces.
std::vector<std::string> itemsIn(std::string_view list, const char* variable) {
  std::vector<std::string> items(1);
  int depth = 0;
  for (const unsigned char c : list) {
    if (c == '(') ++depth;
    if (depth == 0 && c == ',') {
      items.emplace_back();
    } else if (std::isspace(c) == 0) {
      items.back() += static_cast<char>(std::tolower(c));
    }
    if (c == ')' && --depth < 0) break;
  }
  BRAZE_CHECK(depth == 0, "{}: the parentheses in '{}' do not match", variable, list);
  std::erase(items, "");
  return items;
}

template <typename Option>
bool setByName(OptionSet<Option>& options, std::string_view name) {
  const std::span names = vocabularyOf(Option{}).names;
  const auto found = std::find(names.begin(), names.end(), name);
  if (found != names.end()) options.set(static_cast<Option>(found - names.begin()));
  return found != names.end();
}

// Sets each name of the list in the first of `sets` that has it.
template <typename... Option>
void parseInto(std::string_view list, const char* variable, OptionSet<Option>&... sets) {
  const auto take = [&](std::string_view name) { return (setByName(sets, name) || ...); };
  // Python passes one name at a time, in every call.
  if (take(list)) return;
  for (const std::string& item : itemsIn(list, variable)) {
    const std::string name = item.substr(0, item.find('('));
    BRAZE_CHECK(take(name), "{}: '{}' is no option; expected one of {}", variable, name,
                join(std::vector{join(vocabularyOf(Option{}).names)...}));
    BRAZE_CHECK(item == name || item == name + "()",
                "{}: {} takes no arguments, but was given {}; name it alone, or leave it out", variable, name,
                item.substr(name.size()));
  }
}

template <typename Option>
std::optional<OptionSet<Option>>& guarded() {
  thread_local std::optional<OptionSet<Option>> options;
  return options;
}

template <typename Option>
OptionSet<Option> inForce() {
  if (guarded<Option>()) return *guarded<Option>();
  constexpr const char* kVariable = vocabularyOf(Option{}).variable;
  thread_local std::string parsed_text;
  thread_local OptionSet<Option> parsed;
  const char* text = std::getenv(kVariable);
  if (text == nullptr) return {};
  if (parsed_text != text) {
    parsed = OptionSet<Option>::parse(text);
    parsed_text = text;
  }
  return parsed;
}

}  // namespace

template <typename Option>
OptionSet<Option> OptionSet<Option>::parse(std::string_view list) {
  OptionSet options;
  parseInto(list, vocabularyOf(Option{}).variable, options);
  return options;
}

std::pair<OptionSet<DisableOption>, OptionSet<EnableOption>> parseTurnedOff(std::string_view list) {
  std::pair<OptionSet<DisableOption>, OptionSet<EnableOption>> sets;
  parseInto(list, vocabularyOf(DisableOption{}).variable, sets.first, sets.second);
  return sets;
}

template <typename Option>
std::vector<std::string_view> OptionSet<Option>::names() const {
  const std::span all = vocabularyOf(Option{}).names;
  std::vector<std::string_view> names;
  for (size_t i = 0; i < all.size(); ++i) {
    if (has(static_cast<Option>(i))) names.push_back(all[i]);
  }
  return names;
}

template <typename Option>
OptionsGuard<Option>::OptionsGuard() : previous_(guarded<Option>()) {
  guarded<Option>() = inForce<Option>();
}

template <typename Option>
OptionsGuard<Option>::~OptionsGuard() {
  guarded<Option>() = previous_;
}

template <typename Option>
OptionSet<Option>& OptionsGuard<Option>::getCurOptions() {
  BRAZE_CHECK(guarded<Option>().has_value(), "getCurOptions: this thread has no options guard; declare one first");
  return *guarded<Option>();
}

Options Options::current() { return {inForce<EnableOption>(), inForce<DisableOption>(), inForce<DumpOption>()}; }

template class OptionSet<EnableOption>;
template class OptionSet<DisableOption>;
template class OptionSet<DumpOption>;
template class OptionsGuard<EnableOption>;
template class OptionsGuard<DisableOption>;
template class OptionsGuard<DumpOption>;

}  // namespace braze
