#include "braze/base/options.h"

#include <algorithm>
#include <cctype>
#include <cstdlib>
#include <string>

#include "braze/base/format.h"

namespace braze {
namespace {

struct Vocabulary {
  const char* variable;
  std::vector<std::string_view> names;  // In the enumerators' order.
};

const Vocabulary& vocabularyOf(EnableOption) {
  static const auto& vocabulary = *new Vocabulary{
      "NVFUSER_ENABLE",
      {"fuse_matmul", "fuse_multiple_matmuls", "tf32", "autotune", "cuda_graphs", "verify", "kernel_debug"}};
  return vocabulary;
}
const Vocabulary& vocabularyOf(DisableOption) {
  static const auto& vocabulary = *new Vocabulary{"NVFUSER_DISABLE",
                                                  {"matmul_expr_eval", "horizontal_fusion", "kernel_cache", "wgmma",
                                                   "b2b_gemm", "decision_cache", "narrow_kernels"}};
  return vocabulary;
}
const Vocabulary& vocabularyOf(DumpOption) {
  static const auto& vocabulary =
      *new Vocabulary{"NVFUSER_DUMP",
                      {"fusion_ir", "segmented_fusion", "segmenter_logging", "scheduler_params", "kernel_ir",
                       "cuda_kernel", "ptx", "python_definition"}};
  return vocabulary;
}

// The lower-case names in a list. Arguments in parentheses are ignored.
std::vector<std::string> namesIn(std::string_view list, const char* variable) {
  std::vector<std::string> names(1);
  int depth = 0;
  for (const unsigned char c : list) {
    if (c == '(') ++depth;
    if (depth == 0 && c == ',') {
      names.emplace_back();
    } else if (depth == 0 && std::isspace(c) == 0) {
      names.back() += static_cast<char>(std::tolower(c));
    }
    if (c == ')' && --depth < 0) break;
  }
  BRAZE_CHECK(depth == 0, "{}: the parentheses in '{}' do not match", variable, list);
  std::erase(names, "");
  return names;
}

template <typename Option>
std::optional<OptionSet<Option>>& guarded() {
  thread_local std::optional<OptionSet<Option>> options;
  return options;
}

template <typename Option>
OptionSet<Option> inForce() {
  if (guarded<Option>()) return *guarded<Option>();
  static const char* const variable = vocabularyOf(Option{}).variable;
  thread_local std::string parsed_text;
  thread_local OptionSet<Option> parsed;
  const char* text = std::getenv(variable);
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
  const auto& [variable, valid] = vocabularyOf(Option{});
  OptionSet options;
  const auto take = [&, &valid = valid](std::string_view name) {
    const auto found = std::find(valid.begin(), valid.end(), name);
    if (found != valid.end()) options.set(static_cast<Option>(found - valid.begin()));
    return found != valid.end();
  };
  // Python passes one name at a time, in every call.
  if (take(list)) return options;
  for (const std::string& name : namesIn(list, variable))
    BRAZE_CHECK(take(name), "{}: '{}' is no option; expected one of {}", variable, name, join(valid));
  return options;
}

template <typename Option>
std::vector<std::string_view> OptionSet<Option>::names() const {
  const std::vector<std::string_view>& all = vocabularyOf(Option{}).names;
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
