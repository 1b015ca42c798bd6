#pragma once

#include <optional>
#include <string>

namespace braze {

struct RedisAddress {
  // redis://[[user]:password@]host[:port][/database][?password=...&username=...&db=...]
  // No error shows any part of a password.
  static RedisAddress parse(const std::string& url);

  // The address, without the user and the password.
  std::string name;
  std::string host;
  int port = 6379;
  std::optional<std::string> user;
  std::optional<std::string> password;
  std::optional<std::string> database;
};

}  // namespace braze
