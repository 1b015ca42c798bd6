#include "braze/base/device.h"

#include <regex>

#include "braze/base/format.h"
#include "braze/base/locks.h"

namespace braze {

Device parseDevice(std::string_view text) {
  const std::regex& pattern =
      processWide([] { return std::regex(R"(\s*(?:(cpu)(?::0)?|cuda\s*(?::\s*(\d{1,4}))?)\s*)", std::regex::icase); });
  std::match_results<std::string_view::const_iterator> match;
  BRAZE_CHECK(text.size() < 64 && std::regex_match(text.begin(), text.end(), match, pattern),
              "the device is '{}'; expected cpu, cuda or cuda:N", text);
  return match[1].matched ? Device::cpu() : Device::cuda(match[2].matched ? std::stoi(match[2]) : 0);
}

}  // namespace braze
