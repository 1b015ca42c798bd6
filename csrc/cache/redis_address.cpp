#include "braze/cache/redis_address.h"

#include <regex>
#include <sstream>

#include "braze/base/containers.h"
#include "braze/base/format.h"

namespace braze {
namespace {

constexpr std::string_view kExpected = "expected redis://[[user]:password@]host[:port][/database]";

std::string percentDecoded(const std::string& text) {
  std::string decoded;
  for (size_t i = 0; i < text.size(); ++i) {
    const std::string digits = text.substr(i + 1, 2);
    const bool escaped =
        text[i] == '%' && digits.size() == 2 && allOf(digits, [](unsigned char c) { return std::isxdigit(c) != 0; });
    decoded += escaped ? static_cast<char>(std::stoi(digits, nullptr, 16)) : text[i];
    i += escaped ? 2 : 0;
  }
  return decoded;
}

// Passwords are often pasted unescaped, so a ? starts the query only if a parameter's = comes before any @.
size_t startOfQuery(const std::string& url) {
  for (size_t mark = url.find('?'); mark != std::string::npos; mark = url.find('?', mark + 1)) {
    const size_t next = url.find_first_of("=@", mark);
    if (next == std::string::npos || url[next] == '=') return mark;
  }
  return url.size();
}

void setOnce(std::optional<std::string>& part, std::string_view what, const std::string& text) {
  BRAZE_CHECK(!part, "BRAZE_REMOTE_CACHE gives the {} twice; expected it once", what);
  part = percentDecoded(text);
}

void readQuery(const std::string& query, RedisAddress& address) {
  std::istringstream parameters(query);
  for (std::string parameter; std::getline(parameters, parameter, '&');) {
    const size_t equals = parameter.find('=');
    const std::string name = equals != std::string::npos ? lowerCase(parameter.substr(0, equals)) : "";
    // What looks like a parameter may be a piece of a password, so it is not named.
    BRAZE_CHECK(name == "password" || name == "username" || name == "db",
                "BRAZE_REMOTE_CACHE has an unknown parameter after its ?; expected password, username or db. In a "
                "password, write ? as %3F and & as %26");
    setOnce(name == "password" ? address.password
            : name == "db"     ? address.database
                               : address.user,
            name, parameter.substr(equals + 1));
  }
}

// A mistyped address may have its password anywhere, so only what looks like a server is shown.
std::string shownPartOf(const std::string& url) {
  const size_t at = url.rfind('@');
  const std::string server = url.substr(at + 1);
  if (!std::regex_match(server, std::regex(R"((\w+://)?((\[[0-9a-fA-F:.]+\]|[\w.-]+)(:\d{1,5})?)?(/\w*)?)")))
    return "***";
  return at == std::string::npos ? server : "redis://***@" + server;
}

}  // namespace

RedisAddress RedisAddress::parse(const std::string& url) {
  constexpr size_t kLongest = 2048;
  BRAZE_CHECK(url.size() < kLongest, "BRAZE_REMOTE_CACHE has {} characters; {}", url.size(), kExpected);
  BRAZE_CHECK(!lowerCase(url).starts_with("rediss:"), "BRAZE_REMOTE_CACHE asks for TLS, which braze does not speak");
  RedisAddress address;
  const std::string base = url.substr(0, startOfQuery(url));
  if (base.size() < url.size()) readQuery(url.substr(base.size() + 1), address);
  address.name = shownPartOf(base);
  const std::regex pattern(
      R"(redis://(?:(?:([^:@/]*):)?(.*)@)?(?:\[([0-9a-f:.]+)\]|([\w.-]+))(?::(\d{1,5}))?(?:/(\d{1,9})?)?)",
      std::regex::icase);
  std::smatch parts;
  BRAZE_CHECK(std::regex_match(base, parts, pattern) &&
                  (!parts[5].matched || (address.port = std::stoi(parts[5])) <= UINT16_MAX),
              "BRAZE_REMOTE_CACHE is '{}'; {}", address.name, kExpected);
  address.host = parts[parts[3].matched ? 3 : 4];
  if (parts[1].length() > 0) setOnce(address.user, "username", parts[1]);
  // A lone word before the @ is the password, unless the query has that.
  if (parts[2].matched && !address.password) {
    address.password = percentDecoded(parts[2]);
  } else if (parts[2].length() > 0) {
    setOnce(parts[1].matched ? address.password : address.user, parts[1].matched ? "password" : "username", parts[2]);
  }
  if (parts[6].matched) setOnce(address.database, "db", parts[6]);
  BRAZE_CHECK(address.password || !address.user, "BRAZE_REMOTE_CACHE has a username; expected a password with it");
  return address;
}

}  // namespace braze
