// A stand-in for NVTX, whose calls do nothing unless a profiler is attached.
#pragma once

inline int nvtxRangePushA(const char* /*name*/) {
  return 0;
}
inline int nvtxRangePop() {
  return 0;
}
