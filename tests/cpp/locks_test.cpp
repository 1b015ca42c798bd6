// What a child finds that is forked while another thread holds a lock.
#include "braze/base/locks.h"

#include <unistd.h>

#include <latch>
#include <thread>

#include "support/fixture.h"
#include "support/processes.h"

namespace braze::test {
namespace {

// A hang becomes a failure.
std::string outputOfAChild(const std::function<int()>& work) {
  Child child([&] {
    alarm(20);
    dprintf(STDOUT_FILENO, "%d", work());
    _exit(EXIT_SUCCESS);
  });
  return child.output();
}

TEST(LocksTest, AForkWaitsForNestedMutexesInEitherOrder) {
  for (const int outer : {0, 1}) {
    Mutex mutexes[2];
    int value = 0;
    std::latch held(1);
    const std::jthread holder([&] {
      const std::lock_guard first(mutexes[outer]);
      held.count_down();
      std::this_thread::sleep_for(std::chrono::milliseconds(50));
      const Mutex made_meanwhile;
      const std::lock_guard second(mutexes[1 - outer]);
      value = 1;
    });
    held.wait();
    const auto read = [&] {
      const std::lock_guard lock(mutexes[outer]);
      return value;
    };
    EXPECT_EQ(outputOfAChild(read), "1");
  }
}

TEST(LocksTest, AChildMakesWhatAnotherThreadWasMaking) {
  Lazy<int> value;
  std::latch started(1);
  std::latch forked(1);
  const std::jthread maker([&] {
    value.get([&] {
      started.count_down();
      forked.wait();
      return 1;
    });
  });
  started.wait();
  const auto read = [&] { return value.get([] { return 2; }); };
  EXPECT_EQ(outputOfAChild(read), "2");
  forked.count_down();
  EXPECT_EQ(read(), 1);
}

TEST(LocksTest, AValueIsMadeAgainAfterAnError) {
  Lazy<int> value;
  EXPECT_THROW(value.get([]() -> int { fail("not yet"); }), Error);
  EXPECT_EQ(value.get([] { return 1; }), 1);
}

}  // namespace
}  // namespace braze::test
