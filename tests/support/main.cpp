#include <gtest/gtest.h>

#include "parallel/session.hpp"

int main(int argc, char** argv) {
  const syncyte::MpiSession session;
  testing::InitGoogleTest(&argc, argv);
  return RUN_ALL_TESTS();
}
