#include "braze/cache/redis_store.h"

#include <hiredis.h>
#include <sys/time.h>

#include <cerrno>
#include <csignal>

#include "braze/base/containers.h"
#include "braze/base/format.h"

namespace braze {
namespace {

constexpr const char* kHash = "braze:decisions";
constexpr timeval kPatience{3, 0};

// A signal makes hiredis start a wait anew, or give up a connection. So signals wait, or go to another thread.
class SignalsHeld {
 public:
  SignalsHeld() {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before_);
  }
  ~SignalsHeld() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }
  SignalsHeld(const SignalsHeld&) = delete;
  SignalsHeld& operator=(const SignalsHeld&) = delete;

 private:
  sigset_t before_{};
};

// Whether it has a piece of the password. A server that quotes a command may cut it short, or escape parts of it.
bool reveals(std::string_view text, std::string_view password) {
  const size_t piece = std::min<size_t>(4, password.size());
  for (size_t i = 0; piece > 0 && i + piece <= password.size(); ++i) {
    if (text.find(password.substr(i, piece)) != std::string_view::npos) return true;
  }
  return false;
}

// The server's own words if they are safe to show, and else only their leading code, such as WRONGPASS.
std::string describeRefusal(const std::string& command, const std::string& reply, std::string_view password) {
  if (command != "AUTH" && !reveals(reply, password)) return reply;
  const std::string code = reply.substr(0, reply.find(' '));
  const bool shown = allOf(code, [](unsigned char c) { return std::isupper(c) != 0; }) && !reveals(code, password);
  return format("it answered {} with {}", command, shown ? code : "an error");
}

}  // namespace

void RedisStore::refuse(std::string_view reason) const {
  fail("cannot use the remote cache {} (BRAZE_REMOTE_CACHE): {}. Going on without it would let processes disagree",
       name(), reason);
}

RedisStore::Connection RedisStore::connect() const {
  Connection connection(redisConnectWithTimeout(address_.host.c_str(), address_.port, kPatience), redisFree);
  if (connection == nullptr) throw std::bad_alloc();
  if (connection->err != 0 || redisSetTimeout(connection.get(), kPatience) != REDIS_OK) refuse(connection->errstr);
  if (address_.password) {
    std::vector<std::string> command{"AUTH", *address_.password};
    if (address_.user) command.insert(command.begin() + 1, *address_.user);
    ask(connection, command);
  }
  if (address_.database) ask(connection, {"SELECT", *address_.database});
  return connection;
}

std::optional<std::string> RedisStore::ask(const Connection& connection,
                                           const std::vector<std::string>& command) const {
  auto words = mapped(command, [](const std::string& word) { return word.data(); });
  const auto lengths = mapped(command, [](const std::string& word) { return word.size(); });
  errno = 0;
  const std::unique_ptr<redisReply, void (*)(void*)> reply(
      static_cast<redisReply*>(
          redisCommandArgv(connection.get(), static_cast<int>(words.size()), words.data(), lengths.data())),
      freeReplyObject);
  if (reply == nullptr) refuse(errno == EAGAIN ? format("no answer in {} s", kPatience.tv_sec) : connection->errstr);
  if (reply->type == REDIS_REPLY_ERROR) refuse(describeRefusal(command[0], reply->str, address_.password.value_or("")));
  return reply->type == REDIS_REPLY_STRING ? std::optional(std::string(reply->str, reply->len)) : std::nullopt;
}

std::optional<std::string> RedisStore::find(const std::string& key) const {
  const SignalsHeld signals;
  return ask(connect(), {"HGET", kHash, key});
}

std::string RedisStore::propose(const std::string& key, const std::string& value) const {
  const SignalsHeld signals;
  const Connection connection = connect();
  ask(connection, {"HSETNX", kHash, key, value});
  const std::optional<std::string> held = ask(connection, {"HGET", kHash, key});
  if (!held) refuse("it did not keep a decision");
  return *held;
}

}  // namespace braze
