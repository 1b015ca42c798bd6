#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "braze/cache/redis_address.h"

struct redisContext;

namespace braze {

// Decisions in one hash of a Redis server. Any failure is an Error within a few seconds.
class RedisStore {
 public:
  explicit RedisStore(const std::string& url) : address_(RedisAddress::parse(url)) {}

  // The address, without the password.
  const std::string& name() const { return address_.name; }

  std::optional<std::string> find(const std::string& key) const;
  // Adds it unless the server has its key. Returns the value that the server then holds.
  std::string propose(const std::string& key, const std::string& value) const;

 private:
  using Connection = std::unique_ptr<redisContext, void (*)(redisContext*)>;

  // For each request anew: they are rare, and a kept connection would go stale, or be shared with a forked child.
  Connection connect() const;
  std::optional<std::string> ask(const Connection& connection, const std::vector<std::string>& command) const;
  [[noreturn]] void refuse(std::string_view reason) const;

  RedisAddress address_;
};

}  // namespace braze
