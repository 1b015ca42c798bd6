// The stores of decisions, with processes that race and die.
#include "braze/cache/decision_cache.h"

#include <pwd.h>
#include <sys/time.h>

#include <csignal>
#include <deque>
#include <iostream>
#include <sstream>
#include <thread>

#include "braze/cache/kernel_store.h"
#include "support/fixture.h"
#include "support/processes.h"

namespace braze::test {
namespace {

using Mode = DecisionSettings::Mode;

std::optional<std::string> record(DecisionCache& cache, const std::string& key, std::optional<std::string> value) {
  return cache.record(
      key, [&] { return value; },
      [](const std::string& found, const std::string& source) { BRAZE_CHECK(found != "bad", "bad in {}", source); });
}

// As a new process would.
std::optional<std::string> record(const DecisionSettings& settings, const std::string& key,
                                  std::optional<std::string> value = {}) {
  DecisionCache cache(settings);
  return record(cache, key, std::move(value));
}

class DecisionCacheTest : public testing::Test {
 protected:
  const TemporaryFolder temporary_;
  const std::filesystem::path file_ = temporary_.path() / "decisions.json";
  const std::filesystem::path folder_ = temporary_.path() / "disk";
};

TEST_F(DecisionCacheTest, AWriterThatFinishesSecondAdoptsTheFirst) {
  DecisionCache slow({.folder = folder_});
  const auto meanwhile = [&] {
    record({.folder = folder_}, "key", "first");
    return "second";
  };
  EXPECT_EQ(slow.record("key", meanwhile, [](const std::string&, const std::string&) {}), "first");
}

TEST_F(DecisionCacheTest, WhatWasNotDecidedIsNotRecorded) {
  EXPECT_EQ(record({.folder = folder_}, "key"), std::nullopt);
  EXPECT_EQ(record({.folder = folder_}, "key", "later"), "later");
}

TEST_F(DecisionCacheTest, TheFileComesFirstAndGainsWhatTheStoresGave) {
  record({.folder = folder_}, "both", "disk's");
  record({.folder = folder_}, "on disk", "disk's");
  mergeIntoDecisionFile(file_, {{"both", "file's"}});
  DecisionCache cache({.file = file_, .folder = folder_});
  EXPECT_EQ(record(cache, "both", "new"), "file's");
  EXPECT_EQ(record(cache, "on disk", "new"), "disk's");
  cache.save();
  EXPECT_EQ(readDecisionFile(file_), (Decisions{{"both", "file's"}, {"on disk", "disk's"}}));
}

TEST_F(DecisionCacheTest, AnUnwritableDiskIsAnErrorSinceProcessesCouldDisagree) {
  EXPECT_TRUE(failsWith([&] { record({.folder = temporary_.write("file", "") / "disk"}, "key", "value"); },
                        {"cannot write", "BRAZE_CACHE_DIR"}));
}

TEST_F(DecisionCacheTest, SettingsAreReadAsPeopleTypeThem) {
  const ScopedVariable file("BRAZE_DECISIONS", " tuned.json\r\n");
  const ScopedVariable mode("BRAZE_DECISIONS_MODE", " Frozen\r");
  EXPECT_EQ(DecisionSettings::fromEnvironment().withSharedStores(),
            (DecisionSettings{Mode::Frozen, std::filesystem::absolute("tuned.json")}));
  const ScopedVariable no_file("BRAZE_DECISIONS", "");
  EXPECT_TRUE(failsWith(DecisionSettings::fromEnvironment, {"frozen", "names no file"}));
  const ScopedVariable unknown("BRAZE_DECISIONS_MODE", "freeze");
  EXPECT_TRUE(failsWith(DecisionSettings::fromEnvironment, {"'freeze'", "cached, frozen"}));
}

TEST_F(DecisionCacheTest, ATildeIsTheHomeFolder) {
  const ScopedVariable home("HOME", "/home/me");
  const ScopedVariable file("BRAZE_DECISIONS", "~/tuned.json");
  const ScopedVariable cache("BRAZE_CACHE_DIR", "~");
  EXPECT_EQ(DecisionSettings::fromEnvironment().withSharedStores(),
            (DecisionSettings{Mode::Open, "/home/me/tuned.json", "/home/me/decisions"}));
  const ScopedVariable of_a_user("BRAZE_CACHE_DIR", "~root/a~");
  EXPECT_EQ(cacheFolder("b"), std::filesystem::path(getpwnam("root")->pw_dir) / "a~/b");
  const ScopedVariable of_nobody("BRAZE_DECISIONS", "~no such user/tuned.json");
  EXPECT_TRUE(failsWith(DecisionSettings::fromEnvironment, {"BRAZE_DECISIONS", "~no such user is no home folder"}));
}

TEST(RedisStoreTest, AnUnreachableServerIsAnError) {
  for (const bool listens : {false, true}) {
    const DeadPort port(listens);
    const std::string address = format("127.0.0.1:{}", port.number());
    EXPECT_TRUE(failsWith([&] { record({.remote = "redis://:secret@" + address}, "key", "value"); },
                          {"redis://***@" + address, listens ? "no answer" : "refused"}));
  }
}

TEST(RedisStoreTest, AProfilersSignalsDoNotProlongTheWait) {
  const DeadPort port(true);
  Child profiled([&] {
    // A hang becomes a failure.
    std::signal(SIGALRM, [](int) {
      static int ticks = 0;
      if (++ticks == 300) _exit(EXIT_FAILURE);
    });
    const itimerval ticking{{0, 100'000}, {0, 100'000}};
    setitimer(ITIMER_REAL, &ticking, nullptr);
    RedisStore(format("redis://127.0.0.1:{}", port.number())).find("key");
  });
  EXPECT_TRUE(mentions(profiled.output(), {"no answer"}));
}

TEST(RedisStoreTest, AMalformedAddressIsAnError) {
  for (const char* url : {"cache:6379", "http://cache", "redis://", "redis://cache:70000", "redis://cache/first"})
    EXPECT_TRUE(failsWith([&] { RedisStore{url}; }, {url, "expected redis://"}));
  EXPECT_TRUE(failsWith([] { RedisStore{"rediss://cache"}; }, {"TLS"}));
}

TEST(RedisAddressTest, APasswordMayHoldAnyCharacter) {
  for (const auto& [url, user, password] : {std::tuple{"redis://cache/0?password=p@ss", "", "p@ss"},
                                            {"redis://cache:6379?db=0&password=p@ss.org/1", "", "p@ss.org/1"},
                                            {"redis://app@cache/0?password=p%26@ss", "app", "p&@ss"},
                                            {"redis://app:@cache?password=p?s=s", "app", "p?s=s"},
                                            {"redis://cache?username=app&password=ss", "app", "ss"},
                                            {"redis://app:p?@/s#s@cache?db=1", "app", "p?@/s#s"},
                                            {"redis://:ss==@cache", "", "ss=="}}) {
    const RedisAddress address = RedisAddress::parse(url);
    EXPECT_EQ(address.host, "cache") << url;
    EXPECT_EQ(address.user.value_or(""), user) << url;
    EXPECT_EQ(address.password, password) << url;
    EXPECT_EQ(address.name.find("ss"), std::string::npos) << url;
  }
}

TEST(RedisAddressTest, NoErrorShowsAPassword) {
  for (const char* url :
       {"redis://:hunter2", "redis://app:hunter2", "redis://:hunter2%40cache", "cache:6379,password=hunter2",
        "redis://cache/0#hunter2", "redis://cache?pass=a@hunter2", "redis://cache?password=a&hunter2=b",
        "redis://cache?hunter2", "redis://cache:x/0?password=a@hunter2", "redis://:a@hunter2?b=c@cache",
        "redis://:hunter2@cache?password=hunter2", "redis://:hunter2@cache:70000", "rediss://:hunter2@cache",
        "unix:///socket?password=hunter2"}) {
    EXPECT_TRUE(failsWith([&] { RedisAddress::parse(url); }, {"BRAZE_REMOTE_CACHE"})) << url;
    EXPECT_FALSE(failsWith([&] { RedisAddress::parse(url); }, {"hunter2"})) << url;
  }
}

TEST(RedisStoreTest, LogsInAndSelectsADatabase) {
  const RedisServer server("p@ss word");
  if (!server.isRunning()) GTEST_SKIP() << "redis-server is not installed";
  const std::string key = "a key with spaces, %s and\r\na line end";
  EXPECT_EQ(RedisStore("REDIS://:p%40ss%20word@" + server.address() + "/3").propose(key, "%b"), "%b");
  EXPECT_EQ(RedisStore("redis://default:p@ss word@" + server.address() + "/3").find(key), "%b");
  EXPECT_EQ(RedisStore("redis://default@" + server.address() + "?db=3&password=p@ss word").find(key), "%b");
  EXPECT_EQ(RedisStore("redis://p%40ss%20word@" + server.address() + "/").find(key), std::nullopt);
  EXPECT_TRUE(failsWith([&] { RedisStore(server.url()).find(key); }, {"NOAUTH"}));
  EXPECT_TRUE(failsWith([&] { RedisStore("redis://:wrong@" + server.address()).find(key); }, {"WRONGPASS"}));
}

class RemoteCacheTest : public DecisionCacheTest {
 protected:
  void SetUp() override {
    if (!server_.isRunning()) GTEST_SKIP() << "redis-server is not installed";
  }
  const RedisServer server_;
};

TEST_F(RemoteCacheTest, OverrulesTheDiskAndLearnsFromIt) {
  record({.remote = server_.url()}, "both", "remote's");
  for (const char* key : {"both", "on disk"}) record({.folder = folder_}, key, "disk's");
  const DecisionSettings all{Mode::Cached, {}, folder_, server_.url()};
  EXPECT_EQ(record(all, "both"), "remote's");
  EXPECT_EQ(record(all, "on disk"), "disk's");
  EXPECT_EQ(record({.remote = server_.url()}, "on disk"), "disk's");
}

TEST_F(RemoteCacheTest, NeedsNoWritableDisk) {
  EXPECT_EQ(record({.folder = temporary_.write("file", "") / "disk", .remote = server_.url()}, "key", "value"),
            "value");
}

TEST_F(RemoteCacheTest, ABadValueSpreadsToNoOtherStore) {
  RedisStore(server_.url()).propose("key", "bad");
  DecisionCache cache({Mode::Open, file_, folder_, server_.url()});
  EXPECT_TRUE(failsWith([&] { record(cache, "key", "good"); }, {"bad in " + server_.url()}));
  cache.save();
  EXPECT_EQ(record({.file = file_, .folder = folder_}, "key"), std::nullopt);
}

TEST_F(RemoteCacheTest, ProcessesKilledWhileWritingLoseNoFinishedDecision) {
  const DecisionSettings with_remote{Mode::Open, file_, folder_, server_.url()};
  const DecisionSettings without{Mode::Open, file_, folder_};
  const KernelStore kernels(temporary_.path() / "kernels");
  std::mt19937 bits(7);
  Decisions finished;
  for (int batch = 0; batch < 25; ++batch) {
    // Four at a time race for the same keys, each with a value of its own, and print those that are finished.
    std::deque<Child> children;
    const std::filesystem::path started = temporary_.path() / format("started{}", batch);
    for (int child = 0; child < 4; ++child) {
      children.emplace_back([&] {
        DecisionCache cache(batch % 2 == 0 ? with_remote : without);
        for (int i = 0;; ++i) {
          const std::string key = format("{}/{}", batch, i);
          const std::string value = record(cache, key, std::to_string(child)).value();
          cache.save();
          kernels.save(key, value);
          std::cout << format("{} {}\n", key, value) << std::flush;
          if (i == 0) writeFile(started, "");
        }
      });
    }
    for (int wait = 0; wait < 10'000 && !exists(started); ++wait)
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    for (Child& child : children) {
      std::this_thread::sleep_for(std::chrono::microseconds(bits() % 6000));
      child.kill();
    }
    for (Child& child : children) {
      std::istringstream lines(child.output());
      for (std::string key, value; lines >> key >> value;) ASSERT_EQ(finished.emplace(key, value).first->second, value);
    }
  }
  ASSERT_GE(finished.size(), 25);
  const Decisions in_file = readDecisionFile(file_);
  for (const auto& [key, value] : finished) {
    ASSERT_EQ(in_file.at(key), value) << key;
    ASSERT_EQ(record({.folder = folder_}, key), value) << key;
    ASSERT_EQ(kernels.load(key), value) << key;
    if (std::stoi(key) % 2 == 0) {
      ASSERT_EQ(record({.remote = server_.url()}, key), value) << key;
    }
  }
  // The keys that were being written when the processes died.
  DecisionCache survivor(without);
  for (const auto& [key, value] : finished)
    EXPECT_TRUE(
        record(survivor, format("{}/{}", std::stoi(key), std::stoi(key.substr(key.find('/') + 1)) + 1), "late"));
  EXPECT_NO_THROW(survivor.save());
}

}  // namespace
}  // namespace braze::test
