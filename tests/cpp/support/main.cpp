#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>

int main(int argc, char** argv) {
  // Tests set the options that they need, and keep their kernels out of the user's cache.
  for (const char* variable :
       {"NVFUSER_ENABLE", "NVFUSER_DISABLE", "BRAZE_DECISIONS", "BRAZE_DECISIONS_MODE", "BRAZE_REMOTE_CACHE"})
    unsetenv(variable);
  setenv("BRAZE_CACHE_DIR", (std::filesystem::canonical("/proc/self/exe").parent_path() / "test-cache").c_str(), 0);
  testing::InitGoogleTest(&argc, argv);
  return RUN_ALL_TESTS();
}
