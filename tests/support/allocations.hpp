#pragma once

#include "core/range.hpp"

namespace syncyte::test {

// How often any thread of the test program has called operator new.
Index allocations();

}  // namespace syncyte::test
