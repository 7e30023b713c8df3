#pragma once

#include <array>
#include <memory>
#include <optional>

#include "core/enum_names.hpp"
#include "engine/engine.hpp"

// The engines there are, and the choice between them.
namespace syncyte {

enum class EngineKind : std::uint8_t { automatic, cpu, cuda, torch };
constexpr auto names_of(EngineKind /*tag*/) {
  return std::array{"auto", "cpu", "cuda", "torch"};
}

// The option, as the user would type it, that keeps the cpu and cuda engines from running this model.
std::optional<std::string> beyond_cpu_engine(const ModelOptions& options, bool has_size_factor);

// Whether `automatic` takes the torch engine.
bool defaults_to_torch(const ModelOptions& options, bool has_size_factor);

// Never `automatic`, and `cuda` only if that is wanted. Refuses an engine that cannot run the model, or that
// this build lacks.
EngineKind choose_engine(EngineKind wanted, const ModelOptions& options, bool has_size_factor);

// The blocks that it takes to keep so many threads busy in the cpu engine.
int blocks_at_once(int n_threads);

std::unique_ptr<Engine> make_cpu_engine(const EngineSetup& setup);

// float64 makes it an oracle whose own rounding does not count against the engine under test.
enum class Arithmetic : std::uint8_t { float32, float64 };
std::unique_ptr<Engine> make_torch_engine(const EngineSetup& setup,
                                          Arithmetic arithmetic = Arithmetic::float32);

bool torch_has_cuda();
// On the host: `cpu` or `torch`.
std::unique_ptr<Engine> make_engine(EngineKind kind, const EngineSetup& setup);

// A symbol of the module lib/libsyncyte_NAME.so, beside the program's folder. Refuses, with `cure`, if it is
// missing or cannot be loaded.
void* load_module(const std::string& name, const char* symbol, std::string_view cure);

// The instruction sets that the kernels can use on this processor, best first, such as "avx512" and "avx2".
std::vector<std::string> simd_targets();
// Holds the whole process to one of them. Refuses any other name.
void use_simd_target(const std::string& name);

// How the kernels multiply bf16 here: in software, with instructions, or with ones known to beat fp32.
enum class Bf16Speed : std::uint8_t { emulated, native, faster };
Bf16Speed bf16_speed();

// Whether a core loads the kernels' vectors at about half the rate at which it multiplies them.
bool has_slow_vector_loads();

}  // namespace syncyte
