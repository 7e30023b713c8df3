// Fibres switch stacks behind the sanitizer's back, and LibTorch and MPI keep memory to the end.
extern "C" __attribute__((visibility("default"))) const char* __asan_default_options() {  // NOLINT
  return "detect_leaks=0:detect_stack_use_after_return=0";
}
