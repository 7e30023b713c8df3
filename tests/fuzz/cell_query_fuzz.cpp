#include "../support/query_table.hpp"
#include "atlas/query/cell_query.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  try {
    syncyte::test::run_query({reinterpret_cast<const char*>(data), size});
  } catch (const syncyte::InputError&) {
    return 0;
  }
  return 0;
}
